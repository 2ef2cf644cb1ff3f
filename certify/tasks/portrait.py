"""The picture of a closed loop in two of its states: their plane, and beside it each of them over time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from certify.model.plants import FloatLoop
from certify.search.loops.simulation import ends_of
from checker.claims.describe import counted
from checker.claims.loop.safety import Safety
from checker.claims.scope import Scope
from checker.errors import InputError
from checker.kernel import Array, Box, FiniteBox, Network
from checker.kernel.loops.theorem import Half, approaching
from checker.readers.domains import arrays, numbers
from checker.readers.plants import Description, advice

TUBES, PERIODS, SECTIONS = 12, 600, 1500  # the most cells whose tubes are drawn, their periods, and their outlines
TRAJECTORIES, FAR = 16, 1e100  # what lies farther out is not drawn
PROVED, OPEN, TUBE, SIMULATED, ESCAPE, ELLIPSOID = "#4daf4a", "#f0a030", "#9ecae1", "#404040", "#d62728", "#6a3d9a"


class Scene(NamedTuple):
    """What was asked, and what came of it. `escape` has the times and the states of a trajectory that leaves `safe`."""

    network: Network
    description: Description
    safe: Box
    claim: Safety | None
    open: Sequence[FiniteBox] = ()
    escape: tuple[Array, Array] | None = None

    @staticmethod
    def of(claim: Safety) -> Scene:
        return Scene(claim.scope.network, claim.description, claim.theorem.safe, claim)


def state_names(scope: Scope) -> tuple[str, ...]:
    return scope.names or tuple(f"x{i}" for i in range(scope.network.inputs))


def plane(axes: Any, names: Sequence[str]) -> list[int]:
    """The places of the two states that `axes` gives by name or by place; by default, of the first two."""
    if axes is None:
        return [0, 1][: len(names)]
    places = []
    for part in axes.split(",") if isinstance(axes, str) else axes if np.iterable(axes) else [axes]:
        word = str(part).strip()
        if word not in names and not numbers.is_number(word):
            raise InputError(f"--axes: {advice.unknown(word, names, False)}")
        places.append(names.index(word) if word in names else arrays.index(part, "--axes", len(names), "state"))
    if len(places) != min(len(names), 2) or len(set(places)) < len(places):
        raise InputError(f"--axes takes two different states, such as {','.join(names[:2])}")
    return places


def outline(weighting: Any, centre: Any, shown: Sequence[int], count: int) -> Array:
    """Points with ||weighting (x - centre)|| = 1 that outline that ellipsoid's shadow on the shown states."""
    inverse, angles = np.linalg.inv(np.array(weighting, float)), np.linspace(0, 2 * np.pi, count)
    basis = np.linalg.qr(inverse[list(shown)].T)[0].T
    return np.array(centre, float) + np.c_[np.cos(angles), np.sin(angles)][:, : len(basis)] @ basis @ inverse.T


class _Shapes(NamedTuple):
    """Boxes have the axes (box, state, end). A tube is a polygon per sample, in the shown states alone."""

    cells: Array
    opened: Array
    tubes: list[list[Array]]
    ellipse: Array
    times: Array
    simulated: Array
    escape: tuple[Array, Array]


def draw(scene: Scene, figure: Any, axes: Any) -> None:
    names = scene.description.states
    shown = plane(axes, names)
    shapes = _shapes(scene, shown)
    figure.set_size_inches(10.5 if len(shown) == 2 else 9, 5.2)
    panels = figure.subplot_mosaic([["plane", "0"], ["plane", "1"]] if len(shown) == 2 else [["0"]])
    limits = []
    for k, i in enumerate(shown):
        seen = [shapes.cells[:, i], shapes.opened[:, i], shapes.ellipse[:, i], shapes.simulated[..., i]]
        seen += [shapes.escape[1][:, i], *(polygon[:, k] for tube in shapes.tubes for polygon in tube)]
        limits.append(_limits(np.concatenate(seen, None), scene.safe[i]))
        _over_time(panels[str(k)], scene, shapes, k, i)
        panels[str(k)].set(ylabel=names[i], ylim=limits[k], xlim=(0, shapes.times[-1]))
    panels[str(len(shown) - 1)].set_xlabel("step" if scene.description.period is None else "time")
    if len(shown) == 2:
        _in_plane(panels["plane"], scene, shapes, shown, limits)
        panels["plane"].locator_params(axis="x", nbins=6)
        panels["plane"].set(xlabel=names[shown[0]], ylabel=names[shown[1]], xlim=limits[0], ylim=limits[1])
    _legend(figure, scene, shapes)
    figure.suptitle(_title(scene) + f", seen in two of {len(names)} states" * (len(names) > 2))


def _shapes(scene: Scene, shown: Sequence[int]) -> _Shapes:
    claim, n = scene.claim, len(scene.safe)
    cells, tubes = _tubes(claim, shown) if claim and claim.theorem.start else (np.zeros((0, n, 2)), [])
    opened, nothing = np.array(scene.open, float).reshape(-1, n, 2).clip(-FAR, FAR), np.zeros((0, n))
    ellipse = outline(claim.theorem.weighting, claim.theorem.centre, shown, 200) if claim else nothing
    simulated = _simulated(scene, np.concatenate([cells, opened]), shown)
    return _Shapes(cells, opened, tubes, ellipse, *simulated, scene.escape or (np.zeros(0), nothing))


def _over_time(panel: Any, scene: Scene, shapes: _Shapes, k: int, i: int) -> None:
    """Of the k-th shown state, which is state i. A tube holds the states at the samples, so each sample gets a bar."""
    period = float(scene.description.period or 1)
    if bars := [(t * period, p[:, k].min(), p[:, k].max()) for tube in shapes.tubes for t, p in enumerate(tube)]:
        panel.vlines(*np.array(bars).T, color=TUBE, linewidth=np.clip(250 * period / shapes.times[-1], 1, 6))
    for boxes, color in (shapes.opened, OPEN), (shapes.cells, PROVED):
        spans = np.unique(boxes[:, i], axis=0)
        panel.vlines(np.zeros(len(spans)), *spans.T, color=color, linewidth=8)
    if len(shapes.ellipse):
        panel.axhspan(shapes.ellipse[:, i].min(), shapes.ellipse[:, i].max(), color=ELLIPSOID, alpha=0.15, linewidth=0)
    panel.plot(shapes.times, shapes.simulated[..., i], color=SIMULATED, linewidth=0.5, alpha=0.7)
    panel.plot(shapes.escape[0], shapes.escape[1][:, i], color=ESCAPE, linewidth=1.5)
    for end in scene.safe[i]:
        if end is not None and abs(end) < FAR:
            panel.axhline(float(end), color="black", linestyle="--", linewidth=1)


def _in_plane(panel: Any, scene: Scene, shapes: _Shapes, shown: list[int], limits: list[tuple[float, float]]) -> None:
    every = sum(map(len, shapes.tubes)) // SECTIONS + 1
    _polygons(panel, [polygon for tube in shapes.tubes for polygon in tube[1::every]], TUBE, "#5b9bd0", 0.35)
    for boxes, color in (shapes.opened, OPEN), (shapes.cells, PROVED):
        corners = np.unique(boxes[:, shown], axis=0)[:, [0, 1], [[0, 0], [1, 0], [1, 1], [0, 1]]]
        _polygons(panel, corners, color, "white" if np.ptp(corners, 1).all() else color, 0.8)
    if len(shapes.ellipse):
        panel.fill(*shapes.ellipse.T[shown], facecolor=(ELLIPSOID, 0.15), edgecolor=ELLIPSOID, zorder=3)
    panel.plot(*np.moveaxis(shapes.simulated[..., shown], 2, 0), color=SIMULATED, linewidth=0.4, alpha=0.6)
    if scene.escape is not None:
        panel.plot(*shapes.escape[1].T[shown], color=ESCAPE, marker="X", markevery=[-1], zorder=4)
    beyond = np.array(limits) @ [[2, -1], [-1, 2]]
    (left, right), (bottom, top) = np.clip(ends_of(scene.safe).T[shown], beyond[:, :1], beyond[:, 1:])
    panel.plot([left, right, right, left, left], [bottom, bottom, top, top, bottom], "k--", linewidth=1)


def _title(scene: Scene) -> str:
    if scene.escape is not None:
        return "A simulated trajectory leaves the safe box"
    if scene.claim is None:
        return "Nothing is proved"
    return "Only a part of the start box is proved safe" if scene.open else "Proved safe for all time"


def _tubes(claim: Safety, shown: Sequence[int]) -> tuple[Array, list[list[Array]]]:
    """All start cells, and for some of them the shadow of the checker's tube at each sample."""
    half = Half.decode(claim.scope.network, claim.theorem, claim.proof, "approach")
    unit = 0.5**half.tubes.bits
    cells = np.stack([np.array(part.tolist(), float) for part in half.cells], -1) * unit
    chosen = _spread(cells.mean(2)[:, shown], TUBES)
    tubes: list[list[Array]] = [[] for _ in chosen]
    waiting = np.arange(len(chosen))
    for form in islice(approaching(half.tubes, claim.theorem, half.cells.take(chosen)), PERIODS):
        terms, radius = (np.array(part.tolist(), float)[..., shown] * unit for part in form)
        for row, k in enumerate(waiting):
            tubes[k].append(_zonotope(terms[0, row], np.concatenate([terms[1:, row], np.diag(radius[row])])))
        waiting = waiting[~half.tubes.in_ellipsoid(form)]
    return cells, tubes


def _spread(points: Array, count: int) -> list[int]:
    """The places of up to so many points, each as far as can be from the earlier ones."""
    points, chosen = points / np.where(np.ptp(points, 0), np.ptp(points, 0), 1), [0]
    distances = np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
        distances[chosen] = -1
        chosen.append(int(distances.argmax()))
    return chosen


def _zonotope(centre: Array, generators: Array) -> Array:
    """Its corners, in order."""
    if len(centre) == 1:
        return centre + np.array([[-1], [1]]) * abs(generators).sum()
    upward = (
        generators * np.where((generators[:, 1] < 0) | (generators[:, 1] == 0) & (generators[:, 0] < 0), -1, 1)[:, None]
    )
    edges = 2 * upward[np.argsort(np.arctan2(abs(upward[:, 1]), upward[:, 0]))]
    return centre - upward.sum(0) + np.cumsum(np.concatenate([edges, -edges]), 0)


def _simulated(scene: Scene, boxes: Array, shown: Sequence[int]) -> tuple[Array, Array]:
    """Times, and states by time and trajectory, from corners of the cells, under extreme values that flip at times."""
    loop, random, n = FloatLoop(scene.network, scene.description.plant), np.random.default_rng(0), boxes.shape[1]
    period, theorem = float(scene.description.period or 1), scene.claim and scene.claim.theorem
    if len(boxes):
        picked = boxes[random.integers(len(boxes), size=40 * TRAJECTORIES)]
        corners = np.take_along_axis(picked, random.integers(2, size=(len(picked), n, 1)), 2)[..., 0]
        states = corners[_spread(corners[:, shown], TRAJECTORIES)]
    else:
        states = outline(theorem.weighting, theorem.centre, shown, TRAJECTORIES) if theorem else np.zeros((0, n))
    periods = min(max(theorem.steps * 5 // 4, min(2 * theorem.stride, 50), 10), PERIODS) if theorem else 100
    if scene.escape is not None:
        periods = max(math.ceil(1.2 * scene.escape[0][-1] / period), periods if theorem else 1)
    if not len(states):
        return np.array([0, periods * period]), np.zeros((2, 0, n))
    loop.adapt(states)
    loop.substeps = max(loop.substeps, 200 // periods)
    flips = (
        random.random((periods, len(states), len(loop.lower))) < np.r_[0.5, np.full(periods - 1, 0.2)][:, None, None]
    )
    times, states = loop.simulate(states, periods, loop.lower + flips.cumsum(0) % 2 * (loop.upper - loop.lower))
    lower, upper = ends_of(scene.safe)
    left = np.logical_or.accumulate(~((lower <= states) & (states <= upper)).all(2))
    states[1:][left[:-1] | ~(abs(states[1:]) < FAR).all(2)] = np.nan  # each ends just outside the safe box
    return times, states


def _limits(values: Array, safe: tuple[Any, Any]) -> tuple[float, float]:
    """Around the values, and the ends of `safe` that are near enough to leave them legible."""
    values = values[abs(values) < FAR]
    low, high = (values.min(), values.max()) if len(values) else (-1, 1)
    width = high - low or abs(high) or 1
    ends = [float(end) for end in safe if end is not None and abs(end) < FAR]
    if len(ends) == 2:  # a trajectory that has left may be anywhere
        low, high = np.clip([low, high], 2 * ends[0] - ends[1], 2 * ends[1] - ends[0])
    near = [low, high, *(end for end in ends if low - 2 * width <= end <= high + 2 * width)]
    margin = 0.05 * (np.ptp(near) or width)
    return min(near) - margin, max(near) + margin


def _polygons(panel: Any, polygons: Any, fill: str, edge: str, alpha: float) -> None:
    from matplotlib.collections import PolyCollection

    width = 2 if edge == fill else 0.3  # so that a box with no area shows
    panel.add_collection(PolyCollection(polygons, facecolors=fill, edgecolors=edge, alpha=alpha, linewidths=width))


def _legend(figure: Any, scene: Scene, shapes: _Shapes) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    cells, tubes = len(shapes.cells), len(shapes.tubes)
    of = f" of {tubes} cells" * (tubes < cells)
    entries = [
        (cells, Patch(color=PROVED, label=f"{counted(cells, 'start cell')} proved")),
        (scene.open, Patch(color=OPEN, label="not proved")),
        (tubes, Patch(color=TUBE, label=f"tubes{of} at the samples")),
        (scene.claim, Patch(color=ELLIPSOID, alpha=0.4, label="ellipsoid")),
        (set(scene.safe) != {(None, None)}, Line2D([], [], color="black", linestyle="--", label="safe box")),
        (True, Line2D([], [], color=SIMULATED, linewidth=0.7, label="simulated")),
        (scene.escape is not None, Line2D([], [], color=ESCAPE, label="leaves the safe box")),
    ]
    handles = [handle for present, handle in entries if present]
    figure.legend(
        handles=handles, loc="outside lower center", ncols=len(handles), frameon=False, fontsize=9, columnspacing=1
    )
