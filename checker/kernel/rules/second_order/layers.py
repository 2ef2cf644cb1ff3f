"""The forward pass: on each cell, the pre-activations, the slopes and the tangents as affine forms.

A form's *symbols* ε lie in [-1, 1]. There is one for each axis of the cell, and one for the error at each chosen
unit. Each point of the cell fixes them all.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from checker.kernel.exact.integers import Index, Integers
from checker.kernel.model.activations import Smooth
from checker.kernel.model.graphs import Line
from checker.kernel.problem import Problem, Stage
from checker.kernel.rules.case import Regions
from checker.kernel.rules.forms import Form, on_line, through, with_symbols
from checker.kernel.rules.second_order.cells import Cells, axes
from checker.kernel.rules.second_order.products import Chain


class Slopes(NamedTuple):
    """Of a layer, with a row per cell. A unit's slope is within `error` of centre + bend · Σ ε_k z[k], and so within
    `doubt` of `centre`. `spread` is Σ |z[k]|."""

    centre: Integers
    bend: Integers
    error: Integers
    doubt: Integers
    spread: Integers
    z: Integers

    def times(self, form: Form, bits: int) -> tuple[Form, Integers]:
        """(product, missed): form · slope lies within `missed` of the product.

        The form's terms have the axes (term, vector, cell, unit), and its first symbols are those of z.
        """
        centre, shared = form.terms[0], np.s_[1 : len(self.z) + 1]
        terms = form.terms * self.centre
        terms = terms.replaced(shared, terms[shared] + self.z[:, None] * ((centre * self.bend) >> bits))
        # Rounding centre · bend costs less than 2^-bits times the spread of z, and rounding a term less than 1.
        radius = (form.radius * abs(self.centre) + self.spread).ceil(bits) + len(terms)
        missed = abs(centre) * self.error + (form.spread + form.radius) * self.doubt
        return Form(terms >> bits, radius), missed.ceil(bits)


class Linearised(NamedTuple):
    """A layer's slopes, and its tangents: entry (i, cell, unit) of ∂z/∂t_i lies within `radius` of `tangent`."""

    slopes: Slopes
    tangent: Integers
    radius: Integers


def linearise(problem: Problem, chain: Chain, region: Regions, cells: Cells, symbols: Index) -> list[Linearised]:
    """Valid at the points that lie both in a cell and in the one `region`. The units `symbols` get their own."""
    bits, maps, count, along = problem.bits, chain.maps, len(cells.lower), axes(problem)
    inputs = region.take((np.zeros(count, np.intp), problem.inputs))
    lower, upper = (whole.replaced(np.s_[:, along], part) for whole, part in zip(inputs[:2], cells, strict=True))
    centre = (lower + upper) >> 1
    values = with_symbols(Form(centre[None], Integers.zeros(*centre.shape)), upper - centre, along)
    basis = Integers.of(np.eye(problem.dimension, dtype=bool))[:, None] << bits
    tangents = through(maps[-1], Form(basis[None], Integers.zeros(*basis.shape)), bits)

    layers, shared = [], 1  # so many of the tangents' first terms match those of the values
    for stage, affine, partner in zip(problem.stages, maps[:-1], chain.partners, strict=True):
        z, tangents = through(affine, values, bits, affine.bias), through(affine, tangents, bits)
        known = region.take(np.s_[:, stage.units])
        z = _restrained(z, known, partner)
        value, slopes = _activated(stage, known, partner, z, bits)
        layers.append(Linearised(slopes, tangents.terms[0], tangents.spread + tangents.radius))

        own = symbols[(symbols >= stage.units.start) & (symbols < stage.units.stop)] - stage.units.start
        values = with_symbols(on_line(value, z, bits), value.error, own)
        # The tangents get the values' new symbols, and after all of those they keep the symbols of their own errors.
        terms, zeros = tangents.terms, Integers.zeros(len(z.terms) - shared, *tangents.terms.shape[1:])
        tangents, shared = tangents._replace(terms=Integers.join([terms[:shared], zeros, terms[shared:]])), len(z.terms)
        tangents = with_symbols(*slopes.times(tangents, bits), own)
    return layers


def _restrained(z: Form, known: Regions, partner: Index) -> Form:
    """A factor is the sum or the difference of two squares' arguments, which the region bounds. A form that reaches
    far beyond that gives way to the interval, since each further product would double the length of its numbers."""
    if not (factors := partner != np.arange(len(partner))).any():
        return z
    size = known.upper.maximum(-known.lower)
    size = size + size[:, partner]
    useless = factors & (abs(z.terms).sum(0) + z.radius > (size + 1) << 64)
    return Form(z.terms * ~useless, Integers.where(useless, size, z.radius).measure()) if useless.any() else z


def _activated(stage: Stage, known: Regions, partner: Index, z: Form, bits: int) -> tuple[Line, Slopes]:
    """A line near each unit's value, and its slope. `known` is what the region says of these units."""
    centre, spread, zero = z.terms[0], z.spread, Integers.zeros(*z.radius.shape)
    reach, one = spread + z.radius, zero + (1 << bits)
    lower, upper = (end.maximum(known.lower).minimum(known.upper) for end in (centre - reach, centre + reach))
    parts = [one, zero, zero, zero, one, zero]  # the two lines of the identity
    for activation, units in stage.relaxed.items():
        at = np.s_[:, units]
        if isinstance(activation, Smooth):
            lines = activation.lines(lower[at], upper[at], bits)
        else:
            lines = _relu_lines(known.take(at), lower[at], upper[at], bits)
        parts = [part.replaced(at, new) for part, new in zip(parts, (*lines[0], *lines[1]), strict=True)]
    if (factors := partner != np.arange(stage.width)).any():
        z, spread = Form(z.terms[..., partner], z.radius[:, partner]), spread[:, partner]
        # x y is y0 x + x0 y - x0 y0, within the product of the reaches. Each factor takes half, and 1 for the floor.
        half = Line(z.terms[0], (-centre * z.terms[0]) >> (bits + 1), (reach * reach[:, partner]).ceil(bits + 1) + 1)
        parts = [Integers.where(factors, *both) for both in zip((*half, one, zero, zero), parts, strict=True)]
    bend, offset, error = parts[3:]
    error = error + (abs(bend) * z.radius).ceil(bits) + 1  # the 1 covers the rounding of the slope's centre
    doubt = error + (abs(bend) * spread).ceil(bits)
    return Line(*parts[:3]), Slopes(((bend * z.terms[0]) >> bits) + offset, bend, error, doubt, spread, z.terms[1:])


def _relu_lines(known: Regions, lower: Integers, upper: Integers, bits: int) -> tuple[Line, Line]:
    left, right = -lower.minimum(0), upper.maximum(0)
    chord = ((right << bits) // (left + right).maximum(1)).measure()
    # With 0 <= chord <= 1, relu(z) - chord · z is at least 0, and largest at an end.
    half = (chord * left).maximum((right << bits) - chord * right).ceil(bits + 1)
    # A cell that only touches the kink decides no phase: all leaves must allow the same slopes at a point.
    flattest = Integers.where(lower > 0, known.slope_upper, known.slope_lower)
    steepest = Integers.where(upper < 0, known.slope_lower, known.slope_upper)
    middle = (flattest + steepest) >> 1
    return Line(chord, half, half), Line(Integers.zeros(*lower.shape), middle, steepest - middle)
