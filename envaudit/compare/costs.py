"""Samples the costs of several stacks in turn, judges those of two sides, and measures what is flagged again."""

import math
import platform
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial

from envaudit.audit.cases import CannotJudge
from envaudit.compare.playing import draw
from envaudit.compare.results import Cost, Trend
from envaudit.core import protocol
from envaudit.core.jobs import Failure
from envaudit.core.measurement import Measurement
from envaudit.core.text import one_line
from envaudit.core.threads import together
from envaudit.runs.playing import PlayRunner
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stats import Interval, corrected, log_ratios, ratio_interval
from envaudit.trajectory.play import Play, pack_plays
from envaudit.worker.jobs.costs import Sample, SampleJob

STEP, RESET, MAKE, GROWTH = "step_seconds", "reset_seconds", "make_seconds", "memory_growth_bytes"
TIMES = (STEP, RESET, MAKE)
COSTS = (*TIMES, GROWTH)

FIRST_PARENTS, SECOND_PARENTS = (1, 3, 5, 7), (9, 11, 13, 15)
"""Hash seeds. An interpreter's layout in memory can favour it in all its forks, so a side has several, and a second
measurement has others."""

_TIMED = {STEP: (0.015, 10, 20_000), RESET: (0.008, 1, 2000), MAKE: (0.008, 1, 40)}
"""For each cost: the seconds of a sample on the slowest side, and its least and most calls."""
_WATCHED = SampleJob(steps=256, resets=32, watches_memory=True)
"""One batch over which memory is watched. These are counts, so that a slow machine finds the same leaks."""
_SUSPECT_BYTES, _CLEAR_BYTES, _MOST_BATCHES = 8 << 10, 4 << 20, 32
"""Where such a batch grows by the first, batches are made long enough to grow by the second, up to so many times."""
_PILOT = SampleJob(steps=8, resets=2, makes=1)

Samples = list[Sample]
Costs = dict[str, Cost]


class SampleFailed(Exception):
    def __init__(self, workload: "Workload", failure: Failure) -> None:
        super().__init__(f"a sample in {one_line(workload.subject.stack.spec.name, 60)} failed: {failure.message}")
        self.workload = workload


@dataclass(frozen=True)
class Workload:
    """A subject, and the actions on which it is timed."""

    subject: Subject
    play: Play


class CostSampler:
    """One sample a process. Rounds go forward and backward in turn, so that the machine's drift reaches all alike."""

    def __init__(self, session: Session[Settings], workloads: Sequence[Workload], parents: tuple[int, ...]) -> None:
        self.session, self._workloads, self._parents = session, workloads, parents
        self.samples: list[dict[str, Samples]] = [defaultdict(list) for _ in workloads]
        self.rounds = 0

    def run(self, looks: Sequence[int], seconds: float, still_open: Callable[[], Collection[str]]) -> None:
        """After each number of rounds in `looks`, goes on with the costs that are still open, while time is left."""
        names = still_open()
        paces = {} if GROWTH in names else self.paces()
        watched = self._watched_work() if GROWTH in names else None
        deadline = math.inf if watched else time.monotonic() + seconds
        for look in looks:
            while self.rounds < look:
                if self.rounds >= looks[0] and self.rounds % 2 == 0 and time.monotonic() > deadline:
                    return
                self._round(watched or _work(names, paces), names)
            if not (names := [name for name in still_open() if name in names]):
                return

    def control(self, name: str) -> tuple[Samples, Samples]:
        """Pairs of one stack against itself: the last sample of a round and the first of the next, by two parents."""
        ends = [self.samples[-1][name], self.samples[0][name]]
        turns = range(len(ends[0]) - 1)
        return [ends[turn % 2][turn] for turn in turns], [ends[turn % 2][turn + 1] for turn in turns]

    def _watched_work(self) -> SampleJob:
        parent = self._parents[-1]
        samples = together([partial(self._sample, workload, parent, _WATCHED) for workload in self._workloads])
        growth = int(max(sample[GROWTH].value for sample in samples))
        batches = max(1, min(_MOST_BATCHES, _CLEAR_BYTES // growth)) if growth >= _SUSPECT_BYTES else 1
        return replace(_WATCHED, steps=batches * _WATCHED.steps, resets=batches * _WATCHED.resets)

    def paces(self) -> dict[str, float]:
        """Seconds a call on the slowest side. This also starts the parents, side by side."""
        first, *others = self._parents
        later = [(workload, parent) for parent in others for workload in self._workloads]
        cold = [(workload, parent) for workload, parent in later if not self.session.is_warm(workload.subject, parent)]
        work, paces = _PILOT, {}
        for _ in range(2):  # a process's first calls are slow, and would make the samples short
            jobs = [*((workload, first) for workload in self._workloads), *cold]
            sides = together([partial(self._sample, *job, work) for job in jobs])[: len(self._workloads)]
            timed = [name for name in TIMES if all(name in side for side in sides)]
            paces = {name: max(side[name].value for side in sides) for name in timed}
            work, cold = _work(TIMES, paces), []
        return paces

    def _round(self, work: SampleJob, names: Collection[str]) -> None:
        order = list(enumerate(self._workloads))[:: -1 if self.rounds % 2 else 1]
        for index, workload in order:
            facts = self._sample(workload, self._parents[self.rounds % len(self._parents)], work)
            for name in (*names, "peak_memory_bytes"):
                if name in facts:
                    self.samples[index][name].append(facts[name])
        self.rounds += 1

    def _sample(self, workload: Workload, parent: int, work: SampleJob) -> dict[str, Sample]:
        body = pack_plays([workload.play.cut(max(1, work.steps))])
        reply = self.session.run(workload.subject, work, parent, body, "perf")
        if reply.failure is not None:
            raise SampleFailed(workload, reply.failure)
        return reply.facts.by_cost


def _work(names: Collection[str], paces: dict[str, float]) -> SampleJob:
    """The numbers of calls, which are the same for every side."""

    def calls(name: str) -> int:
        if name not in names or name not in paces:
            return 0
        seconds, least, most = _TIMED[name]
        return max(least, min(most, round(seconds / max(paces[name], 1e-9))))

    return SampleJob(calls(STEP), calls(RESET), calls(MAKE))


def own_workload(session: Session[Settings], subject: Subject) -> Workload | str:
    """With actions of its own, which are those of any release that has the same spaces; or why it cannot be timed."""
    try:
        side = draw(PlayRunner(session, replace(subject, closes=False)), 1, Play(0, protocol.REPLAY_STEPS))
    except CannotJudge as error:
        return str(error)
    failure = side.rollout.failure
    return Workload(subject, side.play) if failure is None else f"{failure.ending.value}: {failure.message}"


CONFIDENCE = 0.95
TIME_LOOKS = (8, 12, 16, 24, 32, 48, 64, 96)
MEMORY_LOOKS = (2, 4, 6, 10)
"""After how many rounds the answer is looked at."""
LEAST_GROWTH_BYTES = 256 << 10
"""Less growth counts as this much: allocators alone account for it, and a ratio needs a divisor."""


@dataclass(frozen=True)
class Terms:
    least_effect: float
    """As a share."""
    comparisons: int
    """How many costs the whole run judges."""
    seconds: float
    """For one measurement of one environment, once the least rounds are done."""

    @classmethod
    def of(cls, least_percent: float, environments: int, costs: int, budget: float) -> "Terms":
        return cls(least_percent / 100, environments * costs, budget * max(4, min(8, 120 / max(1, environments))))


def unmeasured(names: Collection[str], reason: str) -> Costs:
    return dict.fromkeys(names, Cost(reason=reason))


def measure(session: Session[Settings], old: Workload, new: Workload, names: Sequence[str], terms: Terms) -> Costs:
    """`names` are times, which need the machine to themselves, or else memory growth."""
    try:
        first = _sampled(CostSampler(session, (old, new), FIRST_PARENTS), names, terms, CONFIDENCE)
    except SampleFailed as error:
        return _failed(names, error, new)
    costs = confirmed(session, old, new, first, terms)
    frees_heap = new.subject.stack.runtime == "docker" or platform.libc_ver()[0] == "glibc"
    if GROWTH in costs and costs[GROWTH].verdict is Trend.SAME and not frees_heap:
        reason = "without glibc, freed memory cannot be told from a leak that fills it"
        costs[GROWTH] = replace(costs[GROWTH], verdict=Trend.INCONCLUSIVE, reason=reason)
    return costs


def confirmed(session: Session[Settings], old: Workload, new: Workload, first: Costs, terms: Terms) -> Costs:
    """New samples from new parents decide on what was flagged, allowing for every cost of the run and every look."""
    flagged = [name for name, cost in first.items() if cost.verdict.is_change]
    if not flagged:
        return first
    confidence = corrected(CONFIDENCE, terms.comparisons * len(_looks_of(flagged)))
    try:
        second = _sampled(CostSampler(session, (old, new), SECOND_PARENTS), flagged, terms, confidence)
    except SampleFailed as error:
        return {**first, **_failed(flagged, error, new)}
    for name, cost in second.items():
        if cost.verdict not in (first[name].verdict, Trend.SAME):
            reason = f"it looked {first[name].verdict}, and a second measurement did not confirm it"
            cost = replace(cost, verdict=Trend.INCONCLUSIVE, reason=reason)
        second[name] = replace(cost, remeasured=True)
    return {**first, **second}


def _failed(names: Collection[str], error: SampleFailed, new: Workload) -> Costs:
    return dict.fromkeys(names, Cost(reason=str(error), unjudged=error.workload is new))


def _looks_of(names: Collection[str]) -> tuple[int, ...]:
    return MEMORY_LOOKS if GROWTH in names else TIME_LOOKS


def _sampled(sampler: CostSampler, names: Sequence[str], terms: Terms, confidence: float) -> Costs:
    def judged() -> Costs:
        return {name: judge_pair(sampler, (0, 1), name, terms.least_effect, confidence) for name in names}

    def still_open() -> list[str]:
        return [name for name, cost in judged().items() if not sampler.rounds or is_open(cost)]

    sampler.run(_looks_of(names), terms.seconds, still_open)
    return judged()


def is_open(cost: Cost) -> bool:
    return cost.verdict is Trend.INCONCLUSIVE and cost.ratio is not None


def judge_pair(
    sampler: CostSampler, places: tuple[int, int], name: str, least_effect: float, confidence: float
) -> Cost:
    old, new = (sampler.samples[place][name] for place in places)
    if len(old) != len(new) or len(old) < 2:
        return Cost(reason="a process can make only one")
    cost = judge_samples(name, old, new, sampler.control(name), least_effect, confidence)
    ours, theirs = (side and replace(side, machine=sampler.session.machine) for side in (cost.old, cost.new))
    return replace(cost, old=ours, new=theirs)


def judge_samples(
    name: str, old: Samples, new: Samples, control: tuple[Samples, Samples], least_effect: float, confidence: float
) -> Cost:
    is_memory = name == GROWTH
    floor = LEAST_GROWTH_BYTES if is_memory else 1e-9

    def ratio_of(left: Samples, right: Samples, confidence: float) -> Interval:
        values = log_ratios(*([max(sample.value, floor) for sample in side] for side in (left, right)))
        yardsticks = log_ratios(*([sample.yardstick for sample in side] for side in (left, right)))
        return ratio_interval(values, confidence, yardsticks)

    found = ratio_of(old, new, confidence)
    # Memory is not timed, so the machine's noise does not reach it.
    noise = None if is_memory or len(control[0]) < 2 else ratio_of(*control, CONFIDENCE)
    least = 1 + least_effect
    bar = max(least, noise.high, 1 / noise.low) if noise else least
    verdict, reason = Trend.INCONCLUSIVE, ""
    if found.low > bar:
        verdict = Trend.LARGER if is_memory else Trend.SLOWER
    elif found.high < 1 / bar:
        verdict = Trend.SMALLER if is_memory else Trend.FASTER
    elif 1 / least <= found.low and found.high <= least and (noise is None or 1 / least <= noise.estimate <= least):
        verdict = Trend.SAME
    elif noise is not None and bar > least:
        reason = f"the machine is noisy: a stack against itself gave {noise.low:.2f} to {noise.high:.2f} times"
    else:
        reason = f"the interval holds the least effect of {least_effect * 100:g}%"
    unit = "B" if is_memory else "s"
    ours, theirs = (Measurement(unit, samples=tuple(short(sample.value) for sample in side)) for side in (old, new))
    figures = tuple(map(short, astuple(noise))) if noise else ()
    ratio, low, high = map(short, astuple(found))
    return Cost(verdict, ratio, low, high, confidence, figures, reason, old=ours, new=theirs)


def short(value: float) -> float:
    """Further digits would be noise."""
    return value if isinstance(value, int) else float(f"{value:.5g}")
