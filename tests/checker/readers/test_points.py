from fractions import Fraction as F

import numpy as np
import pytest

from checker.errors import InputError
from checker.readers.domains.points import read_points

POINTS = [[F("0.5"), F("-0.5")], [F("-0.25"), F(2)]]


@pytest.fixture
def read(tmp_path):
    def read(text, labels=None, label_column=None, columns=None):
        (tmp_path / "points.csv").write_bytes(text.encode())
        if labels is not None:
            (tmp_path / "labels.csv").write_text(labels)
        return read_points(tmp_path / "points.csv", labels and tmp_path / "labels.csv", label_column, columns, 2, 3)

    return read


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("0.5,-0.5\n-0.25,2", [0, 1]),
        ("# a b\n5.0e-01 -5.0e-01\n-2.5e-01 2.0e+00\n", ["a", "b"]),
        ("   5.0000000e-01  -5.0000000e-01\r\n  -2.5000000e-01   2.0000000e+00\r\n", [0, 1]),
        (",a,b\n7,0.5,-0.5\n3,-0.25,2\n", ["a", "b"]),
        (",0,1\n0,0.5,-0.5\n1,-0.25,2\n", ["0", "1"]),
        ('"";"V1";"V2"\n"1";0,5;-0,5\n"2";-0,25;2\n', ["V1", "V2"]),
        ('"a" "b"\n"1" 0.5 -0.5\n"2" -0.25 2\n', ["a", "b"]),
        ("id,a,b\nA1,0.5,-0.5\n#12,-0.25,2\n", ["a", "b"]),
        ("Run 7, by AB\n\na,b,kind\nm,m/s,\n0.5,-0.5,cat\n-0.25,2,dog\n\nend of list\n", ["a", "b"]),
    ],
)
def test_points_read_the_same_however_they_were_saved(text, columns, read):
    points, labels, account = read(text)
    assert (list(points), labels, account.points, account.columns) == (POINTS, None, 2, columns)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1\n0.5,-0.5\n", "line 1 may be a header"),
        ("id,400,410\nA,0.5,-0.5\n", "line 1 may be a header"),
        ("a;b\n0,5;-0,5\n#NV;0,5\n", "line 3: '#NV'"),
        ("a,b\n0.5,-0.5\n?,?\n1,2\n", r"line 3: '\?'"),
        ("a,b\nNA,NA\n1,2\n", "line 2: 'NA'"),
        ("a,b\n1,2\nsome,words\n", "line 3: 'some'"),
        ("id,a,b\nA1,,\nA2,,\nA3,1,2\n", "line 2: ''"),
        ("A1,,1\nA2,1,2\nA3,1,2\n", "line 1: ''"),
        (",a,on\n0,0.5,True\n1,-0.5,False\n", "line 2: 'True'"),
        ("id,a,b\nA1,1,2\nTotal,1,2\n", "line 3: 'Total'"),
        ("id,a,kind\n1,0.5,cat\n2,0.5,dog\n", "2 inputs.*column 'a'"),
        ("x1,x0\n1,2\n", "'x1' is out of order"),
        ("a,b,y\n1,2,0\n", "--columns.*--label-column"),
    ],
)
def test_no_row_or_column_of_points_is_lost_or_made_up(text, cause, read):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(("label", "columns"), [("y", "a,b"), ("First", "4,3"), (1, ["a", "b"])])
def test_columns_are_named_and_the_account_tells_the_rest(label, columns, read):
    points, labels, account = read("Run\n,y,time,b,a\n0,2,12,-0.5,0.5\n1,0,13,2,-0.25\n", None, label, columns)
    assert (list(points), labels) == (POINTS, (2, 0))
    assert account.words() == [
        ("Read", "2 points from columns 'a', 'b'; labels from column 'y'"),
        ("Passed over", "columns 0, 'time'; lines 1, 2"),
    ]


def test_columns_of_an_array_are_named_by_place():
    points, labels, _ = read_points(np.array([[9, 0.5, -0.5, 1], [9, -0.25, 2, 0]]), None, "last", "1-2", 2, 3)
    assert (list(points), labels) == (POINTS, (1, 0))


def test_labels_are_not_matched_by_position_against_their_index(read):
    points = ",a,b\n7,0.5,-0.5\n3,-0.25,2\n"
    assert read(points, ",0\n7,2\n3,1\n").labels == read(points, "y\n2.0\n1.0\n").labels == (2, 1)
    assert read(points, "y,\n2,\n1,\n").labels == (2, 1)
    for labels, cause in (",y\n3,1\n7,2\n", "sort both files alike"), ("0\n2\n1\n", "pandas"):
        with pytest.raises(InputError, match=cause):
            read(points, labels)
