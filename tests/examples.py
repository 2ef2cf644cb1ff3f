"""Run the worked examples of a page of the manual, in order, in a folder that holds the bundled models.

    ```sh                   each line that starts with lipcert or lipcheck; "# exit 1" at its end expects that code
    ```python               the blocks of a page share their variables
    ```toml claims.toml     any language, then a name: the block is saved as that file

Other blocks, and other lines of a shell block, are only shown.
"""

import contextlib
import io
import re
import shlex
import shutil
from pathlib import Path

from certify.cli import main as lipcert
from checker.command.cli import main as lipcheck

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = {"lipcert": lipcert, "lipcheck": lipcheck}


def run_page(page, folder):
    """`page` is relative to the repository. Returns what each command and each Python block printed."""
    shutil.copytree(ROOT / "certify" / "examples", folder, dirs_exist_ok=True)
    blocks = re.findall(r"^```(\w*) *(\S*)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
    printed, variables = [], {}
    with contextlib.chdir(folder):
        for language, name, text in blocks:
            if name:
                Path(name).write_text(text, "utf-8")
            elif language == "python":
                with contextlib.redirect_stdout(io.StringIO()) as out:
                    exec(compile(text, page, "exec"), variables)
                printed.append(out.getvalue())
            elif language == "sh":
                lines = text.replace("\\\n", " ").splitlines()
                printed += [run_line(line) for line in lines if line.partition(" ")[0] in PROGRAMS]
    assert printed, f"{page} has no example to run"
    return printed


def run_line(line):
    program, *words = shlex.split(line, comments=True)
    expected = re.search(r"# exit ([0-9]+)", line)
    with contextlib.redirect_stdout(io.StringIO()) as out:
        code = PROGRAMS[program](words)
    assert code == (int(expected[1]) if expected else 0), f"{line}\n{out.getvalue()}"
    return out.getvalue()
