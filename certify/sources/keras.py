"""A Keras model."""

from __future__ import annotations

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from certify.sources.draft import Draft
from checker.errors import InputError
from checker.kernel import Array
from checker.readers.models.limits import require


def save(model: Any, folder: Path) -> Draft:
    require(hasattr(model, "predict_on_batch"), "a Keras layer is not a model; put it into a keras.Sequential")
    require(model.built, "the Keras model has not been built; start it with a keras.Input")
    try:
        with warnings.catch_warnings(action="ignore"):
            model.save(str(folder / "model.keras"))
    except Exception as error:
        raise InputError(f"Keras cannot save the model: {' '.join(str(error).split())[:300]}") from error

    def run(point: Array) -> Array:
        shapes = [tuple(tensor.shape[1:]) for tensor in model.inputs]
        parts = np.split(point, np.cumsum([*map(math.prod, shapes)])[:-1])
        x: Any = [part.reshape(1, *shape) for part, shape in zip(parts, shapes, strict=True)]
        if isinstance(named := getattr(model, "input", None), dict):
            x = dict(zip(sorted(named), x, strict=True))
        with warnings.catch_warnings(action="ignore"):
            return _flat(model.predict_on_batch(x if len(x) > 1 or isinstance(x, dict) else x[0]))

    epsilon = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
    narrowest = max(epsilon.get(layer.compute_dtype, 2.0**-23) for layer in [model, *model.layers])
    return Draft(folder / "model.keras", run, narrowest)


def _flat(result: Any) -> Array:
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result)]
    return np.concatenate([*map(_flat, result)]) if isinstance(result, list | tuple) else np.ravel(result).astype(float)
