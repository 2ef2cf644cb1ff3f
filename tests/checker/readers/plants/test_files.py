import math
import re
from fractions import Fraction as F
from pathlib import Path

import numpy as np
import pytest

from certify.model.plants import FloatLoop
from checker.errors import InputError
from checker.readers import read_model
from checker.readers.plants import Description, is_one_step, read_plant, settings_of
from tests.checker.claims.forge import PENDULUM

PLANT = {
    "states": ["angle", "rate"],
    "controls": ["torque"],
    "period": 0.05,
    "derivative": ["rate", "9.81*sin(angle) + torque"],
    "start": [-0.1, 0.1],
    "safe": [[-1, 1], [-math.inf, math.inf]],
}
TYPED = """\ufeffStates = ["angle", "rate"]\r
controls\u00a0= "torque"\r
period = "1/20"\r
start = "-0.1 : 1/(2*5)"\r
[derivative]\r
rate = "9.81×sin(angle) + torque "\r
angle = "rate"\r
[safe]\r
angle = [-1, "2/2"]\r
"""


@pytest.fixture(scope="module")
def network():
    return read_model(PENDULUM)


def test_a_file_as_people_type_it_is_the_same_plant(network):
    Path("torque").touch()  # which is not what the controls name
    Path("plant.toml").write_bytes(TYPED.encode())
    asked = read_plant("plant.toml", network)
    assert asked == read_plant(PLANT, network)
    assert asked[1:] == (((F(-1, 10), F(1, 10)),) * 2, ((-1, 1), (None, None)), None)


def test_a_box_may_be_a_table_beside_the_plant_or_an_array(network, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "plant.toml").write_text(TYPED.replace("-0.1 : 1/(2*5)", "start.csv"), "utf-8")
    (table := tmp_path / "in" / "start.csv").write_text("name,lo,hi\nangle,0,1\nrate,-2,3\n")
    expected = read_plant(PLANT | {"start": np.array([[0, 1], [-2, 3]])}, network)
    assert read_plant("in/plant.toml", network) == expected and expected.start == ((0, 1), (-2, 3))
    table.write_text("name,lo,hi\nrate,-2,3\nangle,0,1\n")
    with pytest.raises(InputError, match="out of order"):
        read_plant("in/plant.toml", network)


def test_irrational_ends_are_rounded_so_that_the_claim_gets_stronger(network):
    ends = ["-sqrt(two)", "sqrt(two)"]
    more = {"parameters": {"two": 2, "p": ends}, "start": ends, "safe": ends, "noise": "sqrt(two)"}
    asked = read_plant(PLANT | more, network)
    for low, high in *asked.start, *asked.description.plant.parameters:
        assert low == -high and 2 < high**2 < 2 + 1e-10
    assert all(low == -high and 2 - 1e-10 < high**2 < 2 for low, high in asked.safe)


def test_parameters_disturbances_and_noise_become_the_kernels_parameters(network):
    more = {
        "parameters": {"m": [1, 2], "l": 0.5, "inertia": "m*l^2"},
        "definitions": {"push": "clip(torque, -1, 1)/inertia"},
        "observations": ["angle", "m*rate"],
        "derivative": [0, "push"],
        "disturbance": {"rate": 0.25},
        "noise": [0.125, 0],
    }
    description = read_plant(PLANT | more, network).description
    assert description.plant.parameters == ((1, 2), (-0.25, 0.25), (-0.125, 0.125))
    assert Description.from_json(description.to_json(), 2, 1) == description
    loop, states, values = FloatLoop(network, description.plant), np.array([[3.0, 5]]), np.array([[2, 0.2, 0.1]])
    assert loop.observed(states, values).tolist() == [[3.1, 10]]
    assert loop._law(states, values, np.array([[7.0]])).tolist() == [[0, 2.2]]


@pytest.mark.parametrize(("more", "key"), [({"safe": [-1, 1]}, "next"), ({"period": 1}, "derivative")])
def test_matrices_become_expressions(network, more, key):
    plant = {"A": [[0, 0], [F(-1, 3), -1e-9]], "B": [0, 1]}
    assert is_one_step(settings_of(plant | {"box": [0, 1], "centre": 0})) and not is_one_step(plant | more)
    assert read_plant(plant | more, network).description.to_json()[key] == ["0", "(-1/3)*x0 - 1e-9*x1 + u0"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dervative": 1}, "did you mean 'derivative'"),
        ({"dt": 1}, "did you mean 'period'"),
        ({"Safe": 1}, "repeated"),
        ({"period": None}, "needs a period"),
        ({"period": 0}, "must be positive"),
        ({"period": "pi"}, "rational"),
        ({"derivative": None}, "this has none"),
        ({"next": [0, 0]}, "this has next and derivative"),
        ({"next": [0, 0], "derivative": None}, "a period goes with a derivative"),
        ({"box": [0, 1]}, "give start and safe"),
        ({"controls": None}, "needs controls"),
        ({"controls": ["a", "b"]}, "2 controls, but the model has 1"),
        ({"controls": ["rate"]}, "'rate' is already taken"),
        ({"states": ["a", "b", "c"]}, "3 states and no observations, but the model has 2"),
        ({"states": [1, 2]}, "list of names"),
        ({"states": ["angle", "angular rate"]}, "'angular rate' cannot be a name"),
        ({"derivative": ["rate"]}, "derivative has 1 entries"),
        ({"derivative": ["rate", "torqe"]}, "the plant's derivative, entry 2, column 1"),
        ({"derivative": ["rate", True]}, "entry 2: True is not a number"),
        ({"derivative": {"angle": "rate"}}, "no entry for 'rate'"),
        ({"derivative": ["rate", "+".join(f"sin({k}*angle)" for k in range(600))]}, "2000 operations"),
        ({"observations": ["angle", "u"], "definitions": {"u": "2*torque"}}, "depends on the control 'torque'"),
        ({"parameters": {"a": "b", "b": 1}}, "'b' is used before it is defined"),
        ({"parameters": {"a": "angle"}}, "belongs under definitions"),
        ({"parameters": {"a": [2, 1]}}, "parameter 'a' is empty"),
        ({"parameters": {"a": [0, math.inf]}}, "must be finite"),
        ({"parameters": {"a": [1, 2]}, "safe": [0, "a"]}, "must be a constant"),
        ({"parameters": {"safe": [-1, 1]}, "safe": None}, "'safe' stands under the plant's [parameters]"),
        ({"parameters": [1]}, "must be a table"),
        ({"start": [0, math.inf]}, "start of angle must be finite"),
        ({"start": [[0, 1], [0, 1, 2]]}, "start of rate must be an interval"),
        ({"start": {"angle": [0, 1]}}, "no entry for 'rate'"),
        ({"start": [np.array([-1, -2]), np.array([3, 4])]}, "ambiguous"),
        ({"start": np.zeros((3, 2))}, "the plant has 2 states"),
        ({"start": 5}, "start has 1 entries"),
        ({"safe": {"angel": [0, 1]}}, "did you mean 'angle'"),
        ({"safe": [0, "pi/"]}, "the upper end of the plant's safe of angle, column 4"),
        ({"safe": [0, math.nan]}, "not a number"),
        ({"disturbance": -1}, "negative"),
        ({"noise": [1, 2, 3]}, "noise has 3 entries"),
    ],
)
def test_a_faulty_plant_is_refused_with_its_cause(network, changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_plant(PLANT | changes, network)
