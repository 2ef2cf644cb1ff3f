"""Certified accuracy at one radius: the installed commands, and then SDP-CROWN's auto_LiRPA on the first points.

The peer runs in float32, point by point, with the settings of its authors' script, and only on points that are
classified rightly. Building its graph is not timed. We then get the same points, and its time as our limit.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import shlex
import tempfile
import time
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

import certify
from benchmarks.common import Selection, header, isolated, row
from benchmarks.published import claims, timed
from certify.cli import radius
from checker.claims import loading
from checker.kernel import Array

SDP_CROWN = {
    "iteration": 300,
    "lr_alpha": 0.5,
    "lr_lambda": 0.05,
    "early_stop_patience": 20,
    "fix_interm_bounds": False,
    "enable_opt_interm_bounds": True,
    "enable_SDP_crown": True,
}


def _parsed(claim: dict[str, Any]) -> argparse.Namespace:
    radius.configure(parser := argparse.ArgumentParser())
    return parser.parse_args(shlex.split(claim["args"]))


def _reaching(radii: Any, classes: Any, labels: Array, target: str) -> int:
    """A missing radius is an infinite one."""
    triples = zip(radii, classes, labels.tolist(), strict=True)
    return sum(found == label and (r is None or Fraction(r) >= Fraction(target)) for r, found, label in triples)


def _peer(asked: argparse.Namespace, method: str, points: Array, labels: Array) -> tuple[int, float]:
    """How many points it certifies, and in how many seconds."""
    import torch
    from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm

    from benchmarks.pytorch import Translated

    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    network: Any = loading.read(asked.model, {})
    model, certified, seconds = Translated(network.trace, np.eye(network.outputs)), 0, 0.0
    for point, label in zip(torch.tensor(points).reshape(-1, 1, *model.input_shape), labels.tolist(), strict=True):
        if model(point).argmax() != label:
            continue
        size, ends = float(asked.target), {}
        if asked.clip:
            low, high = map(float, asked.clip.split(":"))
            ends = {"x_L": (point - size).clamp(low, high), "x_U": (point + size).clamp(low, high)}
        x = BoundedTensor(point, PerturbationLpNorm(norm=float(asked.norm), eps=size, **ends))
        rows = torch.eye(network.outputs)[label] - torch.eye(network.outputs)[torch.arange(network.outputs) != label]
        bounded = BoundedModule(model, x, device="cpu")
        if method == "SDP-CROWN":
            bounded.set_bound_opts({"optimize_bound_args": SDP_CROWN})
        started = time.monotonic()
        with torch.no_grad() if method == "CROWN" else contextlib.nullcontext():
            name = "CROWN" if method == "CROWN" else "CROWN-Optimized"
            lower = bounded.compute_bounds(x=(x,), method=name, C=rows[None], bound_upper=False)[0]
        certified, seconds = certified + bool((lower > 0).all()), seconds + time.monotonic() - started
    return certified, seconds


def _ours(asked: argparse.Namespace, points: Array, labels: Array, seconds: float) -> int:
    given = {"labels": labels, "norm": asked.norm, "clip": asked.clip, "target": asked.target}
    claim = certify.radius(asked.model, points, real=True, time_limit=seconds, **given).claim
    return _reaching(claim.radii, claim.classes, labels, asked.target)


def run(options: Selection) -> None:
    if not (chosen := claims("radii", options)):
        return
    with contextlib.chdir(options.networks or "."):
        header("Claim", "Accuracy", "Certified", "Left by our attack", "Seconds", "`lipcheck`", "Certificate, MB")
        for name, claim in chosen.items():
            asked = _parsed(claim)
            with tempfile.TemporaryDirectory() as scratch:
                path, labels = f"{scratch}/certificate.json", np.loadtxt(asked.labels, int)
                _, seconds = timed(["lipcert", "radius", *shlex.split(claim["args"]), "-o", path], None)
                result, check_seconds = timed(["lipcheck", path, asked.model], None)
                counts = [_reaching(result[key], result["classes"], labels, asked.target) for key in ("radii", "upper")]
                shares = (f"{count / len(labels):.1%}" for count in (result["right"], *counts))
                row(name, *shares, seconds, check_seconds, os.path.getsize(path) / 1e6)
        _side_by_side({name: claim for name, claim in chosen.items() if "method" in claim}, options)


def _side_by_side(chosen: dict[str, dict[str, Any]], options: Selection) -> None:
    print()
    if importlib.util.find_spec("auto_LiRPA") is None:
        print("Skipped the peer: install the auto_LiRPA of github.com/henba1/SDP-CROWN_auto-verify")
        return
    header("Claim", "Points", "Peer", "It certifies", "Its seconds", "We certify", "Our seconds")
    for name, claim in chosen.items():
        asked, first = _parsed(claim), slice(claim["peer_points"])
        points, labels = np.load(asked.points)[first], np.loadtxt(asked.labels, int)[first]
        peer = isolated(partial(_peer, asked, claim["method"], points, labels), options.patience)
        if peer.value is None:
            row(name, len(points), claim["method"], f"fails: {peer.note}", *[None] * 3)
            continue
        ours = isolated(partial(_ours, asked, points, labels, peer.value[1]), peer.value[1] + options.patience)
        row(name, len(points), claim["method"], *peer.value, ours.note or ours.value, ours.seconds)
