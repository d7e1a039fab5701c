"""Counts exactly how often an environment calls each Python function, and how many bytecodes that runs."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NamedTuple

from envaudit.core.labels import Labels
from envaudit.trajectory.play import unpack_plays
from envaudit.worker.job import Job, Phase
from envaudit.worker.workbench import MadeOnlyOnce, Workbench


class Work(NamedTuple):
    """Of one function, over all the calls of a cost."""

    calls: int = 0
    bytecodes: int = 0
    below: int = 0
    """Its own bytecodes and those of all that it called."""


@dataclass(frozen=True)
class Functions:
    calls: int = 0
    """Of the cost."""
    work: dict[str, Work] = field(default_factory=dict)
    """By label."""


@dataclass(frozen=True)
class FunctionsJob(Job[Functions]):
    """The body holds the play that the steps follow."""

    cost: str
    most_calls: int
    most_cpu_seconds: float | None = None

    def run(self, phase: Phase[Functions]) -> None:
        bench = Workbench(phase, unpack_plays(phase.body)[0], time.perf_counter)
        tracer, done = Tracer(), 0
        with contextlib.suppress(MadeOnlyOnce):
            bench.warm_up(self.cost, 1)
            started = time.process_time()
            for call in itertools.islice(bench.calls(self.cost), self.most_calls):
                bench.between(tracer.switch, call)
                done += 1
                if self.most_cpu_seconds is not None and time.process_time() - started > self.most_cpu_seconds:
                    break
        phase.report(Functions(done, tracer.work()))


class Tracer:
    def __init__(self) -> None:
        self._counts: dict[CodeType | str, list[int]] = defaultdict(lambda: [0, 0, 0])
        self._bytecodes = 0
        self._running: list[tuple[FrameType, int]] = []
        """The traced frames, each with the number of all bytecodes when it was entered."""
        self._is_on = False
        self._ours = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep

    def switch(self) -> float:
        self._is_on = not self._is_on
        sys._getframe().f_trace_opcodes = True  # Python 3.12 traces them only if some frame asked beforehand
        sys.settrace(self._entered if self._is_on else None)
        sys.setprofile(self._profiled if self._is_on else None)
        return 0.0

    def _entered(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_code.co_filename.startswith(self._ours):
            return None
        frame.f_trace = self._traced  # Python 3.13 wants it set before the opcodes are asked for
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        self._counts[frame.f_code][0] += 1
        self._running.append((frame, self._bytecodes))
        return self._traced

    def _traced(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "opcode":
            self._bytecodes += 1
            self._counts[frame.f_code][1] += 1
        elif event == "return" and self._running:
            _, at_entry = self._running.pop()
            if all(caller.f_code is not frame.f_code for caller, _ in self._running):
                self._counts[frame.f_code][2] += self._bytecodes - at_entry
        return self._traced

    def _profiled(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and self._running and self._running[-1][0] is frame:
            name = getattr(function, "__qualname__", "?")
            self._counts[".".join(filter(None, [getattr(function, "__module__", None), name]))][0] += 1

    def work(self) -> dict[str, Work]:
        labels = Labels()
        found: dict[str, Work] = defaultdict(Work)
        for code, counts in self._counts.items():
            label = labels.label(code)
            found[label] = Work(*map(sum, zip(found[label], counts)))
        return dict(found)
