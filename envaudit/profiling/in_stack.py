"""cProfile's times for an environment's packages, and for the outside functions that those call directly."""

from __future__ import annotations

import cProfile
import itertools
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from envaudit.worker.apis import LIBRARIES
from envaudit.worker.job import Job, Phase
from envaudit.worker.making import EnvBuilder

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
    from envaudit.worker.jobs.costs import play_until, repeated_calls

    builder = EnvBuilder(phase, time.perf_counter)
    (play,) = unpack_plays(phase.body)
    env = builder.make()
    play_until(repeated_calls(env, play), builder.watch, lambda tally: tally.steps > 0)  # first calls fill caches
    step = env.step

    def profiled(action: Any) -> Any:
        with profiles["step"]:
            return step(action)

    vars(env)["step"] = profiled
    steps = (is_reset for is_reset, _ in repeated_calls(env, play) if not is_reset)
    for _ in itertools.islice(steps, counts["step"]):
        pass
    for seed in range(counts["reset"]):
        with profiles["reset"]:
            env.reset(seed)
    builder.close(env)
    for _ in range(counts["make"]):
        try:
            with profiles["make"]:
                env = builder.make()
        except Exception:  # some simulators start only once in a process
            return {stage: count for stage, count in counts.items() if stage != "make"}
        builder.close(env)
    return counts


class _Labels:
    def __init__(self, packages: set[str]) -> None:
        self._packages = packages
        files = ((name, getattr(module, "__dict__", {}).get("__file__")) for name, module in list(sys.modules.items()))
        # Of two names for one file, the shorter is the one that it was imported by.
        longest_first = sorted(files, key=lambda pair: -len(pair[0]))
        self._modules = {file: name for name, file in longest_first if isinstance(file, str)}

    def _is_own(self, code: Any) -> bool:
        return not isinstance(code, str) and self._modules.get(code.co_filename, "").partition(".")[0] in self._packages

    def _label(self, code: Any) -> str:
        if isinstance(code, str):
            return re.sub(r" at 0x[0-9a-f]+", "", code)
        module = self._modules.get(code.co_filename) or os.path.basename(code.co_filename)
        return f"{module}:{getattr(code, 'co_qualname', None) or f'{code.co_name}:{code.co_firstlineno}'}"

    def times(self, entries: Iterable[Any], count: int) -> dict[str, Time]:
        """For one of `count` calls of the stage. Of a function outside the packages, only calls from inside count."""
        found: dict[str, Time] = {}

        def add(entry: Any, is_outside: bool) -> None:
            label = self._label(entry.code)
            earlier = found.get(label, Time(outside=is_outside))
            calls = earlier.calls + entry.callcount / count
            own = earlier.own_seconds + entry.inlinetime / count
            found[label] = Time(calls, own, earlier.cumulative_seconds + entry.totaltime / count, earlier.outside)

        for entry in entries:
            if self._is_own(entry.code):
                add(entry, False)
                for call in entry.calls or ():
                    if not (self._is_own(call.code) or self._label(call.code).startswith(_IMPORTERS)):
                        add(call, True)
            elif re.fullmatch(r"\w+:<module>(:1)?", self._label(entry.code)) and "-packages" in entry.code.co_filename:
                add(entry, True)
        return found
