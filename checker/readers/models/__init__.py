"""From a model's file to the exact `Network`, with no rounding. docs/reference/formats.md lists what is read."""

from __future__ import annotations

import os
from pathlib import Path

from checker.errors import InputError
from checker.kernel.claim import LOWERING, Reading
from checker.kernel.model.network import Network
from checker.readers.models import dense, limits, npz
from checker.readers.models.decoder import decode
from checker.readers.models.limits import at_most, require
from checker.readers.models.lowering import lowered
from checker.readers.models.trace import Trace, TracedNetwork

SUFFIXES = ".onnx", ".nnet", ".mat", ".npz", ".h5", ".hdf5", ".keras"
_TO_ONNX = 'torch.onnx.export(model.eval(), (example_input,), "model.onnx", dynamo=True, optimize=False)'
_TORCH = f"a PyTorch file is a pickle, and loading one can run any code. Load it yourself, and export it: {_TO_ONNX}"
_PICKLE = (
    "loading a pickle can run any code. Load it yourself, and export it: a scikit-learn MLP with "
    f'certify.sources.model_file(model, "."), or a torch.nn.Module with {_TO_ONNX}'
)
_EXPORT = dict.fromkeys((".pt", ".pth", ".ckpt"), _TORCH) | dict.fromkeys((".pkl", ".pickle", ".joblib"), _PICKLE)

# What NumPy and the standard library raise when a file's parts do not fit together.
MALFORMED = ValueError, LookupError, TypeError, ArithmeticError, AttributeError, RecursionError


def read_model(
    source: str | os.PathLike[str] | Network,
    activation: str | None = None,
    logits: bool = False,
    input_shape: tuple[tuple[int, ...], ...] | None = None,
    normalized: bool = False,
    lowering: int = LOWERING,
) -> Network:
    """`activation` is that of the hidden layers, for files that store none. `logits` drops a trailing softmax.

    `input_shape` has a shape per input tensor of an ONNX file. `normalized` reads a .nnet file's bare network.
    A network that was read earlier is lowered again, if another `lowering` is asked for.
    """
    reading = Reading(None if activation is None else activation.strip().lower(), logits, input_shape, normalized)
    if isinstance(source, Network):
        require(
            reading == Reading(), "--activation, --logits, --input-shape and --normalized do not apply to a Network"
        )
        again = isinstance(source, TracedNetwork) and source.lowering != lowering
        return _lowered(source.trace, lowering) if again else source  # type: ignore[attr-defined]
    require(isinstance(source, str | os.PathLike), f"a model is a file's path, not a {type(source).__name__}")
    path = Path(source)
    try:
        return _lowered(_read(path, reading), lowering)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"cannot read the model {path}: it is too large for the memory") from None
    except MALFORMED as error:
        cause = error if isinstance(error, ValueError) else f"it is malformed ({type(error).__name__}: {error})"
        raise InputError(f"cannot read the model {path}: {cause}") from None


def _lowered(trace: Trace, lowering: int) -> Network:
    require(lowering in (1, LOWERING), f"there is no lowering {lowering}")
    if lowering == LOWERING:
        return lowered(trace)
    from checker.released.lowering import replayed

    return replayed(trace)


def _read(path: Path, reading: Reading) -> Trace:
    activation, logits, input_shape, normalized, _ = reading
    suffix = path.suffix.lower()
    require(suffix not in _EXPORT, _EXPORT.get(suffix, ""))
    size = path.stat().st_size
    require(path.is_file(), "it is not a regular file")
    require(suffix in SUFFIXES, f"its name must end in one of {', '.join(SUFFIXES)}")
    require(size, "the file is empty")
    at_most(size, limits.FILE_BYTES, "bytes")
    require(input_shape is None or suffix == ".onnx", "--input-shape does not apply: it is for ONNX files alone")
    require(not normalized or suffix == ".nnet", "--normalized does not apply: it is for .nnet files alone")
    if suffix == ".mat":
        return dense.read_mat(decode("mat", path), activation, logits)
    if suffix == ".npz":
        return dense.read_npz(npz.unpack(path.read_bytes()), activation, logits)
    require(activation is None, dense.OWN_ACTIVATIONS)
    if suffix == ".nnet":
        require(not logits, dense.NO_SOFTMAX)
        return dense.read_nnet(path.read_text("utf-8-sig", "replace"), normalized)
    if suffix == ".onnx":
        from checker.readers.models.onnx import read_onnx

        return read_onnx(path.read_bytes(), path.parent, logits, input_shape)
    from checker.readers.models.keras import read_keras

    return read_keras(decode("keras" if suffix == ".keras" else "h5", path), suffix == ".keras", logits)
