"""One verdict for a cost, from its samples and its counts. Nothing is run here."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import astuple, replace

from envaudit.compare.results import Cost, Counted, Evidence, Trend
from envaudit.core.measurement import GROWTH, Counts, Measurement, short
from envaudit.runs.costs.timing import Samples
from envaudit.stats import Interval, log_ratios, ratio_interval

CONFIDENCE = 0.95
LEAST_GROWTH_BYTES = 256 << 10
"""Less growth counts as this much: allocators alone account for it, and a ratio needs a divisor."""
COUNT_NOISE = 0.01
"""The counts of two interpreters differ by up to this share, as their objects lie at other addresses."""
ODD_COUNT = 0.03
"""Now and then one interpreter runs so much more, where two names of a short call collide in one of its caches."""
MOST_UNSEEN = 0.25
"""A time that may have grown by more than this share, and is not known to, cannot pass."""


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
    waiting = tuple(short(statistics.median(sample.waited for sample in side)) for side in (old, new))
    cost = Cost(verdict, ratio, low, high, confidence, figures, reason, old=ours, new=theirs)
    return replace(cost, waiting=waiting) if any(waiting) else cost


def judge_counts(name: str, old: Sequence[Counts], new: Sequence[Counts], least_effect: float) -> Counted:
    """Each side has one count, or several from different interpreters. Of three, the highest is left out."""
    every = (*old, *new)
    if reason := next((counts.missing[name] for counts in every if name in counts.missing), None):
        return Counted(reason=reason)
    if len({counts.counter for counts in every}) > 1:
        return Counted(reason="the two sides have different counters")
    if len({counts.actions for counts in every}) > 1:
        return Counted(reason="the two sides were counted on different actions")
    calls = min(counts.totals[name][-1][0] for counts in every)
    ours, theirs = ([max(1, dict(counts.totals[name])[calls]) / calls for counts in side] for side in (old, new))
    ours, theirs = sorted(ours)[:2], sorted(theirs)[:2]
    before, after = statistics.fmean(ours), statistics.fmean(theirs)
    ratio, least = after / before, 1 + least_effect
    noise = max(1 + COUNT_NOISE, *(max(side) / min(side) for side in (ours, theirs)))
    verdict, reason = Trend.INCONCLUSIVE, ""
    if ratio > max(least, noise):
        verdict = Trend.SLOWER
    elif ratio < 1 / max(least, noise):
        verdict = Trend.FASTER
    elif noise <= least:
        verdict = Trend.SAME
    else:
        reason = f"a count varies by {noise - 1:.1%}, which is more than the least effect"
    ratio, low, high = map(short, (ratio, ratio / noise, ratio * noise))
    return Counted(verdict, ratio, low, high, round(before), round(after), calls, every[0].counter, reason)


def is_in_doubt(counted: Counted, least_effect: float) -> bool:
    """The interpreters of a side disagree, and by enough to matter."""
    if counted.ratio is None or counted.low is None or counted.high is None:
        return False
    return counted.high / counted.ratio > 1.001 + COUNT_NOISE and counted.low <= 1 + least_effect <= counted.high


def weigh(timed: Cost, counted: Counted | None, least_effect: float) -> Cost:
    """`timed` is what the samples alone say. Time is what users feel, so it wins where it is clear."""
    if timed.ratio is None or timed.low is None or timed.high is None:
        return replace(timed, instructions=counted)
    by_time = replace(timed, instructions=counted, decided_by=Evidence.TIME)
    if timed.verdict is Trend.INCONCLUSIVE:
        by_time = replace(by_time, unjudged=timed.high > _most_unseen(least_effect), decided_by=None)
    if counted is None or counted.verdict is Trend.INCONCLUSIVE:
        return by_time
    if timed.verdict.is_change and timed.verdict is not counted.verdict:
        return by_time
    if objection := _objection(Interval(timed.ratio, timed.low, timed.high), counted, least_effect):
        return by_time if timed.verdict is Trend.SAME else replace(by_time, reason=objection)
    cost = replace(by_time, verdict=counted.verdict, decided_by=Evidence.INSTRUCTIONS, reason="", unjudged=False)
    return replace(
        cost, time=(timed.ratio, timed.low, timed.high), ratio=counted.ratio, low=counted.low, high=counted.high
    )


def _most_unseen(least_effect: float) -> float:
    return 1 + max(MOST_UNSEEN, least_effect)


def _objection(time: Interval, counted: Counted, least_effect: float) -> str:
    """Why the times do not let the counts decide, if they do not."""
    least, halfway = 1 + least_effect, math.sqrt(counted.ratio or 1)
    if counted.verdict is Trend.SLOWER:
        is_no_slower = time.low <= 1 and time.high <= max(least, halfway)
        return "it runs more instructions, and its time does not show them" if is_no_slower else ""
    if time.high > _most_unseen(least_effect):
        return "it runs no more instructions, but its time is too noisy to rule out waiting or cache misses"
    if time.low > 1 and time.estimate > least:
        return "it runs no more instructions, but its time looks longer"
    if counted.verdict is Trend.FASTER and time.high >= 1 and time.low >= min(1 / least, halfway):
        return "it runs fewer instructions, and its time does not show that"
    return ""


def is_pressing(cost: Cost, least_effect: float) -> bool:
    """It looks slower, or may be much slower, and has no verdict. Such a cost gets the most samples."""
    return cost.is_open and (cost.unjudged or (cost.ratio or 0) > 1 + least_effect)


def wants_samples(cost: Cost, least_effect: float) -> bool:
    """It is open, or its times lean against the counts that decided it."""
    if not cost.time:
        return cost.is_open
    estimate, low, _ = cost.time
    if cost.verdict is Trend.SLOWER:
        return low <= 1 and estimate < math.sqrt(cost.ratio or 1)
    return estimate > 1 + least_effect
