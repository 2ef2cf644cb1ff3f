"""Models with known constants, and certificates with one thing changed."""

import copy
from dataclasses import replace

import numpy as np
import pytest

import checker
from certify.search.prove import Settings
from certify.tasks.slopes import tabulate
from tests.checker.readers.graphs import Model
from tests.examples import ROOT

PENDULUM, DIGITS = (ROOT / "certify" / "examples" / f"{name}.onnx" for name in ("pendulum", "digits"))


def saved(folder, *layers):
    """A float32 ReLU network from (weight, bias) pairs."""
    model = Model((1, len(layers[0][0][0])))
    for k, (weight, bias) in enumerate(layers):
        x = model("Relu", model.last) if k else "x"
        model("Gemm", x, np.array(weight, float).T, np.array(bias, float))
    return model.save(folder)


def unshared(result):
    """The same table with a Lipschitz certificate for each entry, and no proof of signed slopes."""
    claim, certificate = tabulate(replace(result.claim.sensors, own=None), Settings())
    return replace(result, claim=claim, certificate=certificate)


def changed(certificate, changes):
    """`changes` maps paths, such as "claim.radii.0", to new values."""
    result = copy.deepcopy(certificate)
    for path, value in changes.items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
        place = result
        for key in parents:
            place = place[key]
        place[last] = value
    return result


def assert_rejected(certificate, model, changes, reason):
    with pytest.raises(checker.Rejected, match=reason):
        checker.check(changed(certificate, changes), model)
