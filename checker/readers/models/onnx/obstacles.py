"""What keeps a graph from being read, and the refusal that lists it."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from checker.errors import InputError

LISTED = 12
_ADVICE = {
    "ArgMax ArgMin Hardmax": "the function jumps, so it has no Lipschitz constant; bound the scores before it",
    "ZipMap": "export with skl2onnx's option zipmap=False",
    "If Loop Scan": "export with fixed shapes and without scripting, so that control flow is unrolled",
    "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Multinomial Bernoulli": (
        "it draws random numbers; export the deterministic model, such as a policy's mean action"
    ),
    "QuantizeLinear DequantizeLinear DynamicQuantizeLinear QLinearConv QLinearMatMul MatMulInteger ConvInteger": (
        "rounding jumps; export the model before it is quantised"
    ),
    "FusedConv FusedGemm FusedMatMul FastGelu BiasGelu QuickGelu SkipLayerNormalization": (
        "use the export from before onnxruntime optimised it"
    ),
}


class Unsupported(InputError):
    """A fault of the node itself, which stands even if its operands are mere stand-ins."""


def unknown_operator(name: str, domain: str) -> Unsupported:
    fault = f"this operator of the domain {domain[:40]!r}" if domain else "the operator"
    advice = "".join(f" ({text})" for names, text in _ADVICE.items() if name in names.split())
    return Unsupported(f"{fault} is not supported{advice}")


class Obstacle(NamedTuple):
    label: str
    reason: str
    before: Sequence[str] = ()  # its operands that were read, and depend on the input


class Obstacles:
    """A set of obstacles is an integer, with a bit for each."""

    def __init__(self) -> None:
        self._found: list[Obstacle] = []
        self.behind: dict[str, int] = {}  # those on which a value depends

    def add(self, obstacle: Obstacle) -> int:
        self._found.append(obstacle)
        return 1 << len(self._found) - 1

    def of(self, names: Iterable[str]) -> int:
        union = 0
        for name in names:
            union |= self.behind.get(name, 0)
        return union

    def require_none(self, outputs: Sequence[str]) -> None:
        if not (union := self.of(outputs)):
            return
        found, alike = [x for k, x in enumerate(self._found) if union >> k & 1], dict[tuple[str, str], list[str]]()
        for label, reason, _ in found:
            alike.setdefault((label.rpartition("(")[2], reason), []).append(label)
        lines = [
            f"{first}{f' and {len(others)} more like it' * bool(others)}: {reason}"
            for (_, reason), (first, *others) in alike.items()
        ]
        lines[LISTED:] = [f"and {len(lines) - LISTED} more"] * (len(lines) > LISTED)
        message = f"{len(found)} nodes are in the way: " * (len(lines) > 1) + "; ".join(lines)
        clear = [name for name in outputs if not self.of([name])]
        if names := (clear or found[0].before)[:8]:
            options = " ".join(f"--tensor {shlex.quote(ascii(name[:200])[1:-1])}" for name in names)
            what = "the outputs that do not depend on that" if clear else f"the model as far as {found[0].label}"
            message += f". {options} reads {what}"
        raise InputError(message)
