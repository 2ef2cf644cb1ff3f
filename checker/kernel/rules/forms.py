"""Affine forms: numbers that depend on *symbols* ε in [-1, 1]. An integer n stands for n / 2^bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from checker.kernel.exact.integers import Index, Integers
from checker.kernel.model.graphs import Line
from checker.kernel.problem import Rounded


class Form(NamedTuple):
    """Within `radius` of terms[0] + Σ ε_k terms[k]. The last axis runs over the units."""

    terms: Integers
    radius: Integers

    @property
    def spread(self) -> Integers:
        """How far the symbols can move it."""
        return abs(self.terms[1:]).sum(0)

    def rows(self, chosen: Any) -> Form:
        """Of a form whose terms have the axes (term, row, unit)."""
        return Form(self.terms[:, chosen], self.radius[chosen])


def on_rows(apply: Callable[[Integers], Integers], vectors: Integers) -> Integers:
    """A linear map of the last axis."""
    image = apply(vectors.measure().reshape(int(np.prod(vectors.shape[:-1])), vectors.shape[-1]))
    return image.reshape(*vectors.shape[:-1], image.shape[1])


def through(affine: Rounded, before: Form, bits: int, bias: Integers | None = None) -> Form:
    terms = on_rows(affine.weight.forward, before.terms) >> bits
    # In an inexact row, each weight is off by at most 1 and multiplies an entry's size; so is the bias, times 1.
    noise = (abs(before.terms).sum(0) + before.radius).sum(-1).ceil(bits) + 1
    radius = on_rows(affine.weight.absolute.forward, before.radius).ceil(bits) + noise[..., None] * affine.inexact
    # Rounding a term moves a form by less than 1.
    return Form(terms if bias is None else terms.replaced(0, terms[0] + bias), radius + len(terms))


def on_line(line: Line, z: Form, bits: int) -> Form:
    """slope · z + offset. Rounding a term moves a form by less than 1."""
    terms, radius = (z.terms * line.slope) >> bits, (abs(line.slope) * z.radius).ceil(bits) + len(z.terms)
    return Form(terms.replaced(0, terms[0] + line.offset), radius)


def with_symbols(form: Form, errors: Integers, units: Index) -> Form:
    """Add ± errors: by a new symbol at each of `units`, and elsewhere to the radius."""
    if not len(units):
        return Form(form.terms, form.radius + errors)
    own = units[:, None] == np.arange(errors.shape[-1])
    added = errors * np.expand_dims(own, tuple(range(1, len(errors.shape))))
    return Form(Integers.join([form.terms, added]), form.radius + errors * ~own.any(0))
