"""A list of (weight, bias) pairs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from certify.sources.draft import Draft
from checker.errors import InputError
from checker.readers.models.limits import require


def save(layers: Sequence[Any], activation: str | Sequence[str] | None, folder: Path) -> Draft:
    pairs = all(isinstance(layer, list | tuple) and len(layer) == 2 for layer in layers)
    require(layers and pairs, "a model given as a list needs one (weight, bias) pair per layer")
    require(activation or len(layers) == 1, "name the hidden layers' activation, as in activation='relu'")
    if activation is None or isinstance(activation, str):
        require(activation is None or len(layers) > 1, "the model has no hidden layer; give activation as a list")
        activation = [*[activation or ""] * (len(layers) - 1), "linear"]
    try:
        arrays = {f"{key}{k}": np.asarray(layer[i]) for k, layer in enumerate(layers) for i, key in enumerate("Wb")}
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"a weight or a bias is not an array of numbers: {error}") from None
    require(
        all(array.dtype.kind in "fiub" for array in arrays.values()), "a weight or a bias is not an array of numbers"
    )
    named: dict[str, Any] = arrays | {"activations": np.array(activation, str)}
    np.savez(folder / "model.npz", **named)
    return Draft(folder / "model.npz")
