"""Takes one sample of each cost: for so long, or over so much work. Only the environment's own calls count."""

from __future__ import annotations

import functools
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from envaudit.trajectory.decoding import decode, node_of
from envaudit.trajectory.play import Play, unpack_plays
from envaudit.worker.apis import Adapter, Returned, Stopwatch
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
_WARM_UP_SHARE = 4
"""One call in so many is added ahead of those that count: a forked process pays for each page that it first writes."""
_MEMORY_BATCHES = 2
_YARDSTICK_EVERY_SECONDS = 2e-4
"""Of the environment's time. A shared core changes its speed by half within milliseconds."""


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


class Sample(NamedTuple):
    value: float
    yardstick: float = 1
    """The seconds of a fixed piece of Python, timed along with it; 1 where that has no bearing."""


@dataclass(frozen=True)
class Samples:
    by_cost: dict[str, Sample] = field(default_factory=dict)


@dataclass(frozen=True)
class SampleJob(Job[Samples]):
    """Times so many calls of each kind. The body holds the play that the steps follow."""

    steps: int = 0
    resets: int = 0
    makes: int = 0
    watches_memory: bool = False
    """Nothing is timed; the steps and resets are one batch over which memory is watched."""

    def run(self, phase: Phase[Samples]) -> None:
        (play,) = unpack_plays(phase.body)
        if not self.watches_memory:
            processes.stay_on_one_core()
        builder = EnvBuilder(phase, time.perf_counter)
        env = builder.make()
        if self.watches_memory:
            phase.report(Samples({"memory_growth_bytes": Sample(_memory_growth(env, play, self.steps, self.resets))}))
            return
        samples: dict[str, Sample | None] = {}
        if self.steps:
            samples["step_seconds"] = self._time_steps(env, play, builder.watch)
            samples["peak_memory_bytes"] = Sample(processes.peak_bytes())
        if self.resets:
            reset = functools.partial(timed, builder.watch, env.reset)
            samples["reset_seconds"] = _mean(reset, _warm_up(self.resets), self.resets)
        if self.makes:
            builder.close(env)
            spared = self.makes // _WARM_UP_SHARE
            samples["make_seconds"] = _mean(lambda _: make_once(builder, phase.journal), spared, self.makes, spared)
        phase.report(Samples({name: sample for name, sample in samples.items() if sample is not None}))

    def _time_steps(self, env: Adapter, play: Play, watch: Stopwatch) -> Sample:
        warm_up = _warm_up(self.steps)
        play_until(repeated_calls(env, play.cut(warm_up)), watch, lambda tally: tally.steps >= warm_up)
        yardstick = Yardstick()

        def is_enough(tally: Tally) -> bool:
            yardstick.keep_up(tally.seconds)
            return tally.steps >= self.steps

        tally = play_until(repeated_calls(env, play), watch, is_enough)
        return Sample(tally.step_seconds / tally.steps, yardstick.seconds())


def _mean(call: Callable[[int], float | None], warm_up: int, count: int, dropped: int = 0) -> Sample | None:
    """The seconds of a call, and those of the yardstick meanwhile. Calls that are all alike can spare the slowest."""
    for number in range(warm_up):
        call(number)
    yardstick, total, taken = Yardstick(), 0.0, []
    for number in range(count):
        if (seconds := call(number)) is None:
            return None
        total += seconds
        taken.append(seconds)
        yardstick.keep_up(total)
    return Sample(statistics.fmean(sorted(taken)[: count - dropped]), yardstick.seconds())


def _warm_up(calls: int) -> int:
    return max(1, calls // _WARM_UP_SHARE)


def repeated_calls(env: Adapter, play: Play) -> Iterator[tuple[bool, Returned]]:
    """The play, over and over. Its actions are read anew each time, as an environment may write to them."""
    while True:
        yield from roll_out(env, play.seed, [decode(node_of(action), revive=True) for action in play.actions or ()])


def _memory_growth(env: Adapter, play: Play, steps: int, resets: int) -> int:
    """The least growth of a batch after the first, in which caches fill. A leak shows in every batch."""
    calls, seeds, sizes = repeated_calls(env, play), itertools.count(), []
    for _ in range(1 + _MEMORY_BATCHES):
        for _ in itertools.islice(calls, steps):
            pass
        for seed in itertools.islice(seeds, resets):
            env.reset(seed)
        calls = repeated_calls(env, play)
        sizes.append(processes.live_bytes())
    return max(0, min(after - before for before, after in zip(sizes, sizes[1:])))


class Yardstick:
    """Times a fixed piece of Python between an environment's calls, to see how fast the machine is at that moment."""

    def __init__(self) -> None:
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
        started = time.perf_counter()
        _fixed_work()
        self._readings.append(max(time.perf_counter() - started, 1e-9))


def _fixed_work() -> None:
    for number in range(16):
        table = {"a": number * 0.5, "b": (number, str(number))}
        sorted(table)
        isinstance(table.get("c"), float)
        min(max(number / 3, 0.0), 1.0)
