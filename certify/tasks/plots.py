"""Pictures of derived claims. They illustrate; the certificate proves."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from certify.model.dynamics import Dynamics
from certify.tasks import portrait
from checker.claims.describe import Wording, above, below
from checker.claims.loop.contraction import Loop, box_of
from checker.claims.loop.safety import Safety
from checker.claims.radius import Radii
from checker.claims.sensitivity import Sensitivity
from checker.claims.sensitivity.slopes import SIGNS
from checker.errors import InputError
from checker.system.files import Kind, Location, write

PICTURES = {
    "png": Kind.starting("a PNG picture", rb"\x89PNG\r\n"),
    "svg": Kind.starting("an SVG picture", rb"\s*(<[?!][^>]*>\s*)*<svg\b"),
    "pdf": Kind.starting(
        "a PDF plot", rb"%PDF-[0-9.]+\n%\xac\xdc \xab\xba"
    ),  # Matplotlib's mark: other PDFs are documents
}
LABELLED = 64  # a heat map with more rows or columns names only some of them
INTERVALS = 40  # a table with more signed slopes becomes two heat maps
COLORS = {"+": "#d6604d", "-": "#4393c3", "0": "black", "~": "#9970ab", "?": "gray"}


def kind_of(path: Location) -> str:
    if (kind := Path(path).suffix[1:].lower()) not in PICTURES:
        raise InputError(f"a plot's name must end in one of {', '.join('.' + kind for kind in PICTURES)}")
    return kind


def plot(claim: Sensitivity | Radii | Loop | Safety | portrait.Scene, path: Location, states: Any = None) -> None:
    """`states` are the two that a loop is seen in."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    data, kind = io.BytesIO(), kind_of(path)
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(layout="constrained", dpi=150)
        if states is not None and isinstance(claim, Sensitivity | Radii):
            raise InputError("--axes applies to closed loops only")
        axes = figure.add_subplot()
        if isinstance(claim, Safety | portrait.Scene):
            axes.remove()
            portrait.draw(portrait.Scene.of(claim) if isinstance(claim, Safety) else claim, figure, states)
        elif isinstance(claim, Sensitivity) and len(claim.sensors.singles) == len(claim.sensors.groups):
            (_intervals if len(claim.slopes) <= INTERVALS else _signed_maps)(claim, axes)
        elif isinstance(claim, Sensitivity):
            (_heat_map if claim.sensors.constants else _budgets)(claim, axes)
        elif isinstance(claim, Radii):
            _accuracy(claim, axes)
        else:
            _trajectories(claim, axes, portrait.plane(states, portrait.state_names(claim.system.scope)))
        figure.savefig(data, format=kind)
    write(data.getvalue(), path, PICTURES[kind])


def _intervals(claim: Sensitivity, axes: Any) -> None:
    sensors, labels, named = claim.sensors, list[str](), set[str]()
    axes.figure.set_size_inches(7, 2 + 0.3 * len(claim.slopes))
    for k, output in enumerate(sensors.outputs):
        for group in sensors.groups:
            slope, row = claim.slopes[k, group.inputs[0]], [len(labels)] * 2
            label, color = None if slope.sign in named else SIGNS[slope.sign], COLORS[slope.sign]
            axes.plot([float(slope.least), float(slope.most)], row, "|-", color=color, markersize=10, label=label)
            if slope.low and slope.high:
                reached = float(slope.low.slope), float(slope.high.slope)
                axes.plot(reached, row, color=color, linewidth=6, solid_capstyle="butt")
            labels.append(f"{output.label[:32]} in {group.label[:32]}")
            named.add(slope.sign)
    axes.axvline(0, color="gray", linewidth=0.8)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel="thin: all slopes lie here; thick: reached by pairs of points")
    axes.figure.legend(loc="outside lower center", ncols=len(named), frameon=False)
    axes.set_title("Certified slopes, in real arithmetic")


def _signed_maps(claim: Sensitivity, axes: Any) -> None:
    """An output is monotone in an input where the two maps do not have opposite colours."""
    figure, outputs = axes.figure, range(len(claim.sensors.outputs))
    ends = np.array([[claim.slopes[k, g.inputs[0]][:2] for k in outputs] for g in claim.sensors.groups], float)
    figure.set_size_inches(min(6 + 0.8 * len(outputs), 16), min(2.2 + 0.25 * len(ends), 14))
    axes.remove()
    reach, both = abs(ends).max() or 1, figure.subplots(1, 2, sharey=True)
    for side, (part, title) in enumerate(zip(both, ("at least", "at most"), strict=True)):
        image = part.imshow(ends[..., side], cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
        _label_table(claim, part)
        part.set_title(title)
    figure.colorbar(image, ax=both, aspect=40)
    figure.suptitle("Certified slopes, in real arithmetic")


def _label_table(claim: Sensitivity, axes: Any) -> None:
    for axis, parts in (axes.xaxis, claim.sensors.outputs), (axes.yaxis, claim.sensors.groups):
        step = -(-len(parts) // LABELLED)
        axis.set_ticks(range(0, len(parts), step), [part.label[:48] for part in parts[::step]])
    if len(claim.sensors.outputs) > 1 and max(len(output.label) for output in claim.sensors.outputs) > 6:
        axes.set_xticklabels(axes.get_xticklabels(), rotation=30, ha="right")


def _heat_map(claim: Sensitivity, axes: Any) -> None:
    """Of the constants. A single input's cell also has its signed slope."""
    values, figure = np.array(claim.upper, float).T, axes.figure
    height, width = values.shape
    figure.set_size_inches(min(4.5 + 1.2 * width, 14), min(1.8 + 0.45 * height, 14))
    image = axes.imshow(values, cmap="Blues", vmin=0, vmax=values.max() or 1, aspect="auto")
    _label_table(claim, axes)
    if height <= LABELLED and width <= 16:
        for (g, k), value in np.ndenumerate(values):
            color = "white" if value > 0.6 * values.max() else "black"
            text, inputs = above(claim.upper[k][g], 3), claim.sensors.groups[g].inputs
            if len(inputs) == 1 and height <= 24 and width <= 8:
                slope = claim.slopes[k, inputs[0]]
                text += f"\n[{below(slope.least, 3)}, {above(slope.most, 3)}]"
            axes.text(k, g, text, ha="center", va="center", color=color, fontsize=9)
    figure.colorbar(image, aspect=max(10, height))
    axes.set_title("Certified change per unit of input, in real arithmetic")


def _budgets(claim: Sensitivity, axes: Any) -> None:
    outputs = claim.sensors.outputs
    axes.figure.set_size_inches(6.4, min(1.8 + 0.35 * len(outputs), 14))
    for sizes, label, color in (claim.changes, "at most", "#9ecae1"), (claim.attained, "at least", "C0"):
        if sizes:
            axes.barh(range(len(outputs)), np.array(sizes, float), color=color, label=label)
    step = -(-len(outputs) // LABELLED)
    axes.set_yticks(range(0, len(outputs), step), [output.label[:48] for output in outputs[::step]])
    axes.invert_yaxis()
    axes.figure.legend(loc="outside lower center", ncols=2, frameon=False)
    axes.set_title("Certified worst change under the noise")


def _accuracy(claim: Radii, axes: Any) -> None:
    radii, broken = (np.sort(np.array(part, float)) for part in (claim.right, claim.broken))
    edge = (
        1.05 * max(radii.max(initial=0), np.quantile(broken, 0.9) if len(broken) else 0, float(claim.target or 0)) or 1
    )
    steps = np.unique(np.r_[0, radii, broken, edge])
    least = 100 * (len(radii) - np.searchsorted(radii, steps, "right")) / len(claim.radii)
    most = 100 * (len(radii) + claim.unknown - np.searchsorted(broken, steps, "right")) / len(claim.radii)
    axes.step(steps, least, where="post", label="certified")
    if len(broken):
        axes.step(steps, most, where="post", linewidth=1, label="at most, by the attacks")
        axes.fill_between(steps, least, most, step="post", color="gray", alpha=0.2, linewidth=0, label="undecided")
    if claim.target is not None:
        axes.axvline(float(claim.target), color="gray", linestyle=":", label="target")
    axes.legend(loc="upper right")
    noun = "points" if claim.classifier.labels is None else "accuracy"
    axes.set(xlabel=f"radius (norm {claim.classifier.norm})", ylabel=f"{noun} (%)", ylim=(0, 102))
    axes.set_xlim(0, edge)
    axes.set_title(f"{len(claim.radii)} points, in {claim.evidence.rounding.precision or 'real'} arithmetic")
    axes.grid(alpha=0.3)


def simulated(claim: Loop, count: int = 16, shown: Sequence[int] = (0, 1)) -> Any:
    """States by step and trajectory, from the ellipsoid's boundary, under extreme disturbances that flip at times."""
    system, random = claim.system, np.random.default_rng(0)
    dynamics, sizes = Dynamics(system.scope.network, system.a, system.b), np.array(claim.disturbance, float)
    sizes = np.maximum(sizes, float(claim.tolerated or 0))
    states, signs = [_outline(claim, count + 1, shown[: len(sizes)])[:-1]], random.choice([-1, 1], (count, len(sizes)))
    for _ in range(min(20 + int(5 / (1 - claim.rate)), 2000)):
        signs = signs * random.choice([1, -1], signs.shape, p=[0.8, 0.2])
        states.append(dynamics.step(states[-1]) + signs * sizes)
    return np.array(states)


def _outline(claim: Loop, count: int, shown: Sequence[int]) -> Any:
    weighting = np.array(claim.system.weighting, float) / float(claim.radius)
    return portrait.outline(weighting, claim.system.center, shown, count)


def _trajectories(claim: Loop, axes: Any, shown: list[int]) -> None:
    (low, high), states = (
        np.array(box_of(claim.system.scope), float)[:, shown],
        simulated(claim, shown=shown)[..., shown],
    )
    outline, name = _outline(claim, 400, shown)[:, shown], Wording(claim.system.scope.names).input
    filled = {"facecolor": "#d6e6f5", "edgecolor": "C0", "label": "invariant set"}
    if len(low) == 1:
        axes.axhspan(outline.min(), outline.max(), **filled)
        lines = axes.plot(states[..., 0], color="C1", linewidth=0.7)
        axes.set(xlabel="step", ylabel=name(0))
    else:
        corners = [low[0], high[0], high[0], low[0], low[0]], [low[1], low[1], high[1], high[1], low[1]]
        axes.plot(*corners, "--", color="gray", linewidth=1, label="box")
        axes.fill(*outline.T, **filled)
        lines = axes.plot(states[..., 0], states[..., 1], color="C1", linewidth=0.7)
        axes.plot(*states[0].T, ".", color="C1")
        axes.set(xlabel=name(shown[0]), ylabel=name(shown[1]))
    lines[0].set_label("simulated, with disturbance")
    axes.figure.legend(loc="outside lower center", ncols=3, frameon=False)
    axes.set_title(
        f"Contraction at the rate {above(claim.rate, 4)}" + ", seen in two states" * (len(claim.ultimate) > 2)
    )
