"""A node, as an operator sees it. Whatever the operator does not ask for is refused afterwards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from checker.kernel import Array
from checker.readers.models.arrays import is_variable
from checker.readers.models.limits import require
from checker.readers.models.onnx.tensors import stored
from checker.readers.models.trace import Trace

OPSETS = range(6, 30)
_FIELDS = {
    "f": 1,
    "i": 2,
    "s": 3,
    "t": 4,
    "floats": 6,
    "ints": 7,
    "strings": 8,
}  # AttributeProto's fields and their types


class Node:
    def __init__(
        self, proto: Any, operator: str, operands: list[Any], types: list[Any], opset: int, trace: Trace, folder: Path
    ) -> None:
        self.operator, self.types = operator, types
        self.dtype: Any = types[0] if types else None  # of the result
        self.operands, self.opset, self.trace, self.folder = operands, opset, trace, folder
        self.outputs = len(proto.output)
        self.unread = {attribute.name: attribute for attribute in proto.attribute}
        require(len(self.unread) == len(proto.attribute), "an attribute is repeated")

    def inputs(self, required: int, optional: int = 0) -> list[Any]:
        """An optional input that is absent is None."""
        given = self.operands
        require(len(given) <= required + optional, f"it has {len(given)} inputs, more than are supported")
        require(len(given) >= required and all(x is not None for x in given[:required]), "an input is missing")
        return given + [None] * (required + optional - len(given))

    def all_inputs(self) -> list[Any]:
        return self.inputs(max(1, len(self.operands)))

    def get(self, name: str, field: str, default: Any = ..., since: int = 0, before: int = OPSETS.stop) -> Any:
        """An attribute that exists from opset `since` and below `before`. Without a default it is required."""
        if name not in self.unread or not since <= self.opset < before:
            require(default is not ..., f"the attribute {name} is missing")
            return default
        attribute = self.unread.pop(name)
        require(
            attribute.type == _FIELDS[field] and not attribute.ref_attr_name, f"the attribute {name} has the wrong type"
        )
        value = getattr(attribute, field)
        if field == "t":
            return stored(value, self.folder)
        return value.decode() if field == "s" else list(value) if field in ("floats", "ints", "strings") else value

    def flag(self, name: str, default: int = 0, since: int = 0, before: int = OPSETS.stop) -> bool:
        value = self.get(name, "i", default, since, before)
        require(value in (0, 1), f"the attribute {name} must be 0 or 1")
        return bool(value)

    def with_list(self, name: str, since: int) -> tuple[Array, list[int] | None]:
        """The operand, and integers that were an attribute until they became the second input."""
        x, *rest = self.inputs(1, int(self.opset >= since))
        return x, integers(rest[0]) if rest else self.get(name, "ints", None)


def integers(tensor: Array | None) -> Any:
    """A constant vector of integers, as a list. None stays None."""
    if tensor is None:
        return None
    require(not is_variable(tensor), "a shape or an index depends on the model's input")
    require(tensor.dtype.kind == "i" and tensor.ndim <= 1, "a shape or an index is not a vector of integers")
    return tensor.ravel().tolist()


Operator: TypeAlias = Callable[[Node], Array | Sequence[Array]]
OPERATORS: dict[str, tuple[Operator, int]] = {}


def operator(*names: str, since: int = 0) -> Callable[[Operator], Operator]:
    def register(function: Operator) -> Operator:
        OPERATORS.update(dict.fromkeys(names, (function, since)))
        return function

    return register
