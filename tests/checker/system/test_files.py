import os
from pathlib import Path

import pytest

from checker.errors import InputError
from checker.system import files

NOTE = files.Kind.starting("a note", b"note")


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    files.write(b"note 1", "a", NOTE)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space"):
        files.write(b"note 2", "a", NOTE)
    assert os.listdir() == ["a"] and Path("a").read_text() == "note 1"


def test_writing_follows_a_link_and_keeps_the_permissions():
    files.write(b"note 1", "a", NOTE)
    os.chmod("a", 0o600)
    os.symlink("a", "link")
    files.write(b"note 2", "link", NOTE)
    assert Path("a").read_text() == "note 2" and os.stat("a").st_mode & 0o777 == 0o600


def test_only_an_empty_file_or_one_of_the_same_kind_is_replaced():
    Path("empty").touch()
    Path("mine").write_text("weights")
    files.write(b"note", "empty", NOTE)
    with pytest.raises(InputError, match="is not a note"):
        files.write(b"note", "mine", NOTE)
    assert (Path("empty").read_text(), Path("mine").read_text()) == ("note", "weights")


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_file_in_use_is_refused_under_any_name(link):
    Path("a").write_text("note")
    link("a", "b")
    with pytest.raises(InputError, match="also uses"):
        files.require_writable("b", NOTE, [None, "0:1" * 999, "a"])


def test_a_file_that_the_shell_opened_is_appended_to():
    with open("log", "a") as log:
        print("earlier", file=log, flush=True)
        files.write(b"note", f"/dev/fd/{log.fileno()}", NOTE)
    assert Path("log").read_text() == "earlier\nnote"
