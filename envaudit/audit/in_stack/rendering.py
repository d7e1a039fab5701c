"""Renders during a play, and looks at the frames."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from envaudit.core.jobs import Failure
from envaudit.trajectory.encoding import Encoder
from envaudit.worker.failures import of_exception
from envaudit.worker.observer import Call, Observer

STEPS = 300
_NUMBERS, _LEAST_FRAMES, _MOST_ENDINGS = 6_000_000, 8, 2
"""As many frames are rendered as hold so many numbers, as a large one is slow to draw."""
_HELD = 3


@dataclass(frozen=True)
class Frames:
    calls: tuple[int, ...] = ()
    """After which it rendered. 0 is the seeded reset, and later resets count too."""
    digests: tuple[str, ...] = ()
    """Of each frame. They are empty where `render` returns nothing."""
    overwritten: int | None = None
    """The call whose frame changed after it was returned."""
    failure: Failure | None = None
    """Of the last of the calls."""


@dataclass
class RenderObserver(Observer[Frames]):
    """Half of the frames follow the first calls. The others are spread over the play, and follow its first endings."""

    mode: str
    renders: bool = True
    """Or the environment only has the mode."""

    def wanted_render_mode(self) -> str:
        return self.mode

    def start(self) -> None:
        self._seen = Frames()
        self._held: list[tuple[int, Any, str]] = []
        self._call, self._endings, self._half = -1, 0, _LEAST_FRAMES // 2

    def after_call(self, call: Call) -> None:
        self._call += 1
        self._endings += call.env.over
        is_due = self._call < self._half or self._call % max(1, STEPS // self._half) == 0
        is_ending = call.env.over and self._endings <= _MOST_ENDINGS
        if self.renders and self._seen.failure is None and (is_due or is_ending):
            self._seen = replace(self._seen, calls=(*self._seen.calls, self._call))
            if len(self._seen.calls) <= _LEAST_FRAMES:  # a renderer that kills its process mostly does so at once
                self.report(self._seen)
            self._render(call)

    def _render(self, call: Call) -> None:
        try:
            frame = call.env.frame()
        except Exception as error:
            self._seen = replace(self._seen, failure=of_exception(error, "play"))
            self.report(self._seen)
            return
        if self._call == 0:
            size = frame.size if isinstance(frame, np.ndarray) else len(Encoder().encode(frame))
            self._half = max(_LEAST_FRAMES, _NUMBERS // max(1, size)) // 2
        self._seen = replace(self._seen, digests=(*self._seen.digests, _digest(frame)))
        self._look_at(self._held[-1:])
        self._held[_HELD:] = [(self._call, frame, self._seen.digests[-1])]

    def after_play(self) -> None:
        self._look_at(self._held)
        self.report(self._seen)

    def _look_at(self, held: list[tuple[int, Any, str]]) -> None:
        for call, frame, digest in held:
            if self._seen.overwritten is None and _digest(frame) != digest:
                self._seen = replace(self._seen, overwritten=call)


def _digest(frame: Any) -> str:
    parts = frame if isinstance(frame, (tuple, list)) else [frame]  # such as those of a vector's members
    return "" if all(part is None for part in parts) else hashlib.sha256(Encoder().encode(frame)).hexdigest()[:12]
