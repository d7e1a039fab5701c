"""Judges each arm against the baseline, from audited evidence."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

from envaudit import __version__
from envaudit.core.errors import UsageError, require_one_of
from envaudit.core.text import counted, now
from envaudit.experiment.auditing import audited
from envaudit.experiment.results import ArmResult, Contrast, Effect, Experiment, Figure
from envaudit.experiment.spec import MOST_ARMS, Terms
from envaudit.stats import paired
from envaudit.stats.single import mean_interval, rate_interval

CONFIDENCE = 0.95
LEAST_PAIRS = 10
"""For a verdict on returns. An interval knows only the differences that it has seen."""


def analyse(files: Sequence[Path], plan: dict[str, Any] | None, terms: Terms, folder: Path) -> Experiment:
    arms, phase = audited(files, plan, terms.phase)
    if len(arms) > MOST_ARMS:
        raise UsageError(f"the evidence has {len(arms)} arms; the limit is {MOST_ARMS}")
    require_one_of("arm", baseline := terms.baseline or next(iter(arms)), arms)
    unseen = {episode.unseen_key for episodes in arms.values() for episode in episodes.values() if not episode.error}
    remarks = (
        [] if None in unseen else [f"no episode's info has the success_key {key}" for key in sorted(map(str, unseen))]
    )
    if remarks:
        arms = {name: {key: replace(e, success=None) for key, e in each.items()} for name, each in arms.items()}
    keys = [key for key in sorted(arms[baseline]) if not any(episodes[key].error for episodes in arms.values())]
    columns: dict[str, dict[str, list[Any]]] = {
        name: {
            metric: [value for key in keys if (value := getattr(episodes[key], field)) is not None]
            for metric, field in (("success", "success"), ("return", "total"), ("actions", "actions"))
        }
        for name, episodes in arms.items()
    }
    recorded = [metric for metric in ("return", "success") if all(each[metric] for each in columns.values())]
    metric = terms.metric or next(iter(recorded), "return")
    if keys and metric not in recorded:
        raise UsageError(": ".join([f"the evidence does not have the {metric} of every arm", *remarks]))
    seeds = [key.seed for key in keys]
    remarks += ["all pairs have one seed, so the verdicts hold for that seed alone"] * (
        len(set(seeds)) == 1 < len(seeds)
    )
    for name, episodes in arms.items():
        if cut := sum(episodes[key].is_cut for key in keys):
            remarks.append(
                f"{name}: episode_steps cut {counted(cut, 'episode')} short, whose returns count as they were"
            )
    errors = {
        name: [f"{key} ({e.place}): {e.error}" for key, e in sorted(each.items()) if e.error]
        for name, each in arms.items()
    }
    confidence, old, results = paired.corrected(CONFIDENCE, len(arms) - 1), columns[baseline], []
    for name in dict.fromkeys([baseline, *arms]):
        new, contrasts, differences = columns[name], {}, []
        if name != baseline:
            differences = [b - a for a, b in zip(old["return"], new["return"], strict=False)]
            contrasts["return"] = judge_returns(differences, terms.margin, confidence, seeds=seeds)
            contrasts["success"] = judge_successes(
                old["success"], new["success"], terms.success_margin, confidence, seeds
            )
        if count := sum(map(len, errors.values())):  # the episodes that broke may be just the hard ones
            reason = f"{counted(count, 'episode')} ended in an error; the figures leave out their pairs"
            reason += ". To play one again, take its line out of the evidence and resume"
            contrasts = {key: replace(c, verdict=Effect.INCONCLUSIVE, reason=reason) for key, c in contrasts.items()}
        figures = {"success": _rate(new["success"]), "return": _mean(new["return"]), "actions": _mean(new["actions"])}
        source = {**next(iter(arms[name].values())).source, **_planned(plan, name)}
        results.append(ArmResult(name, source, errors[name], figures, contrasts, differences))
    about = (
        {key: plan[key] for key in ("name", "started", "machine")}
        if plan
        else {"name": files[0].stem, "started": now()}
    )
    meta = {"envaudit": __version__, **about, **vars(terms), "metric": metric, "baseline": baseline, "phase": phase}
    meta.update(pairs=len(keys), confidence=CONFIDENCE, confidence_of_each=confidence, planned=plan is not None)
    return Experiment(folder, {**meta, "remarks": remarks}, results)


def judge_returns(
    differences: Sequence[float],
    margin: float | None,
    confidence: float,
    resamples: int = paired.RESAMPLES,
    seeds: Sequence[int] = (),
) -> Contrast:
    if len(differences) < 2:
        return Contrast(Effect.INCONCLUSIVE, _too_few(differences), reason="there are no two pairs with a return")
    found = Figure(*astuple(mean_interval(differences, confidence)))
    p_value = paired.sign_flip(differences, resamples)
    if len(differences) < LEAST_PAIRS:
        return Contrast(Effect.INCONCLUSIVE, found, p_value, f"a verdict on returns takes {LEAST_PAIRS} pairs")
    is_apart = not (found.low or 0) <= 0 <= (found.high or 0)
    return _judged(
        found, p_value, is_apart and p_value <= 1 - confidence, margin, _by_seed(differences, seeds, confidence)
    )


def judge_successes(
    old: Sequence[bool], new: Sequence[bool], margin: float | None, confidence: float, seeds: Sequence[int] = ()
) -> Contrast:
    if not (old and new):
        return Contrast(Effect.INCONCLUSIVE, _too_few(()), reason="there is no pair with a success")
    pairs = list(zip(old, new, strict=True))
    only_old, only_new = pairs.count((True, False)), pairs.count((False, True))
    found = Figure(*astuple(paired.rate_difference(only_old, only_new, len(pairs), confidence)))
    p_value = paired.mcnemar(only_old, only_new)
    by_seed = _by_seed([b - a for a, b in pairs], seeds, confidence)
    judged = _judged(found, p_value, p_value <= 1 - confidence, margin, by_seed)
    return replace(judged, only_baseline=only_old, only_arm=only_new)


def _by_seed(differences: Sequence[float], seeds: Sequence[int], confidence: float) -> paired.Interval | None:
    """Episodes that share a seed, as those after one training do, are not independent. Each seed's mean is."""
    groups = defaultdict(list)
    for seed, difference in zip(seeds, differences, strict=False):
        groups[seed].append(difference)
    means = list(map(statistics.fmean, groups.values()))
    return mean_interval(means, confidence) if 1 < len(means) < len(differences) else None


def _judged(
    found: Figure, p_value: float, is_real: bool, margin: float | None, by_seed: paired.Interval | None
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


def _rate(successes: Sequence[bool]) -> Figure:
    return Figure(*astuple(rate_interval(sum(successes), len(successes), CONFIDENCE))) if successes else _too_few(())


def _mean(values: Sequence[float]) -> Figure:
    return Figure(*astuple(mean_interval(values, CONFIDENCE))) if len(values) > 1 else _too_few(values)


def _too_few(values: Sequence[object]) -> Figure:
    return Figure(missing="one episode" if values else "not recorded")


def _planned(plan: dict[str, Any] | None, name: str) -> dict[str, Any]:
    return {"stack": next(arm["stack"] for arm in plan["arms"] if arm["name"] == name)} if plan else {}
