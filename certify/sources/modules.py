"""A `torch.nn.Module`."""

from __future__ import annotations

import contextlib
import io
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from certify.sources.draft import Draft
from checker.errors import InputError
from checker.readers.models.limits import require


def save(module: Any, example: Any, folder: Path) -> Draft:
    """Export with nothing folded or traced away."""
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

    path, disabled = folder / "model.onnx", logging.root.manager.disable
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

    return Draft(path, run, max(torch.finfo(x.dtype).eps for x in examples))
