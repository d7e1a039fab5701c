"""Judges each arm against the baseline, from paired evidence."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

from envaudit import __version__, stats
from envaudit.core.errors import UsageError, require_one_of
from envaudit.core.text import counted, now
from envaudit.experiment.evidence import Arms, Episode, Key, read_paired
from envaudit.experiment.options import METRICS, MOST_ARMS, Terms
from envaudit.experiment.results import ArmResult, ArmSource, Contrast, Effect, Experiment, Figure, Meta, Plan

CONFIDENCE = 0.95
LEAST_PAIRS = 10
"""For a verdict on returns. An interval knows only the differences that it has seen."""


def analyse(files: Sequence[Path], plan: Plan | None, terms: Terms, folder: Path) -> Experiment:
    arms, phase = read_paired(files, plan, terms.phase)
    if len(arms) > MOST_ARMS:
        raise UsageError(f"the evidence has {len(arms)} arms; the limit is {MOST_ARMS}")
    require_one_of("arm", baseline := terms.baseline or next(iter(arms)), arms)
    arms, remarks = _without_unseen_successes(arms)
    keys = [key for key in sorted(arms[baseline]) if not any(episodes[key].error for episodes in arms.values())]
    columns = {name: _columns(episodes, keys) for name, episodes in arms.items()}
    recorded = [metric for metric in METRICS if all(own[metric] for own in columns.values())]
    metric = terms.metric or next(iter(recorded), "return")
    if keys and metric not in recorded:
        raise UsageError(": ".join([f"the evidence does not have the {metric} of every arm", *remarks]))
    meta = Meta(
        envaudit=__version__,
        name=plan.name if plan else files[0].stem,
        started=plan.started if plan else now(),
        machine=plan.machine if plan else None,
        metric=metric,
        margin=terms.margin,
        success_margin=terms.success_margin,
        baseline=baseline,
        phase=phase,
        pairs=len(keys),
        confidence=CONFIDENCE,
        confidence_of_each=stats.corrected(CONFIDENCE, len(arms) - 1),
        planned=plan is not None,
        remarks=(*remarks, *_caveats(arms, keys)),
    )
    stacks = {arm.name: arm.stack for arm in plan.arms} if plan else {}
    broken = sum(bool(episode.error) for episodes in arms.values() for episode in episodes.values())
    seeds = [key.seed for key in keys]
    results = []
    for name in dict.fromkeys([baseline, *arms]):
        old, new, first = columns[baseline], columns[name], next(iter(arms[name].values()))
        source = ArmSource(**vars(first.source), run=first.run, stack=stacks.get(name))
        errors = [f"{key} ({row.place}): {row.error}" for key, row in sorted(arms[name].items()) if row.error]
        figures = {column: _figure(column, values) for column, values in new.items()}
        contrasts, differences = ({}, []) if name == baseline else _contrasts(old, new, meta, seeds, broken)
        results.append(ArmResult(name, source, errors, figures, contrasts, differences))
    return Experiment(folder, meta, results)


def _without_unseen_successes(arms: Arms) -> tuple[Arms, list[str]]:
    """A `success_key` that no episode's info had is likely misspelled, so it shows no failures. Also gives remarks."""
    unseen = {episode.unseen_key for episodes in arms.values() for episode in episodes.values() if not episode.error}
    if not unseen or None in unseen:
        return arms, []
    arms = {name: {key: replace(row, success=None) for key, row in rows.items()} for name, rows in arms.items()}
    return arms, [f"no episode's info has the success_key {key}" for key in sorted(map(str, unseen))]


def _columns(episodes: dict[Key, Episode], keys: Sequence[Key]) -> dict[str, list[Any]]:
    """By metric, the values that were recorded."""
    return {
        metric: [value for key in keys if (value := getattr(episodes[key], field)) is not None]
        for metric, field in (("success", "success"), ("return", "total"), ("actions", "actions"))
    }


def _caveats(arms: Arms, keys: Sequence[Key]) -> Iterator[str]:
    if len(keys) > 1 and len({key.seed for key in keys}) == 1:
        yield "all pairs have one seed, so the verdicts hold for that seed alone"
    for name, episodes in arms.items():
        if cut := sum(episodes[key].is_cut for key in keys):
            yield f"{name}: episode_steps cut {counted(cut, 'episode')} short, whose returns count as they were"


def _contrasts(
    old: dict[str, list[Any]], new: dict[str, list[Any]], meta: Meta, seeds: Sequence[int], broken: int
) -> tuple[dict[str, Contrast], list[float]]:
    """By metric, and the differences of the returns. `broken` counts the episodes that ended in an error."""
    differences = [after - before for before, after in zip(old["return"], new["return"], strict=False)]
    contrasts = {
        "return": judge_returns(differences, meta.margin, meta.confidence_of_each, seeds=seeds),
        "success": judge_successes(old["success"], new["success"], meta.success_margin, meta.confidence_of_each, seeds),
    }
    if broken:  # they may be just the hard ones
        reason = f"{counted(broken, 'episode')} ended in an error; the figures leave out their pairs"
        reason += ". To play one again, take its line out of the evidence and resume"
        for metric, contrast in contrasts.items():
            contrasts[metric] = replace(contrast, verdict=Effect.INCONCLUSIVE, reason=reason)
    return contrasts, differences


def judge_returns(
    differences: Sequence[float],
    margin: float | None,
    confidence: float,
    resamples: int = stats.RESAMPLES,
    seeds: Sequence[int] = (),
) -> Contrast:
    if len(differences) < 2:
        return Contrast(Effect.INCONCLUSIVE, _too_few(differences), reason="there are no two pairs with a return")
    found = Figure(*astuple(stats.mean_interval(differences, confidence)))
    p_value = stats.sign_flip(differences, resamples)
    if len(differences) < LEAST_PAIRS:
        return Contrast(Effect.INCONCLUSIVE, found, p_value, f"a verdict on returns takes {LEAST_PAIRS} pairs")
    is_apart = not (found.low or 0) <= 0 <= (found.high or 0)
    by_seed = _by_seed(differences, seeds, confidence)
    return _judged(found, p_value, is_apart and p_value <= 1 - confidence, margin, by_seed)


def judge_successes(
    old: Sequence[bool], new: Sequence[bool], margin: float | None, confidence: float, seeds: Sequence[int] = ()
) -> Contrast:
    if not (old and new):
        return Contrast(Effect.INCONCLUSIVE, _too_few(()), reason="there is no pair with a success")
    pairs = list(zip(old, new, strict=True))
    only_old, only_new = pairs.count((True, False)), pairs.count((False, True))
    found = Figure(*astuple(stats.rate_difference(only_old, only_new, len(pairs), confidence)))
    p_value = stats.mcnemar(only_old, only_new)
    by_seed = _by_seed([after - before for before, after in pairs], seeds, confidence)
    judged = _judged(found, p_value, p_value <= 1 - confidence, margin, by_seed)
    return replace(judged, only_baseline=only_old, only_arm=only_new)


def _by_seed(differences: Sequence[float], seeds: Sequence[int], confidence: float) -> stats.Interval | None:
    """Episodes that share a seed, as those after one training do, are not independent. Each seed's mean is."""
    groups = defaultdict(list)
    for seed, difference in zip(seeds, differences, strict=False):
        groups[seed].append(difference)
    means = list(map(statistics.fmean, groups.values()))
    return stats.mean_interval(means, confidence) if 1 < len(means) < len(differences) else None


def _judged(
    found: Figure, p_value: float, is_real: bool, margin: float | None, by_seed: stats.Interval | None
) -> Contrast:
    """A difference that is real but within the margin is `equivalent`."""
    assert found.value is not None and found.low is not None and found.high is not None
    if by_seed is not None:
        wide = replace(found, low=min(found.low, by_seed.low), high=max(found.high, by_seed.high))
        judged = _judged(wide, p_value, is_real and not by_seed.low <= 0 <= by_seed.high, margin, None)
        remark = "several pairs share a seed; the interval allows for that, and p does not"
        return replace(judged, reason="; ".join(filter(None, [judged.reason, remark])))
    if margin is not None and -margin <= found.low and found.high <= margin:
        return Contrast(Effect.EQUIVALENT, found, p_value)
    if is_real:
        return Contrast(Effect.BETTER if found.value > 0 else Effect.WORSE, found, p_value)
    rest = "no margin was stated" if margin is None else f"the interval reaches past the margin of {margin:g}"
    return Contrast(Effect.INCONCLUSIVE, found, p_value, f"no difference is shown, and {rest}")


def _figure(metric: str, values: Sequence[Any]) -> Figure:
    if metric == "success" and values:
        return Figure(*astuple(stats.rate_interval(sum(values), len(values), CONFIDENCE)))
    return Figure(*astuple(stats.mean_interval(values, CONFIDENCE))) if len(values) > 1 else _too_few(values)


def _too_few(values: Sequence[object]) -> Figure:
    return Figure(missing="one episode" if values else "not recorded")
