"""Find the images among a network's units: which of them make a channel, and how far apart its positions lie.

Convolutions say so of the units that they read and write, and blocks that copy units pass that on. Other units
may repeat a pattern. All this is a guess, which the kernel tests before it relies on it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import Index, Mask, Network
from checker.kernel.model.patterns import Convolution, Diagonal, Sparse

MAX_LISTED = 1 << 20  # entries of a layer in which a repeating pattern is looked for
MAX_PERIOD = 4
Blocks = Sequence[Any]  # of an `Operator`, or the parts of an `IntegerOperator`


class Image(NamedTuple):
    """`units` has the axes (channels, *lengths). `pitch` is the product of the strides so far, along each length."""

    units: Index
    pitch: tuple[Fraction, ...] = ()

    @property
    def lengths(self) -> tuple[int, ...]:
        return self.units.shape[1:]


def images(widths: Sequence[int], weights: Sequence[Blocks]) -> list[list[Image]]:
    """For each layer, images that hold each of its units once, or else none. weights[k] leads from layer k on."""
    found: list[list[Index]] = [[] for _ in widths]
    for k, blocks in enumerate(weights):
        for rows, columns, pattern, *_ in blocks:
            if isinstance(pattern, Convolution):
                lengths = [tuple(axis[side] for axis in pattern.axes) for side in (0, 1)]
                found[k].append(columns.reshape(-1, *lengths[pattern.transposed]))
                found[k + 1].append(rows.reshape(-1, *lengths[not pattern.transposed]))
    if not any(found):
        return [[] for _ in widths]
    copies = [[block for block in blocks if _copies(block)] for blocks in weights]
    for k, blocks in enumerate(copies):
        for block in blocks:
            found[k + 1] += _copied(_apart(found[k], widths[k]), widths[k], block.columns, block.rows)
    for k, blocks in reversed(list(enumerate(copies))):
        for block in blocks:
            found[k] += _copied(_apart(found[k + 1], widths[k + 1]), widths[k + 1], block.rows, block.columns)
    layers: list[list[Image]] = []
    for k, width in enumerate(widths):
        before, blocks = (layers[-1], weights[k - 1]) if k else ([], [])
        layer = [Image(units, _pitch(units, before, blocks)) for units in _apart(found[k], width)]
        rest = np.ones(width, bool)
        for image in layer:
            rest[image.units] = False
        if before and rest.any():
            layer += _repeated(before, blocks, rest)
        covered = sum(image.units.size for image in layer) == width and len({len(image.pitch) for image in layer}) == 1
        layers.append(sorted(layer, key=lambda image: image.units.min()) if covered else [])
    return layers


def channels(network: Network) -> list[Index | None]:
    """For the inputs and then each layer, the channel of each unit. None where the units are not images."""
    widths = [network.inputs, *(layer.width for layer in network.layers)]
    layers = images(widths, [layer.weight.blocks for layer in network.layers])
    return [channel_of(layer) if layer else None for layer in layers]


def channel_of(layer: Sequence[Image]) -> Index:
    result, first = np.zeros(sum(image.units.size for image in layer), np.intp), 0
    for units, _ in layer:
        result[units.reshape(len(units), -1)] = np.arange(first, first := first + len(units))[:, None]
    return result


def _copies(block: Any) -> bool:
    """Whether only the block's diagonal is filled."""
    _, _, pattern, coefficients, *_ = block
    if isinstance(pattern, Convolution) or pattern.shape[0] != pattern.shape[1]:
        return False
    if isinstance(pattern, Diagonal | Sparse):
        return np.array_equal(*pattern.sites)
    return bool(coefficients.nonzero.sum() == coefficients.nonzero.trace())


def _copied(known: list[Index], width: int, sources: Index, targets: Index) -> list[Index]:
    copy = np.full(width, -1)
    copy[sources] = targets
    return [copy[units] for units in known if (copy[units] >= 0).all()]


def _apart(known: list[Index], width: int) -> list[Index]:
    """Those that share no unit with a larger or an earlier one."""
    taken, result = np.zeros(width, bool), []
    for units in sorted(known, key=lambda units: -units.size):
        if not taken[units].any():
            taken[units] = True
            result.append(units)
    return result


def _repeated(before: list[Image], blocks: Blocks, rest: Mask) -> list[Image]:
    """Images among the `rest` of a layer's units, as in max pooling: units that read alike at even spacing."""
    blocks = [block for block in blocks if rest[block.rows].any()]
    if not blocks or sum(block.pattern.size for block in blocks) > MAX_LISTED:
        return []
    channel, fine = channel_of(before), math.lcm(*(pitch.denominator for image in before for pitch in image.pitch))
    spots = np.zeros((len(channel), len(before[0].pitch)), np.intp)
    for image in before:
        spots[image.units] = np.moveaxis(np.indices(image.lengths), 0, -1) * [int(p * fine) for p in image.pitch]
    rows, columns = np.concatenate([*map(_support, blocks)], 1)
    first = np.full(len(rest), len(channel) - 1)
    np.minimum.at(first, rows, columns)
    codes = np.random.default_rng(0).integers(1 << 62, size=spots.shape[1] + 1)
    hashes = (spots[columns] - spots[first[rows]]) @ codes[1:] + (channel[columns] + 1) * codes[0]
    signatures = np.zeros(len(rest), np.int64)
    np.add.at(signatures, rows, (hashes ^ hashes >> 29) * codes[0])

    units, own = np.flatnonzero(rest), np.max([[int(p * fine) for p in image.pitch] for image in before], 0)
    for period in range(1, MAX_PERIOD + 1):  # units that read alike may have different parts in a window
        phases = spots[first[units]] % (own * period) @ codes[1:]
        if grids := _grids(units, spots[first[units]], signatures[units] + phases * (period > 1), own):
            return [
                Image(np.concatenate(parts), tuple(Fraction(s, fine) for s in steps))
                for (_, steps), parts in grids.items()
            ]
    return []


def _grids(units: Index, spots: Index, kinds: Index, own: Index) -> dict[tuple[tuple[int, ...], ...], list[Index]]:
    """The units of each kind as channels, by their lengths and spacing. Empty unless each kind fills a grid."""
    order, grids = np.lexsort([*spots.T[::-1], kinds]), dict[tuple[tuple[int, ...], ...], list[Index]]()
    for alike in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        axes = [np.unique(along) for along in spots[alike].T]
        lengths = tuple(map(len, axes))
        steps = tuple(int(x[1] - x[0] if len(x) > 1 else step) for x, step in zip(axes, own, strict=True))
        even = all((x // step == np.arange(len(x))).all() for x, step in zip(axes, steps, strict=True))
        if not even or math.prod(lengths) == 1 or len(alike) % math.prod(lengths):
            return {}
        grids.setdefault((lengths, steps), []).append(np.moveaxis(units[alike].reshape(*lengths, -1), -1, 0))
    return grids


def _support(block: Any) -> Index:
    """The rows and the columns of the block's entries other than 0."""
    rows, columns, pattern, coefficients, *_ = block
    k, j, at = pattern.entries(np.arange(len(rows)))
    return np.stack([rows[k], columns[j]])[:, coefficients.nonzero.ravel()[at]]


def _pitch(units: Index, before: list[Image], blocks: Blocks) -> tuple[Fraction, ...]:
    """From a block that leads into the image. If that is no convolution, the sizes suggest its stride."""
    for rows, columns, pattern, *_ in sorted(blocks, key=lambda block: not isinstance(block.pattern, Convolution)):
        for k in np.flatnonzero(rows == units.flat[0]):
            for source in before:
                if source.units.ndim == units.ndim and columns[k * isinstance(pattern, Diagonal)] in source.units:
                    if isinstance(pattern, Convolution) and len(pattern.axes) == len(source.lengths):
                        strides = [Fraction(axis.stride) ** (1 - 2 * pattern.transposed) for axis in pattern.axes]
                    else:
                        pairs = zip(source.lengths, units.shape[1:], strict=True)
                        strides = [Fraction(round(max(a / b, 1)), round(max(b / a, 1))) for a, b in pairs]
                    return tuple(pitch * stride for pitch, stride in zip(source.pitch, strides, strict=True))
    return (Fraction(1),) * (units.ndim - 1)
