"""How much memory a solver may plan to use."""

from __future__ import annotations

from pathlib import Path

MAX_MEGABYTES = 6000  # for a solver that `auto` chose, not the user

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_megabytes() -> float:
    import psutil

    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(psutil.virtual_memory().available, int(limit) if limit.isdigit() else 1 << 62) / 1e6


def fits(megabytes: float) -> bool:
    """Whether `auto` may choose a solver that needs this much."""
    return megabytes <= min(available_megabytes(), MAX_MEGABYTES)


def shortage(megabytes: float) -> str:
    """Empty if that much is free, and else a phrase to follow "needs"."""
    free = available_megabytes()
    return f"about {megabytes / 1000:,.1f} GB, and {free / 1000:,.1f} GB are free" if megabytes > free else ""
