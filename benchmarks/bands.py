"""The paper's experiments on random banded networks: its four methods, and `auto`, as bound and as time."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import certify
from benchmarks.common import Measured, Selection, header, isolated, random_layers, relu_network, row

METHODS: dict[str, dict[str, Any]] = {
    "HR-2": {"method": "hr2"},
    "Shor": {"method": "shor"},
    "LipOpt-3": {"method": "lipopt", "order": 3},
    "sampling": {"method": "sample"},
    "auto, 5 s": {"time_limit": 5},
}
EXPERIMENTS = {"80-80": ([80, 80, 1], [10, 20, 40, 60, 80]), "40-40-10": ([40, 40, 10, 1], [5, 10, 20, 40])}
RADII = {"global": 10, "local": 0.1}  # as in the paper's code


def _bound(widths: list[int], band: int, radius: float, method: str) -> float:
    result = certify.bound(relu_network(random_layers(widths, band)), box=(-radius, radius), **METHODS[method])
    return float(result.lower if method == "sampling" else result.upper)


def run(options: Selection) -> None:
    for name, (widths, bands) in EXPERIMENTS.items():
        if options.only not in name:
            continue
        header("Network", "Domain", "Band", *METHODS)
        results: dict[tuple[str, str], list[Measured]] = {
            (domain, method): [] for domain in RADII for method in METHODS
        }
        for domain, radius in RADII.items():
            for band in bands:
                for method in METHODS:
                    earlier = results[domain, method]
                    if earlier and earlier[-1].value is None:  # a wider band is only harder
                        earlier.append(earlier[-1])
                    else:
                        warm = partial(_bound, [3, 3, 1], 3, radius, method)
                        earlier.append(isolated(partial(_bound, widths, band, radius, method), options.patience, warm))
                last = [results[domain, method][-1] for method in METHODS]
                row(name, domain, band, *(m.note or f"{m.value:.4g} in {m.seconds:.2g} s" for m in last))
        _plot(name, bands, results, options)
        print()


def _plot(name: str, bands: list[int], results: dict[tuple[str, str], list[Measured]], options: Selection) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6.5), layout="constrained")
    axes = figure.subplots(2, 2, sharex=True)
    for column, (domain, radius) in enumerate(RADII.items()):
        for method, marker in zip(METHODS, "ox^vs", strict=True):
            runs = results[domain, method]
            axes[0, column].plot(bands, [m.value or math.nan for m in runs], marker=marker, label=method)
            axes[1, column].plot(bands, [m.seconds if m.value else math.nan for m in runs], marker=marker)
        axes[0, column].set(title=f"{name}, {domain} (radius {radius})", ylabel="bound")
        axes[1, column].set(xlabel="band width", ylabel="seconds, with the exact check", yscale="log")
    axes[0, 0].legend()
    figure.savefig(options.plots / f"bands-{name}.png", dpi=90)
