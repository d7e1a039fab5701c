"""Takes one sample of each time, or of the growth of memory. Only the environment's own calls count."""

from __future__ import annotations

import contextlib
import itertools
import math
import statistics
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from envaudit.core.measurement import COMPILE, GROWTH, MAKE, PEAK, RESET, STEP, TIMES
from envaudit.trajectory.play import unpack_plays
from envaudit.worker.job import Job, Phase
from envaudit.worker.process import processes
from envaudit.worker.process.clock import OwnClock
from envaudit.worker.workbench import Call, MadeOnlyOnce, Workbench

PILOT_CALLS = {STEP: 8, RESET: 2, MAKE: 1}
_TIMED = {STEP: (0.02, 10, 20_000), RESET: (0.012, 1, 2000), MAKE: (0.012, 1, 40)}
"""For each cost: the seconds of a sample, and its least and most calls."""
_WARM_UP_SHARE = 4
"""One call in so many is added ahead of those that count."""
_SLIGHT = 0.01
_MOST_FURTHER_MAKES, _FURTHER_SECONDS = 8, 0.5
_MEMORY_BATCHES = 2
_YARDSTICK_EVERY_SECONDS = 2e-4
"""Of the environment's time. A shared core changes its speed by half within milliseconds."""


def calls_for(names: Collection[str], paces: Mapping[str, float]) -> dict[str, int]:
    """How many calls make a sample of each cost, from the seconds that one takes."""
    calls = {}
    for name, (seconds, least, most) in _TIMED.items():
        if name in names and name in paces:
            calls[name] = max(least, min(most, round(seconds / max(paces[name], 1e-9))))
    return calls


class Sample(NamedTuple):
    value: float
    yardstick: float = 1
    """The seconds of a fixed piece of Python, timed along with it; 1 where that has no bearing."""
    waited: float = 0
    """The part of a time in which the environment did not compute."""


@dataclass(frozen=True)
class Samples:
    by_cost: dict[str, Sample] = field(default_factory=dict)
    spent_seconds: float = 0.0
    """On the whole job, without the time that other jobs took."""


@dataclass(frozen=True)
class TimingJob(Job[Samples]):
    """The body holds the play that the steps follow."""

    calls: dict[str, int]
    """By cost."""
    core: int | None = None

    def run(self, phase: Phase[Samples]) -> None:
        processes.stay_on_core(self.core)
        clock, samples = OwnClock(), {}
        bench = Workbench(phase, unpack_plays(phase.body)[0], clock)
        if bench.compile_seconds is not None:
            samples[COMPILE] = Sample(bench.compile_seconds)
        with contextlib.suppress(MadeOnlyOnce):
            for name in filter(self.calls.get, TIMES):
                samples[name] = time_calls(bench, clock, name, self.calls[name])
                if name == STEP:
                    samples[PEAK] = Sample(processes.peak_bytes())
        if MAKE in samples:
            bench.close()
        phase.report(Samples(samples, clock()))
        bench.builder.report_seconds()


def time_calls(bench: Workbench, clock: OwnClock, name: str, count: int) -> Sample:
    spare = count // _WARM_UP_SHARE
    bench.warm_up(name, spare if name == MAKE else max(1, spare))
    yardstick, calls, total, taken = Yardstick(clock), bench.calls(name), 0.0, []
    of_threads = processes.other_threads_cpu_seconds()

    def timed(call: Call) -> tuple[float, float]:
        clock()  # whatever was waited for between two calls is settled now
        started, waited = bench.watch.seconds, clock.waited_seconds
        call()
        return bench.watch.seconds - started, clock.waited_seconds - waited

    for call in itertools.islice(calls, count):
        taken.append(timed(call))
        total += taken[-1][0]
        yardstick.keep_up(total)
    if name == MAKE:  # makes are all alike, so the slowest can be spared
        if processes.other_threads_cpu_seconds() - of_threads > _SLIGHT * total:
            taken = with_least_waiting(taken, map(timed, calls))
        taken = sorted(taken)[: count - spare]
    seconds, waiting = map(statistics.fmean, zip(*taken))
    return Sample(seconds, yardstick.seconds(), min(seconds, waiting))


def with_least_waiting(
    taken: list[tuple[float, float]], more: Iterator[tuple[float, float]]
) -> list[tuple[float, float]]:
    """Of like calls, each given by its seconds and its waiting. Only the waiting that every one has is their own.

    To wait for a thread that other jobs keep from the core looks just like a sleep, but is not there each time.
    """
    computing = statistics.fmean(seconds - waited for seconds, waited in taken)
    least = min(waited for _, waited in taken)
    for _ in range(min(_MOST_FURTHER_MAKES, math.ceil(_FURTHER_SECONDS / max(computing + least, 1e-9)))):
        if least > _SLIGHT * computing:
            least = min(least, next(more)[1])
    return [(seconds - waited + least, least) for seconds, waited in taken]


@dataclass(frozen=True)
class GrowthJob(Job[Samples]):
    """Watches memory over batches of so many calls. The body holds the play that the steps follow."""

    calls: dict[str, int]

    def run(self, phase: Phase[Samples]) -> None:
        bench = Workbench(phase, unpack_plays(phase.body)[0], time.perf_counter)
        resets, sizes = bench.calls(RESET), []
        for _ in range(1 + _MEMORY_BATCHES):
            bench.warm_up(STEP, self.calls[STEP])
            for reset in itertools.islice(resets, self.calls[RESET]):
                reset()
            sizes.append(processes.live_bytes())
        # Caches fill in the first batch. A leak shows in every one.
        growth = min(after - before for before, after in zip(sizes, sizes[1:]))
        phase.report(Samples({GROWTH: Sample(max(0, growth))}))
        bench.builder.report_seconds()


class Yardstick:
    """Times a fixed piece of Python between an environment's calls, to see how fast the machine is at that moment."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._readings: list[float] = []
        self._due = 0.0
        self._read()

    def keep_up(self, environment_seconds: float) -> None:
        if environment_seconds >= self._due:
            self._due = environment_seconds + _YARDSTICK_EVERY_SECONDS
            self._read()

    def seconds(self) -> float:
        """The harmonic mean, as that is how the work done in a span of time follows a changing speed."""
        self._read()
        return statistics.harmonic_mean(self._readings)

    def _read(self) -> None:
        _fixed_work()  # so that what the environment left in the caches does not count
        started = self._clock()
        _fixed_work()
        if (seconds := self._clock() - started) > 0 or not self._readings:
            self._readings.append(max(seconds, 1e-6))


def _fixed_work() -> None:
    for number in range(16):
        table = {"a": number * 0.5, "b": (number, str(number))}
        sorted(table)
        isinstance(table.get("c"), float)
        min(max(number / 3, 0.0), 1.0)
