"""The closed loop in floating point: its steps, its Jacobians, and a norm in which they are small."""

from __future__ import annotations

import numpy as np

from certify.model.network import FloatNetwork
from checker.claims.loop.contraction import Matrix
from checker.kernel import Array, Network


class Dynamics:
    def __init__(self, network: Network, a: Matrix, b: Matrix) -> None:
        self.network = FloatNetwork(network)
        self.a, self.b = np.array(a, float), np.array(b, float)

    def step(self, states: Array) -> Array:
        return states @ self.a.T + self.network.forward(states).outputs @ self.b.T

    def jacobians(self, states: Array) -> Array:
        rows = np.broadcast_to(np.eye(self.b.shape[1]), (len(states), *[self.b.shape[1]] * 2))
        slopes = [slope[:, None] for slope in self.network.forward(states).slopes]
        return self.a + self.b @ self.network.vjp(slopes, rows)[0]

    def rest(self, low: Array, high: Array) -> Array:
        """The point of the box that a step moves least, by Newton's method from its middle."""
        best = x = (low + high)[None] / 2
        for _ in range(200):
            change = (self.step(x) - x)[0]
            if np.linalg.norm(change) < np.linalg.norm(self.step(best) - best):
                best = x
            newton = np.clip(x + np.linalg.lstsq(np.eye(len(low)) - self.jacobians(x)[0], change)[0], low, high)
            gains = np.linalg.norm(self.step(newton) - newton) < np.linalg.norm(change)
            x = newton if gains else np.clip(x + change, low, high)
        return best[0]


def rates(weighting: Array, jacobians: Array) -> Array:
    return np.linalg.norm(weighting @ jacobians @ np.linalg.inv(weighting), 2, axis=(1, 2))


def fitted(weighting: Array, jacobians: Array, widths: Array, roundness: float) -> Array:
    """An upper triangular W with a small largest ||W J W^-1||, starting from `weighting`. `widths` are the box's.

    The largest singular value over all J is smoothed to a p-norm of all singular values, with a growing p.
    Against its logarithm, that of W's squared condition number counts with the weight `roundness`.
    """
    from scipy.optimize import minimize

    n = len(widths)
    upper, scaled = np.triu_indices(n), jacobians * widths / widths[:, None]

    def unpacked(entries: Array) -> Array:
        w = np.zeros((n, n))
        w[upper] = entries
        return w

    def objective(entries: Array, power: float) -> tuple[float, Array]:
        w = unpacked(entries)
        inverse = np.linalg.inv(w)
        left, sizes, right = np.linalg.svd(w @ scaled @ inverse)
        top = max(sizes.max(), 1e-9)
        shares = (np.maximum(sizes, 1e-9) / top) ** power
        weights = shares[:, None] / shares.sum()
        gradient = ((left * weights) @ left.mT - (right.mT * weights) @ right).sum(0) @ inverse.T
        large, small = (w**2).sum(), (inverse**2).sum()
        gradient += 2 * roundness * (w / large - inverse.T @ inverse @ inverse.T / small)
        return np.log(top) + np.log(shares.sum()) / power + roundness * np.log(large * small), gradient[upper]

    entries = (weighting * widths)[upper]
    for power in 30, 300, 3000:
        entries = entries / abs(entries).max()
        entries = minimize(objective, entries, (power,), jac=True, method="L-BFGS-B", options={"maxiter": 150}).x
    result = unpacked(entries) / widths
    return result * np.sign(result.diagonal())[:, None] / abs(result).max()
