"""A closed loop in floating point. States and parameters have a row per trajectory."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from certify.model.activations import value_and_slope
from certify.model.network import FloatNetwork
from checker.kernel import IDENTITY, RELU, Activation, Array, Formulas, Network, Plant
from checker.kernel.model.curves import POWERS

TURN = 0.25  # the most that the state's own dynamics may turn or grow in one step of Runge and Kutta's method
FEWEST, MOST = 4, 1024  # such steps in a period


class FloatLoop:
    """Where a formula is undefined, the states become NaN. `lower` and `upper` are the ends of the parameters."""

    def __init__(self, network: Network, plant: Plant) -> None:
        self.network, self.plant, self.substeps = FloatNetwork(network), plant, 32
        self.lower, self.upper = np.array(plant.parameters, float).reshape(-1, 2).T
        self.nominal = (self.lower + self.upper) / 2

    def adapt(self, states: Array) -> None:
        """Fit the number of substeps to the equation's speed at these states."""
        if self.plant.period is not None:
            self.substeps = int(np.clip(math.ceil(self.turn(states) / TURN), FEWEST, MOST))

    def turn(self, states: Array) -> float:
        """About the period, times the largest eigenvalue of the equation's own Jacobian at these states."""
        controls, n = self.controls(states), states.shape[1]
        steps = 1e-6 * np.maximum(abs(states), 1e-3)
        with np.errstate(all="ignore"):
            here = self._law(states, self.nominal, controls)
            moved = [self._law(states + steps * axis, self.nominal, controls) - here for axis in np.eye(n)]
            jacobians = np.nan_to_num(np.stack(moved, 2) / steps[:, None], nan=0, posinf=0, neginf=0)
        return float(abs(np.linalg.eigvals(abs(jacobians))).max(initial=0) * float(self.plant.period or 0))

    def observed(self, states: Array, parameters: Array | None = None) -> Array:
        with np.errstate(all="ignore"):
            return _evaluate(self.plant.observations, [*states.T, *self._or_nominal(parameters).T], len(states))

    def controls(self, states: Array, parameters: Array | None = None) -> Array:
        with np.errstate(all="ignore"):
            return self.network.forward(self.observed(states, parameters)).outputs

    def path(self, states: Array, parameters: Array | None = None) -> Array:
        """The states after each substep of one period, along a new first axis. Discrete time has one substep."""
        parameters, controls = self._or_nominal(parameters), self.controls(states, parameters)
        with np.errstate(all="ignore"):
            if self.plant.period is None:
                return self._law(states, parameters, controls)[None]
            h, path = float(self.plant.period) / self.substeps, [states]
            for _ in range(self.substeps):
                slopes = [self._law(path[-1], parameters, controls)]
                for share in 0.5, 0.5, 1:
                    slopes.append(self._law(path[-1] + share * h * slopes[-1], parameters, controls))
                path.append(path[-1] + h / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3]))
        return np.stack(path[1:])

    def step(self, states: Array, parameters: Array | None = None) -> Array:
        return self.path(states, parameters)[-1]

    def simulate(self, starts: Array, periods: int, parameters: Array | None = None) -> tuple[Array, Array]:
        """(times, states), with the states after every substep. `parameters` has an entry for each period."""
        paths = [starts[None]]
        for period in range(periods):
            paths.append(self.path(paths[-1][-1], None if parameters is None else parameters[period]))
        states = np.concatenate(paths)
        return np.linspace(0, periods * float(self.plant.period or 1), len(states)), states

    def jacobian(self, state: Array, steps: Array) -> Array:
        """Of a period, by central differences of these lengths."""
        ahead, behind = np.split(self.step(state + np.concatenate([np.diag(steps), -np.diag(steps)])), 2)
        return (ahead - behind).T / (2 * steps)

    def _or_nominal(self, parameters: Array | None) -> Array:
        return self.nominal if parameters is None else parameters

    def _law(self, states: Array, parameters: Array, controls: Array) -> Array:
        return _evaluate(self.plant.law, [*states.T, *parameters.T, *controls.T], len(states))


def _evaluate(formulas: Formulas, values: list[Any], count: int) -> Array:
    for kind, operands in formulas.operations:
        if isinstance(kind, Fraction):
            values.append(kind.numerator / kind.denominator)
        elif isinstance(kind, Activation):
            values.append(_applied(kind, np.asarray(values[operands[0]])))
        elif kind == "pi":
            values.append(math.pi)
        else:
            first, second = (values[j] for j in operands)
            values.append(first + second if kind == "+" else first * second)
    results = np.empty((count, len(formulas.results)))
    for column, j in enumerate(formulas.results):
        results[:, column] = values[j]
    return results


def _applied(activation: Activation, z: Array) -> Array:
    if activation in (IDENTITY, RELU):
        return np.maximum(z, 0) if activation == RELU else z
    if activation.name == "power" or activation.name in POWERS:
        return z ** float(POWERS.get(activation.name) or activation.parameters[0])
    if activation.name in ("sin", "cos", "tanh", "exp", "log"):
        return getattr(np, activation.name)(z)
    return value_and_slope(activation, z)[0]
