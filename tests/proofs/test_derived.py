"""Radii, tables of slopes and thresholds: the program accepts what `lipcheck` does, and rejects false claims itself."""

import json
from dataclasses import replace
from fractions import Fraction
from random import Random

import numpy as np
import pytest

import certify
import checker
from checker.claims import formats, saving
from checker.command import verified
from checker.command.cli import main as lipcheck
from checker.command.verified import lipschitz, radii, slopes
from checker.errors import Rejected, Unproved
from checker.kernel import RELU, Claim, Network, Question, Smooth, verify_slopes
from checker.readers import questions, read_model
from checker.system import document
from tests.checker.claims.forge import changed, saved
from tests.checker.claims.test_radius_evidence import honest, model  # noqa: F401 (fixtures)
from tests.checker.kernel import forge
from tests.networks import network_of, question_for, random_network
from tests.proofs.both import objection
from tests.proofs.proofs import _network, _problem, random_proof
from tests.proofs.test_agreement import mutated

# Radii


@pytest.fixture(scope="module")
def handed(honest, model):  # noqa: F811
    claim = checker.check(honest, model)
    return radii.handed_over(honest, claim), claim.subject


def test_the_program_prints_the_radii_and_their_accuracy(handed):
    given, network = handed
    assert verified.run(given, network) == given["claim"]
    assert given["claim"]["accuracies"][0] == {"radius": "0", "points": 2, "at_most": 2}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"claim.samples.1.radius": "1.000001"}, "radius is not proved"),
        ({"claim.samples.0.radius": "0.1"}, "radius is not proved"),
        ({"claim.samples.1.radius": "1.1", "evidence.1.value.radius": "1.1"}, "below its limit"),
        ({"claim.samples.1.radius": "-1"}, "beyond the domain"),
        ({"claim.samples.1.class": 1}, "class of a point"),
        ({"claim.samples.1.class": None}, "without a class"),
        ({"claim.smallest": True}, "class of a point"),
        ({"claim.threshold": "0"}, "single output"),
        ({"claim.box.0": ["-0.5", "3"]}, "beyond the domain"),
        ({"ball": {"centre": ["0", "-1"], "radius": "1.9"}}, "beyond the domain"),
        ({"evidence.1.value.rivals": [1]}, "radius is not proved"),
        ({"evidence.1.value.proof.nodes.0.rule": "linear"}, "no such rule"),
        ({"shared.layers": None}, "radius is not proved"),
        ({"claim.samples.1.upper": "1.249"}, "attains"),
        ({"claim.samples.0.upper": "2"}, "list is expected"),
        ({"evidence.1.attack": ["1.0999", "0"]}, "not shown to change"),
        ({"claim.valid": [["-3", "1.2"], ["-3", "3"]]}, "not a valid input"),
    ],
)
def test_the_program_rejects_a_false_radius_or_attack(handed, changes, reason):
    with pytest.raises(Rejected, match=reason):
        verified.run(changed(handed[0], changes), handed[1])


def test_the_program_counts_a_wrong_label_and_an_attack_itself(handed):
    given = changed(handed[0], {"claim.samples.0.label": 1, "claim.accuracies": [{"radius": r} for r in "012"]})
    counts = verified.run(given, handed[1])["accuracies"]
    assert [(count["points"], count["at_most"]) for count in counts] == [(1, 1), (1, 1), (0, 0)]


@pytest.mark.parametrize("target", ["1/1000", "1", "1.2", "5/4", "9"])
def test_both_count_alike_at_a_required_radius(honest, model, target):  # noqa: F811
    radii.check_radii(honest, checker.check(honest, model), Fraction(target))


def test_the_program_accepts_every_mutated_certificate_of_radii_that_lipcheck_does(honest, model):  # noqa: F811
    random, accepted, parts = Random(0), 0, {key: part for key, part in honest.items() if part}
    for _ in range(150):
        try:
            checked = formats.examine(certificate := honest | mutated(random, parts), model)
        except (Rejected, checker.InputError):
            continue
        accepted += bool(verified.confirm(certificate, checked))
    assert accepted > 10


@pytest.mark.parametrize(
    ("outputs", "options"),
    [
        (3, {"norm": "inf", "clip": (-1, 1), "labels": [0, 1, 2, 0]}),
        (3, {"norm": 1, "smallest": True, "box": [(-2, 2), (0.5, 0.5)]}),
        (1, {"norm": 2, "threshold": 0.1}),
    ],
)
def test_the_program_accepts_the_radii_that_the_search_finds(outputs, options):
    network, points = random_network([2, 5, 4, outputs], 2), [[x, 0.5] for x in (-0.75, -0.25, 0.25, 0.75)]
    certificate = certify.radius(network, points, real=True, gap=0.3, **options).certificate
    checked = formats.examine(certificate, network)
    assert any(checked.claim.radii)
    assert "radii" in verified.confirm(certificate, checked)


@pytest.mark.parametrize(
    ("margin", "upper", "constant"), [([0, 1], 5, 5), ("inf", 4, 8), ("2", 5, 2**0.5 * 5), ("1", 7, 7)]
)
def test_both_take_the_same_constant_from_an_embedded_certificate(margin, upper, constant):
    """f = (4 x, 1 - x) has class 1 at 0, ahead by 1."""
    network = network_of(([[4], [-1]], [0, 1]))
    made = certify.radius(network, [[0]], real=True, gap=100).certificate
    asked = {"output_norm": margin} if isinstance(margin, str) else {"outputs": ({0: 1, 1: -1},)}
    stated = {"claim.margins": [margin], "claim.upper": [None], "claim.radii": [f"{0.999 / constant:.6f}"]}
    certificate = changed(made, stated)
    certificate |= {"proofs": [forge.certificate(network, upper, **asked)], "shared": None, "values": [], "attacks": []}
    given = radii.handed_over(certificate, checker.check(certificate, network))
    assert verified.run(given, network) == given["claim"]
    assert objection(verified.run, changed(given, {"claim.samples.0.radius": f"{1.001 / constant:.6f}"}), network)
    assert "another question" in objection(verified.run, changed(given, {"proofs.0.claim.box": [["-1", "1"]]}), network)


def test_radii_that_allow_for_rounding_are_outside_the_theorem(model):  # noqa: F811
    certificate = certify.radius(model, [[0, 0]], box=(-3, 3), gap=100).certificate
    with pytest.raises(Unproved, match="--real"):
        verified.confirm(certificate, formats.examine(certificate, model))


# Signed slopes


def tree_of(random, network):
    """A random proof for all outputs, without the rules that change the goal."""

    def upright(claim):
        weighting = [{str(i): f"{random.randint(1, 5)}/4"} for i in range(network.inputs)]
        claim |= {"outputs": None, "weighting": weighting, "norm": "2", "output_norm": "2"}

    proof = random_proof(random, network, claim=upright)
    return _problem(network, proof).question, {"arithmetic": proof["arithmetic"], "nodes": proof["proof"]}


def assert_same_hull(random, network, question, tree):
    given = slopes.with_ends(network, question, tree)
    document = {"format": "sensitivities", "proofs": [], "trees": [given], "tables": []}

    def replay(recorded):
        verify_slopes(recorded, question, tree)

    assert verified.run(document, network, replay) == {"constants": [], "tables": []}
    for side in "above", "below":
        row, column = random.randrange(len(given[side])), random.randrange(len(given[side][0]))
        narrower = changed(document, {f"trees.0.{side}.{row}.{column}": given[side][row][column] - 1})
        assert "beyond the stated ends" in objection(verified.run, narrower, network, replay)


@pytest.mark.parametrize("seed", range(30))
def test_both_enclose_the_jacobian_alike(seed):
    random = Random(seed)
    while objection(verify_slopes, network := _network(random), *(posed := tree_of(random, network))):
        pass
    assert_same_hull(random, network, *posed)


@pytest.mark.parametrize("curve", [Smooth("tanh"), Smooth("erf"), Smooth("elu", (Fraction(-1),)), Smooth("sin")])
def test_both_know_which_curves_never_fall(curve):
    network = network_of(([[1]], [0]), ([[1]], [0]), activation=curve)
    tree = {"arithmetic": forge.unscaled(network), "nodes": [forge.INTERVAL]}
    assert_same_hull(Random(0), network, question_for(network, (-40, 40)), tree)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """f0 = 3 relu(x0) + relu(-x0) - 0.7 relu(0.3 x1), and f1 = 0.1 relu(0.3 x1). x2 and x3 form a group."""
    first, second = [[1, 0, 0, 0], [-1, 0, 0, 0], [0, 0.3, 0, 0], [0, 0, 1, 1]], [[3, 1, -0.7, 1], [0, 0, 0.1, 0]]
    path = saved(folder := tmp_path_factory.mktemp("table"), (first, [0] * 4), (second, [0, 0]))
    made = certify.sensitivity(
        path, box=(-1, 1), inputs=["0", "1", "rest=2-3"], scale=[4, 1, 1, 1], output_scale=[10, 1]
    )
    document.save(made.certificate, folder / "table.json", saving.CERTIFICATE)
    return made.certificate, path, folder / "table.json"


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"least": "-2.49"}, "ends of a slope"),
        ({"most": "7.49"}, "ends of a slope"),
        ({"upper": "7.49"}, "ends of a slope"),
        ({"units": "2.51"}, "ends of a slope"),
        ({"units": "-1"}, "positive"),
        ({"input": 2}, "ends of a slope"),
        ({"lower": "7.51"}, "no pair attains"),
        ({"pairs": []}, "no pair attains"),
        ({"pairs.0.1": "3"}, "outside the domain"),
        ({"pairs.0.1": "0"}, "outside the domain"),
    ],
)
def test_the_program_rejects_a_false_slope(table, changes, reason):
    claim = checker.check(*table[:2])
    given, expected = slopes.handed_over(table[0], claim)
    assert verified.run(given, claim.subject) == expected
    with pytest.raises(Rejected, match=reason):
        verified.run(changed(given, {f"tables.0.entries.0.{k}": v for k, v in changes.items()}), claim.subject)


def test_the_program_must_prove_the_constants_that_the_table_states(table):
    """Each claim stands for a fault in lipcheck, which has tied an embedded certificate to the wrong entry."""
    claim = checker.check(*table[:2])
    rescaled = replace(claim, sensors=replace(claim.sensors, scale=(*claim.sensors.scale[:3], Fraction(1, 2))))
    steeper = replace(claim, lower=((Fraction(8), *claim.lower[0][1:]), *claim.lower[1:]))
    assert not objection(slopes.check_table, table[0], claim)
    assert objection(slopes.check_table, table[0], rescaled) and objection(slopes.check_table, table[0], steeper)


def test_a_table_needs_proofs_on_its_whole_domain(table):
    claim = checker.check(*table[:2])
    wider = changed(slopes.handed_over(table[0], claim)[0], {"tables.0.domain.box.3": ["-1", "1.01"]})
    assert "ends of a slope" in objection(verified.run, wider, claim.subject)


@pytest.mark.parametrize(("trend", "code", "said"), [("--decreasing", 0, True), ("--increasing", 1, False)])
def test_the_program_proves_a_required_trend_on_the_users_domain(table, capfd, trend, code, said):
    assert lipcheck([str(table[2]), str(table[1]), "--verified", trend, "0:1", "--box", "0:1"]) == code
    assert ("proves what is required" in capfd.readouterr().out) == said


@pytest.mark.parametrize("head", [RELU, Smooth("sigmoid"), Smooth("tanh"), Smooth("softplus"), Smooth("erf")])
def test_a_head_keeps_the_signs_of_the_layers_before_it(head):
    body = network_of(([[0.9, 0.3], [0.7, -0.2]], [3, 0.1]), ([[1.1, -0.7]], [-3.2]), last=head)
    network = Network((*body.layers, *network_of(([[-2]], [0])).layers))
    made = certify.sensitivity(network, box=(-1, 1), constants=True).certificate
    plain = {"arithmetic": forge.unscaled(network), "nodes": [forge.INTERVAL]}
    inner = {"arithmetic": forge.unscaled(body), "nodes": [forge.LINEAR]}
    part = made["slopes"] | {"trees": [plain], "headless": [inner], "own": []}
    certificate = changed(made, {"slopes": part, "proofs": [], "claim.upper": [["9", "9"]], "claim.signs": ["--"]})
    assert verified.confirm(certificate, checked := formats.examine(certificate, network))
    given = slopes.handed_over(certificate, checked.claim)[0]
    for changes in {"trees": given["trees"][:1]}, {"trees.1.claim.outputs.0.0": "2"}, {"trees.1.head.layer": 0}:
        assert objection(verified.run, changed(given, changes), network, lambda _: None)


def test_noise_is_outside_the_theorem(table):
    certificate = certify.sensitivity(table[1], box=(-1, 1), noise=0.1).certificate
    with pytest.raises(Unproved, match="noise"):
        verified.confirm(certificate, formats.examine(certificate, table[1]))


# Thresholds

PLANE = network_of(([[1, 2], [3, -1]], [0, 0]))
BALL = {"centre": ["0", "0"], "radius": "1"}


@pytest.mark.parametrize(
    ("proved", "stated"),
    [
        ({}, {}),
        ({}, {"box": [["0", "1"], ["1", "1"]]}),
        ({}, {"box": [["0", "1.01"], ["1", "1"]]}),
        ({}, {"box": None}),
        ({}, {"union": [[["0", "1"], ["0", "1"]]]}),
        ({}, {"outputs": [{"1": "-1"}, {"0": "1", "1": "0"}]}),
        ({}, {"outputs": [{"0": "1"}, {"0": "1"}]}),
        ({}, {"weighting": [{"1": "1"}, {"0": "-1"}]}),
        ({}, {"weighting": [{"0": "1/2"}, {"1": "1"}]}),
        ({}, {"norm": "2"}),
        ({}, {"output_norm": "1"}),
        ({"outputs": [{"0": "1"}]}, {"output_norm": "1"}),
        ({"varying": [0]}, {"varying": None}),
        ({"varying": [0]}, {"varying": None, "box": [["0", "1"], ["1", "1"]]}),
        ({"ball": BALL, "norm": "2"}, {"ball": {"centre": ["0.3", "0.4"], "radius": "0.5"}}),
        ({"ball": BALL, "norm": "2"}, {"ball": {"centre": ["0.3", "0.4"], "radius": "0.51"}}),
        ({"ball": BALL, "norm": "2"}, {"ball": None, "box": [["-0.6", "0"], ["0", "0.8"]]}),
        ({"ball": BALL, "norm": "2"}, {"ball": None, "box": [["-0.61", "0"], ["0", "0.8"]]}),
    ],
)
def test_both_say_alike_whether_a_bound_answers_the_users_question(proved, stated):
    certificate = forge.certificate(PLANE, 9, box=(-1, 1))
    certificate["claim"] |= proved
    written = {key: value for key, value in (certificate["claim"] | stated).items() if (key, value) != ("ball", None)}
    own, asked = (Claim.from_json(claim).question for claim in (certificate["claim"], written))
    answers = not questions.differences(own, asked, PLANE)
    assert (objection(lipschitz.check_threshold, certificate, PLANE, asked, Fraction(9)) is None) == answers
    assert objection(lipschitz.check_threshold, certificate, PLANE, asked, Fraction("8.99"))


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (["--at-most", "4"], 0, "threshold is proved"),
        (["--at-most", "3.9"], 1, "threshold is refuted"),
        (["--at-most", "3.9", "--box", "0:1"], 1, "both bounds\n"),
    ],
)
def test_lipcheck_has_the_program_decide_a_threshold(tmp_path, capfd, options, code, said):
    np.savez(path := tmp_path / "model.npz", W0=[[1.0, 2.0], [3.0, -1.0]], b0=[0.0, 0.0])
    certificate = forge.certificate(read_model(path), 4, lower=4, witness=([1, -1], [0, 0]))
    (tmp_path / "c.json").write_text(json.dumps(certificate))
    assert lipcheck([str(tmp_path / "c.json"), str(path), "--verified", *options]) == code
    assert said in capfd.readouterr().out


def test_a_witness_outside_the_users_domain_refutes_nothing():
    certificate = forge.certificate(PLANE, 4, lower=4, witness=([1, -1], [0, 0]))
    stated = Question(PLANE.digest, question_for(PLANE, (0, 1)).domain)
    assert "outside the domain" in objection(lipschitz.check_threshold, certificate, PLANE, stated, Fraction(3))
