"""From a model's file to the exact `Network`: read its operations into a trace, and lower that to layers."""

from __future__ import annotations

import os
from pathlib import Path

from checker.errors import InputError
from checker.kernel import LOWERING, Network, Reading
from checker.readers.models.files import read_trace
from checker.readers.models.limits import MALFORMED, require
from checker.readers.models.lowering import lowered
from checker.readers.models.trace import Trace, TracedNetwork


def read_model(
    source: str | os.PathLike[str] | Network,
    activation: str | None = None,
    logits: bool = False,
    input_shape: tuple[tuple[int, ...], ...] | None = None,
    normalized: bool = False,
    lowering: int = LOWERING,
    tensor: tuple[str, ...] = (),
) -> Network:
    """`activation` is that of the hidden layers, for files that store none. `logits` drops a trailing softmax.

    `input_shape` has a shape per input tensor of an ONNX file. `normalized` reads a .nnet file's bare network.
    `tensor` names the tensors of an ONNX file that serve as the outputs.
    A network that was read earlier is lowered again, if another `lowering` is asked for.
    """
    reading = Reading(
        None if activation is None else activation.strip().lower(), logits, input_shape, normalized, tensor=tensor
    )
    if isinstance(source, Network):
        require(
            reading == Reading(),
            "--activation, --logits, --input-shape, --tensor and --normalized do not apply to a Network",
        )
        again = isinstance(source, TracedNetwork) and source.lowering != lowering
        return _lowered(source.trace, lowering) if again else source  # type: ignore[attr-defined]
    require(isinstance(source, str | os.PathLike), f"a model is a file's path, not a {type(source).__name__}")
    path = Path(source)
    try:
        return _lowered(read_trace(path, reading), lowering)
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
    from checker.readers.released.lowering import replayed

    return replayed(trace)
