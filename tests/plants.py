"""Plants for the tests. `compiled` does without the product's parser: Python itself reads the expressions."""

import numpy as np

from checker.readers.plants import read_plant, settings_of

FUNCTIONS = {name: getattr(np, name) for name in ("sin", "cos", "tan", "exp", "log", "sqrt", "tanh", "abs", "pi")}
FUNCTIONS |= {"min": np.minimum, "max": np.maximum, "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high)}


def compiled(texts):
    """A function from the names' values to those of the expressions."""
    code = compile(f"[{', '.join(texts)}]".replace("^", "**"), "<plant>", "eval")
    return lambda values: eval(code, {"__builtins__": {}, **FUNCTIONS}, values)


def plant_of(network, law, period=None, **more):
    """(plant, start, safe), as the product reads them. The states are x, or x and v, and the control is u."""
    given = {"states": ["x", "v"][: len(law)], "controls": ["u"], **more}
    given |= {"next": law} if period is None else {"derivative": law, "period": period}
    description, start, safe, _ = read_plant(settings_of(given), network)
    return description.plant, start, safe
