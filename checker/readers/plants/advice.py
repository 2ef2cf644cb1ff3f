"""What to tell the author of a plant with a mistake. Nothing here bears on what a plant means."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Collection

CONTEXT = 50  # characters that are shown on each side of a mistake

SYNONYMS = {
    "ln": "log",
    "fabs": "abs",
    "absolute": "abs",
    "maximum": "max",
    "minimum": "min",
    "clamp": "clip",
    "sat": "clip",
    "saturate": "clip",
    "dt": "period",
    "ts": "period",
    "initial": "start",
    "init": "start",
    "x0": "start",
    "inputs": "controls",
    "actions": "controls",
    "obs": "observations",
    "params": "parameters",
    "constants": "parameters",
}
JUMPS = "a plant has no jumps or cases; min, max, abs and clip give kinks"
REMEDIES = {
    **dict.fromkeys(("pow", "power", "square", *"⁰¹²³⁴⁵⁶⁷⁸⁹⁻"), "write a power as x^2"),
    **dict.fromkeys(("sign", "sgn", "floor", "ceil", "round", "mod", "where", "if", "%", "<", ">", "?"), JUMPS),
    **dict.fromkeys(("t", "time"), "a plant does not see the time; what varies is a parameter with an interval"),
    **dict.fromkeys("=:'′", "write only the right-hand side of each equation"),
    **dict.fromkeys("[]{}", "only round parentheses group, and each state has a name of its own"),
    "e": "write exp(1) for Euler's number",
    "relu": "write max(x, 0)",
    ",": "the decimal mark is a point, and each expression is an entry of its own",
    "|": "write abs(x)",
    "√": "write sqrt(x)",
    "°": "angles are in radians, so write 30*pi/180",
}


def nearest(word: str, known: Collection[str]) -> str:
    """ "; did you mean ...?", or nothing."""
    folded = {_folded(name): name for name in known}
    word = _folded(word[:100].rpartition(".")[2])
    word = SYNONYMS[word] if word not in folded and SYNONYMS.get(word) in folded else word
    near = difflib.get_close_matches(word, folded, 1, 0.7)
    return f"; did you mean {folded[near[0]]!r}?" if near else ""


def unknown(name: str, known: Collection[str], called: bool) -> str:
    noun, listed = "function" if called else "name", ", ".join([*known][:20]) + ", ..." * (len(known) > 20)
    remedy = f"; {REMEDIES[name]}" if name in REMEDIES else ""
    other = called and name[1:] and name[:-1] in known or called and name[1:] in known  # sinh and asin are no slips
    near = "" if other and _folded(name) not in SYNONYMS else nearest(name, known)
    return f"the {noun} {name[:100]!r} is unknown" + (remedy or near or f"; the {noun}s are {listed}")


def unexpected(before: str, found: str, is_operand: bool, expected: str) -> str:
    if not found:
        return f"the expression ends where {expected} is expected" if before else "the expression is empty"
    if found in REMEDIES and not (is_operand and found != "if"):
        return f"{found!r} is not allowed here; {REMEDIES[found]}"
    if is_operand or found == "(":
        return f"an operator is missing before {found[:100]!r}; for a product, write {before[:100]}*{found[:100]}"
    return (
        "this ')' closes nothing"
        if found == ")" and expected == "an operator"
        else f"expected {expected}, not {found!r}"
    )


def excerpt(text: str, start: int, length: int) -> tuple[str, str]:
    """The text around a mistake, and carets under it."""
    length = min(length, CONTEXT) or 1
    first, last = max(start - CONTEXT, 0), start + length + CONTEXT
    before, rest = "..." * (first > 0) + text[first:start], text[start:last] + "..." * (last < len(text))
    return before + rest, " " * sum(not unicodedata.combining(c) for c in before) + "^" * length


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
