import pytest

from checker.errors import Rejected
from checker.system import document


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b" \n", "empty"),
        (b'{"a": [1, 2', "truncated"),
        (b"{} {}", "not JSON"),
        (b'"\xff"', "not JSON"),
        (b'{"b": {"a": 1, "\\u0061": 1}}', "duplicate key 'a'"),
        (b"[NaN]", "not finite"),
        (b"[-Infinity]", "not finite"),
        (b"[1e999]", "not finite"),
        (b"1" * 4001, "digits"),
        (b"[" * 33 + b"]" * 33, "nested"),
        (b'["\\\\", ' + b"[" * 10**6, "nested"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_json_that_parsers_disagree_on_is_rejected(text, cause):
    with pytest.raises(Rejected, match=cause):
        document.parse(text, floats=True)


def test_brackets_in_a_string_are_not_nesting():
    assert document.parse(b'["\\"' + b"[" * 100 + b'"]') == ['"' + "[" * 100]


def test_only_a_draft_holds_floats():
    assert document.parse(b"[0.5]", floats=True) == [0.5]
    with pytest.raises(Rejected, match="floating-point"):
        document.parse(b"[1.0]")


def test_an_oversized_file_is_rejected_unread():
    with open("huge.json", "wb") as file:
        file.truncate(document.MAX_BYTES + 1)
    with pytest.raises(Rejected, match="512 MiB"):
        document.load("huge.json")
