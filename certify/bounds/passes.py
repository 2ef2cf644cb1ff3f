"""What an exact pass backward costs, where a convolution keeps it within a patch of the image."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from certify.model.network import FloatNetwork
from checker.kernel import Array

MAX_PROBED = 1 << 23  # units times layers, up to which the patches are measured
HALO = 3  # neighbours share a pass, so its patch is this much larger than one unit's


_known = WeakKeyDictionary[FloatNetwork, Array]()


def pass_seconds(network: FloatNetwork) -> Array:
    """Per layer, for a pass that starts at one of its units, with numbers of one limb."""
    return _known[network] if network in _known else _known.setdefault(network, _measured(network))


def _measured(network: FloatNetwork) -> Array:
    widths, inputs, entries = network.sizes.T
    shares = np.tri(len(widths))
    if 1 << 12 < widths.sum() < MAX_PROBED // len(widths):
        starts = [np.zeros((len(widths), width)) for width in widths]
        for k, layer in enumerate(network.layers):
            starts[k][k, np.argmax(layer.nonzeros)] = 1
        reached = network.vjp([np.ones(width) for width in widths], 0 * starts[-1], starts)[:-1]
        shares = np.minimum(1, HALO * np.array([(gradients != 0).mean(1) for gradients in reached]).T)
    return shares @ (2e-8 * inputs) + np.tril(shares, -1) @ (1e-10 * entries)
