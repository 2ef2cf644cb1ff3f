"""Measure the errors of smooth functions in onnxruntime and PyTorch. Run it with `python -m`."""

import numpy as np
import torch
from scipy import special

from tests.checker.readers.graphs import Model

TRUE = {
    "Tanh": np.tanh,
    "Sigmoid": special.expit,
    "Softplus": lambda z: np.logaddexp(0, z),
    "Elu": lambda z: np.where(z > 0, z, np.expm1(z)),
    "Gelu": lambda z: z * special.ndtr(z),
    "Erf": special.erf,
    **{name: getattr(np, name.lower()) for name in ("Exp", "Log", "Sqrt", "Sin", "Cos")},
}


def main():
    sizes = np.arange(0, np.float32(100).view("u4"), 251, dtype="u4").view("f4")
    z = np.concatenate([sizes, -sizes])
    for name, function in TRUE.items():
        x = z[z > 1e-37] if name in ("Log", "Sqrt") else z[z < 80] if name == "Exp" else z
        model, true = Model(x.shape, opset=20), function(x.astype(float))
        model(name, "x")
        theirs = getattr(torch, name.lower(), None) or getattr(torch.nn.functional, name.lower())
        ulp = np.maximum(2.0 ** (np.frexp(true)[1] - 24) * (true != 0), 2.0**-149)
        for library, y in ("onnxruntime", model.run({"x": x})[0]), ("PyTorch", theirs(torch.from_numpy(x)).numpy()):
            error = np.maximum(abs(y - true) - 2.0**-126, 0)
            print(f"{name:9}{library:12}{(error / ulp).max():9.3g} ulps; 4 + {(error - 4 * ulp).max(initial=0):.3g}")


if __name__ == "__main__":
    main()
