"""A variation: a rollout with every source of chance fixed, and at most one of them fixed otherwise."""

from __future__ import annotations

from dataclasses import dataclass

from envaudit.core.causes import Cause

REPLY = b"V"
"""The frame of a journal that holds the reply of one variation."""


@dataclass(frozen=True)
class Variation:
    source: Cause | None = None
    """None is the control."""
    key: int = 1
    """Which other values the source gives."""
    sites: tuple[str, ...] | None = None
    """The lines whose calls get the other values; None for all."""
    pins_threads: bool = True
    varies_seeded: bool = False
    """Lines get other values from a global generator even after the environment has seeded it."""
