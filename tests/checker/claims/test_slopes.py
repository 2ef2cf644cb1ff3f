"""Signed slopes in a table, and monotonicity as a requirement of lipcert, lipcheck and the gate."""

import csv
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import certify
import checker
from checker.claims import saving
from checker.claims.sensitivity.heads import without_head
from checker.kernel import IDENTITY, RELU, Network, Smooth
from checker.readers import read_model
from tests.checker.claims.forge import assert_rejected, changed, saved
from tests.checker.readers.graphs import Model
from tests.networks import network_of, question_for, random_network


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """f0 = 3 relu(x0) + relu(-x0) - 0.7 relu(0.3 x1), and f1 = 0.1 relu(0.3 x1). x2 plays no part."""
    first, second = ([[1, 0, 0], [-1, 0, 0], [0, 0.3, 0]], [0, 0, 0]), ([[3, 1, -0.7], [0, 0, 0.1]], [0, 0])
    return saved(tmp_path_factory.mktemp("slopes"), first, second)


@pytest.fixture(scope="module")
def result(model):
    return certify.sensitivity(model, box=(-1, 1))


def test_the_slopes_have_their_signs_and_the_constants_their_meaning(result, model):
    claim = checker.check(result.certificate, model)
    assert claim.signs == ["~-0", "0+0"] and not result.certificate["proofs"]
    least, most, low, high = claim.slopes[0, 0]
    assert -1.001 < least <= low.slope == -1 and 3 == high.slope <= most < 3.001
    assert 3 <= claim.upper[0][0] < 3.001 and claim.lower[0][0] == 3
    words = str(result)
    assert "f0 never rises as x1 grows" in words and "falls from (" in words and "rises from (" in words


def test_the_json_pairs_do_fall_and_rise(lipcert, model):
    made = lipcert(f"sensitivity {model} --box -1:1 --input 0 --input rest=1-2 --json --table t.csv --plot p.svg").json
    (entry, group), network = made["slopes"][0], read_model(model)
    assert group is None and entry["sign"] == "not monotone" and (entry["low"], entry["high"]) == ("-1", "3")
    for key, sign in ("falls", -1), ("rises", 1):
        _, *rest = map(Fraction, made["points"][entry[key]["point"]])
        start, end = (Fraction(entry[key][side]) for side in ("from", "to"))
        assert start < end and sign * (network.at([end, *rest])[0][0] - network.at([start, *rest])[0][0]) > 0
    rows = list(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert [row["sign"] for row in rows] == ["not monotone", "", "constant", ""] and rows[0]["low"] == "-1"


def test_slopes_are_in_physical_units_and_a_fixed_input_has_none(model):
    made = certify.sensitivity(model, box=[(-1, 1), (1, 1), (0, 1)], scale=[4, 1, 1], output_scale=[10, 1])
    slope = checker.check(made.certificate, model).slopes[0, 0]
    assert (slope.low.slope, slope.high.slope) == (-2.5, 7.5) and slope.most < 7.51 and "fixed  " in str(made) + "  "


@pytest.mark.parametrize("head", ["Relu", "Clip", "Tanh"])
def test_a_saturating_head_on_weights_of_both_signs_is_monotone(tmp_path, head):
    net = Model((1, 2))
    hidden = net("Relu", net("Gemm", "x", np.array([[0.9, 0.3], [0.7, -0.2]]), np.array([3, 0.1])))
    ends = (np.array(-0.3), np.array(0.4)) if head == "Clip" else ()
    net(head, net("Gemm", hidden, np.array([[1.1], [-0.7]]), np.array([-3.2])), *ends)
    made = certify.sensitivity(net.save(tmp_path), box=(-1, 1), increasing="0:0,1")
    assert made.verdict.status == "proved" and made.claim.signs == ["++"]


def headed(head, gain=-2):
    """gain · head(3 tanh(x0) - tanh(x0 / 2 + x1)), which is monotone in both inputs on [-1, 1]²."""
    body = network_of(([[1, 0], [0.5, 1]], [0, 0]), ([[3, -1]], [0]), activation=Smooth("tanh"), last=head)
    return Network((*body.layers, *network_of(([[gain]], [0])).layers))


@pytest.mark.parametrize("head", [RELU, Smooth("sigmoid")])
def test_a_head_keeps_the_signs_of_a_smooth_body(head):
    made = certify.sensitivity(network := headed(head), box=(-1, 1), decreasing="0:0", increasing="0:1")
    assert made.verdict.status == "proved" and checker.check(made.certificate, network).signs == ["-+"]
    assert all(s.least <= s.low.slope and s.high.slope <= s.most for s in made.claim.slopes.values())


@pytest.mark.parametrize(("head", "gain"), [(RELU, Fraction(-2)), (Smooth("sigmoid"), Fraction(-1, 2))])
def test_a_head_leaves_its_largest_gain_with_its_sign(head, gain):
    network = headed(head)
    body, question = without_head(network, question_for(network, outputs=({0: Fraction(3)},)))
    assert len(body.layers) == 2 and not body.layers[-1].groups.keys() - {IDENTITY}
    assert 3 * gain * Fraction("1.000001") <= question.outputs[0][0] <= 3 * gain


def test_what_is_no_head_cannot_be_left_out(result, model):
    network = headed(Smooth("gelu"))
    assert without_head(network, question_for(network, outputs=({0: Fraction(1)},))) is None
    assert_rejected(result.certificate, model, {"slopes.headless": result.certificate["slopes"]["trees"]}, "no head")


def test_two_relus_that_cancel_are_monotone_with_more_bits(tmp_path):
    model = saved(tmp_path, ([[0.3], [0.3]], [0, -0.1]), ([[0.7, -0.7]], [0]))
    assert certify.sensitivity(model, box=(-1, 1), increasing=[(0, 0)]).verdict.status == "proved"


@pytest.mark.parametrize("domain", [{"box": (-1, 1)}, {}, {"center": 0.1, "ball": 0.8, "norm": 2, "scale": [1, 2]}])
def test_the_search_closes_both_ends_of_a_random_network(domain):
    network = random_network([2, 4, 3, 2], 3)
    claim = checker.check(certify.sensitivity(network, **domain).certificate, network)
    for slope in claim.slopes.values():
        slack = 0.02 * slope.upper + 1e-6
        assert 0 <= slope.low.slope - slope.least <= slack and 0 <= slope.most - slope.high.slope <= slack


@pytest.mark.slow
def test_more_entries_than_proofs_may_have_share_one_tree():
    made = certify.sensitivity(random_network([520, 6, 10], 1), center=0, radius=0.0001)
    assert len(made.claim.slopes) == 5200 and len(made.certificate["slopes"]["trees"]) == 1
    assert "?" not in "".join(made.claim.signs) and "472 more rows" in str(made)


def star(point, **steps):
    return {"slopes.stars": [{"point": point.split(), "steps": {i[1:]: step for i, step in steps.items()}}]}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"claim.signs.0": "+-0"}, "signs are not those"),
        ({"claim.signs.1": "000"}, "signs are not those"),
        ({"claim.upper.0.0": "2.99"}, "bounds for 'f0' in 'x0'"),
        ({"claim.lower.1.2": "1/1000000"}, "bounds for 'f1' in 'x2'"),
        ({"claim.scale.0": "1/2"}, "bounds for 'f0' in 'x0'"),
        ({"claim.groups.0.inputs": [0, 2], "claim.groups.2.inputs": []}, "overlap or be empty"),
        ({"slopes.trees": []}, "need a proof"),
        ({"slopes.trees": [None] * 9}, "more than 8 trees"),
        ({"slopes.trees.0.nodes": []}, "tree 0 of the slopes"),
        ({"slopes.stars": []}, "signs are not those"),
        ({"slopes.own": [[0, 0]]}, "0 entries, not 1"),
        ({"slopes.own": None}, "must be a list"),
        ({"slopes": None}, "must be an object"),
        (star("0 0 2", x0="1"), "point lies outside"),
        (star("0 0 0", x0="1", x2="1.01"), "may leave the domain"),
        (star("0 0 0", x0="-1.01"), "may leave the domain"),
        (star("0 0 0", x0="0"), "none may be 0"),
        (star("0 0 0", x3="1"), "an index below 3"),
        (star("0 0", x0="1"), "2 entries, not 3"),
        ({"slopes.stars": star("0 0 0", x0="1")["slopes.stars"] * 25}, "more than 4 steps"),
    ],
)
def test_a_forged_certificate_is_rejected(result, model, changes, reason):
    assert_rejected(result.certificate, model, changes, reason)


def test_a_step_must_stay_in_the_ball_and_in_a_single_input(model):
    made = certify.sensitivity(model, center=0, ball=1, norm=2, inputs=[0])
    assert_rejected(made.certificate, model, star("0 0.8 0", x0="0.7"), "may leave the domain")
    assert_rejected(made.certificate, model, star("0 0 0", x1="0.1"), "has no signed slope")


def test_a_proof_does_not_carry_its_signs_to_a_wider_box(model):
    made = certify.sensitivity(model, box=(0.5, 1))
    assert made.claim.signs[0][0] == "+"
    assert_rejected(made.certificate, model, {"claim.box.0.0": "-1"}, "signs are not those")


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ("--box -1:1 --decreasing 0:1 --increasing f1:x0 --increasing 0-1:2", "proved"),
        ("--box 0:1 --decreasing 0:1", "proved"),
        ("--box -1:1 --decreasing 0:1 --decreasing 1:1", "refuted"),
        ("--box -1:1 --increasing 0:0", "refuted"),
        ("--box 0:1 --increasing 0:0", "undecided"),  # the falling pair lies outside
        ("--box -2:1 --decreasing 0:1", "undecided"),
        ("--decreasing 0:1", "undecided"),
    ],
)
def test_lipcheck_passes_only_what_is_proved_on_the_stated_domain(lipcheck, result, model, options, verdict):
    done = lipcheck(f"{result.save('c.json')} {model} {options} --json")
    assert done.json["verdict"] == verdict and done.code == (verdict != "proved")
    assert (done.json["witness"] is not None) == (verdict == "refuted")


def test_a_certificates_names_and_order_do_not_steer_a_requirement(lipcert, lipcheck, model):
    table = f"sensitivity {model} --box -1:1 --input x0=1 --input both=0,2 --output f0=1 -o c.json"
    assert lipcert(f"{table} --increasing f0:x0").code == 0
    assert lipcheck(f"c.json {model} --box -1:1 --increasing 1:1").code == 0
    for asked in "f0:1", "1:x0":
        assert "has no signed slope" in lipcheck(f"c.json {model} --box -1:1 --increasing {asked}").err
    done = lipcert(f"{table} --decreasing 1:1")
    assert done.code == 1 and "is refuted" in done.err and "Point y" in done.out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--increasing 0", "OUTPUT:INPUT"),
        ("--increasing 2:0", "no output 2"),
        ("--box 1:1 --decreasing 0:0", "fixes input 0"),
        ("--input a=0-1 --decreasing 0:0", "by itself"),
        ("--no-constants --noise 1 --decreasing 0:0", "by itself"),
    ],
)
def test_a_requirement_that_says_nothing_is_refused(lipcert, model, options, cause):
    done = lipcert(f"sensitivity {model} {options}")
    assert done.code == 2 and cause in done.err


def test_lipcheck_refuses_a_requirement_that_does_not_fit(lipcert, lipcheck, result, model):
    lipcert(f"bound {model} -o l.json")
    result.save("c.json")
    for line, cause in [
        ("l.json {} --increasing 0:0", "sensitivity certificates only"),
        ("c.json {} --increasing 0:0 --at-most 1", "no meaning for --at-most"),
        ("c.json {} --increasing 0:0 --margin 0 1", "--margin has no meaning"),
    ]:
        done = lipcheck(line.format(model))
        assert done.code == 2 and cause in done.err


def test_a_file_keeps_the_certificate_that_knows_more_signs(result, model):
    fewer = changed(result.certificate, {"slopes.stars": [], "claim.lower": [["0"] * 3] * 2, "claim.signs.0": "?-0"})
    result.save("c.json")
    assert saving.save(fewer, "c.json", model).claim.signs == result.claim.signs


def test_the_report_shows_the_slopes_and_their_proof(lipcert, result, model):
    assert lipcert(f"report {result.save('c.json')} {model} -o r.html").code == 0
    page = Path("r.html").read_text()
    assert "f0 never rises as x1 grows" in page and "noise symbol for each unstable unit" in page


def gate(lipcert, model, *claims, options=""):
    tables = (f'[[claim]]\nname = "c{k}"\n{claim}\n' for k, claim in enumerate(claims))
    Path("claims.toml").write_text(f'model = "{model}"\nbox = "-1:1"\nat_most = 9\noutput = 0\n' + "".join(tables))
    return lipcert(f"run claims.toml --jobs 1 --json {options}")


def test_the_gate_decides_monotonicity_and_reuses_its_certificates(lipcert, lipcheck, model):
    claims = 'decreasing = "0:1"\nincreasing = [[1, 1]]', 'increasing = "0:0"', ""
    for reused in False, True:
        done = gate(lipcert, model, *claims)
        outcomes = [(claim["verdict"], claim["reused"]) for claim in done.json["claims"]]
        assert done.code == 1 and outcomes == [("proved", reused), ("refuted", reused), ("proved", reused)]
    assert "f0 never falls as x0 grows is refuted" in Path("certificates/junit.xml").read_text()
    assert lipcheck(f"certificates/c0.cert.json {model} --box -1:1 --decreasing 0:1").code == 0

    assert gate(lipcert, model, claims[0] + '\nbox = "-2:2"', options="--no-search").code == 1
    assert gate(lipcert, model, 'decreasing = "0:0"\nbox = "-3:-2"').code == 0
    assert gate(lipcert, model, claims[0], options="--no-search").code == 0  # found again in earlier/
    assert gate(lipcert, model, 'increasing = "0:1"', options="--no-search").code == 1
    assert gate(lipcert, model, "", "", claims[0], options="--no-search").json["claims"][2]["verdict"] == "error"


@pytest.mark.parametrize("key", ["at_most = 1", "output = 0", 'method = "auto"'])
def test_the_gate_refuses_a_key_that_monotonicity_would_ignore(lipcert, model, key):
    done = gate(lipcert, model, f'increasing = "0:1"\n{key}')
    assert done.code == 2 and f"{key.split()[0]} has no meaning for increasing" in done.err
