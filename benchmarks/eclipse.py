"""Against eclipse-nn's closed form, on global Euclidean bounds. Its result is a float; ours includes the exact check.

Both get the weights in memory and have their libraries loaded. The peer has no lower bound, so the time to reach its
bound is taken without a witness, and again with one.
"""

from __future__ import annotations

import importlib.util
import shlex
from collections.abc import Callable
from functools import partial
from typing import Any

import certify
from benchmarks.common import Measured, Selection, header, isolated, random_layers, relu_network, row
from benchmarks.published import claims
from checker.claims.describe import above
from checker.elaborate.floats import dense_image
from checker.kernel import IDENTITY, RELU, Array, Network
from checker.readers import read_model

GENERATED = {
    "random 100 × 10": [100] * 11 + [10],
    "random 300 × 5": [300] * 6 + [10],
    "random 1000 × 2": [1000] * 3 + [10],
}


def _weights(network: Network) -> list[Array]:
    """The peer takes one matrix between two layers of ReLUs."""
    weights, pending = list[Array](), None
    for layer in network.layers:
        weight = dense_image(layer.weight)
        pending = weight if pending is None else weight @ pending
        if set(layer.activations) == {RELU}:
            weights, pending = [*weights, pending], None
        elif set(layer.activations) != {IDENTITY}:
            raise ValueError("not a plain ReLU network")
    if pending is None:
        raise ValueError("the last layer is not affine")
    return [*weights, pending]


def _peer(weights: list[Array]) -> float:
    import torch
    from eclipse_nn.LipConstEstimator import LipConstEstimator

    return float(LipConstEstimator(weights=[torch.from_numpy(w) for w in weights]).estimate("ECLipsE_Fast"))


def _ours(network: Network, **settings: float) -> str:
    return above(certify.bound(network, norm="2", **settings).upper)  # type: ignore[arg-type]


def _quickest(function: Callable[[], Any], patience: float, prepare: Callable[[], Any]) -> Measured:
    return min((isolated(function, patience, prepare) for _ in range(3)), key=lambda run: run.seconds)


def run(options: Selection) -> None:
    if importlib.util.find_spec("eclipse_nn") is None:
        print("Skipped: pip install eclipse-nn")
        return
    networks = {name: relu_network(random_layers(w)) for name, w in GENERATED.items() if options.only in name}
    for name, claim in claims("scale", options).items():
        if "peer" in claim and options.networks:
            path = shlex.split(claim["args"])[0]
            networks[name] = read_model(options.networks / path, "relu" if "--activation" in claim["args"] else None)
    small = relu_network(random_layers([30, 30, 30, 2]))
    warm_peer = partial(_peer, _weights(small))

    def warm() -> None:
        _ours(small, time_limit=0.5)
        _ours(small, at_most=1)

    header(
        "Network",
        "Its bound",
        "Its seconds",
        "Our seconds to reach it",
        "With a witness",
        "Our bound in 10 times its time",
        "Seconds used",
    )
    for name, network in networks.items():
        peer = _quickest(partial(_peer, _weights(network)), options.patience, warm_peer)
        if peer.value is None:
            row(name, peer.note)
            continue
        reach = partial(_ours, network, at_most=peer.value, time_limit=options.patience)
        reached, witnessed = (
            _quickest(partial(reach, upper_only=only), 2 * options.patience, warm) for only in (True, False)
        )
        later = isolated(partial(_ours, network, time_limit=10 * peer.seconds), 20 * peer.seconds + 60, warm)
        hit = reached.value is not None and float(reached.value) <= peer.value * (1 + 1e-6)
        row(
            name,
            f"{peer.value:.6g}",
            peer.seconds,
            reached.seconds if hit else "not reached",
            witnessed.seconds,
            later.value,
            later.seconds,
        )
