"""Small Keras models, and what Keras computes for them. The tests read the stored result, so they need no Keras.

To store it again: `KERAS_BACKEND=torch python -m tests.checker.readers.keras_models`, with Keras 3 installed.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

STORED = Path(__file__).parent / "files" / "keras_models.tar.xz"


def models():
    import keras
    from keras import layers as L

    def chain(shape, *layers):
        return keras.Sequential([keras.Input(shape), *layers])

    def graph(function, *shapes):
        inputs = [keras.Input(shape) for shape in shapes]
        return keras.Model(inputs if inputs[1:] else inputs[0], function(*inputs))

    def adapted(shape, **settings):
        layer = L.Normalization(**settings)
        layer.adapt(np.random.default_rng(0).normal(1, 3, (20, *shape)).astype("f4"))
        return layer

    def block():
        return graph(lambda x: L.Dense(3)(L.Add()([x, L.BatchNormalization()(L.Dense(3, "tanh")(x))])), (3,))

    def twice(model):
        return graph(lambda a, b: [L.Subtract()([model(a), y := model(b)]), y], (3,), (3,))

    def merges(x):
        a, b, c = (L.Dense(3)(x) for _ in range(3))
        kinds = L.Add, L.Average, L.Maximum, L.Minimum, L.Multiply
        return L.Concatenate()([L.Subtract()([a, b]), *(kind()([a, b, c]) for kind in kinds)])

    def functions(x):
        y = L.Dense(3)(x)
        return keras.ops.concatenate([(2 - x) * y / 3 + x, keras.ops.maximum(y, 0.25) - np.arange(3.0, dtype="f4")], -1)

    def frozen():
        model = chain((3,), L.Dense(3), L.BatchNormalization(), L.Dense(3))
        model.layers[0].trainable = False
        return model

    activations = "relu6 leaky_relu selu celu exponential hard_sigmoid hard_tanh hard_silu mish softsign gelu softmax"
    yield "activations", graph(lambda x: [L.Dense(4, name)(x) for name in activations.split()], (3,))
    yield "prelu", chain((2, 3), L.PReLU(), L.Dense(2), L.PReLU(shared_axes=[1]), L.Softmax(axis=1))
    yield "adapted", chain((2, 3), adapted((2, 3)), adapted((2, 3), axis=1, invert=True), adapted((2, 3), axis=None))
    stated = L.Normalization(mean=[1, 2, 3], variance=[4, 0.5, 9]), L.Normalization(axis=(1, 2), mean=1, variance=3)
    yield "stated", chain((2, 3), *stated, L.Rescaling(1 / 255, -1), L.Rescaling([1.0, 2.0, 30.0], np.arange(3.0)))
    yield "constant_column", chain((2,), L.Normalization(mean=[0, 0], variance=[0, 1]), L.Rescaling([1e-7, 1]))
    norms = L.LayerNormalization(), L.LayerNormalization([1, 2], center=False), L.RMSNormalization()
    yield "norms", chain((2, 3), L.BatchNormalization(1, scale=False), *norms)
    for order in "channels_last", "channels_first":
        form = {"data_format": order}
        same = form | {"padding": "same"}
        one = [
            L.Conv1D(2, 3, dilation_rate=2, padding="causal", **form),
            L.Conv1D(4, 2, 3, groups=2, **same),
            L.DepthwiseConv1D(2, depth_multiplier=2, **form),
            L.SeparableConv1D(3, 2, **same),
            L.Conv1DTranspose(2, 4, 3, **same),
            L.Conv1DTranspose(2, 2, 3, **form),
            L.MaxPooling1D(3, 2, **same),
            L.AveragePooling1D(3, 1, **same),
            L.ZeroPadding1D((1, 2), **form),
            L.GlobalAveragePooling1D(**form),
        ]
        yield f"1d_{order}", graph(lambda x, layers=one: [layer(x) for layer in layers], (4, 6))
        two = [
            L.Conv2D(3, (2, 3), (2, 1), activation="softmax", **same),
            L.Conv2D(2, 2, dilation_rate=(2, 1), use_bias=False, **form),
            L.DepthwiseConv2D((3, 2), 2, depth_multiplier=2, **same),
            L.SeparableConv2D(2, 2, depth_multiplier=2, activation="relu", **form),
            L.Conv2DTranspose(2, (3, 1), 2, **same),
            L.Conv2DTranspose(1, 2, dilation_rate=2, **form),
            L.MaxPooling2D((2, 3), **same),
            L.AveragePooling2D(2, (1, 2), **form),
            L.AveragePooling2D((2, 4), (2, 1), **same),
            L.ZeroPadding2D(((0, 1), (2, 0)), **form),
            L.Cropping2D(((1, 0), (0, 2)), **form),
            L.GlobalMaxPooling2D(keepdims=True, **form),
            L.Flatten(**form),
        ]
        yield f"2d_{order}", graph(lambda x, layers=two: [layer(x) for layer in layers], (4, 5, 3))
    yield "3d", chain((3, 3, 2, 2), L.Conv3D(2, 2, padding="same"), L.MaxPooling3D(2), L.SpatialDropout3D(0.5))
    yield "shapes", chain((12,), L.Reshape((2, -1, 3)), L.Permute((3, 1, 2)), L.Flatten(), L.Dense(2))
    yield "merges", graph(merges, (3,))
    yield "broadcast", graph(lambda a, b: L.Concatenate(1)([L.Add()([a, b]), a]), (2, 3), (3,))
    yield "functions", graph(functions, (3,))
    yield "shared", graph(lambda x: (layer := L.Dense(3, "tanh"))(layer(x)), (3,))
    yield "nested", chain((3,), block(), L.Dense(3), chain((3,), frozen(), block()), L.Dense(2, "softmax"))
    yield "nested_last", graph(lambda x: block()(frozen()(x)), (3,))
    yield "siamese", twice(block())
    yield "siamese_chain", twice(frozen())
    inputs = {"b": keras.Input((2,), name="b"), "a": keras.Input((3,), name="a")}
    yield "named", keras.Model(inputs, {"z": L.Dense(1)(inputs["a"]), "y": L.Dense(2)(inputs["b"])})


def store():
    import tarfile

    import keras

    rng, expected = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as folder, tarfile.open(STORED, "w:xz") as archive:
        for name, model in models():
            for weight in model.weights:
                if "count" not in weight.path:
                    weight.assign(rng.integers(1 if "variance" in weight.path else -8, 9, weight.shape) / 8)
            for suffix in ["keras"] if name == "functions" else ["keras", "h5"]:  # Keras cannot load that from .h5
                path = Path(folder, f"{name}.{suffix}")
                model.save(path)
                loaded = keras.saving.load_model(path.with_suffix(".keras"))
                inputs = loaded.inputs[0] if isinstance(loaded, keras.Sequential) else loaded.input
                x = keras.tree.map_structure(lambda x: rng.integers(-24, 25, (3, *x.shape[1:])) / 8, inputs)
                y = keras.tree.map_structure(keras.ops.convert_to_numpy, loaded(x))
                rows = (np.hstack([part.reshape(3, -1) for part in keras.tree.flatten(side)]) for side in (x, y))
                expected[path.name] = [side.tolist() for side in rows]
                archive.add(path, path.name, filter=_anonymous)
        Path(folder, "expected.json").write_text(json.dumps(expected))
        archive.add(Path(folder, "expected.json"), "expected.json", filter=_anonymous)


def _anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    store()
