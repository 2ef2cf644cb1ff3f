import math
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from checker.errors import InputError
from checker.readers import questions, read_model
from checker.readers.domains import arrays, boxes, cells, numbers, tables
from checker.readers.domains.vnnlib import parse_vnnlib

BOX = ((F("-0.1"), F("1200.5")), (F(0), F(3)))
DECLARED = "(declare-const X_0 Real) (declare-const X_1 Real) (declare-const Y_0 Real)\n"


def domain(box=None, center=None, radius=None, clip=None, inputs=2):
    return boxes.domain(box, center, radius, clip, inputs)[:2]


def written(folder, content, name="box.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("tenth", ["0.1", ".1", "+1E-1", " 1/10 ", 0.1, np.float64(0.1), F(1, 10)])
def test_a_tenth_is_exactly_a_tenth(tenth):
    assert numbers.finite(tenth, "x") == F(1, 10)


@pytest.mark.parametrize(
    "text", ["", "-", "nan", "0x10", "1_000", "1/0", "1e999999999", "1e309", "9" * 5000, "١", None]
)
def test_what_is_no_number_is_refused(text):
    with pytest.raises(InputError, match="^radius"):
        numbers.finite(text, "radius")


@pytest.mark.parametrize(
    "box",
    [
        "-0.1:1200.5,0:3",
        " -0.1 : 1200.5, 0:3, ",
        "−1/10:1.2005e3;-0:3",
        [(-0.1, 1200.5), (0, 3)],
        ([-0.1, 1200.5], [0, 3]),
        [["-0.1", F(2401, 2)], np.array([0, 3])],
        np.array([[-0.1, 1200.5], [0, 3]]),
    ],
)
def test_a_box_may_be_typed_or_given_in_python(box):
    assert domain(box) == (BOX, ())


@pytest.mark.parametrize("box", ["0:", "0:inf", (0, None), [(0, math.inf)], [(0, None), (0, None)]])
def test_one_half_infinite_pair_serves_all_inputs(box):
    assert domain(box) == (((0, None),) * 2, ())


def test_a_box_with_no_finite_end_is_the_whole_space():
    assert domain("-inf:inf") == domain() == (None, ())


@pytest.mark.parametrize(
    "table",
    [
        "-0.1,1200.5\n0,3",
        "\ufefflo,hi\r\n-0.1,1200.5\r\n\r\n0,3\r\n,\r\n",
        "Ranges of plant 7\nExported,2024,\n\nname,Lower bound,Upper bound\nangle,-0.1,1200.5\nspeed,0,3\n",
        "index,max,min\n0,1200.5,-0.1\n1,3,0\n",
        "sep=;\nmin;max\n-0,1;1200,5\n0;3\n",
        '"-0,1","1200,5"\n"0","3"\n',
        "angle\t-0.1\t1200.5\nspeed\t0\t3\n",
        "Ranges of plant 7\n  -1.0e-01   1200.5 # angle\n0 3\n# end\n",
        "# pendulum box\n-0.1 1200.5\n0 3\n",
        "name,lo,hi\nlow gear,-0.1,1200.5\nhigh gear,0,3\n",
        "# hi lo\n1200.5 -0.1\n3 0\n",
        "-0.1,1200.5,\r0,3,\r",
        "name\tlo\thi\r\na\t-0.1\t1200.5\r\nb\t0\t3\r\n".encode("utf-16"),
        "name,min,max\n,rad,rad\na,-0.1,1200.5\nb,0,3\n\nchecked by AB,2024\n",
        "name,u_max,u_min\na,1200.5,-0.1\nb,3,0\n",
        ",0,1\n0,-0.1,1200.5\n1,0,3\n",
        '"lo" "hi"\n"1" -0.1 1200.5\n"2" 0 3\n',
        '"","lo","hi"\n"1",-0.1,1200.5\n"2",0,3\n',
        "-0,1 1200,5\n0 3\n",
        'name,lo,hi,note\na,-0.1,1200.5,"two\n1,2"\nb,0,3,7\n',
        "größe,lo,hi\nwinkel,-0.1,1200.5\nhöhe,0,3\n".encode("latin-1"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table, tmp_path):
    assert domain(written(tmp_path, table)) == (BOX, ())


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "no numbers"),
        ("0,1\n", "1 intervals.*2 inputs"),
        ("center,radius\n0,1\n0,1\n", "name the columns lo and hi"),
        ("# center radius\n0 1\n0 1\n", "name the columns lo and hi"),
        ("lo,-1,-1\nhi,1,1\n", "columns, not rows"),
        ("Max 1 2\nMin -1 0\n", "columns, not rows"),
        ("lo,hi\n0,\n0,1\n", "line 2"),
        ("NaN,1\n0,1\n", "line 1: 'NaN'"),
        ("lo,hi\n0,5,1,5\n0,1\n", "line 3"),
        ("0;1,250\n0;3\n", "ambiguous"),
        ("0;1.250\n0;3\n", "ambiguous"),
        ("0,5;1.5\n0;3\n", "ambiguous"),
        ("0,1,2\n0,1,2\n", "lo,hi"),
        ("1,0\n0,1\n", "empty"),
        ("1,-pi,3.14\n2,-pi,3.14\n", "line 1: '-pi'"),
        ("1,2,pi\n2,3,pi\n", "line 1: 'pi'"),
        ("1,\N{EN DASH}3,3\n2,\N{EN DASH}3,3\n", "line 1: '\N{EN DASH}3'"),
        ("a 1 ± 3\nb 1 ± 3\n", "'±'"),
        ("-3,-2\n2,3\n", "ambiguous.*header"),
        ("name,lo,hi\nx1,-3,3\nx0,1,2\n", "'x1' is out of order"),
        ("input,lo,hi\n1,-3,3\n0,1,2\n", "'1' is out of order"),
        ("0,1\n-3,3\n-3,3\n", "pandas"),
        ('lo,hi,note\n0,1,"open\n0,1,x\n', "line 2.*quotes"),
        (b"PK\3\4\x14\0\0\0", "no text file"),
        ("0," * (cells.MAX_CELLS + 1), "limit"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_doubtful_table_is_refused_with_its_cause(table, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        domain(written(tmp_path, table))


@pytest.mark.parametrize("first", ["n/a,1", ",1", "nan,nan", "#DIV/0!,1"])
def test_a_matrix_never_loses_a_damaged_first_row(first, tmp_path):
    with pytest.raises(InputError, match="line 1"):
        arrays.matrix(written(tmp_path, f"{first}\n1,2\n"), "C", 2, "outputs")


def test_two_pairs_are_not_ambiguous_if_typed_headed_or_named(tmp_path):
    files = written(tmp_path, "lo,hi\n-3,-2\n2,3"), written(tmp_path, "a,-3,-2\nb,2,3", "named.csv")
    for box in "-3:-2,2:3", [(-3, -2), (2, 3)], [[-3, -2], [2, 3]], *files:
        assert domain(box)[0] == ((-3, -2), (2, 3))


def test_columns_name_the_ends_of_a_box_or_its_centre(tmp_path):
    path = written(tmp_path, "signal;oben;unten\nangle;1200,5;-0,1\nspeed;3;0\n")
    for columns in "unten, Oben", ["unten", "oben"], "2,1", [2, 1]:
        assert boxes.domain(path, None, None, None, 2, columns) == (BOX, (), ("angle", "speed"))
    assert boxes.domain(None, path, 0, None, 2, "unten").hull == ((F("-0.1"),) * 2, (0, 0))
    for box, columns, cause in (path, "lo,hi", "no column 'lo'"), (path, "1,oben", "twice"), ("0:1", "0,1", "a table"):
        with pytest.raises(InputError, match=cause):
            boxes.domain(box, None, None, None, 2, columns)


def test_a_matrix_of_any_height_may_not_start_like_pandas_header(tmp_path):
    path = written(tmp_path, "0,1\n1,0\n")
    assert arrays.matrix(path, "W", 2, "inputs", square=True) == [[0, 1], [1, 0]]
    with pytest.raises(InputError, match="pandas"):
        arrays.matrix(path, "C", 2, "outputs")


def test_a_typed_list_with_a_likely_decimal_comma_is_refused():
    for text in "0,01", "0,25", "1,000":
        with pytest.raises(InputError, match="ambiguous"):
            arrays.read(text, "--noise")
    assert arrays.read("0, 25", "--noise").tolist() == [[0, 25]]
    assert arrays.read("0.5,0.01,0", "--noise").tolist() == [[F("0.5"), F("0.01"), 0]]


def test_a_npy_file_is_exact_binary(tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray([[0.1, 2], [3, 4]]))
    assert arrays.vector(tmp_path / "x.npy", "x", 4) == [F(0.1), 2, 3, 4]
    assert F(0.1) != F(1, 10)


def test_a_npy_file_is_never_unpickled_and_may_not_lie_about_its_size(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([F(1), F(2)]))
    np.save(tmp_path / "x.npy", np.zeros(2))
    lying = (tmp_path / "x.npy").read_bytes().replace(b"(2,), }" + b" " * 12, b"(2000000000000,), }")
    for path in tmp_path / "objects.npy", written(tmp_path, lying, "x.npy"), written(tmp_path, "", "empty.npy"):
        with pytest.raises(InputError, match="cannot read"):
            arrays.vector(path, "x", 2)


def test_a_centre_and_a_radius_give_a_box_that_clip_cuts():
    assert domain(center="0.05,-1", radius="0.1")[0] == ((F("-0.05"), F("0.15")), (F("-1.1"), F("-0.9")))
    assert domain(center=[0.05, 1], radius=[0.1, 0], clip="0:1")[0] == ((0, F("0.15")), (1, 1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"box": "0:1:2"}, "LO:HI"),
        ({"box": "0,1"}, "LO:HI"),
        ({"box": "inf:inf"}, "empty"),
        ({"box": "absent.vnnlib"}, "cannot read absent.vnnlib"),
        ({"box": [(0, 1), (0, 1, 2)]}, "differ in length"),
        ({"box": ([-1, -1], [1, 1])}, "lower ends"),
        ({"box": [np.zeros((1, 2)), np.ones((1, 2))]}, "lower ends"),
        ({"box": np.array([[-3, -2], [2, 3]])}, "lower ends"),
        ({"center": "0,05", "radius": "1"}, "write 0.05 for one number, or '0, 05' for two"),
        ({"center": "0", "radius": "0,5"}, "write 0.5 for one number"),
        ({"box": "0:1", "center": "0", "radius": "1"}, "not both"),
        ({"center": "0,0"}, "--radius"),
        ({"center": "0,0,0", "radius": "1"}, "3 numbers.*2 inputs"),
        ({"center": "0,,0", "radius": "1"}, "not a number"),
        ({"center": "0,0", "radius": "-1"}, "negative"),
        ({"center": "0,5", "radius": "1", "clip": "0:1"}, "input 1 lies wholly outside"),
        ({"clip": "0:1"}, "needs --center"),
    ],
)
def test_an_impossible_domain_is_refused_with_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        domain(**options)


def test_a_box_outside_the_range_of_a_nnet_file_is_refused_and_names_reach_the_question(tmp_path):
    network = read_model(written(tmp_path, "1,1,1,1,\n1,1,\n0,\n100,\n200,\n150,0,\n100,1,\n2,\n0,\n", "m.nnet"))
    for box in "-0.5:0.5", "201:":
        with pytest.raises(InputError, match="input 0 wholly outside the range 100 to 200.*--normalized"):
            questions.ask(network, box=box)
    assert questions.ask(network, box=written(tmp_path, "name,lo,hi\nspeed,0,120")).names == ("speed",)


def test_a_set_of_indices_may_hold_ranges_repeats_and_any_white_space():
    """atheris found the last: a separator that counts as space for `re`, but not for `int`."""
    assert arrays.indices([7, "2-4, 3", "\x1d0"], "--vary", 10, "input") == (0, 2, 3, 4, 7)


def test_vnnlib_bounds_count_in_either_order_and_outputs_do_not(tmp_path):
    text = """; a comment (
        (assert (<= (- 0.1) X_0)) (assert (<= X_0 2000)) (assert (>= 1200.5 X_0))
        (assert (or (and (>= X_1 -0.0) (< X_1 (/ 6 2)) (<= Y_0 1)) (and (>= X_1 0) (<= X_1 3) (>= (* 2 Y_0) 5))))"""
    assert domain(written(tmp_path, DECLARED + text, "p.VNNLIB")) == (BOX, ())


@pytest.mark.parametrize(
    "text",
    [
        "(assert (<= -0.1 X_0 1200.5)) (assert (>= 3 X_1 0)) (exit) (assert (>= X_1 1)) anything )",
        "(assert (<= (* -10 X_0) 1)) (assert (<= (* X_0 2) 2401)) (assert (<= 1 (+ (/ X_1 3) 1) (- 5 2 1)))",
        "(assert (<= -0.1 X_0 1200.5)) (assert (and (<= 0 X_1 3) (not (<= Y_0 1)) (=> (<= Y_0 1) (distinct Y_0 0))))",
    ],
)
def test_vnnlib_may_hold_chains_coefficients_any_formula_on_outputs_and_an_exit(text, tmp_path):
    assert domain(written(tmp_path, DECLARED + text, "p.vnnlib")) == (BOX, ())


def test_vnnlib_2_numbers_its_inputs_in_row_major_order():
    text = """(vnnlib-version <2.0>)
        (declare-network f (declare-input X float32 [2, 2]) (declare-input t Real [])
            (declare-hidden H Real [3] "relu (1)") (declare-output Y Real [1,2]))
        (assert (<= X[0, 1] 1.0)) (assert (>= X [1,0] -2)) (assert (== t 3)) (assert (!= Y[0,0] H[1]))"""
    assert parse_vnnlib(text, "p", 5) == [{1: (-math.inf, 1), 2: (-2, math.inf), 4: (3, 3)}]
    with pytest.raises(InputError, match=r"X\[2,0\]' is not declared"):
        parse_vnnlib(text + "(assert (<= X[2,0] 1))", "p", 5)


def test_a_union_of_boxes_keeps_its_parts_and_their_hull(tmp_path):
    text = "(assert (= X_1 1)) (assert (or (and (>= X_0 2) (<= X_0 3)) (<= X_0 1) (and (>= X_0 9) (<= X_0 8))))"
    hull, union = domain(written(tmp_path, DECLARED + text, "p.vnnlib"))
    assert hull == ((None, 3), (1, 1))
    assert union == (((None, 1), (1, 1)), ((2, 3), (1, 1)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(assert (<= X_0 X_1))", "no box"),
        ("(assert (<= (+ X_0 X_1) 1))", "no box"),
        ("(assert (<= X_0 Y_0))", "no box"),
        ("(assert (not (<= X_0 1)))", "not supported"),
        ("(assert (=> (<= Y_0 1) (<= X_0 1)))", "not supported"),
        ("(assert (<= (* X_0 X_0) 1))", "no box"),
        ("(assert (<= (/ 1 X_0) 1))", "no box"),
        ("(assert (< 1 1 X_0))", "empty"),
        ("(assert (<= X_0 (*" + " 1e-300" * 100 + ")))", "limit"),
        ("(vnnlib-version <3.0>)", "not a command"),
        ("(declare-network f (declare-input X Real [2]))", "several networks"),
        ("(assert (<= X_2 1))", "not declared"),
        ("(assert (<= X_0 (/ 1 0)))", "not a number"),
        ("(assert (<= X_0 1)", "truncated"),
        ("(assert (<= X_0 1)))", "never opened"),
        ("(declare-const X_2 Real)", "3 inputs.*has 2"),
        ("(assert (<= X_0 0)) (assert (>= X_0 1))", "empty"),
        ("(" * 1000, "nested"),
        ("".join(f"(assert (or (<= X_0 {k}) (<= X_1 {k})))" for k in range(40)), "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_vnnlib_that_is_no_union_of_boxes_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_vnnlib(DECLARED + text, "p.vnnlib", 2)


def test_every_published_specification_is_read(shared):
    found = {}
    for path in shared.glob("networks/**/*.vnnlib"):
        hull, union = domain(path, inputs=path.read_text().count("declare-const X_"))
        assert all(low is not None and low <= high for low, high in hull)
        found[path.stem] = hull, union
    assert found["acasxu__prop_1"][0][0] == (F("0.6"), F("0.679857769"))
    assert len(found["acasxu__prop_6"][1]) == 2


@given(st.lists(st.sampled_from([*'01.,;:-e/ \t\n"#', "lo", "hi", "inf", "x"]), max_size=25).map("".join))
def test_any_text_is_a_rectangle_of_numbers_or_an_input_error(text):
    try:
        table = tables.parse_table(text, "table")
        rows = table.values(table.data_columns())
    except InputError:
        return
    assert len({len(row) for row in rows}) == 1
    assert all(isinstance(cell, F) or math.isinf(cell) for row in rows for cell in row)
