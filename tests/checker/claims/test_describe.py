from fractions import Fraction

import certify
import checker
from checker.claims.describe import Wording
from tests.checker.claims.forge import changed


def test_a_run_holds_only_neighbours_with_the_same_value():
    scales = [Fraction(2)] * 5 + [Fraction(1)] * 10
    assert Wording().inputs([0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 14], scales) == "2 x0..x4, x5, x7..x10, x14"


def test_a_list_is_cut_only_if_there_is_a_limit():
    assert Wording().inputs(range(0, 26, 2)).endswith("x22 and 1 more (see --json)")
    assert Wording(limit=None).inputs(range(0, 26, 2)).endswith("x22, x24")


def test_names_label_the_domain_the_varying_inputs_the_weighting_and_the_witness(model, lipcheck):
    result = certify.bound(model, box=(0, 1), scale="2,3", vary=1)
    result.certificate["claim"]["names"] = ["angle", "speed"]
    result.save("c.json")
    out = lipcheck("c.json net.onnx --at-most 0.1 --box 0:1 --scale 2,3 --vary 1").out
    parts = "x0 'angle' in [0, 1]", "inputs: x1 'speed'", "(2 x0 'angle', 3 x1 'speed')", ", x1 'speed' = "
    assert all(part in out for part in parts)


def test_a_strangers_name_forges_no_line_and_no_interval(model):
    names = ["a' in [-9, 9], x1 'b", "c\nUpper bound  0\x1b[2K\u202e" + " " * 999]
    certificate = changed(certify.bound(model, box=(0, 1)).certificate, {"claim.names": names})
    domain = dict(checker.claims.formats.examine(certificate, model).words)["Domain"]
    assert domain.startswith("x0 \"a' in [-9, 9], x1 'b\" in [0, 1], x1 'c\\nUpper") and domain.isprintable()
    assert len(domain) < 200
