"""Search for a proof that a closed loop is safe for all time. docs/internals/search.md describes the method."""

from certify.search.loops.outcome import Escape, Outcome
from certify.search.loops.search import search

__all__ = ["Escape", "Outcome", "search"]
