"""Floating-point images of exact objects, for untrusted code only."""

from __future__ import annotations

import numpy as np

from checker.kernel import Array, Block, Integers, Operator
from checker.kernel.exact import words


def image(integers: Integers, bits: int) -> Array:
    """integers / 2^bits, in floating point."""
    if integers.planes[0].size > 1 << 16 and len(integers) > 1:  # in parts that stay in the cache
        result, step = np.empty(integers.shape), 1 + (len(integers) << 15) // integers.planes[0].size
        for first in range(0, len(result), step):
            result[first : first + step] = _image(integers[first : first + step], bits)
        return result
    return _image(integers, bits)


def _image(integers: Integers, bits: int) -> Array:
    drop = max(0, integers.bound.bit_length() - 1000)
    *lower, top = (integers >> drop if drop else integers).planes
    if lower:
        negative = top >> 63  # the words of a negative x would cancel, so those of ~x = -x - 1 are added up
        total, flipped = (top ^ negative).astype(np.float64), negative & ((1 << words.BITS) - 1)
        for word in reversed(lower):
            total = total * 2.0**words.BITS + (word ^ flipped)
        top = (total - negative) * (2 * negative + 1)
    floats = top.astype(np.float64, copy=False)
    return floats * 2.0 ** (drop - bits) if abs(drop - bits) < 1000 else np.ldexp(floats, drop - bits)


def coefficients_image(block: Block) -> Array:
    scales = np.array([float(scale) for scale in block.scales.values])[block.spread(block.scales.places, 0)]
    return np.ldexp(image(block.mantissas, 0) * scales, block.exponents)


def dense_image(operator: Operator) -> Array:
    """The unrolled matrix."""
    result = np.zeros(operator.shape)
    for block in operator.blocks:
        k, columns, at = block.pattern.entries(np.arange(len(block.rows)))
        result[block.rows[k], block.columns[columns]] = coefficients_image(block).ravel()[at]
    return result
