"""Takes one sample of each cost. Only the time inside the environment's own calls counts."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from envaudit.worker.apis import Returned, Stopwatch
from envaudit.worker.job import Job, Phase
from envaudit.worker.loop import chosen_actions, roll_out
from envaudit.worker.making import EnvBuilder
from envaudit.worker.process import processes
from envaudit.worker.process.journal import Journal
from envaudit.worker.sampling import Sampler

WARM_UP_SECONDS = 0.01
SAMPLE_SECONDS = 0.06
LONG_SAMPLE_SECONDS = 0.25
"""A slow environment gets up to this long to reach LEAST_STEPS."""
LEAST_STEPS = 100
LATENCY_SECONDS = 0.01
MOST_CALLS = 20


@dataclass
class Tally:
    steps: int = 0
    step_seconds: float = 0.0
    seconds: float = 0.0
    """With the resets that the episodes needed."""


@dataclass(frozen=True)
class Costs:
    steps_per_second: float | None = None
    step_seconds: float | None = None
    reset_seconds: float | None = None
    peak_memory_bytes: int | None = None
    make_seconds: float | None = None


@dataclass(frozen=True)
class PerfJob(Job[Costs]):
    seed: int

    def run(self, phase: Phase[Costs]) -> None:
        processes.stay_on_one_core()
        builder = EnvBuilder(phase, time.perf_counter)
        watch = builder.watch
        env = builder.make()
        calls = roll_out(env, self.seed, chosen_actions(env, Sampler(self.seed)))
        # A forked process pays for each page that it first writes to; the warm-up takes that cost.
        play_until(calls, watch, lambda tally: tally.steps >= 2 and tally.seconds >= WARM_UP_SECONDS)
        tally = play_until(calls, watch, _is_enough)
        phase.report(Costs(steps_per_second=tally.steps / tally.seconds, step_seconds=tally.step_seconds / tally.steps))
        phase.report(Costs(reset_seconds=_latency(lambda number: timed(watch, env.reset, number))))
        phase.report(Costs(peak_memory_bytes=processes.peak_bytes()))
        builder.close(env)
        phase.report(Costs(make_seconds=_latency(lambda number: make_once(builder, phase.journal))))
        builder.report_seconds()


def make_once(builder: EnvBuilder, journal: Journal) -> float | None:
    """How long a further instance takes to make. Some simulators start only once in a process, which is no crash."""
    before = builder.watch.seconds
    try:
        env = builder.make()
    except Exception:
        journal.enter("play")
        return None
    seconds = builder.watch.seconds - before
    builder.close(env)
    return seconds


def _is_enough(tally: Tally) -> bool:
    return tally.seconds >= (SAMPLE_SECONDS if tally.steps >= LEAST_STEPS else LONG_SAMPLE_SECONDS) and tally.steps > 0


def play_until(calls: Iterator[tuple[bool, Returned]], watch: Stopwatch, enough: Callable[[Tally], bool]) -> Tally:
    tally = Tally()
    started = before = watch.seconds
    # The deadline ends the sample of an environment that is much faster than drawing its actions.
    deadline = time.monotonic() + 2 * LONG_SAMPLE_SECONDS
    for is_reset, _ in calls:
        if not is_reset:
            tally.steps += 1
            tally.step_seconds += watch.seconds - before
        before = watch.seconds
        tally.seconds = before - started
        if enough(tally) or (tally.steps >= LEAST_STEPS and time.monotonic() > deadline):
            break
    return tally


def timed(watch: Stopwatch, call: Callable[[int], object], number: int) -> float:
    before = watch.seconds
    call(number)
    return watch.seconds - before


def _latency(sample: Callable[[int], float | None]) -> float | None:
    samples: list[float] = []
    while len(samples) < MOST_CALLS and sum(samples) < LATENCY_SECONDS:
        if (seconds := sample(len(samples))) is None:
            return None
        samples.append(seconds)
    return statistics.median(samples)
