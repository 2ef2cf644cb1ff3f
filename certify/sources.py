"""Models that live in Python. A claim is always about a file, so each is saved as one that `lipcheck` can read."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from certify.model.agreement import compare
from checker.claims import loading
from checker.errors import InputError
from checker.kernel import Network, Reading
from checker.options import Options
from checker.readers import questions, read_model
from checker.readers.models.dense import OWN_ACTIVATIONS
from checker.readers.models.limits import require
from checker.readers.reading import is_list
from checker.system.files import Kind, write


def _has_its_digest_in_its_name(path: Path) -> bool:
    with contextlib.suppress(InputError):
        return path.stem == f"model-{read_model(path).digest[:8]}"
    return False


MODEL = Kind("this model", _has_its_digest_in_its_name)


def model_file(
    model: Any, folder: str | os.PathLike[str], activation: str | Sequence[str] | None = None, example: Any = None
) -> Path:
    """The file that stands for the model: a path as it is, and anything else as `folder`/model-<digest>.npz or .onnx.

    A list holds a (weight, bias) pair per layer, with a row of weights per unit; `activation` names that of its
    hidden layers, or one per layer. A `torch.nn.Module` needs an `example` input unless it starts with `Linear`.
    The saved file names its activations itself.
    """
    if isinstance(model, str | os.PathLike):
        return Path(model)
    return saved(model, folder, activation, example)[0]


def read_source(model: Any, options: Options, example: Any) -> tuple[Network, str, bytes | None]:
    """The network, the name of its file and, if a Python object had to become that file, the file's content."""
    if isinstance(model, str | os.PathLike | Network):
        return loading.read(model, options), "network" if isinstance(model, Network) else os.fspath(model), None
    listed: Any = options.get("activation") if is_list(options.get("activation")) else None
    others: Options = {**options, "activation": None}  # the file names its activations
    activation = questions.reading(options).activation if listed is None else list(listed)
    with tempfile.TemporaryDirectory() as folder:
        file, network = saved(model, folder, activation, example)
        return network if questions.reading(others) == Reading() else _read(file, others), file.name, file.read_bytes()


def saved(
    model: Any, folder: str | os.PathLike[str], activation: str | Sequence[str] | None, example: Any
) -> tuple[Path, Network]:
    """The file for a Python object, and the network that was read from that file."""
    torch = sys.modules.get("torch")
    is_module = torch is not None and isinstance(model, torch.nn.Module)
    require(is_module or example is None, "an example input applies to a torch.nn.Module alone")
    require(isinstance(model, list | tuple) or activation is None, OWN_ACTIVATIONS.replace("file", "model"))
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "model.onnx" if is_module else "model.npz")
        if is_module:
            network = _export(model, example, draft)
        else:
            arrays = _listed(model, activation) if isinstance(model, list | tuple) else _perceptron(model)
            np.savez(draft, **arrays)
            network = _read(draft)
        target = Path(folder, f"model-{network.digest[:8]}{draft.suffix}")
        write(draft.read_bytes(), target, MODEL)
    return target, network


def _read(draft: Path, options: Options | None = None) -> Network:
    try:
        return loading.read(draft, options or {})
    except InputError as error:
        raise InputError(str(error).replace(f" {draft}", "", 1)) from None


def _listed(layers: Sequence[Any], activation: str | Sequence[str] | None) -> dict[str, Any]:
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
    return arrays | {"activations": np.array(activation, str)}


def _perceptron(model: Any) -> dict[str, Any]:
    """The function of a regressor's `predict`, or of a classifier's output layer."""
    module = sys.modules.get("sklearn.neural_network")
    known = module is not None and type(model) in (module.MLPRegressor, module.MLPClassifier)
    kinds = "a file's path, a list of (weight, bias) pairs, a scikit-learn MLP or a torch.nn.Module"
    require(known, f"a model must be {kinds}, not a {type(model).__name__}")
    require(hasattr(model, "coefs_"), "the scikit-learn model has not been fitted")
    layers = [(weight.T, bias) for weight, bias in zip(model.coefs_, model.intercepts_, strict=True)]
    return _listed(layers, [model.activation] * (len(layers) - 1) + [model.out_activation_])


def _export(module: Any, example: Any, path: Path) -> Network:
    """Export with nothing folded or traced away, and compare the result with the module."""
    import torch

    require(not any(part.training for part in module.modules()), "the module is in training mode; call model.eval()")
    if example is None:
        first = module
        while isinstance(first, torch.nn.Sequential) and len(first):
            first = first[0]
        require(
            isinstance(first, torch.nn.Linear), "the module's input shape is unknown; pass example=<an input tensor>"
        )
        example = first.weight.new_zeros(1, first.in_features)
    examples = tuple(example) if isinstance(example, tuple | list) else (example,)
    require(all(isinstance(x, torch.Tensor) for x in examples), "the example must be a tensor or a tuple of tensors")

    disabled = logging.root.manager.disable
    try:
        logging.disable(logging.ERROR)
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            torch.onnx.export(module, examples, path, dynamo=True, optimize=False, external_data=False, verbose=False)
    except ImportError:
        advice = "in lipcert's clone, run pip install '.[torch]'"
        raise InputError(f"exporting a torch.nn.Module needs onnxscript: {advice}") from None
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"PyTorch cannot export the module: {cause}") from error
    finally:
        logging.disable(disabled)

    def run(point: Any) -> Any:
        parts = torch.from_numpy(point).split([x.numel() for x in examples])
        with torch.no_grad():
            result = module(*(part.reshape(x.shape).to(x).clone() for part, x in zip(parts, examples, strict=True)))
        outputs = [result] if torch.is_tensor(result) else result.values() if isinstance(result, dict) else result
        return np.concatenate([y.detach().double().cpu().numpy().ravel() for y in outputs])

    network = _read(path)
    comparison = compare(network, run, max(torch.finfo(x.dtype).eps for x in examples))
    require(comparison.agrees, f"the export changed the module: their outputs differ by {comparison.difference:.3g}")
    return network
