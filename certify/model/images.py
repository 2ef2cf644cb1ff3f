"""Find the images among a network's units: which of them make a channel, and how far apart its positions lie.

Convolutions say so of the units that they read and write, and blocks that copy units pass that on. The rest is a
guess, which the kernel tests before it relies on it.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import Index, Network
from checker.kernel.model.patterns import Convolution, Diagonal, Sparse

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
        apart = sorted(_apart(found[k], width), key=np.min)
        covered = sum(units.size for units in apart) == width and len({units.ndim for units in apart}) == 1
        before, blocks = (layers[-1], weights[k - 1]) if k else ([], [])
        layers.append([Image(units, _pitch(units, before, blocks)) for units in apart if covered])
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
