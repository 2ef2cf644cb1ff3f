"""Find the images among a network's units: which of them make a channel, and how far apart its positions lie.

Convolutions say so of the units that they read and write, and blocks that copy units pass that on. The rest is a
guess, which the kernel tests before it relies on it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import Index, Network
from checker.kernel.model.patterns import Convolution, Diagonal, Sparse

Blocks = Sequence[Any]  # of an `Operator`, or the parts of an `IntegerOperator`


class Image(NamedTuple):
    """Consecutive units, as an array (channels, *lengths, channels). `pitch` is the product of the strides so far."""

    start: int
    shape: tuple[int, ...]
    pitch: tuple[Fraction, ...] = ()

    @property
    def lengths(self) -> tuple[int, ...]:
        return self.shape[1:-1]

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)


def images(widths: Sequence[int], weights: Sequence[Blocks]) -> list[list[Image]]:
    """For each layer, images that cover its units in order, or else none. weights[k] leads from layer k to the next."""
    found: list[set[Image]] = [set() for _ in widths]
    for k, blocks in enumerate(weights):
        for rows, columns, pattern, *_ in blocks:
            if isinstance(pattern, Convolution):
                sizes = [tuple(axis[side] for axis in pattern.axes) for side in (0, 1)]
                found[k].update(_image(columns, sizes[pattern.transposed]))
                found[k + 1].update(_image(rows, sizes[not pattern.transposed]))
    if not any(found):
        return [[] for _ in widths]
    copies = [[block for block in blocks if _copies(block)] for blocks in weights]
    for k in range(len(weights)):
        found[k + 1].update(*(_copied(found[k], block.columns, block.rows) for block in copies[k]))
    for k in reversed(range(len(weights))):
        found[k].update(*(_copied(found[k + 1], block.rows, block.columns) for block in copies[k]))
    layers: list[list[Image]] = []
    for k, width in enumerate(widths):
        cover = _cover(found[k], width)
        layers.append(
            [_pitched(image, layers[-1], weights[k - 1]) if k else _pitched(image, [], []) for image in cover]
        )
    return layers


def channels(network: Network) -> list[Index | None]:
    """For the inputs and then each layer, the channel of each unit. None where the units are not images."""
    widths = [network.inputs, *(layer.width for layer in network.layers)]
    layers = images(widths, [layer.weight.blocks for layer in network.layers])
    return [channel_of(layer) if layer else None for layer in layers]


def channel_of(layer: Sequence[Image]) -> Index:
    parts, first = [], 0
    for image in layer:
        outer, inner = image.shape[0], image.shape[-1]
        numbers = np.arange(first, first := first + outer * inner).reshape(outer, 1, inner)
        parts.append(numbers.repeat(math.prod(image.lengths), 1).ravel())
    return np.concatenate(parts)


def _image(units: Index, lengths: tuple[int, ...]) -> Iterator[Image]:
    """The units of a convolution, if they are consecutive with the channels first or last."""
    grid, start = units.reshape(-1, math.prod(lengths)), int(units[0])
    for order, shape in (grid, (len(grid), *lengths, 1)), (grid.T, (1, *lengths, len(grid))):
        if (np.diff(order.ravel()) == 1).all():
            yield Image(start, shape)
            return


def _copies(block: Any) -> bool:
    """Whether only the block's diagonal is filled."""
    _, _, pattern, coefficients, *_ = block
    if isinstance(pattern, Convolution) or pattern.shape[0] != pattern.shape[1]:
        return False
    if isinstance(pattern, Diagonal | Sparse):
        return np.array_equal(*pattern.sites)
    return bool(coefficients.nonzero.sum() == coefficients.nonzero.trace())


def _copied(known: set[Image], sources: Index, targets: Index) -> list[Image]:
    result = []
    for image in known:
        at = np.flatnonzero((image.start <= sources) & (sources < image.stop))
        if len(at) == image.stop - image.start and not np.ptp(targets[at] - sources[at]):
            result.append(image._replace(start=image.start + int(targets[at[0]] - sources[at[0]])))
    return result


def _cover(known: set[Image], width: int) -> list[Image]:
    cover, stop = [], 0
    for image in sorted(known, key=lambda image: (image.start, -image.stop, image.shape)):
        if image.start == stop:
            cover.append(image)
            stop = image.stop
    return cover if stop == width and len({len(image.shape) for image in cover}) == 1 else []


def _pitched(image: Image, before: list[Image], blocks: Blocks) -> Image:
    """From the first block that leads into the image. If that is no convolution, the sizes suggest its stride."""
    for rows, columns, pattern, *_ in sorted(blocks, key=lambda block: not isinstance(block.pattern, Convolution)):
        for k in np.flatnonzero(rows == image.start):
            first = columns[k if isinstance(pattern, Diagonal) else 0]
            for source in before:
                if source.start <= first < source.stop and len(source.shape) == len(image.shape):
                    if isinstance(pattern, Convolution) and len(pattern.axes) == len(image.lengths):
                        strides = [Fraction(axis.stride) ** (1 - 2 * pattern.transposed) for axis in pattern.axes]
                    else:
                        pairs = zip(source.lengths, image.lengths, strict=True)
                        strides = [Fraction(round(max(a / b, 1)), round(max(b / a, 1))) for a, b in pairs]
                    return image._replace(pitch=tuple(p * s for p, s in zip(source.pitch, strides, strict=True)))
    return image._replace(pitch=(Fraction(1),) * len(image.lengths))
