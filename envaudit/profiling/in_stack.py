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
from typing import Any

from envaudit.core.jobs import Job
from envaudit.worker.making import Workshop
from envaudit.worker.process.journal import Journal

_IMPORTERS = ("<frozen importlib", "importlib:", "<built-in method builtins.__import__")
"""All that is imported lies below these, many times over. The installed packages that they load are listed instead."""
_LIBRARIES = ("gymnasium", "pettingzoo")
"""Their wrappers are part of the environment that a user gets."""


def run(job: Job, body: bytes, journal: Journal) -> None:
    """With no play, it profiles the import, in a process that has not imported numpy yet."""
    profiles: dict[str, cProfile.Profile] = defaultdict(cProfile.Profile)
    counts = _play(job, body, journal, profiles) if body else _import(job, journal, profiles)
    labels = _Labels({job.subject.package, *_LIBRARIES, *job.arguments["packages"]})
    entries = {stage: profiles[stage].getstats() for stage in counts}
    journal.report(counts=counts, stages={stage: labels.times(each) for stage, each in entries.items()})
    journal.report(totals={stage: sum(entry.inlinetime for entry in each) for stage, each in entries.items()})


def _import(job: Job, journal: Journal, profiles: dict[str, cProfile.Profile]) -> dict[str, int]:
    with profiles["import"]:
        Workshop(job, journal, time.perf_counter)
    return {"import": 1}


def _play(job: Job, body: bytes, journal: Journal, profiles: dict[str, cProfile.Profile]) -> dict[str, int]:
    from envaudit.trajectory.play import unpack_plays
    from envaudit.worker.jobs.perf import play_until
    from envaudit.worker.jobs.sample import repeated_calls

    workshop, (play,), counts = Workshop(job, journal, time.perf_counter), unpack_plays(body), job.arguments["counts"]
    env = workshop.make()
    play_until(repeated_calls(env, play), workshop.watch, lambda tally: tally.steps > 0)  # first calls fill caches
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
    workshop.close(env)
    for _ in range(counts["make"]):
        try:
            with profiles["make"]:
                env = workshop.make()
        except Exception:  # some simulators start only once in a process
            return {**counts, "make": 0}
        workshop.close(env)
    return dict(counts)


class _Labels:
    def __init__(self, packages: set[str]) -> None:
        self._packages = packages
        files = ((name, getattr(module, "__dict__", {}).get("__file__")) for name, module in list(sys.modules.items()))
        # Of two names for one file, the shorter is the one that it was imported by.
        self._modules = {
            file: name for name, file in sorted(files, key=lambda each: -len(each[0])) if isinstance(file, str)
        }

    def _is_own(self, code: Any) -> bool:
        return not isinstance(code, str) and self._modules.get(code.co_filename, "").partition(".")[0] in self._packages

    def _label(self, code: Any) -> str:
        if isinstance(code, str):
            return re.sub(r" at 0x[0-9a-f]+", "", code)
        module = self._modules.get(code.co_filename) or os.path.basename(code.co_filename)
        return f"{module}:{getattr(code, 'co_qualname', None) or f'{code.co_name}:{code.co_firstlineno}'}"

    def times(self, entries: Iterable[Any]) -> dict[str, list[Any]]:
        """Calls, own and cumulative seconds, and whether it is outside. There, only the calls from inside count."""
        found: dict[str, list[Any]] = {}

        def add(each: Any, is_outside: bool) -> None:
            row = found.setdefault(self._label(each.code), [0, 0.0, 0.0, is_outside])
            row[:3] = row[0] + each.callcount, row[1] + each.inlinetime, row[2] + each.totaltime

        for entry in entries:
            if self._is_own(entry.code):
                add(entry, False)
                for call in entry.calls or ():
                    if not (self._is_own(call.code) or self._label(call.code).startswith(_IMPORTERS)):
                        add(call, True)
            elif re.fullmatch(r"\w+:<module>(:1)?", self._label(entry.code)) and "-packages" in entry.code.co_filename:
                add(entry, True)
        return found
