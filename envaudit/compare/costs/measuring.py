"""Counts and samples the costs of two sides until each has a verdict, and measures what is flagged again."""

import platform
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from envaudit.compare.costs.explaining import explained, native_gains
from envaudit.compare.costs.judging import (
    CONFIDENCE,
    ODD_COUNT,
    is_in_doubt,
    is_pressing,
    judge_counts,
    judge_samples,
    wants_samples,
    weigh,
)
from envaudit.compare.results import Cost, Counted, Evidence, Trend
from envaudit.core.measurement import GROWTH, TIMES
from envaudit.core.threads import together
from envaudit.runs.costs.counting import SECOND_HASH_SEED, THIRD_HASH_SEED, count, count_again
from envaudit.runs.costs.timing import FIRST_PARENTS, ONLY_ONE, SECOND_PARENTS, CostSampler, SampleFailed, Workload
from envaudit.runs.session import Session
from envaudit.runs.settings import Settings
from envaudit.stats import corrected

COSTS = (*TIMES, GROWTH)
TIME_LOOKS = (8, 12, 16, 24, 32, 48, 64, 96)
MEMORY_LOOKS = (2, 4, 6, 10)
"""After how many rounds the answer is looked at."""
_GUARDING_ROUNDS = 4
"""Where there are counts, the times need only guard what those miss. On a quiet machine so many rounds do that."""
_PRESSING_FACTOR, _PRESSING_ROUNDS = 4, 24
"""A pressing cost gets so many times the seconds, and at least so many rounds."""

Costs = dict[str, Cost]
AllCounted = Mapping[str, Counted | None]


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


def count_both(session: Session[Settings], old: Workload, new: Workload, least_effect: float) -> dict[str, Counted]:
    """What is or may be a slowdown is counted again, in other interpreters. This may share the machine."""
    ours, theirs = together([partial(count, session, side) for side in (old, new)])
    found = {name: judge_counts(name, [ours], [theirs], least_effect) for name in TIMES}
    near = 1 + least_effect - ODD_COUNT
    calls = {name: one.calls for name, one in found.items() if (one.ratio or 0) > near}
    olds, news = [ours], [theirs]
    for hash_seed in (SECOND_HASH_SEED, THIRD_HASH_SEED):
        if not calls:
            break
        before, after = together([partial(count_again, session, side, calls, hash_seed) for side in (old, new)])
        olds, news = [*olds, before], [*news, after]
        for name in calls:
            found[name] = judge_counts(name, olds, news, least_effect)
            if found[name].verdict is Trend.SLOWER and found[name].calls == calls[name]:
                found[name] = replace(found[name], gains=native_gains(before, after, name, calls[name]))
        calls = {name: number for name, number in calls.items() if is_in_doubt(found[name], least_effect)}
    return found


def measure_growth(session: Session[Settings], old: Workload, new: Workload, terms: Terms) -> Cost:
    """This may share the machine."""
    cost = measure(session, old, new, {GROWTH: None}, terms)[GROWTH]
    frees_heap = new.subject.stack.runtime == "docker" or platform.libc_ver()[0] == "glibc"
    if cost.verdict is Trend.SAME and not frees_heap:
        reason = "without glibc, freed memory cannot be told from a leak that fills it"
        return replace(cost, verdict=Trend.INCONCLUSIVE, reason=reason)
    return cost


def measure(session: Session[Settings], old: Workload, new: Workload, counted: AllCounted, terms: Terms) -> Costs:
    """`counted` names the costs, each with what its counts say."""
    try:
        first = _sampled(CostSampler(session, (old, new), FIRST_PARENTS), counted, terms, CONFIDENCE)
    except SampleFailed as error:
        return _failed(counted, error, new)
    return concluded(session, old, new, first, terms)


def concluded(session: Session[Settings], old: Workload, new: Workload, first: Costs, terms: Terms) -> Costs:
    costs = confirmed(session, old, new, first, terms)
    slower = {name: cost for name, cost in costs.items() if cost.verdict is Trend.SLOWER}
    return {**costs, **{name: explained(session, old, new, name, cost) for name, cost in slower.items()}}


def confirmed(session: Session[Settings], old: Workload, new: Workload, first: Costs, terms: Terms) -> Costs:
    """New samples from new parents decide on what samples alone have flagged, allowing for every cost of the run and
    every look. They also decide where the times have overruled a slowdown that the counts show."""
    by_samples = {name: cost for name, cost in first.items() if cost.decided_by is not Evidence.INSTRUCTIONS}
    flagged = {name: cost.instructions for name, cost in by_samples.items() if cost.verdict.is_change}
    overruled = {
        name: cost.instructions
        for name, cost in by_samples.items()
        if name not in flagged and cost.ratio and cost.instructions and cost.instructions.verdict is Trend.SLOWER
    }
    costs, strict = dict(first), corrected(CONFIDENCE, terms.comparisons * len(_looks_of(flagged)))
    for doubted, confidence in ((flagged, strict), (overruled, CONFIDENCE)):
        if doubted:
            try:
                second = _sampled(CostSampler(session, (old, new), SECOND_PARENTS), doubted, terms, confidence)
            except SampleFailed as error:
                return {**costs, **_failed(doubted, error, new)}
            costs.update({name: _second_word(first[name], cost) for name, cost in second.items()})
    return costs


def _second_word(first: Cost, second: Cost) -> Cost:
    is_backed = second.verdict in (first.verdict, Trend.SAME) or second.decided_by is Evidence.INSTRUCTIONS
    if not is_backed:
        reason = f"it looked {first.verdict}, and a second measurement did not confirm it"
        is_unjudged = second.unjudged or second.verdict is Trend.SLOWER
        second = replace(second, verdict=Trend.INCONCLUSIVE, reason=reason, decided_by=None, unjudged=is_unjudged)
    return replace(second, remeasured=True)


def _failed(names: Collection[str], error: SampleFailed, new: Workload) -> Costs:
    return dict.fromkeys(names, Cost(reason=str(error), unjudged=error.workload is new))


def _looks_of(names: Collection[str]) -> tuple[int, ...]:
    return MEMORY_LOOKS if GROWTH in names else TIME_LOOKS


def _sampled(sampler: CostSampler, counted: AllCounted, terms: Terms, confidence: float) -> Costs:
    def judged() -> list[Costs]:
        return [judge_pair(sampler, (0, 1), counted, terms.least_effect, confidence)]

    looks = _looks_of(counted)
    if confidence == CONFIDENCE and any(found and found.ratio for found in counted.values()):
        looks = (_GUARDING_ROUNDS, *looks)
    return sample_until_settled(sampler, list(counted), looks, terms, judged)[0]


def sample_until_settled(
    sampler: CostSampler, names: list[str], looks: Sequence[int], terms: Terms, judged: Callable[[], list[Costs]]
) -> list[Costs]:
    """After each number of rounds in `looks`, goes on with the costs that some pair has not settled."""
    sampler.add_rounds(names, looks[0])
    pairs = judged()
    for look in looks[1:]:
        due = [(name, pair[name]) for pair in pairs for name in names if wants_samples(pair[name], terms.least_effect)]
        pressing = {name for name, cost in due if is_pressing(cost, terms.least_effect)}
        before = sampler.rounds
        while sampler.rounds < look and names:
            if sampler.spent_seconds <= terms.seconds or sampler.rounds < TIME_LOOKS[0] or GROWTH in names:
                names = [name for name in names if name in dict(due)]
            elif sampler.spent_seconds <= terms.seconds * _PRESSING_FACTOR or sampler.rounds < _PRESSING_ROUNDS:
                names = [name for name in names if name in pressing]
            else:
                names = []
            if names:
                sampler.add_rounds(names, 2)
        if sampler.rounds > before:
            pairs = judged()
    return pairs


def judge_pair(
    sampler: CostSampler, places: tuple[int, int], counted: AllCounted, least_effect: float, confidence: float
) -> Costs:
    costs = {}
    for name in counted:
        old, new = (sampler.samples[place][name] for place in places)
        if len(old) != len(new) or len(old) < 2:
            costs[name] = Cost(reason=ONLY_ONE)
            continue
        cost = judge_samples(name, old, new, sampler.control(name), least_effect, confidence)
        ours, theirs = (side and replace(side, machine=sampler.session.machine) for side in (cost.old, cost.new))
        cost = replace(cost, old=ours, new=theirs)
        costs[name] = cost if name == GROWTH else weigh(cost, counted[name], least_effect)
    return costs
