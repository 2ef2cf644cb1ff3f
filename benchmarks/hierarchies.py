"""Whether a hierarchy would pay inside `auto`: each bound, against what `auto` proves in the same time."""

from __future__ import annotations

import time
from typing import Any

import certify
from benchmarks.common import Selection, header, random_layers, relu_network, row

# widths, band, radius of the box (None for all of R^n), method and orders
CASES: list[tuple[list[int], int | None, float | None, dict[str, Any]]] = [
    ([4, 6, 1], None, 1, {"method": "lasserre", "order": 2}),
    ([6, 8, 1], None, None, {"method": "lasserre", "order": 2}),
    ([8, 8, 1], None, None, {"method": "tssos", "order": 2}),
    ([3, 4, 3, 1], None, 1, {"method": "tssos", "order": 2}),
    ([20, 20, 1], 2, 1, {"method": "sparse", "order": 2}),
    ([80, 80, 1], 2, 1, {"method": "sparse", "order": 2}),
    ([80, 80, 1], 4, None, {"method": "sparse", "order": 2, "sparse_order": 1}),
    ([20, 20, 10, 1], 2, None, {"method": "sparse", "order": 2}),
    ([80, 80, 1], 4, None, {"method": "lipopt", "order": 3}),
    ([80, 80, 1], 10, None, {"method": "lipopt", "order": 3}),
    ([80, 80, 1], 20, None, {"method": "lipopt", "order": 3}),
    ([40, 40, 10, 1], 2, None, {"method": "lipopt", "order": 3}),
    ([40, 40, 10, 1], 5, None, {"method": "lipopt", "order": 3}),
]


def run(options: Selection) -> None:
    for settings in {"method": "sparse"}, {"method": "lipopt"}, {"time_limit": 1}:  # imports are not to be timed
        certify.bound(relu_network(random_layers([4, 4, 1])), **settings)
    header("Network", "Band", "Domain", "Method", "Seconds", "Its bound", "`auto` in that time", "Best lower bound")
    for widths, band, radius, settings in CASES:
        name, method = "-".join(map(str, widths[:-1])), "-".join(map(str, settings.values()))
        if options.only not in f"{name} {method}":
            continue
        network, box = relu_network(random_layers(widths, band)), radius and (-radius, radius)
        began = time.monotonic()
        named = certify.bound(network, box=box, **settings)
        seconds = time.monotonic() - began
        auto = certify.bound(network, box=box, time_limit=seconds, gap="0.0001")
        bounds = (f"{float(value):.5g}" for value in (named.upper, auto.upper, max(named.lower, auto.lower)))
        row(name, band or "full", f"±{radius}" if radius else "global", method, seconds, *bounds)
