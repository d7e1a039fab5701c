"""cProfile's times for an environment's packages, and for the outside functions that those call directly."""

from __future__ import annotations

import cProfile
import itertools
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from envaudit.core.labels import Labels
from envaudit.core.measurement import MAKE, RESET, STEP
from envaudit.worker.apis import LIBRARIES
from envaudit.worker.job import Job, Phase
from envaudit.worker.making import EnvBuilder

COST_OF = {"step": STEP, "reset": RESET, "make": MAKE}
"""The stages after the import."""
WHOLE = ""
"""The label of a stage's total."""
_IMPORTERS = ("<frozen importlib", "importlib:", "<built-in method builtins.__import__")
"""All that is imported lies below these, many times over. The installed packages that they load are listed instead."""


@dataclass(frozen=True)
class Time:
    """For one import, make, reset or step."""

    calls: float = 0.0
    own_seconds: float = 0.0
    cumulative_seconds: float = 0.0
    outside: bool = False
    """Not of the environment's packages. Only their own calls of it count."""
    bytecodes: float = 0.0
    """Its own, counted exactly. Only where two stacks are compared."""
    spread_seconds: float = 0.0
    """How much more it was charged in its slowest process."""

    @property
    def charged_seconds(self) -> float:
        """What an outside function calls is not listed, so its whole time is its share."""
        return self.cumulative_seconds if self.outside else self.own_seconds


@dataclass(frozen=True)
class Profiled:
    stages: dict[str, dict[str, Time]] = field(default_factory=dict)
    """The times by label, of each stage that could be run."""


@dataclass(frozen=True)
class ProfileJob(Job[Profiled]):
    """With no play in the body, it profiles the import, in a process that has not imported numpy yet."""

    counts: dict[str, int]
    packages: tuple[str, ...]

    def run(self, phase: Phase[Profiled]) -> None:
        profiles: dict[str, cProfile.Profile] = defaultdict(cProfile.Profile)
        if phase.body:
            counts = _play(phase, self.counts, profiles)
        else:
            counts = {"import": 1}
            with profiles["import"]:
                EnvBuilder(phase, time.perf_counter)
        # The libraries' wrappers are part of the environment that a user gets.
        labels = _Labels({phase.subject.package, *LIBRARIES, *self.packages})
        stages = {}
        for stage, count in counts.items():
            entries = profiles[stage].getstats()
            whole = Time(cumulative_seconds=sum(entry.inlinetime for entry in entries) / count)
            stages[stage] = {**labels.times(entries, count), WHOLE: whole}
        phase.report(Profiled(stages))


def _play(phase: Phase[Profiled], counts: dict[str, int], profiles: dict[str, cProfile.Profile]) -> dict[str, int]:
    from envaudit.trajectory.play import unpack_plays
    from envaudit.worker.workbench import MadeOnlyOnce, Workbench

    bench = Workbench(phase, unpack_plays(phase.body)[0], time.perf_counter)
    bench.warm_up(STEP, 1)
    try:
        for stage, cost in COST_OF.items():
            for call in itertools.islice(bench.calls(cost), counts[stage]):
                with profiles[stage]:
                    call()
    except MadeOnlyOnce:
        return {stage: count for stage, count in counts.items() if stage != "make"}
    bench.close()
    return counts


class _Labels(Labels):
    def __init__(self, packages: set[str]) -> None:
        super().__init__()
        self._packages = packages

    def _is_own(self, code: Any) -> bool:
        return self.package(code) in self._packages

    def times(self, entries: Iterable[Any], count: int) -> dict[str, Time]:
        """For one of `count` calls of the stage. Of a function outside the packages, only calls from inside count."""
        found: dict[str, Time] = {}

        def add(entry: Any, is_outside: bool) -> None:
            label = self.label(entry.code)
            earlier = found.get(label, Time(outside=is_outside))
            calls = earlier.calls + entry.callcount / count
            own = earlier.own_seconds + entry.inlinetime / count
            found[label] = Time(calls, own, earlier.cumulative_seconds + entry.totaltime / count, earlier.outside)

        for entry in entries:
            if self._is_own(entry.code):
                add(entry, False)
                for call in entry.calls or ():
                    if not (self._is_own(call.code) or self.label(call.code).startswith(_IMPORTERS)):
                        add(call, True)
            elif re.fullmatch(r"\w+:<module>(:1)?", self.label(entry.code)) and "-packages" in entry.code.co_filename:
                add(entry, True)
        return found
