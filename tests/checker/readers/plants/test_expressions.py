import math
import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from certify.model.plants import _evaluate
from checker.errors import InputError
from checker.readers.plants.expressions import Expressions, plain
from checker.readers.plants.program import ends, variable
from tests.plants import compiled

NAMES = "x", "y", "lambda", "θ", "θ̇", "x₁", "torque"


def parsed(text):
    scope = Expressions()
    for k, name in enumerate(NAMES):
        scope.define(name, variable(k), "here")
    return scope.program, scope.parse(plain(text), "here")


def formulas(text):
    program, value = parsed(text)
    (found := program.formulas([value], len(NAMES))).validate(len(NAMES), 1, "the test")
    return found


def at(text, x, y=0.0):
    with np.errstate(all="ignore"):
        return _evaluate(formulas(text), [*np.array([x, y, 1, 2, 3, 4, 5], float)[:, None]], 1).item()


def grown(parts):
    return st.one_of(
        st.builds("{}{}{}".format, parts, st.sampled_from(["+", " - ", "*", "/", "*-", "- -"]), parts),
        st.builds("{}({})".format, st.sampled_from(["", "-", "sin", "cos", "tan", "tanh", "abs"]), parts),
        st.builds("{}(1 + ({})^2)".format, st.sampled_from(["log", "sqrt", "1/"]), parts),
        st.builds("({}){}".format, parts, st.sampled_from(["^2", "**3", "^-1", "^0", "^-2"])),
        st.builds("(2 + sin({}))^({})".format, parts, st.sampled_from(["0.5", "1/3", "-1.5", "y", "pi"])),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), parts, parts),
        st.builds("clip({}, {}, 3 + abs({}))".format, parts, st.sampled_from(["-1", "0.3", "y"]), parts),
        st.builds("exp(tanh({}))".format, parts),
    )


ATOMS = st.sampled_from(["x", "y", "x", "pi", "2", "0.7", ".5", "3.", "1e-1", "1"])


@given(st.lists(st.recursive(ATOMS, grown, max_leaves=10), min_size=8, max_size=8))
def test_an_expression_means_what_it_means_in_python(texts):
    for text in texts:
        for x, y in np.array([(0.37, -1.21), (-2.3, 0.83)]):
            with np.errstate(all="ignore"):
                try:
                    [expected] = compiled([text])({"x": x, "y": y})
                    found = at(text, x, y)
                except (ZeroDivisionError, InputError) as error:
                    assume(not re.search("zero|undefined", str(error)))
                    raise
            assert not abs(expected) < 1e6 or found == pytest.approx(expected, rel=1e-6, abs=1e-9), text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0.1 + 0.2", "3/10"), ("-2^2", -4), ("2^-2", "1/4"), ("2*3^2", 18), ("1 - 2 - 3", -4), ("8/4/2", 1),
        ("2^-1*4", 2), ("1/2^2", "1/4"), ("1.5E2", 150), ("clip(5, -1, 2) + min(1, 2)*abs(-3)", 5), ("sqrt(0)", 0),
        ("3 × −2 ÷ 4·2", -3), ("1\u00a0+\n\t2", 3), ("0^0", 1),
    ],
)  # fmt: skip
def test_rational_constants_are_folded_exactly(text, value):
    assert parsed(text)[1] == Fraction(value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("np.sin(θ) + math.pi", math.sin(2) + math.pi),
        ("lambda*θ̇ − x₁", -1),
        ("π*torch.tanh(x)", math.pi * math.tanh(7)),
    ],
)
def test_what_people_type_works(text, value):
    assert at(text, 7) == pytest.approx(value)


def test_an_irrational_constant_is_enclosed():
    low, high = ends(parsed("max(sqrt(2), 1)*tan(pi/4)")[1])
    assert low**2 < 2 < high**2 and high - low < Fraction(1, 10**40)


def test_equal_subexpressions_are_shared():
    assert len(formulas("sin(x + y) + sin(y + x)").operations) == 3


@pytest.mark.parametrize("text", ["0*(1/x)", "x/x", "1/x - 1/x", "0/x", "x*x^-1", "1/(1/x)", "(1/x)^0", "max(1/x, 5)"])
def test_no_division_is_simplified_away(text):
    divisions = [operands for kind, operands in formulas(text).operations if str(kind) == "reciprocal"]
    assert (0,) in divisions


@pytest.mark.parametrize(
    ("text", "marked", "message"),
    [
        ("2x", "x", "write 2*x"),
        ("2 (x + 1)", "(", "write 2*("),
        ("x(1)", "(", "write x*("),
        ("8*torqe", "torqe", "did you mean 'torque'"),
        ("self.torque", "self.torque", "did you mean 'torque'"),
        ("Sin(x)", "Sin", "did you mean 'sin'"),
        ("ln(x)", "ln", "did you mean 'log'"),
        ("np.maximum(x, 0)", "np.maximum", "did you mean 'max'"),
        ("1 + sinh(x)", "sinh", "the functions are sin, cos"),
        ("asin(x)", "asin", "the functions are sin, cos"),
        ("sign(x)", "sign", "no jumps"),
        ("x if y else 0", "if", "no jumps"),
        ("e^x", "e", "exp(1)"),
        ("sin(t)", "t", "does not see the time"),
        ("sin x", "sin", "in parentheses"),
        ("x²", "²", "x^2"),
        ("x[0]", "[", "a name of its own"),
        ("y = x", "=", "right-hand side"),
        ("0,5*x", ",", "decimal mark"),
        ("max(x, 0,5)", "max", "takes 2 arguments, not 3"),
        ("clip(x, 1, -1)", "clip", "clip(value, low, high)"),
        ("x^2^3", "^", "ambiguous"),
        ("x^-2^3", "^", "ambiguous"),
        ("2*(x + 1", "(", "never closed"),
        ("x + 1)", ")", "closes nothing"),
        ("x +", "", "ends where a number"),
        ("", "", "is empty"),
        ("x // 2", "/", "expected a number"),
        ("x/(1 - 1)", "/", "divides by zero"),
        ("x*log(0)", "log", "undefined"),
        ("sqrt(-1)", "sqrt", "undefined"),
        ("tan(pi/2)", "tan", "undefined"),
        ("exp(exp(100))", "exp", "larger than"),
        ("x^101", "^", "limit of ±100"),
        ("((9^99)^99)^99", "^", "past the limits"),
        ("(0.1^99)^99", "^", "past the limits"),
        ("\u0445 + 1", "\u0445", "expected a number"),  # Cyrillic, which looks like x
        ("__import__('os')", "__import__", "is unknown"),
        ("x + " * 40 + "z" + " + x" * 40, "z", "the names are x, y"),
        ("(" * 10_000 + "x", "(", "limit of 50 levels"),
        ("-" * 10_000 + "x", "-", "limit of 50 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_shown_in_its_place(text, marked, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        parsed(text)
    column, (line, carets) = int(re.match("here, column ([0-9]+)", str(caught.value))[1]), caught.value.__notes__
    assert text[column - 1 :].startswith(marked) and line[carets.index("^") : len(carets)] == marked and len(line) < 120


@pytest.mark.parametrize(
    ("text", "message"),
    [("x+" * 50_001, "100,000 characters"), ("1e999*x", "column 1: the exponent")],
    ids=["length", "number"],
)
def test_text_past_a_limit_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parsed(text)


@pytest.mark.parametrize("name", ["x", "sin", "pi", "2x", "a b", "a.b", "", "\u03bf", "x\u200b", "a" * 61])
def test_a_name_is_new_and_legible(name):
    scope = Expressions()
    scope.define("x", variable(0), "here")
    with pytest.raises(InputError, match="cannot be a name|already taken"):
        scope.define(name, variable(1), "here")


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("phi", "phi\u0307"),
        ("j", "j\u0307"),
        ("θ\u0307", "θ\u0307\u0307"),
        ("ẋ", "ẋ\u0307"),
        ("Đ", "Ð"),
        ("κ", "ĸ"),
        ("ij", "ĳ"),
    ],
)
def test_of_two_names_that_print_alike_only_one_is_allowed(name, twin):
    Expressions().define(name, variable(0), "here")
    with pytest.raises(InputError, match="cannot be a name"):
        Expressions().define(twin, variable(0), "here")
