"""Models that live in Python. A claim is always about a file, so each is saved as one that `lipcheck` can read."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from certify.model.agreement import compare
from certify.sources import keras, lists, modules, policies, scikit
from certify.sources.draft import Draft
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
    """The file that stands for the model: a path as it is, and anything else as `folder`/model-<digest>.<suffix>.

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
    require(isinstance(model, list | tuple) or activation is None, OWN_ACTIVATIONS.replace("file", "model"))
    with tempfile.TemporaryDirectory() as scratch:
        draft = _draft(model, activation, example, Path(scratch))
        network = _read(draft.path)
        if draft.run is not None:
            found = compare(network, draft.run, draft.epsilon, draft.box)
            require(found.agrees, f"the export changed the model: their outputs differ by {found.difference:.3g}")
        target = Path(folder, f"model-{network.digest[:8]}{draft.path.suffix}")
        write(draft.path.read_bytes(), target, MODEL)
    return target, network


def _is(model: Any, *classes: str) -> bool:
    """No framework is imported for this: whoever has such an object has imported it."""
    names = (name.rpartition(".") for name in classes)
    return any(isinstance(model, getattr(sys.modules.get(module), name, ())) for module, _, name in names)


def _draft(model: Any, activation: str | Sequence[str] | None, example: Any, folder: Path) -> Draft:
    is_policy, is_keras = _is(model, *policies.CLASSES), _is(model, "keras.Layer", "keras.Model", "tf_keras.Model")
    if _is(model, "torch.nn.Module") and not (is_policy or is_keras):
        return modules.save(model, example, folder)
    require(example is None, "an example input applies to a plain torch.nn.Module alone")
    if is_policy:
        return policies.save(model, folder)
    if is_keras:
        return keras.save(model, folder)
    if _is(model, "sklearn.base.BaseEstimator"):
        return scikit.save(model, folder)
    if isinstance(model, list | tuple):
        return lists.save(model, activation, folder)
    raise InputError(_advice(model))


def _advice(model: Any) -> str:
    if isinstance(model, Mapping):
        return (
            "a dict, such as a state_dict or a checkpoint, holds weights but does not say how they are used: build the "
            "module, call module.load_state_dict(...), and pass module.eval(); or pass a list of (weight, bias) pairs"
        )
    if isinstance(model, type):
        return f"{model.__name__} is a class; pass a trained instance of it"
    if _is(model, "onnx.ModelProto", "onnxruntime.InferenceSession", "io.IOBase") or isinstance(model, bytes):
        return f"pass the path of the model's file, not this {type(model).__name__}"
    if _is(model, "numpy.ndarray", "torch.Tensor"):
        return "an array is not a model; for one layer, pass [(weight, bias)]"
    kinds = (
        "a file's path, a list of (weight, bias) pairs, a scikit-learn MLP or Pipeline, a Keras model, "
        "a Stable-Baselines3 model or policy, or a torch.nn.Module"
    )
    return f"a model must be {kinds}, not a {type(model).__name__}" + "; export it to ONNX" * callable(model)


def _read(draft: Path, options: Options | None = None) -> Network:
    try:
        return loading.read(draft, options or {})
    except InputError as error:
        raise InputError(str(error).replace(f" {draft}", "", 1)) from None
