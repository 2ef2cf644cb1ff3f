"""The mutants of a source file: one small change each, within a function's body, and never in a message."""

import re
import textwrap
from typing import NamedTuple

import libcst as cst
import libcst.matchers as m
from libcst.metadata import MetadataWrapper, WhitespaceInclusivePositionProvider
from mutmut.mutation.mutators import mutation_operators

# Most of these only garble a message, or put None where the next line fails. `weakened` has the others.
SKIPPED = "string.wrap", "string.lower", "string.upper", "assignment", "argument.removal", "lambda"
AXIS = m.Arg(m.Integer())
OPPOSITES = {"max": "min", "maximum": "minimum", "any": "all", "ceil": "floor"}
OPPOSITES |= {second: first for first, second in OPPOSITES.items()}


class Mutant(NamedTuple):
    name: str
    function: str
    line: int
    source: str


def weakened(node):
    """Drop a check, a term, an abs or a last argument; round the other way; compare with another word."""
    if m.matches(node, m.Comparison(comparisons=[m.ComparisonTarget(comparator=m.SimpleString())])):
        yield node.with_deep_changes(node.comparisons[0], comparator=cst.SimpleString('"?"'))
    if isinstance(node, cst.Call) and (len(node.args) > 1 or m.matches(node, m.Call(m.Attribute(), [AXIS]))):
        last = node.args[-1]
        if not m.matches(last, m.Arg(m.SimpleString() | m.FormattedString()) | m.Arg(keyword=m.Name("strict"))):
            yield node.with_changes(args=node.args[:-1])
    if m.matches(node, m.Call(m.Name("require") | m.Attribute(attr=m.Name("require")) | m.Name("require_psd"))):
        yield cst.Name("None")
    elif m.matches(node, m.Call(m.Name("abs"))):
        yield node.with_changes(func=cst.parse_expression("(lambda x: x)"))
    elif m.matches(node, m.Call(m.Attribute(attr=m.Name("ceil")), [m.Arg()])) and not m.matches(
        node.func.value, m.Name("math")
    ):
        yield node.with_deep_changes(node.func.attr, value="__rshift__")
    elif isinstance(node, cst.Call):
        name = node.func.attr if isinstance(node.func, cst.Attribute) else node.func
        if isinstance(name, cst.Name) and name.value in OPPOSITES:
            yield node.with_deep_changes(name, value=OPPOSITES[name.value])
    elif isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Add | cst.Subtract):
        yield node.left.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def changes(node):
    if not isinstance(node, cst.FormattedString | cst.Annotation | cst.Raise):
        for kind, name, operator in mutation_operators:
            if name not in SKIPPED and isinstance(node, kind):
                yield from ((node, new) for new in operator(node))
        if isinstance(node, cst.Call | cst.BinaryOperation | cst.Comparison):
            yield from ((node, new) for new in weakened(node))
        for child in node.children:
            yield from changes(child)


def functions(body, prefix=""):
    for node in body:
        if isinstance(node, cst.FunctionDef):
            yield prefix + node.name.value, node
        elif isinstance(node, cst.ClassDef):
            yield from functions(node.body.body, f"{node.name.value}.")


def mutants(path):
    wrapper = MetadataWrapper(cst.parse_module(text := path.read_text()), unsafe_skip_copy=True)
    spans, lines = wrapper.resolve(WhitespaceInclusivePositionProvider), text.splitlines(keepends=True)
    for function, definition in functions(wrapper.module.body):
        for old, new in changes(definition.body):
            start, end = (sum(map(len, lines[: at.line - 1])) + at.column for at in (spans[old].start, spans[old].end))
            before, after = (wrapper.module.code_for_node(node) for node in (old, new))
            indent = re.search("(?m)^ +", text[start:end])[0] if isinstance(old, cst.Match) else ""
            source = text[:start] + textwrap.indent(after, indent) + text[end:]
            line, column = spans[old].start.line, spans[old].start.column
            if isinstance(old, cst.Match):
                (dropped,) = (case for case in old.cases if case not in new.cases)
                before, after = wrapper.module.code_for_node(dropped), "nothing"
            name = " ".join(f"{path.name}:{line}:{column} {function}: {before} => {after}".split())
            yield Mutant(name, function, line, source)
