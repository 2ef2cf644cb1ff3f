"""The floating-point error of models with smooth functions and products, under an accuracy that the user states."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import certify
import checker
from checker.claims import saving
from checker.claims.floating_point.execution import Neighbourhoods, output_errors
from checker.claims.formats import examine
from checker.claims.loading import assuming
from checker.errors import InputError, Rejected
from checker.kernel import Norm, Rationals
from checker.readers import questions, read_model
from tests.checker.claims.test_execution import numbers, observed
from tests.checker.readers.graphs import Model
from tests.commands import in_an_empty_folder, lipcert, lipcheck  # noqa: F401

STATED = "8,3e-7"  # well above what docs/guide/floating-point.md has measured for onnxruntime
U = Fraction(1, 2**24)


def errors(network, accuracy=STATED, low=-1, high=1):
    return output_errors(network, ((Fraction(low), Fraction(high)),) * network.inputs, questions.accuracy(accuracy))


def one(*operators, dtype=np.float32):
    model = Model((1, 1), dtype=dtype)
    for operator, *operands in operators:
        model(operator, model.last, *operands)
    return model.network()


def positive(m, x):
    return m("Add", m("Sigmoid", x), 0.25)


STEPS = {
    **{
        name: lambda m, x, name=name: m(name, x)
        for name in ["Tanh", "Sigmoid", "Softplus", "Elu", "Erf", "Sin", "Cos", "Softsign"]
    },
    **{name: lambda m, x, name=name: m(name, positive(m, x)) for name in ("Exp", "Log", "Sqrt", "Reciprocal")},
    "Pow": lambda m, x: m("Pow", m("Tanh", x), 3.0),
    "Mul": lambda m, x: m("Mul", x, m("Sub", "x", 0.3)),
    "MatMul": lambda m, x: m("MatMul", x, "x"),
}


@pytest.mark.parametrize("name", STEPS)
def test_onnxruntime_stays_within_the_bound(name):
    for seed in range(3):
        random, model = np.random.default_rng(seed), Model((3, 3))
        for step in name, random.choice(["Tanh", "Sigmoid"]):
            x = model("Gemm", model.last, numbers(random, 3, 3), numbers(random, 3))
            STEPS[step](model, x)
            model("MatMul", model.last, numbers(random, 3, 3))
        network, points = model.network(), random.uniform(-1, 1, (6, 3, 3))
        bounds = np.array(errors(network).outputs)
        assert len(bounds) == 9 and (observed(network, model.proto().SerializeToString(), points) <= bounds).all()


@pytest.mark.parametrize("name", ["ppo_pendulum.onnx", "ppo_walker.onnx"])
def test_onnxruntime_stays_within_the_bound_on_trained_policies(shared, name):
    options = onnxruntime.SessionOptions()  # one computes its normalisation's constants, so they are folded first
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = path = "folded.onnx"
    onnxruntime.InferenceSession(shared / "networks" / "rlzoo" / name, options, providers=["CPUExecutionProvider"])
    network = read_model(path)
    points = np.random.default_rng(0).uniform(-1, 1, (5, 1, network.inputs))
    assert (observed(network, path, points) <= np.array(errors(network).outputs)).all()


def test_each_term_of_a_smooth_function_s_error_is_there():
    tanh, top = one(("Tanh",)), np.tanh(1)
    assert 1e-3 < errors(tanh, "0,1e-3").outputs[0] < 1.001e-3
    assert 2e4 * top < errors(tanh, 10**4).outputs[0] / U < 2.2e4 * top
    # The input's rounding passes through the steepest slope.
    assert errors(one(("Exp",)), "0,1e-30", 9, 10).outputs[0] > 10 * U * np.exp(10)
    assert errors(one(("Cos",)), "0,1e-30", 1, 2).outputs[0] >= 2 * U
    # The second function is steeper at the computed argument than at the real one.
    assert errors(one(("Tanh",), ("Exp",)), "0,1", 0, 0).outputs[0] > np.e
    # A subnormal's ulp is larger than its share of the value.
    assert errors(one(("Exp",), dtype=np.float16), 10**5, -30, -30).outputs[0] >= Fraction(10**5, 2**24)


def test_each_term_of_a_product_s_error_is_there():
    model = Model((1, 1))
    model("Mul", model("Mul", model("Tanh", "x"), 3.0), model("Mul", model("Cos", "x"), 5.0))
    assert errors(model.network(), "0,1", 0, 0).outputs[0] >= 3 * 10  # (0 + 3) (5 + 5)
    square = one(("Mul", "x"))
    assert 3 * U <= errors(square, None).outputs[0] < 3.01 * U
    assert "overflow" in errors(square, None, 0, 10**20).reason


def test_a_factor_s_scale_may_be_applied_after_the_product():
    """onnxruntime does that, and x x alone underflows or overflows."""
    model = Model((1, 1))
    model("MatMul", model("Mul", "x", 1e30), "x")
    network, point = model.network(), np.full((1, 1, 1), 1.5e-25)
    (error,) = errors(network, None, 1e-25, 2e-25).outputs
    assert error >= max(4e-20, *observed(network, model.proto().SerializeToString(), point))
    model = Model((1, 1))
    model("MatMul", model("Mul", "x", 1e-20), "x")
    assert "overflow" in errors(model.network(), None, 1e20, 2e20).reason


def test_the_bound_near_a_point_assumes_the_same():
    network, box = one(("Mul", 50.0), ("Tanh",)), ((Fraction(-1), Fraction(1)),)
    near = Neighbourhoods(network, box, Norm.INF, 46, accuracy=questions.accuracy("0,1e-6"))
    (error,) = near.errors(Rationals.of([Fraction(1, 2)]), Fraction(1, 100))
    assert 1e-6 <= error < 1.1e-6 < errors(network, "0,1e-6").outputs[0] / 10


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda m: m("Softmax", "x"), "softmax"),
        (lambda m: m("Mul", "x", m("Sigmoid", "x")), "SiLU"),
        (lambda m: m("LayerNormalization", "x", [1.0, 1.0]), "layer normalisation"),
        (lambda m: m("Div", "x", m("Exp", "x")), "quotient"),
        (lambda m: m("Log", "x"), "log may get an argument"),
        (lambda m: m("Exp", m("Mul", "x", 100.0)), "overflow"),
    ],
)
def test_what_is_not_covered_is_named(build, reason):
    build(model := Model())
    found = errors(model.network())
    assert found.precision is None and reason in found.reason


@pytest.mark.parametrize("given", ["-1", "1,2,3", "3e-7", "many", (4, float("inf")), True])
def test_an_accuracy_that_cannot_be_meant_is_refused(given):
    with pytest.raises(InputError, match="--accuracy"):
        questions.accuracy(given)


@pytest.fixture
def controller():
    model = Model((1, 1))
    model("Mul", model("Tanh", "x"), -0.5)
    return model.save(Path())


def test_the_commands_name_the_option_and_repeat_the_assumption(controller, lipcert, lipcheck):  # noqa: F811
    bound = f"bound {controller} --box -1:1 --time-limit 20 --gap 0.1 -o c.json"
    assert "--accuracy" in lipcert(f"{bound} --json").json["floating_point"]["reason"]
    stated = lipcert(f"{bound} --accuracy 4,3e-7 --json").json["floating_point"]
    assert stated["accuracy"] == ["4", "3e-7"] and "tanh within 4 ulps plus 3e-7" in stated["conditions"]
    assert lipcheck(f"c.json {controller} --json").json["floating_point"] == stated
    assert "within 4 ulps plus 3e-7" in " ".join(lipcheck(f"c.json {controller}").out.split())
    worse = lipcheck(f"c.json {controller} --accuracy 0,0.01 --json").json["floating_point"]
    assert float(worse["error"]) > 0.005 > float(stated["error"])
    assert lipcheck(f"c.json {controller} --at-most 1 --box -1:1 --accuracy 4").code == 0


def test_a_tighter_proof_that_is_kept_takes_the_new_accuracy(controller):
    tight = certify.bound(controller, box=(1, 2), gap=0.01)
    tight.save("c.json")
    loose = tight.certificate | {"claim": tight.certificate["claim"] | {"upper": "9", "accuracy": ["4", "0"]}}
    saving.save(loose, "c.json", controller)
    claim = checker.check("c.json", controller)
    assert claim.upper == tight.upper and claim.question.accuracy == (4, 0)


def test_the_gate_records_the_key(controller, lipcert):  # noqa: F811
    claim = f'[[claim]]\nname = "a"\nmodel = "{controller}"\nbox = "-1:1"\nat_most = 1\n'
    for key, recorded in ("accuracy = [4, 3e-7]", ["4", "3/10000000"]), ("accuracy = 2", ["2", "0"]), ("", None):
        Path("claims.toml").write_text(claim + key)
        assert lipcert("run claims.toml").code == 0
        assert json.loads(Path("certificates/a.cert.json").read_text())["claim"].get("accuracy") == recorded
    assert not Path("certificates/earlier").exists()


@pytest.mark.parametrize(
    "task",
    [
        lambda model, **options: certify.sensitivity(model, center=[0.5], radius=0, noise=0.01, **options),
        lambda model, **options: certify.radius(model, [[0.5]], threshold=0, box=(-1, 1), **options),
        lambda model, **options: certify.loop(model, {"A": 1, "B": 1, "box": (-1, 1)}, **options),
    ],
    ids=["sensitivity", "radius", "loop"],
)
def test_a_derived_claim_holds_only_under_its_accuracy(controller, task):
    assert "--accuracy" in str(task(controller, gap=0.1))
    certificate = task(controller, accuracy=(4, 3e-7), gap=0.1).certificate
    assert certificate["claim"]["precision"] == "float32"
    assert "tanh within 4 ulps plus 3e-7" in examine(certificate, controller).words[-1][1]
    examine(assuming(certificate, (Fraction(1), Fraction(0))), controller)
    for forged in (), (Fraction(4), Fraction(1, 10)), (Fraction(-4), Fraction(0)), (Fraction(4),):
        with pytest.raises(Rejected):
            examine(assuming(certificate, forged), controller)
