"""Random moves of the steepest probes. With few inputs, this finds narrow steep pieces that no gradient points to."""

from __future__ import annotations

from certify.runtime.budget import Budget
from certify.witness.probes import Prober, Probes

POPULATION = 48


def evolve(prober: Prober, population: Probes, batch: int, patience: int, budget: Budget) -> Probes:
    """Evolve the population until `patience` generations in a row gain next to nothing.

    A move changes some inputs at a random scale. Half of the moves also follow the difference of two probes, which
    tends to run along the ridge that the population lies on.
    """
    random, idle = prober.random, 0
    population = population.best(POPULATION)
    while idle < patience and not budget.expired():
        parent, first, second = (population.take(random.integers(len(population.x), size=batch)) for _ in range(3))
        scale, changed = (
            10 ** random.uniform(-3, -0.3, (batch, 1)),
            random.random(parent.x.shape) < random.random((batch, 1)),
        )
        step = random.normal(size=parent.x.shape) * scale * changed * prober.width
        step += (first.x - second.x) * random.uniform(-1, 1, (batch, 1)).clip(0)
        level = population.value.mean()
        population = population.joined(prober.probe(prober.clip(parent.x + step), parent.y, 1)).best(POPULATION)
        idle = 0 if population.value.mean() > 1.002 * level else idle + 1
    return population
