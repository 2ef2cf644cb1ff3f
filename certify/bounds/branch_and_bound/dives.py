"""How large a tree must be to reach a bound, from a few random walks down it (Knuth's estimate).

A tree's bound often stands still for its first thousand nodes and then falls steeply, so its progress so far
says little. The walks prefer loose children, and carry weights that undo this preference.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from certify.bounds.branch_and_bound.branching import NO_SPLIT
from certify.bounds.branch_and_bound.expansion import Expanding, Growth, Leaves
from certify.runtime.budget import Budget
from checker.kernel import Array

WALKERS = 12


class Profile(NamedTuple):
    """To prove a bound below reach[k], a tree has about nodes[k] nodes. `reach` falls, in the kernel's integers."""

    reach: Array
    nodes: Array

    def nodes_for(self, bound: float) -> float:
        return float(np.interp(-bound, -self.reach, self.nodes))

    def bound_with(self, nodes: float) -> float:
        return float(np.interp(nodes, self.nodes, self.reach))

    def until(self, bound: float) -> Profile:
        kept = self.reach > bound
        return Profile(np.r_[self.reach[kept], bound], np.r_[self.nodes[kept], self.nodes_for(bound)])

    def continued(self, floor: float) -> Profile:
        """Beyond where the walks stopped, each doubling of the tree is taken to gain what the last three did."""
        doublings = np.arange(1, 25)
        rate = (self.reach[-1] / self.bound_with(self.nodes[-1] / 8)) ** (1 / 3)
        reach = np.maximum(self.reach[-1] * rate**doublings, floor)
        return Profile(np.r_[self.reach, reach], np.r_[self.nodes, self.nodes[-1] * 2.0**doublings])


class Survey(NamedTuple):
    """The walks split `leaves`, each of which stands for `weights` nodes of the tree."""

    profile: Profile
    leaves: list[Leaves]
    weights: Array

    def typical(self, count: int) -> Leaves:
        """Leaves as the whole tree has them. Most of those lie deep, where few units are unstable."""
        drawn = np.random.default_rng(0).choice(len(self.weights), count, p=self.weights / self.weights.sum())
        return Leaves(*(np.concatenate(parts)[drawn] for parts in zip(*self.leaves, strict=True)))


def dive(expander: Expanding, root: int, growth: Growth, target: int, most_nodes: float, budget: Budget) -> Survey:
    """`growth` holds the root alone. A walk ends once it is below what `most_nodes` could reach."""
    random, floor, split = np.random.default_rng(0), float(target), list[Leaves]()
    reach, weights = np.array(growth.bounds, float), np.ones(1)
    seen_reach, seen_weights = reach, weights / 2
    while True:
        order = np.argsort(-seen_reach)
        profile = Profile(seen_reach[order], 2 * np.cumsum(seen_weights[order]))
        if profile.nodes[-1] > most_nodes:
            floor = max(floor, profile.bound_with(most_nodes))
        reach, weights = reach[growth.above], weights[growth.above]
        alive = np.flatnonzero((reach > floor) & (growth.leaves.units != NO_SPLIT))
        if not len(alive):
            return Survey(profile.until(max(floor, float(reach.max(initial=0)))), split, seen_weights[1:])
        if budget.expired():
            return Survey(profile.until(float(reach.max())).continued(floor), split, seen_weights[1:])
        appeal = np.sqrt(weights[alive] / weights[alive].max()) * ((reach[alive] - floor) / (reach.max() - floor)) ** 3
        chance = np.clip(WALKERS * appeal / appeal.sum(), 1e-9, 1) if len(alive) > WALKERS else np.ones(len(alive))
        drawn = np.diff(np.floor(np.r_[0, np.cumsum(chance)] + random.random())) > 0
        chosen, weights = alive[drawn], weights[alive[drawn]] / chance[drawn]
        seen_reach, seen_weights = np.r_[seen_reach, reach[chosen]], np.r_[seen_weights, weights]
        split.append(Leaves(*(part[chosen] for part in growth.leaves)))
        growth = expander.expand(root, split[-1], target)
        reach, weights = np.minimum(np.array(growth.bounds, float), np.repeat(reach[chosen], 2)), np.repeat(weights, 2)
