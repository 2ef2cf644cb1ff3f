from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import certify
import checker
from checker.claims.floating_point.execution import CONDITIONS, output_errors
from checker.claims.numbers import up
from checker.readers import read_model
from tests.checker.claims.forge import DIGITS, PENDULUM, assert_rejected, changed, saved, unshared
from tests.checker.readers.graphs import session
from tests.examples import run_page


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """(max(2 x0, 3 x1) + 5 x2, x2), where x >= 0"""
    first, second = ([[2, -3, 0], [0, 3, 0], [0, 0, 1]], [0, 0, 0]), ([[1, 1, 5], [0, 0, 1]], [0, 0])
    return saved(tmp_path_factory.mktemp("sensitivity"), first, second)


@pytest.fixture(scope="module")
def result(model):
    return unshared(certify.sensitivity(model, box=(0, 1), clip=(0, 1), noise=[0.1, 0.1, 0]))


def close(bounds, truths):
    return all(truth <= bound <= 1.011 * truth + 1e-5 for bound, truth in zip(bounds, truths, strict=True))


def test_the_table_encloses_the_known_constants(result, model):
    claim = checker.check(result.certificate, model)
    assert claim.upper == result.claim.upper and close(claim.upper[0], [2, 3, 5]) and close(claim.upper[1], [0, 0, 1])
    assert close([2, 3, 5], claim.lower[0])


def test_noise_on_several_sensors_is_bounded_jointly_and_includes_rounding(result, model):
    assert close(result.claim.changes, [Fraction(3, 10), 0])  # the sum of the two constants would give 0.5
    real = certify.sensitivity(model, box=(0, 1), clip=(0, 1), noise=[0.1, 0.1, 0], real=True)
    assert result.claim.changes[1] > real.claim.changes[1] + 1e-7 and "real arithmetic" in str(real).splitlines()[-1]


@pytest.mark.parametrize(
    ("radius", "noise", "scale"),
    [([0, 0], [0.01, 0.01], 1), ([0, 0.02], [0.05, 0], 1), ([0.01, 0], [0.5, 0.01], [10, 0.1])],
)
def test_the_worst_change_covers_onnxruntime_where_the_noise_leaves_the_box(radius, noise, scale):
    made = certify.sensitivity(PENDULUM, center=0.1, radius=radius, noise=noise, scale=scale)
    claim, random = checker.check(made.certificate, PENDULUM), np.random.default_rng(0)
    true = 0.1 + radius * random.uniform(-1, 1, (2000, 2))
    measured = true + np.divide(noise, scale) * random.uniform(-2, 2, true.shape).clip(-1, 1)
    first, second = (session(PENDULUM).run(None, {"input": x.astype(np.float32)})[0] for x in (true, measured))
    assert claim.changes[0] / 2 < float(abs(first - second).max()) <= claim.changes[0]
    assert [bound == 0 for bound in claim.lower[0]] == [size == 0 for size in radius]


def test_clip_cuts_the_noise_and_the_table_keeps_to_the_box(tmp_path):
    model = saved(tmp_path, ([[1], [1]], [0, -1]), ([[1, 9]], [0]))  # the slope is 1 up to x = 1, and 10 beyond
    free, cut = (certify.sensitivity(model, box=(0.5, 0.75), noise=0.5, clip=clip) for clip in (None, (0, 1)))
    assert close([*free.claim.changes, *cut.claim.changes], [3, 0.5]) and close(free.claim.upper[0], [1])
    assert "anywhere within the noise" in str(free) and "and has x0 in [0, 1]" in str(cut)


@pytest.fixture(scope="module")
def inside(model):
    """Without the field `valid`, the measured point too lies in the box. That is one point here."""
    made = certify.sensitivity(model, box=(1, 1), clip=(1, 1), inputs=[2], outputs=[1], noise=1000)
    certificate = unshared(made).certificate
    del certificate["claim"]["valid"]
    return certificate


def test_a_certificate_that_keeps_the_measured_point_in_the_box_says_so(inside, model):
    claim = checker.check(inside, model)
    assert claim.changes[0] < 1e-4 and "on a fixed input not at all" in dict(claim.checked(model).words)["Measured"]


def test_proofs_on_the_box_do_not_cover_noise_that_leaves_it(inside, model):
    assert_rejected(inside, model, {"claim.valid": None, "proofs": inside["proofs"] * 2}, "proof 1 answers another")


def test_the_rounding_error_is_that_of_the_widened_box(tmp_path):
    model = saved(tmp_path, ([[1], [1]], [0, 0]), ([[1, -1]], [0]))  # 0, but for rounding errors that grow with x
    real = certify.sensitivity(model, box=(1, 1), clip=(1, 2000), noise=1000, real=True)
    (narrow,) = output_errors(read_model(model), real.claim.sensors.scope.box).outputs
    changes = {"claim.precision": "float32", "claim.changes.0": str(up(real.claim.changes[0] + 2 * narrow))}
    assert_rejected(real.certificate, model, changes, "worst change")


def test_noise_that_could_overflow_gives_a_claim_about_real_arithmetic(model):
    made = certify.sensitivity(model, box=(0, 1), inputs=[2], outputs=[1], noise=1e39)
    assert checker.check(made.certificate, model).sensors.scope.precision is None and "not covered" in str(made)


def test_a_box_files_names_label_the_groups_the_noise_and_the_table(lipcert, lipcheck, model):
    Path("box.csv").write_text("name,lo,hi\nAngle [rad],0,1\nspeed,0,1\nload,0,1\n")
    Path("noise.csv").write_text("angle,0.1\nspeed,0.2\nload,0\n")
    Path("mixed.csv").write_text("speed,0.2\nangle,0.1\nload,0\n")
    Path("across.csv").write_text("speed,angle,load\n0.2,0.1,0\n")
    start = f"sensitivity {model} --box box.csv --output 0 --table t.csv -o c.json --json --noise"
    typed, filed = (
        lipcert(f"{start} {noise}").json for noise in ("speed=0.2 --noise angle=0.1 --noise x2=0", "noise.csv")
    )
    assert typed["claim"]["noise"] == filed["claim"]["noise"] == ["1/10", "1/5", "0"]
    assert "x0 'Angle [rad]' ± 0.1, x1 'speed' ± 0.2" in lipcheck(f"c.json {model}").out
    assert "f0,speed,3" in Path("t.csv").read_text()
    assert all("'speed' is out of order" in lipcert(f"{start} {name}.csv").err for name in ("mixed", "across"))


def test_a_name_cannot_pass_for_another_input(result, model):
    swapped = changed(result.certificate, {"claim.groups.0.name": "x1", "claim.groups.1.name": "x0"})
    assert dict(checker.check(swapped, model).checked(model).words)["Noise"].startswith("x0 'x1' ± 0.1, x1 'x0' ± 0.1")


def test_groups_and_scales_give_physical_units(model):
    inputs, noise = {"pair": "0,2", "Tilt [rad]": 1}, {"tilt": 1, "pair": 0}
    options = {"norm": 1, "scale": [1, 10, 1], "output_scale": [100, 1], "box": (0.1, 1)}
    claim = certify.sensitivity(model, inputs=inputs, outputs=[0], noise=noise, **options).claim
    assert close(claim.upper[0], [500, 30]) and close(claim.changes, [30])


def test_the_stated_rounding_error_is_in_the_units_of_the_table(model):
    x = [Fraction(1, 10)] * 3
    (ran, _), real = session(model).run(None, {"x": np.array([x], np.float32)})[0][0], Fraction(8, 10)
    checked = certify.sensitivity(model, box=(0, 1), outputs=[0], output_scale=[10**6, 1]).claim.checked(model)
    stated = checked.summary["floating_point"]["error"]
    assert 0 < 10**6 * abs(Fraction(float(ran)) - real) <= Fraction(stated) and stated in checked.words[-1][1]
    assert CONDITIONS in checked.words[-1][1] and checked.summary["floating_point"]["conditions"] == CONDITIONS


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"claim.upper.1.2": "0.99"}, "bounds for 'f1' in 'x2'"),
        ({"claim.lower.0.0": "2.001"}, "bounds for 'f0' in 'x0'"),
        ({"claim.changes.0": "0.29"}, "worst change of 'f0'"),
        ({"claim.changes.1": "0.0000001"}, "worst change of 'f1'"),
        ({"claim.changes": None}, "go together"),
        ({"claim.noise.1": "0.2"}, "proof [67] answers another"),
        ({"claim.noise.1": "-0.1"}, "negative"),
        ({"claim.box.0.1": "2", "claim.valid.0.1": "2"}, "proof . answers another"),
        ({"claim.valid.0.1": "2"}, "8 entries, not 12"),
        ({"claim.valid": [["0", "1"]]}, "1 intervals"),
        ({"claim.norm": "2"}, "answers another"),
        ({"claim.scale.2": "1/2"}, "answers another"),
        ({"claim.outputs.1.scale": "2"}, "proof [3457] answers another"),
        ({"claim.outputs.1.scale": "-1"}, "positive"),
        ({"claim.groups.0.inputs": [0, 1]}, "overlap"),
        ({"claim.groups.0.name": "x1"}, "twice"),
        ({"claim.groups.0.name": "a\nWorst change 0"}, "printable"),
        ({"claim.precision": "float64"}, "computes in float32"),
        ({"claim.digest": "0" * 64}, "another model"),
        ({"claim.assume": True}, "known one"),
        ({"proofs": []}, "0 entries"),
        ({"proofs.7.proof": []}, "proof 7"),
    ],
)
def test_a_forged_certificate_is_rejected(result, model, changes, reason):
    assert_rejected(result.certificate, model, changes, reason)


def test_swapped_proofs_and_another_model_are_rejected(result, model):
    assert_rejected(result.certificate, model, {"proofs.2": result.certificate["proofs"][0]}, "proof 2 answers")
    assert_rejected(result.certificate, DIGITS, {}, "another model")


def test_a_floating_point_claim_needs_the_files_own_operations(result, model):
    bare = checker.kernel.model.network.Network(read_model(model).layers)
    assert_rejected(result.certificate, bare, {}, "not read from a file")
    assert checker.check(changed(result.certificate, {"claim.precision": None}), bare).upper == result.claim.upper


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--input a=0-1 --input b=1", "overlap"),
        ("--input a=3", "no input 3"),
        ("--output y=0,1", "several outputs"),
        ("--noise 1,2", "2 numbers"),
        ("--noise x0=1", "no bound for 'x1'"),
        ("--noise y=1", "must name one of"),
        ("--plot a.bmp", "must end in"),
        ("-o a --table a", "something else"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(lipcert, model, options, cause):
    done = lipcert(f"sensitivity {model} {options}")
    assert done.code == 2 and cause in done.err and not list(Path().iterdir())


def test_names_stay_text_and_a_sealed_certificate_checks(lipcert, lipcheck, model):
    made = lipcert(f"sensitivity {model} --input +$\\x$=0 --plot a.svg --table a.csv -o c.json --json").json
    assert "'+$\\x$,2" in Path("a.csv").read_text() and made["floating_point"]["error"] is None
    assert lipcheck(f"c.json {model} --seal -o d.json").code == 0
    assert lipcheck(f"d.json {model} --json").json["upper"] == made["upper"]


def test_the_manuals_example_runs(tmp_path):
    assert all("Worst change" in text for text in run_page("docs/guide/sensitivity.md", tmp_path)[:2])
