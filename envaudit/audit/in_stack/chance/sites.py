"""A variation fixes every source of chance, and at most one otherwise. Here each calling line is noted, and given
its values."""

from __future__ import annotations

import os
import sys
from collections import Counter
from dataclasses import dataclass
from types import FrameType

from envaudit.core.causes import Cause
from envaudit.core.text import clean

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


_GO_BETWEENS = (
    *("numpy.", "scipy.", "pandas.", "sklearn.", "networkx."),
    *("gymnasium.utils.seeding.", "gymnasium.spaces.", "gymnasium.core."),
)
"""These draw for their caller, whose line is the one to show."""
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_OUR_CALLS = ("envaudit.worker.apis", "envaudit.worker.making", "envaudit.worker.player")


class Sites:
    def __init__(self, variation: Variation) -> None:
        self._variation = variation
        self.calls: dict[Cause, Counter[str]] = {}
        self._names: dict[tuple[str, int], str] = {}

    def key(self, source: Cause, site: str | None = None) -> int:
        """0 gives the control's values."""
        varied = self._variation
        is_varied = source is varied.source and (varied.sites is None or site in varied.sites)
        return varied.key if is_varied else 0

    def note(self, source: Cause) -> tuple[str, int, int]:
        """The calling line, empty if it is ours; its key; and how often it has called."""
        site = self._site(sys._getframe(1))
        calls = self.calls.setdefault(source, Counter())
        calls[site] += 1
        return site, self.key(source, site), calls[site]

    def _site(self, frame: FrameType | None) -> str:
        while frame is not None and not str(frame.f_globals.get("__name__")).startswith(_OUR_CALLS):
            module, file = f"{frame.f_globals.get('__name__')}.", frame.f_code.co_filename
            standard = file.startswith("<") or (file.startswith(_STANDARD_LIBRARY) and "-packages" not in file)
            if not standard and not module.startswith(("envaudit.", *_GO_BETWEENS)):
                place = (file, frame.f_lineno)
                if place not in self._names:
                    self._names[place] = f"{clean(file)}:{frame.f_lineno}"
                return self._names[place]
            frame = frame.f_back
        return ""
