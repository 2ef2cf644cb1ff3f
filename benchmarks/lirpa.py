"""Against auto_LiRPA at equal time, on the claims that have one output, a box and the inf norm.

The peer runs `compute_jacobian_bounds` in float32, without and with `optimize`. Its time then becomes our limit, which
covers our exact check too. Both have the model in memory and their libraries warm, and may use every core. Building
the peer's graph is not timed. Our first proof may overrun a short limit, so the table has the time that each one used.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import os
import platform
import resource
import shlex
import time
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

import certify
from benchmarks.common import Selection, header, isolated, random_layers, relu_network, row
from benchmarks.published import claims
from certify.model.network import FloatNetwork
from certify.search.options import SEARCH_OPTIONS
from checker.claims import loading
from checker.claims.describe import above
from checker.command.arguments import Parser, add_claim_options, add_options, claim_options
from checker.elaborate.floats import dense_image
from checker.kernel import Network, Norm, Question
from checker.options import Options
from checker.readers import questions

SETS = "conv", "tight", "smooth"
MAX_SECONDS, MAX_GIGABYTES = 45, 6  # for one run of the peer
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # of glibc's malloc.h


def _peer(network: Any, question: Question, optimize: bool) -> tuple[float, float]:
    """Its bound on the 1 norm of the gradient, and the seconds that this took."""
    import torch
    from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm
    from auto_LiRPA.jacobian import GradNorm, JacobianOP

    from benchmarks.pytorch import Translated

    class Lipschitz(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model, self.norm = model, GradNorm(norm=1)

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return self.norm(JacobianOP.apply(self.model(x), x))

    rows, box = dense_image(question.output_matrix(network.outputs)), np.array(question.domain.box, float).T
    model = Translated(network.trace, rows)
    ends = torch.tensor(box).float().reshape(2, *model.input_shape)
    expected = FloatNetwork(network).forward(box).outputs @ rows.T
    if not np.allclose(model(ends).detach().numpy(), expected, 1e-3, 1e-3):
        raise ValueError("the translation to PyTorch differs from the model")

    centre = ends.mean(0, keepdim=True)
    bounded = BoundedModule(Lipschitz(), centre, bound_opts={"conv_mode": "matrix"}, device="cpu")
    x = BoundedTensor(centre, PerturbationLpNorm(norm=np.inf, x_L=ends[:1], x_U=ends[1:]))
    started = time.monotonic()
    with contextlib.nullcontext() if optimize else torch.no_grad():
        bound = bounded.compute_jacobian_bounds(x, optimize=optimize, bound_lower=False)[1].item()
    if not np.isfinite(bound):
        raise ArithmeticError(f"its bound is {bound}")
    return bound, time.monotonic() - started


def _warm_peer(small: Network) -> None:
    """In the peer's own process: cap its memory, keep its messages out of the table, and run it once."""
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_GIGABYTES << 30,) * 2)
    if platform.libc_ver()[0] == "glibc":  # reuse freed memory, or page faults can take over half of its time
        for setting, value in (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**31 - 1):
            ctypes.CDLL(None).mallopt(setting, value)
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    _peer(small, questions.ask(small, box="-1:1"), True)


def _ours(network: Network, options: Options, seconds: float) -> Fraction:
    return certify.bound(network, time_limit=seconds, **options).upper


def _read(arguments: str) -> tuple[Network, Options]:
    """The model and the claim, without the options of the search."""
    parser = Parser()
    parser.add_argument("model")
    add_claim_options(parser)
    add_options(parser, SEARCH_OPTIONS)
    parsed = parser.parse_args(shlex.split(arguments))
    return loading.read(parsed.model, options := claim_options(parsed)), options


def _expressible(network: Network, question: Question) -> bool:
    bounded = all(None not in ends for ends in question.domain.hull(network.inputs))
    plain = question.weighting is None and len(question.free_inputs(network.inputs)) == network.inputs
    return bounded and plain and question.norm is Norm.INF and question.output_matrix(network.outputs).shape[0] == 1


def run(options: Selection) -> None:
    if importlib.util.find_spec("auto_LiRPA") is None:
        print("Skipped: install auto_LiRPA from github.com/Verified-Intelligence/auto_LiRPA; PyPI's is too old")
        return
    if options.networks is None:
        print("Skipped: give the folder of the published networks with --networks")
        return
    for late in "torch._dynamo", "scipy.sparse.csgraph":  # its optimiser and our convolutions load these on first use
        importlib.import_module(late)
    print(f"auto_LiRPA {importlib.import_module('auto_LiRPA').__version__}\n")
    small = relu_network(random_layers([30, 30, 30, 1]))
    warm_peer, warm = partial(_warm_peer, small), partial(_ours, small, {"box": "-1:1"}, 0.5)
    header("Claim", "`optimize`", "Its bound", "Its seconds", "Our bound", "Our seconds", "Its bound over ours")
    results, left_out = [], []
    with contextlib.chdir(options.networks):
        for name, claim in (item for section in SETS for item in claims(section, options).items()):
            network, given = _read(claim["args"])
            if not _expressible(network, question := questions.ask(network, **given)):
                left_out.append(name)
                continue
            for optimize, word in (False, "no"), (True, "yes"):
                peer = isolated(
                    partial(_peer, network, question, optimize), min(options.patience, MAX_SECONDS), warm_peer
                )
                if peer.value is None:
                    row(name, word, f"fails: {peer.note}", *[None] * 4)
                    continue
                theirs, seconds = peer.value
                ours = isolated(partial(_ours, network, given, seconds), seconds + options.patience, warm)
                ratio = 0.0 if ours.value is None else theirs / float(ours.value)
                shown = f"fails: {ours.note}" if ours.value is None else above(ours.value)
                row(name, word, f"{theirs:.5g}", seconds, shown, ours.seconds, ratio)
                results.append((ratio > 1, ours.seconds <= seconds))
    print(
        f"\nThe peer finished {len(results)} runs. Ours is tighter within its time in {results.count((True, True))}, "
        f"tighter but slower in {results.count((True, False))}, and not tighter in {sum(not r[0] for r in results)}."
    )
    if left_out:
        print(f"Left out, as not about one output on a box in the inf norm: {', '.join(left_out)}.")
