"""Judges the costs of two sides from their samples, and measures what is flagged a second time."""

import platform
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass, replace

from envaudit.compare.cost_sampler import FIRST_PARENTS, GROWTH, SECOND_PARENTS, CostSampler, SampleFailed, Workload
from envaudit.compare.results import Cost, Trend
from envaudit.core.measurement import Measurement
from envaudit.runs.session import Session
from envaudit.runs.settings import Settings
from envaudit.stats import Interval, corrected, log_ratios, ratio_interval
from envaudit.worker.jobs.sample import Sample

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


def unmeasured(names: Collection[str], reason: str) -> dict[str, Cost]:
    return dict.fromkeys(names, Cost(reason=reason))


def measure(
    session: Session[Settings], old: Workload, new: Workload, names: Sequence[str], terms: Terms
) -> dict[str, Cost]:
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


def confirmed(
    session: Session[Settings], old: Workload, new: Workload, first: dict[str, Cost], terms: Terms
) -> dict[str, Cost]:
    """New samples from new parents decide on what was flagged, allowing for every cost of the run and every look."""
    flagged = [name for name, cost in first.items() if cost.verdict.is_change]
    if not flagged:
        return first
    confidence = corrected(CONFIDENCE, terms.comparisons * len(looks_of(flagged)))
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


def _failed(names: Collection[str], error: SampleFailed, new: Workload) -> dict[str, Cost]:
    return dict.fromkeys(names, Cost(reason=str(error), unjudged=error.workload is new))


def looks_of(names: Collection[str]) -> tuple[int, ...]:
    return MEMORY_LOOKS if GROWTH in names else TIME_LOOKS


def _sampled(sampler: CostSampler, names: Sequence[str], terms: Terms, confidence: float) -> dict[str, Cost]:
    def judged() -> dict[str, Cost]:
        return {name: judge_pair(sampler, (0, 1), name, terms.least_effect, confidence) for name in names}

    def still_open() -> list[str]:
        return [name for name, cost in judged().items() if not sampler.rounds or is_open(cost)]

    sampler.run(looks_of(names), terms.seconds, still_open)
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
    ours, theirs = (side and replace(side, machine=sampler.machine) for side in (cost.old, cost.new))
    return replace(cost, old=ours, new=theirs)


def judge_samples(
    name: str,
    old: Sequence[Sample],
    new: Sequence[Sample],
    control: tuple[Sequence[Sample], Sequence[Sample]],
    least_effect: float,
    confidence: float,
) -> Cost:
    is_memory = name == GROWTH
    floor = LEAST_GROWTH_BYTES if is_memory else 1e-9

    def ratio_of(left: Sequence[Sample], right: Sequence[Sample], confidence: float) -> Interval:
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
    ours, theirs = (
        Measurement("B" if is_memory else "s", samples=tuple(short(sample.value) for sample in side))
        for side in (old, new)
    )
    figures = tuple(map(short, astuple(noise))) if noise else ()
    ratio, low, high = map(short, astuple(found))
    return Cost(verdict, ratio, low, high, confidence, figures, reason, old=ours, new=theirs)


def short(value: float) -> float:
    """Further digits would be noise."""
    return value if isinstance(value, int) else float(f"{value:.5g}")
