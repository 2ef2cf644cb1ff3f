"""Repeat the checks of an auditor's bundle. Each bundle has a copy of this file as check.py.

It compares the files with SHA256SUMS, installs requirements.txt into a temporary virtual environment, and there runs
the checker in source/ on each entry of checks.json. Until then it needs only the standard library.
"""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        print("check.py: this needs Python 3.11 or later", file=sys.stderr)
        sys.exit(2)
    if not sys.flags.safe_path:
        del sys.path[0]  # a file beside this one, which no hash covers, must not pass for a library

import argparse
import hashlib
import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

SOURCE, FILES, CHECKS, SUMS, REQUIREMENTS = "source", "files", "checks.json", "SHA256SUMS", "requirements.txt"
FINISHED = "Result: "  # starts the last line, once every check has ended as the page says


def listing(contents: Mapping[str, bytes]) -> bytes:
    """What sha256sum prints for these files, in the order of their names."""
    return "".join(f"{hashlib.sha256(contents[name]).hexdigest()}  {name}\n" for name in sorted(contents)).encode()


def source_hash(contents: Mapping[str, bytes]) -> str:
    return hashlib.sha256(listing(contents)).hexdigest()


def recorded(required: Any, verdict: Any) -> list[list[str]]:
    """A requirement and its verdict in words, as checks.json holds them."""
    return (
        []
        if required is None
        else [["Required", str(required)], *map(list, required.lines()), ["Verdict", str(verdict)]]
    )


def main(argv: Sequence[str], folder: Path) -> int:
    parser = argparse.ArgumentParser(
        description="Repeat the checks of this bundle.",
        epilog="Exit codes: 0 all is accepted and proved; 1 not so, or a file has changed; 2 the check could not run.",
    )
    parser.add_argument("--here", action="store_true", help="install nothing: this Python has the libraries")
    parser.add_argument(
        "--lipcheck", nargs=argparse.REMAINDER, help="run the bundle's lipcheck with the words that follow"
    )
    arguments = parser.parse_args(argv)
    try:
        altered = _altered(folder)
    except (OSError, ValueError) as error:
        return _fail(2, f"cannot read {SUMS}; unpack the whole archive ({error})")
    if altered:
        return _fail(1, f"{altered!a} is missing, added or changed; unpack the archive into a new folder")
    if not arguments.here:
        return _in_new_environment(folder, argv)

    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder / SOURCE))
    try:
        import flint  # noqa: F401
        import numpy  # noqa: F401
    except ImportError as error:
        return _fail(2, f"{error}; leave out --here, or install {REQUIREMENTS}")
    from checker.command import cli
    from checker.command.arguments import guarded

    if arguments.lipcheck is not None:
        return cli.main(arguments.lipcheck)
    return guarded("check.py", lambda _: _repeat(folder), [])


def _fail(code: int, message: str) -> int:
    print(f"check.py: {message}", file=sys.stderr)
    return code


def _source(folder: Path) -> dict[str, Path]:
    """Whatever Python could import from there. A file manager's hidden files are no part of it."""
    return {
        path.relative_to(folder / SOURCE).as_posix(): path
        for path in (folder / SOURCE).rglob("[!.]*")
        if path.is_file() or path.is_symlink()
    }


def _altered(folder: Path) -> str | None:
    """The name of a file that is not as SHA256SUMS says."""
    lines = (line.split("  ", 1) for line in (folder / SUMS).read_text("utf-8").splitlines())
    sums = {name: digest for digest, name in lines}
    for name in sorted({*sums, CHECKS, REQUIREMENTS, *(f"{SOURCE}/{name}" for name in _source(folder))}):
        if not (folder / name).is_file() or hashlib.sha256((folder / name).read_bytes()).hexdigest() != sums.get(name):
            return name
    return None


def _in_new_environment(folder: Path, argv: Sequence[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="lipcheck-") as place:
        python = str(Path(place, "Scripts" if os.name == "nt" else "bin", "python"))
        print(f"Installing {REQUIREMENTS} into a temporary environment", file=sys.stderr, flush=True)
        install = "install", "--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary", ":all:"
        steps = (
            [sys.executable, "-I", "-m", "venv", place],
            [python, "-I", "-m", "pip", *install, "-r", str(folder / REQUIREMENTS)],
        )
        if any(subprocess.run(step, stdout=sys.stderr).returncode for step in steps):
            return _fail(2, f"cannot install {REQUIREMENTS}; the page names a Python for which those versions exist")
        return subprocess.run([python, "-I", str(folder / "check.py"), "--here", *argv]).returncode


def _repeat(folder: Path) -> int:
    from checker.claims import describe
    from checker.claims.requirements import Asked
    from checker.errors import Rejected

    source = {name: path.read_bytes() for name, path in _source(folder).items()}
    print(f"The checker's source has the hash {source_hash(source)}")
    checks, passed = json.loads((folder / CHECKS).read_text("utf-8")), 0
    os.chdir(folder / FILES)
    for check in checks:
        print(f"\n== {describe.one_line(check['name'])}", flush=True)
        if check["certificate"] is None:
            print("There is no certificate, so this is not proved.")
            continue
        asked = Asked.read(check["model"], check["options"])
        judged = asked.examine(check["certificate"], check["model"])
        print(f"The certificate is accepted.\n{describe.aligned(judged.checked.words)}")
        if found := recorded(asked.required, judged.verdict):
            print(f"\nThe requirement in full:\n{describe.aligned([(label, text) for label, text in found])}")
        if found != check["result"]:
            raise Rejected("the requirement or its verdict is not the one that the page was written for")
        passed += judged.passed
    print(f"\n{FINISHED}{passed} of {describe.counted(len(checks), 'check')} passed")
    return 0 if passed == len(checks) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], Path(__file__).resolve().parent))
