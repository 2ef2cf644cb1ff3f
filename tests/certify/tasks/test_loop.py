"""certify.loop and `lipcert loop` for plants in expressions: what is certified holds, and a no is useful."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from scipy.integrate import solve_ivp

import certify
import checker
from certify.search.loops import search
from certify.tasks.portrait import _zonotope
from checker.kernel.loops.theorem import Half, approaching
from tests.checker.claims.forge import changed, saved
from tests.checker.readers.graphs import session
from tests.examples import ROOT
from tests.plants import compiled

BENDS = (
    "sin(x)", "tan(x/2)*cos(y)", "x*y", "abs(y)", "max(x, y)", "x/(2 + y)", "(exp(x/2) - 1)", "log(1 + x^2)",
    "(sqrt(4 + y) - 2)", "tanh(x - y)", "clip(y, -0.1, 0.2)", "x^3", "(2^y - 1)",
)  # fmt: skip
RUNS = 8


def generated(seed, folder):
    """A ReLU controller, and a damped plant with random nonlinear terms. Odd seeds give a differential equation."""
    random = np.random.default_rng(seed)
    bends = [f"{random.uniform(-0.2, 0.2):.2f}*{bend}" for bend in random.choice(BENDS, 3)]
    plant = {
        "states": ["x", "y"],
        "controls": ["u"],
        "observations": ["sin(x)", f"y + {bends[0]}"],
        "parameters": {"gain": [0.95, 1.05]},
        "disturbance": [0.002, 0.01],
        "noise": [0.01, 0],
        "start": [[0.2, 0.4], [-0.3, -0.1]],
        "safe": [-0.7, 0.7],
    }
    if seed % 2:
        plant |= {"period": 0.5, "derivative": [f"-1.5*x + y/2 + {bends[1]}", f"-y + gain*u + {bends[2]}"]}
    else:
        plant |= {"next": [f"0.3*x + y/4 + {bends[1]}", f"0.6*y + gain*u/2 + {bends[2]}"]}
    first = np.array([[1, 1], [-1, -1], random.uniform(-1, 1, 2)])
    return saved(folder, (first, [0.5, 0.5, 0.1]), ([[-0.4, 0.4, 0.1]], [-0.01])), plant


def simulated(model, plant, states, periods, random):
    """Per period, the states at dense times. The model runs in float32, and all that is uncertain takes extreme values:
    constant ones in half of the runs, and in the others new ones twice in each period."""
    run, seen = session(model).run, compiled(plant["observations"])
    law, steady = compiled(plant.get("next") or plant["derivative"]), random.choice([-1, 1], (5, RUNS))

    def signs():
        return np.where(np.arange(RUNS) % 2, steady, random.choice([-1, 1], steady.shape))

    def field(states, u, sign):
        named = {"x": states[0], "y": states[1], "u": u, "gain": 1 + 0.05 * sign[0]}
        return law(named) + np.array(plant["disturbance"])[:, None] * sign[1:3]

    for _ in range(periods):
        observed = seen(dict(zip("xy", states, strict=True))) + np.array(plant["noise"])[:, None] * signs()[3:]
        u = np.array([run(None, {"x": row[None].astype(np.float32)})[0].item() for row in observed.T])
        path = [states]
        if "next" in plant:
            states = field(states, u, signs())
        for _ in range(2 * ("period" in plant)):
            times = np.linspace(0, plant["period"] / 2, 6)
            flat = lambda _, x, *rest: field(x.reshape(2, -1), *rest).ravel()  # noqa: E731
            flow = solve_ivp(
                flat, times[[0, -1]], states.ravel(), "DOP853", times, args=(u, signs()), rtol=1e-10, atol=1e-12
            )
            path += list(flow.y.T.reshape(-1, 2, RUNS))
            states = path[-1]
        yield np.array(path)


@pytest.mark.parametrize("seed", range(settings().max_examples // 15))
def test_accurate_trajectories_lie_in_what_was_certified(seed, tmp_path):
    model, plant = generated(seed, tmp_path)
    claim, random = certify.loop(model, plant).claim, np.random.default_rng(seed)
    theorem = claim.theorem
    half = Half.decode(claim.scope.network, theorem, claim.proof, "approach")
    unit, cell = 0.5**half.tubes.bits, half.cells.take([-1])
    lower, upper = (np.array(end.tolist(), float).T * unit for end in cell)
    starts = np.where(np.arange(RUNS) // np.array([[2], [4]]) % 2, upper, lower)
    settled = theorem.steps + theorem.settling
    paths = np.array([*simulated(model, plant, starts, settled + 2 * theorem.stride + 5, random)])

    centre, ultimate = (np.array(part, float)[:, None] for part in (theorem.centre, theorem.ultimate))
    assert abs(paths).max() <= 0.7 and (abs(paths[settled:] - centre) <= ultimate).all() and ultimate.max() < 0.1
    inside = np.linalg.norm(np.array(theorem.weighting, float) @ (paths[:, 0] - centre), axis=1) <= 1
    assert np.any([inside[k :: theorem.stride].all(0) for k in range(theorem.steps + 1)], 0).all()
    directions = random.normal(size=(2, 64))
    for path, form in zip(paths, approaching(half.tubes, theorem, cell), strict=False):
        terms, radius = (np.array(part.tolist(), float) * unit for part in (form.terms[:, 0], form.radius[0]))
        reach = abs(terms[1:] @ directions).sum(0) + radius @ abs(directions)
        assert ((path[0].T - terms[0]) @ directions <= reach + 1e-9).all()


LINE = 'states = ["x"]\ncontrols = ["u"]\nnext = ["x^3 + u/4"]\nstart = [-0.5, 0.5]\nsafe = [-2, 2]\n'
SPRING = """states = ["x", "v", "z"]\ncontrols = ["u"]\nobservations = ["x"]\nperiod = 6.3\nnoise = 0.01
derivative = ["v", "-x - 0.2*v + 0*u", "-z"]\nstart = [[0.9, 1], [0, 0], [0, 1]]\nsafe = {x = [-0.1, 1.1]}\n"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """With LINE, x+ = x^3, which converges where |x| < 1."""
    return saved(tmp_path_factory.mktemp("line"), ([[0]], [0]))


def test_the_commands_agree_and_the_page_shows_the_plant(lipcert, lipcheck, model):
    Path("plant.toml").write_text(LINE)
    made = lipcert(f"loop {model} plant.toml -o c.json --table t.csv --json").json
    checked = lipcheck(f"c.json {model} --json").json
    assert made.items() >= checked.items() and 0 < Fraction(checked["ultimate"][0]) < 1e-4
    assert Path("t.csv").read_text().splitlines() == [
        "state,center,disturbance,ultimate,name",
        f"0,0,0,{made['ultimate'][0]},x",
    ]
    assert lipcert(f"report c.json {model} -o c.html --axes x").code == 0
    page = Path("c.html").read_text()
    assert all(part in page for part in ("x+ = x^3 + u/4", "data:image/png", 'id="cells"', "<b>The start.</b>"))
    assert "holds for all real inputs" not in page


def test_an_escape_between_samples_is_shown(lipcert, model):
    Path("plant.toml").write_text(SPRING)
    done = lipcert(f"loop {model} plant.toml -o c.json --plot p.svg --axes z,x --json")
    escape, picture = done.json["escape"], Path("p.svg").read_text()
    assert done.code == 1 and "leaves the safe box" in done.err and done.json["part"] is None
    assert (
        escape["state"] == "x" and 1.5 < escape["time"] < 3 and escape["states"][-1][0] < -0.1 < escape["states"][-2][0]
    )
    assert escape["parameters"].keys() == {"noise of observation 1"} and sorted(Path().glob("*.json")) == []
    assert "<!-- z -->" in picture and "<!-- v -->" not in picture and "leaves the safe box" in picture
    assert "outside [-0.1, 1.1], at time" in lipcert(f"loop {model} plant.toml").out


@pytest.mark.parametrize("a", [-3, 3])
def test_a_matrix_that_looks_like_a_derivative_is_named(model, a):
    with pytest.raises(certify.NotFound) as caught:
        certify.loop(model, {"A": a, "B": 1, "start": [-1, 1], "safe": [-2, 2]})
    assert ("give a period" in str(caught.value)) == (a < 0)


def test_a_part_is_checked_and_never_saved_as_the_whole(lipcert, model):
    Path("plant.toml").write_text(LINE)
    done = lipcert(f"loop {model} plant.toml --start -0.5:1.5 --gap 0.05 -o c.cert.json --json")
    assert done.code == 1 and not Path("c.cert.json").exists() and done.json["escape"]["states"][0][0] > 1
    proved = checker.check(done.json["part_certificate"], model).theorem.start
    assert done.json["part_certificate"] == "c.part.cert.json" and all(high <= 1 for ((_, high),) in proved)
    share = sum(high - low for ((low, high),) in proved) / 2
    opened = sum(Fraction(high) - Fraction(low) for ((low, high),) in done.json["open"]) / 2
    assert 0.5 <= Fraction(done.json["share"]) <= share == 1 - opened


def test_a_part_that_the_checker_rejects_is_not_shown(lipcert, model, monkeypatch):
    def boasting(*arguments):
        outcome = search(*arguments)
        return type(outcome)(outcome.claim, changed(outcome.proof, {"approach.tree": []}), share=Fraction(1, 2))

    monkeypatch.setattr("certify.tasks.loop.safety.search", boasting)
    Path("plant.toml").write_text(LINE)
    done = lipcert(f"loop {model} plant.toml --plot p.png")
    assert done.code == 1 and not done.out and [*Path().iterdir()] == [Path("plant.toml")]


def test_without_a_start_it_grows_a_region_and_says_its_share(model):
    result = certify.loop(model, {"states": "x", "controls": "u", "next": "x^3 + u"}, safe=(-2, 2), gap=0.05)
    ends = np.array(result.claim.theorem.start, float)
    assert abs(ends).max() <= 1 and np.diff(ends).sum() > 1.4 and 0.7 < result.share <= 1 and "Region" in str(result)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            LINE.replace("u/4", "4u"),
            "",
            "column 8: an operator is missing before 'u'; for a product, write 4*u\n  | x^3 + 4u\n  |        ^\n",
        ),
        (LINE.replace("u/4", "\\u001b"), "", "  | x^3 + \\x1b\n"),
        (LINE.replace('"x^3 + u/4"', "x^3"), "", "straight quotes"),
        (LINE, "--box 0:1", "this plant takes --start and --safe"),
        (LINE, "--axes y", "the name 'y' is unknown"),
        (LINE, "--safe 1:0", "is empty"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_bad_input_gets_its_cause_and_writes_nothing(lipcert, model, text, options, message):
    Path("plant.toml").write_text(text)
    done = lipcert(f"loop {model} plant.toml --plot p.png --json {options}")
    assert done.code == 2 and message in done.err and json.loads(done.out)["status"] == "error"
    assert [*Path().iterdir()] == [Path("plant.toml")]


def test_the_guide_shows_the_bundled_plant():
    bundled = (ROOT / "certify/examples/policy.toml").read_text().partition("\n")[2]
    assert bundled in (ROOT / "docs/guide/loop.md").read_text("utf-8")


def test_a_tubes_outline_has_its_support_in_every_direction():
    random = np.random.default_rng(0)
    generators, directions = np.r_[random.normal(size=(5, 2)), [[-1, 0], [0, 0]]], random.normal(size=(2, 50))
    corners = _zonotope(np.ones(2), generators)
    assert np.allclose(((corners - 1) @ directions).max(0), abs(generators @ directions).sum(0))
