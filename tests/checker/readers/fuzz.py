"""Coverage-guided fuzzing of the readers: `python -m tests.checker.readers.fuzz onnx|nnet|keras -max_total_time=60`.

It needs atheris. A reader may return a network or raise InputError; anything else is a find.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["checker"]):
    import checker.readers.models.keras
    import checker.readers.models.onnx
    from checker.errors import InputError
    from checker.readers import models as readers

from tests.checker.readers.test_formats import B0, NNET, W0, dense, keras_arrays, sequential
from tests.checker.readers.test_generated import STEPS, generate


def seeds(kind):
    if kind == "onnx":
        for seed in range(20 * len(STEPS)):
            model, _, outputs = generate(seed, [STEPS[seed % len(STEPS)]])
            yield model.proto(*outputs).SerializeToString()
    elif kind == "nnet":
        yield NNET.encode()
    else:
        for name in "ReLU", "Flatten", "Softmax", "LeakyReLU":
            layer = {"class_name": name, "config": {"name": "b", "negative_slope": 0.5, "max_value": 6}}
            yield json.dumps(sequential(dense("a", 2, "relu"), layer)).encode()


def main(kind, *options):
    with tempfile.TemporaryDirectory() as folder:
        corpus, path = Path(folder, "corpus"), Path(folder, f"model.{'h5' if kind == 'keras' else kind}")
        corpus.mkdir()
        for k, seed in enumerate(seeds(kind)):
            (corpus / str(k)).write_bytes(seed)

        # Keras's container is h5py's business, so the input stands for the architecture inside it.
        weights = keras_arrays({}, a=[W0, B0])
        readers.decode = lambda *_: weights | {"config": np.fromfile(path, np.uint8)}

        def read(data):
            path.write_bytes(data)
            with contextlib.suppress(InputError):
                assert readers.read_model(path).digest

        atheris.Setup([checker.__name__, str(corpus), "-timeout=20", *options], read)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
