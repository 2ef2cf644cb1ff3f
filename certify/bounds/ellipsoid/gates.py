"""A plan as the ascent sees it: linear maps, and between them gates, where groups of entries share a multiplier.

A link that goes by frequencies maps the places of its torus. Any other maps its live units.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from certify.bounds.ellipsoid.chain import Chain, mapped
from certify.bounds.ellipsoid.plans import Move, Plan
from certify.bounds.ellipsoid.tori import TorusMap
from checker.kernel import Array, Index, Norm
from checker.kernel.exact.circulants import flat
from checker.kernel.rules.frequencies import regrouping

MANY_PRODUCTS = 1 << 22


class Grouping(NamedTuple):
    """The group of each entry of a vector. With None, each is alone."""

    groups: Index | None = None
    size: int = 0

    def total(self, values: Array) -> Array:
        return values if self.groups is None else np.bincount(self.groups, values, self.size)

    def spread(self, values: Array) -> Array:
        return values if self.groups is None else values[self.groups]


class Gate(NamedTuple):
    """Each group has slopes within `radius` of `middle`. With no middle, the form is diagonal, and only lengths pass.

    If the entering vectors lie on a torus, it has that many `cells`.
    """

    middle: Array | None
    radius: Array
    entering: Grouping = Grouping()
    leaving: Grouping = Grouping()
    cells: int = 1


def coarsened(chain: Chain, plan: Plan) -> Plan:
    """A few frequencies are enough to choose the scales of a large spectral step."""
    tori = list(plan.tori)
    for k, link in enumerate(chain.links):
        if plan.moves[k] is Move.SPECTRAL and link.stencil.taps.size * math.prod(tori[k]) > MANY_PRODUCTS:
            tori[k] = tuple(map(min, tori[k], link.stencil.spectral_torus(3)))
    return plan._replace(tori=tuple(tori))


def link_map(chain: Chain, plan: Plan, k: int) -> Any:
    """Where the next link takes over a periodic form, the results are in the order of that link's inputs."""
    link, torus = chain.links[k], plan.tori[k]
    if not torus:
        return mapped(link.operator, abs) if plan.moves[k] is Move.SPARSE else link.operator
    after, size, rows = link.stencil.exact.after, math.prod(torus), None
    if k + 1 == len(chain.links):
        rows = np.arange(after.channels) * size if chain.output_norm is Norm.INF else None  # all cells are alike
    elif plan.moves[k + 1] is Move.BLOCK:
        rows = (after.channel * size + flat(after.cell, torus))[link.live]
    elif plan.joins(k + 1):
        channel, cell = regrouping(after, torus, chain.links[k + 1].stencil.exact.before, plan.tori[k + 1])
        rows = (channel * size + flat(cell, torus)).T.ravel()
    return TorusMap(link.stencil.offsets, link.stencil.taps, torus, rows)


def gate(chain: Chain, plan: Plan, k: int) -> Gate:
    """The one before link k, or the one at the goal's rows."""
    if k == len(chain.links):
        return _last_gate(chain, plan)
    link, size = chain.links[k], math.prod(plan.tori[k])
    if plan.moves[k] is Move.BLOCK:
        return Gate(link.middle, link.radius)
    if plan.joins(k):
        middle, radius = link.channel_slopes
        channels = Grouping(np.arange(len(middle)).repeat(size), len(middle))
        return Gate(middle, radius, channels, channels, size)
    before = plan.tori[k - 1] if k else ()
    if not before and not plan.tori[k]:
        return Gate(None, link.steepest)
    own, earlier = link.grid if plan.tori[k] else None, chain.links[k - 1].grid if before else None
    # The channel of its image, for each live unit.
    units = own.sources[own.exact.before.channel] if own else earlier.targets[earlier.exact.after.channel]  # type: ignore[union-attr]
    radius, units = np.zeros(units.max() + 1), units[link.source]
    np.maximum.at(radius, units, link.steepest)
    entering = earlier.targets.repeat(math.prod(before)) if earlier else units
    leaving = own.sources.repeat(size) if own else units
    return Gate(None, radius, Grouping(entering, len(radius)), Grouping(leaving, len(radius)), math.prod(before))


def _last_gate(chain: Chain, plan: Plan) -> Gate:
    """For the 1 norm, `radius` is the root of the number of rows in each group."""
    if not plan.tori[-1]:
        return Gate(None, np.ones(chain.rows))
    after, size = chain.links[-1].stencil.exact.after, math.prod(plan.tori[-1])
    if chain.output_norm is Norm.INF:
        return Gate(None, np.ones(after.channels))
    channels = Grouping(np.arange(after.channels).repeat(size), after.channels)
    return Gate(None, np.sqrt(np.bincount(after.channel)), channels, channels, size)
