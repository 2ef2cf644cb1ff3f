"""A convolution in floating point, as one matrix product with its patches.

The batch is the last axis, so that the patches are copied in long runs. Only the windows' own patches are ever formed:
the way back multiplies first and then adds each tap into place, which wastes nothing on a stride.
"""

from __future__ import annotations

import math
from itertools import product

import numpy as np

from checker.kernel import Array
from checker.kernel.model.patterns import Convolution

SLAB = 1 << 21  # entries of the patches that are held at a time


class FloatConvolution:
    """Multiplies columns by the pattern's matrix, or by its transpose."""

    def __init__(self, pattern: Convolution, coefficients: Array) -> None:
        self.pattern, axes, groups = pattern, pattern.axes, pattern.groups
        kernels = coefficients.reshape(groups, pattern.filters // groups, pattern.channels // groups, -1)
        kernels = kernels.swapaxes(1, 2) if pattern.transposed else kernels
        self.kernels = kernels.reshape(groups, kernels.shape[1], -1)  # from a patch to the channels at its window
        self.channels = groups * kernels.shape[2]  # at the positions
        self.lengths, self.windows = tuple(axis.length for axis in axes), tuple(axis.windows for axis in axes)
        self.patch_entries = self.channels * kernels.shape[3] * math.prod(self.windows)

        # Per tap, the windows that read inside the image, and the positions that they read.
        self.taps: list[tuple[tuple[slice, ...], tuple[slice, ...]]] = []
        for tap in product(*(range(axis.kernel) for axis in axes)):
            windows, positions = [slice(None)], [slice(None)]
            for k, axis in zip(tap, axes, strict=True):
                start = k * axis.dilation - axis.padding
                first = max(0, -(start // axis.stride))
                count = max(0, min(axis.windows, (axis.length - 1 - start) // axis.stride + 1) - first)
                start += first * axis.stride
                windows.append(slice(first, first + count))
                positions.append(slice(start, start + count * axis.stride, axis.stride))
            self.taps.append((tuple(windows), tuple(positions)))

    def apply(self, columns: Array, flipped: bool) -> Array:
        step = self._to_windows if flipped == self.pattern.transposed else self._to_positions
        parts = min(columns.shape[1], 1 + columns.shape[1] * self.patch_entries // SLAB)
        if self.pattern.samples == parts == 1:
            return step(columns)
        samples = np.split(columns, self.pattern.samples)
        return np.block([[step(slab) for slab in np.array_split(sample, parts, 1)] for sample in samples])

    def _to_windows(self, columns: Array) -> Array:
        count = columns.shape[1]
        images = np.ascontiguousarray(columns).reshape(self.channels, *self.lengths, count)
        patches = np.zeros((self.channels, len(self.taps), *self.windows, count), columns.dtype)
        for k, (windows, positions) in enumerate(self.taps):
            patches[:, k][windows] = images[positions]
        return (self.kernels @ patches.reshape(*self.kernels.shape[::2], -1)).reshape(-1, count)

    def _to_positions(self, columns: Array) -> Array:
        count = columns.shape[1]
        patches = self.kernels.swapaxes(1, 2) @ columns.reshape(*self.kernels.shape[:2], -1)
        patches = patches.reshape(self.channels, len(self.taps), *self.windows, count)
        images = np.zeros((self.channels, *self.lengths, count), patches.dtype)
        for k, (windows, positions) in enumerate(self.taps):
            images[positions] += patches[:, k][windows]
        return images.reshape(-1, count)
