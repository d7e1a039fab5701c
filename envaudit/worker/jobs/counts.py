"""Counts the instructions of an environment's calls, and rehearses the same calls without a counter."""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from envaudit.core.jobs import Status
from envaudit.core.measurement import MAKE, RESET, STEP, TIMES
from envaudit.trajectory.encoding import Encoder
from envaudit.trajectory.play import unpack_plays
from envaudit.worker.job import Job, Phase
from envaudit.worker.process import counters, processes
from envaudit.worker.workbench import Call, MadeOnlyOnce, Workbench

MARKS = {
    STEP: (4, 8, 16, 32, 64, 125, 250, 500, 1000),
    RESET: (1, 2, 4, 8, 16, 32, 64),
    MAKE: (1, 2, 4),
}
"""The numbers of calls after which the count is read. Two stacks are compared at the last one that both reached."""
_ENOUGH = {STEP: (20e6, 32), RESET: (5e6, 8), MAKE: (1e6, 1)}
"""A count ends when it has reached so many instructions and calls, or five times the instructions."""
_MOST_EPISODES = 48
"""The resets between them are not counted, and are just as slow to run."""
_WARM_UP = {STEP: 16, RESET: 2}
_EMPTY_CALLS = 16
_KEPT_BYTES = 128 << 10


@dataclass(frozen=True)
class Mark:
    calls: int
    instructions: int = 0
    """Of all the calls so far."""
    episodes: int = 0
    """That have ended."""
    outcome: str = ""
    """The last observation and reward, encoded and in hexadecimal."""


@dataclass(frozen=True)
class Found:
    counter: str = ""
    problem: str = ""
    """Why there is none."""


@dataclass(frozen=True)
class FindCounterJob(Job[Found]):
    allows_processor: bool

    def run(self, phase: Phase[Found]) -> None:
        try:
            phase.report(Found(counters.find_counter(self.allows_processor)))
        except counters.CannotCount as error:
            phase.report(Found(problem=str(error)))


@dataclass(frozen=True)
class Marks:
    by_cost: dict[str, list[Mark]] = field(default_factory=dict)
    dumps: dict[str, str] = field(default_factory=dict)
    """By cost, Valgrind's account of each native function."""


@dataclass(frozen=True)
class CountJob(Job[Marks]):
    """The body holds the play that the steps follow."""

    is_measurement = True

    most_calls: dict[str, int]
    under_valgrind: bool
    lists_functions: bool = False
    """Then `most_calls` is its one mark."""

    def run(self, phase: Phase[Marks]) -> None:
        folder = os.environ["TMPDIR"]
        bench = _warm_bench(phase)
        by_cost: dict[str, list[Mark]] = {}
        dumps = {}
        meter = _Meter(bench, folder if self.under_valgrind else None)
        with contextlib.suppress(MadeOnlyOnce):
            for name in filter(self.most_calls.get, TIMES):
                marks, total, most = [], 0, self.most_calls[name]
                instructions, least_calls = _ENOUGH[name]
                for calls, stretch in _stretches(bench, name, most, most if self.lists_functions else 0):
                    total += meter.count(stretch)
                    marks.append(_mark(bench, name, calls, total))
                    if (
                        total >= instructions * (1 if calls >= least_calls else 5)
                        or marks[-1].episodes >= _MOST_EPISODES
                    ):
                        break
                by_cost[name] = marks
                if self.lists_functions:
                    dumps[name] = meter.counter.last_dump()
        phase.report(Marks(by_cost, dumps))
        phase.journal.report_status(Status(counting_cpu_seconds=time.process_time()))


class _Meter:
    """Counts the environment's own part of calls."""

    def __init__(self, bench: Workbench, valgrinds_folder: str | None) -> None:
        self._bench, self._folder = bench, valgrinds_folder
        self.counter: counters.InstructionCounter
        self._switches = 0
        self._per_switch: float | None = None

    def count(self, calls: Iterator[Call]) -> int:
        for call in calls:
            if self._per_switch is None:  # as late as can be, for all is slow from here on
                self._per_switch = self._start()
            self._bench.between(self._switch, call)
        switches, self._switches = self._switches, 0
        return max(0, round(self.counter.take() - switches * (self._per_switch or 0)))

    def _switch(self) -> float:
        self._switches += 1
        self.counter.toggle()
        return 0.0

    def _start(self) -> float:
        """Returns what the switching itself adds to a count."""
        self.counter = counters.ProcessorCounter() if self._folder is None else counters.Callgrind(self._folder)
        for _ in range(2):  # the first round is a warm-up
            for _ in range(_EMPTY_CALLS):
                self._bench.between(self._switch, lambda: self._bench.watch.time(tuple))
            count, switches, self._switches = self.counter.take(), self._switches, 0
        return count / switches


@dataclass(frozen=True)
class Rehearsed:
    by_cost: dict[str, list[Mark]] = field(default_factory=dict)
    cpu_seconds: dict[str, float] = field(default_factory=dict)
    """By cost."""
    helped: tuple[str, ...] = ()
    """The costs of which other threads or processes do a part."""
    start_cpu_seconds: float = 0.0
    """For the first make and the warm-up."""


@dataclass(frozen=True)
class RehearsalJob(Job[Rehearsed]):
    """The calls of a `CountJob`, as they go on the real processor."""

    most_calls: dict[str, int]

    def run(self, phase: Phase[Rehearsed]) -> None:
        bench = _warm_bench(phase)
        phase.report(Rehearsed(start_cpu_seconds=time.process_time()))
        by_cost, seconds, helped = {}, {}, []
        with contextlib.suppress(MadeOnlyOnce):
            for name in filter(self.most_calls.get, TIMES):
                marks, own, others = [], 0.0, _helpers_cpu_seconds()
                for calls, stretch in _stretches(bench, name, self.most_calls[name]):
                    for call in stretch:
                        started = time.thread_time()
                        call()
                        own += time.thread_time() - started
                    marks.append(_mark(bench, name, calls))
                by_cost[name], seconds[name] = marks, own
                has_worked = _helpers_cpu_seconds() - others > max(0.02 * own, 5e-5)
                if has_worked or processes.is_parent():
                    helped.append(name)
        phase.report(Rehearsed(by_cost, seconds, tuple(helped)))
        bench.builder.report_seconds()


def _helpers_cpu_seconds() -> float:
    return processes.other_threads_cpu_seconds() + processes.children_cpu_seconds()


def _warm_bench(phase: Phase[Marks] | Phase[Rehearsed]) -> Workbench:
    bench = Workbench(phase, unpack_plays(phase.body)[0], time.perf_counter)
    for name, count in _WARM_UP.items():
        bench.warm_up(name, count)
    gc.disable()  # whether a collection falls inside a few calls is chance, and would move their count by percents
    return bench


def _stretches(bench: Workbench, name: str, most: int, least: int = 0) -> Iterator[tuple[int, Iterator[Call]]]:
    """Each mark from `least` to `most`, with the calls that lead to it from the one before."""
    calls, done = bench.calls(name), 0
    for mark in MARKS[name]:
        if least <= mark <= most:
            yield mark, itertools.islice(calls, mark - done)
            done = mark


def _mark(bench: Workbench, name: str, calls: int, instructions: int = 0) -> Mark:
    if name == MAKE:
        return Mark(calls, instructions)
    outcome = Encoder(_KEPT_BYTES, sums_floats=True).encode(bench.env.returned[:2])
    return Mark(calls, instructions, bench.episodes if name == STEP else 0, outcome.hex())
