"""Plants, evaluated without the product's parser: Python itself reads the expressions that the tests write."""

import numpy as np

FUNCTIONS = {name: getattr(np, name) for name in ("sin", "cos", "tan", "exp", "log", "sqrt", "tanh", "abs", "pi")}
FUNCTIONS |= {"min": np.minimum, "max": np.maximum, "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high)}


def compiled(texts):
    """A function from the names' values to those of the expressions."""
    code = compile(f"[{', '.join(texts)}]".replace("^", "**"), "<plant>", "eval")
    return lambda values: eval(code, {"__builtins__": {}, **FUNCTIONS}, values)
