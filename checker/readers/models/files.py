"""Choose the reader of a model's file by its suffix. docs/reference/formats.md lists what is read."""

from __future__ import annotations

from pathlib import Path

from checker.kernel import Reading
from checker.readers.models import dense, limits, npz
from checker.readers.models.decoder import decode
from checker.readers.models.limits import at_most, require
from checker.readers.models.trace import Trace

SUFFIXES = ".onnx", ".nnet", ".mat", ".npz", ".h5", ".hdf5", ".keras"
_TO_ONNX = 'torch.onnx.export(model.eval(), (example_input,), "model.onnx", dynamo=True, optimize=False)'
_TORCH = f"a PyTorch file is a pickle, and loading one can run any code. Load it yourself, and export it: {_TO_ONNX}"
_PICKLE = (
    "loading a pickle can run any code. Load it yourself, and export it: a scikit-learn MLP with "
    f'certify.sources.model_file(model, "."), or a torch.nn.Module with {_TO_ONNX}'
)
_EXPORT = dict.fromkeys((".pt", ".pth", ".ckpt"), _TORCH) | dict.fromkeys((".pkl", ".pickle", ".joblib"), _PICKLE)


def read_trace(path: Path, reading: Reading) -> Trace:
    activation, logits, input_shape, normalized, _, tensor = reading
    suffix = path.suffix.lower()
    require(suffix not in _EXPORT, _EXPORT.get(suffix, ""))
    size = path.stat().st_size
    require(path.is_file(), "it is not a regular file")
    require(suffix in SUFFIXES, f"its name must end in one of {', '.join(SUFFIXES)}")
    require(size, "the file is empty")
    at_most(size, limits.FILE_BYTES, "bytes")
    require(input_shape is None or suffix == ".onnx", "--input-shape does not apply: it is for ONNX files alone")
    require(not tensor or suffix == ".onnx", "--tensor does not apply: it is for ONNX files alone")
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

        return read_onnx(path.read_bytes(), path.parent, logits, input_shape, tensor)
    from checker.readers.models.keras import read_keras

    return read_keras(decode("keras" if suffix == ".keras" else "h5", path), suffix == ".keras", logits)
