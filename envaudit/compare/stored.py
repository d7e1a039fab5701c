"""Compares two stored audits by their traces and digests, without running anything."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from envaudit.audit.results import Run, Trace, load_trace
from envaudit.audit.rows import Row, Verdict
from envaudit.compare.costs.judging import MOST_UNSEEN, judge_counts
from envaudit.compare.costs.measuring import unmeasured
from envaudit.compare.drift import measure_drift
from envaudit.compare.judging import judge, real_change
from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import ADDED, REMOVED, match_ids
from envaudit.compare.reference import Unsteadiness
from envaudit.compare.results import (
    Behaviour,
    Change,
    Comparison,
    Cost,
    Counted,
    Evidence,
    Pairing,
    Trend,
    comparison_meta,
)
from envaudit.compare.rounding.settling import needs_settling, not_shown
from envaudit.core import protocol
from envaudit.core.errors import UsageError
from envaudit.core.measurement import GROWTH, TIMES, short
from envaudit.core.target import matches
from envaudit.core.text import now
from envaudit.stacks.cache import content_key
from envaudit.trajectory.difference import Leniency
from envaudit.trajectory.numbers import constant_fields, newly_constant, scale_of
from envaudit.trajectory.record import Trajectory
from envaudit.trajectory.steadiness import Remainder, is_info

MACHINE_DRIFT = 2.0
"""Two runs were not interleaved, and a shared machine's speed can move by this factor between them."""
_ADVICE = "compare their stacks instead"


def compare_runs(options: CompareOptions, old: Run, new: Run) -> Comparison:
    for run in (old, new):
        if run.meta.get("finished") is None:
            raise UsageError(f"{run.folder} is not complete; finish it with `envaudit audit --resume --out`")
    shards = [[run.meta.get("shard", {}).get(key) for key in ("index", "count")] for run in (old, new)]
    if shards[0] != shards[1]:
        shard = old if "shard" in old.meta else new
        raise UsageError(f"{shard.folder} is only a shard of its run; join the shards with `envaudit merge` first")
    if any((options.policy, options.reset_options, options.seed_with, options.actions, options.kwargs, options.shard)):
        raise UsageError(
            "stored runs are not played again, so --policy, --reset-options, --seed-with, --action, --kwargs and "
            "--shard cannot apply"
        )
    olds, news = _by_arguments(old, options.targets), _by_arguments(new, options.targets)
    rows = []
    for key in {**olds, **news}:
        before, after = olds.get(key, {}), news.get(key, {})
        for title, old_id, new_id in match_ids(before, after, before, after):
            ours, theirs = before.get(old_id or ""), after.get(new_id or "")
            behaviour = _behaviour(old, new, ours, theirs, options.leniency)
            behaviour = replace(behaviour, announced=bool(ours and theirs) and old_id != new_id)
            costs = _costs(options, old, new, ours, theirs)
            rows.append(Pairing(title, old_id, new_id, behaviour, json.loads(key), costs))
    for target in options.targets:
        if not any(matches(name, target) for row in rows for name in (row.old_id, row.new_id) if name):
            raise UsageError(f"no environment matches {target} in either run")
    meta = comparison_meta(options, _side(old), _side(new), source="runs", finished=now(), machine=new.meta["machine"])
    return Comparison(None, meta, tuple(rows[: options.limit or None]))


def _by_arguments(run: Run, targets: tuple[str, ...]) -> dict[str, dict[str, Row]]:
    groups: dict[str, dict[str, Row]] = {}
    for row in run.rows:
        if targets and not any(matches(row.id, target) for target in targets):
            continue
        if groups.setdefault(row.key[2], {}).setdefault(row.id, row) is not row:
            raise UsageError(f"{run.folder} has {row.id} in several stacks, so it cannot be one side")
    return groups


def _side(run: Run) -> dict[str, Any]:
    stacks = run.meta["stacks"]
    packages = {
        name if len(stacks) == 1 else f"{name} in {stack['name']}": version
        for stack in stacks
        for name, version in stack["packages"].items()
    }
    python = ", ".join(sorted({stack["python"] for stack in stacks}))
    return {"name": run.folder.resolve().name, "runtime": run.meta["runtime"], "python": python, "packages": packages}


def _behaviour(old: Run, new: Run, ours: Row | None, theirs: Row | None, leniency: Leniency) -> Behaviour:
    if ours is None or theirs is None:
        return ADDED if theirs else REMOVED
    if theirs.failure and not ours.failure:
        return Behaviour(Change.BROKEN, theirs.failure)
    if ours.failure:
        is_fixed = not (theirs.failure or ours.not_run)
        return Behaviour(Change.FIXED if is_fixed else Change.INCONCLUSIVE, f"OLD failed: {ours.failure}")
    unsteadiness = _unsteadiness(ours, theirs)
    if unsteadiness.remainder is None:
        return unsteadiness.behaviour()
    if not (ours.replay.status and theirs.replay.status):
        return Behaviour(Change.INCONCLUSIVE, "one of the runs did not replay it")
    ignored = (*leniency.ignored, *ours.coverage.ignored, *theirs.coverage.ignored)
    tolerance = max(leniency.tolerance, ours.coverage.tolerance, theirs.coverage.tolerance)
    leniency = Leniency(ignored, tolerance, spans_versions=True)
    traces = load_trace(old.folder, ours.slug), load_trace(new.folder, theirs.slug)
    behaviour = unsteadiness.applied_to(_of_traces(ours, theirs, *traces, unsteadiness.remainder.added_to(leniency)))
    digests = tuple(content_key(*row.replay.digests.values()) for row in (ours, theirs))
    return replace(behaviour, digests=digests) if behaviour.verdict is Change.CHANGED else behaviour


def _unsteadiness(ours: Row, theirs: Row) -> Unsteadiness:
    """An audit that went on without some of the info has shown that the rest replays."""
    diverged = [row for row in (ours, theirs) if row.replay.status == "diverged"]
    old, new = (row.findings[0].detail if row in diverged else None for row in (ours, theirs))
    remainder = Remainder(tuple(dict.fromkeys((*ours.coverage.left_out, *theirs.coverage.left_out))))
    fields = [finding.field for row in diverged for finding in row.findings if finding.kind is Verdict.DIVERGED]
    is_confined = all(row.coverage.left_out for row in diverged) and all(map(is_info, fields))
    is_regression = bool(new) and (not old or (is_confined and remainder.left_out != ours.coverage.left_out))
    return Unsteadiness(remainder if is_confined and remainder.lacks_only_info else None, old, new, is_regression)


def _of_traces(ours: Row, theirs: Row, before: Trace | None, after: Trace | None, leniency: Leniency) -> Behaviour:
    digests_agree = bool(ours.replay.digests) and ours.replay.digests == theirs.replay.digests
    if before is None or after is None:
        old, new = ({"episode limit": str(row.description.max_episode_steps)} for row in (ours, theirs))
        before, after = Trace(old, []), Trace(new, [])
    count = len(protocol.SEEDS)
    stored = zip(before.trajectories[:count], after.trajectories[:count], strict=False)
    pairs = [(earlier, _as_far_as_alike(earlier, later)) for earlier, later in stored]
    scale = scale_of(before.trajectories)
    drifts = [] if digests_agree else [measure_drift(*pair, scale, leniency) for pair in pairs]
    found = _found_by_both(before.trajectories[count:], after.trajectories[count:]) if digests_agree else []
    drifts += [measure_drift(*pair, scale, leniency) for pair in found]
    behaviour = judge(drifts, before.declared, after.declared, leniency)
    if digests_agree and not any(drift.calls for drift in drifts):
        constant = ours.coverage.constant_fields
        if sum(later.complete for _, later in found) < len(before.trajectories[count:]):
            constant = tuple(constant_fields([*before.trajectories[:count], *(later for _, later in found)]))
        behaviour = replace(behaviour, seeds=ours.coverage.seeds, steps=ours.coverage.steps + behaviour.steps)
        return replace(behaviour, constant=constant, episodes_ended=ours.coverage.episodes_ended)
    if behaviour.verdict is Change.CHANGED:
        if (jump := real_change(drifts)) is not None and jump.sized.is_of_unkept_floats:
            detail = f"{behaviour.field} differs, and only its digests are stored; {_ADVICE}"
            return Behaviour(Change.INCONCLUSIVE, detail, unjudged=True)
        return replace(behaviour, became_constant=tuple(newly_constant(before.trajectories, after.trajectories)))
    is_whole = digests_agree or (bool(pairs) and all(trajectory.complete for pair in pairs for trajectory in pair))
    if needs_settling(behaviour, drifts):
        return not_shown(behaviour, f"stored runs cannot be played again; {_ADVICE}")
    if behaviour.verdict in (Change.SAME, Change.ROUNDING) and not is_whole:
        detail = f"the runs' actions or trajectories differ beyond what they store; {_ADVICE}"
        return replace(behaviour, verdict=Change.INCONCLUSIVE, detail=detail, unjudged=True)
    return behaviour


def _found_by_both(olds: Sequence[Trajectory], news: Sequence[Trajectory]) -> list[tuple[Trajectory, Trajectory]]:
    """Each play of OLD's search, with the one of NEW's that goes along with it for longest."""
    pairs = []
    for old in olds:
        alike = [_as_far_as_alike(old, new) for new in news if new.seed == old.seed]
        if alike:
            longest = max(alike, key=lambda new: new.steps)
            pairs.append((old, replace(longest, complete=longest.complete and longest.actions == old.actions)))
    return pairs


def _as_far_as_alike(old: Trajectory, new: Trajectory) -> Trajectory:
    """Each run drew its own actions. Outcomes can be compared only while those are the same."""
    for step, (ours, theirs) in enumerate(zip(old.actions, new.actions, strict=False)):
        if ours != theirs:
            outcomes = tuple(outcome for outcome in new.outcomes if outcome.step <= step)
            return Trajectory(new.seed, new.actions[:step], outcomes, complete=False)
    return new


def _costs(options: CompareOptions, old: Run, new: Run, ours: Row | None, theirs: Row | None) -> dict[str, Cost]:
    growth = unmeasured([GROWTH], "an audit does not measure it")
    if not options.measures_costs:
        return {**unmeasured(TIMES, "the perf phase was not asked for"), **growth}
    if ours is None or theirs is None:
        return {**unmeasured(TIMES, "only one run has it"), **growth}
    least_effect = options.least_effect / 100
    if _machine(old, ours) != _machine(new, theirs):
        costs = unmeasured(TIMES, "the runs were made on different machines")
    elif ours.runtime != theirs.runtime:
        costs = unmeasured(TIMES, "the runs have different runtimes")
    else:
        costs = {name: _cost(name, ours, theirs, least_effect) for name in TIMES}
    if ours.counts and theirs.counts:
        for name, timed in costs.items():
            costs[name] = _with_counts(timed, judge_counts(name, [ours.counts], [theirs.counts], least_effect))
    return {**costs, **growth}


def _with_counts(timed: Cost, counted: Counted) -> Cost:
    """Counts need no one machine. They can show a change, but no sameness, as nothing guards what they miss."""
    cost = replace(timed, instructions=counted)
    if timed.verdict.is_change or counted.ratio is None:
        return cost
    if counted.verdict is Trend.SAME:
        return replace(cost, unjudged=False, reason=f"the instructions are the same, but {timed.reason}")
    if not counted.verdict.is_change:
        return cost
    time = tuple(figure for figure in (timed.ratio, timed.low, timed.high) if figure is not None)
    found = Cost(counted.verdict, counted.ratio, counted.low, counted.high, old=timed.old, new=timed.new)
    return replace(found, decided_by=Evidence.INSTRUCTIONS, instructions=counted, time=time)


def _machine(run: Run, row: Row) -> object:
    """The one that timed this row."""
    name = next((measured.machine for measured in row.measurements.values() if measured.machine), None)
    machines = run.meta.get("machines", {})
    return machines.get(name, run.meta["machine"]) if len(machines) > 1 else run.meta["machine"]


def _cost(name: str, ours: Row, theirs: Row, least_effect: float) -> Cost:
    old, new = ours.measurements.get(name), theirs.measurements.get(name)
    if not (old and new and old.samples and new.samples and min(*old.samples, *new.samples) > 0):
        return Cost(reason="one of the runs did not measure it")
    low, high = min(new.samples) / max(old.samples), max(new.samples) / min(old.samples)
    bar = MACHINE_DRIFT * (1 + least_effect)
    if low > bar or high < 1 / bar:
        verdict, reason = Trend.SLOWER if low > bar else Trend.FASTER, ""
    else:
        verdict, reason = Trend.INCONCLUSIVE, f"the runs were not interleaved; {_ADVICE}"
    ratio = statistics.median(new.samples) / statistics.median(old.samples)
    cost = Cost(verdict, short(ratio), short(low), short(high), reason=reason, old=old, new=new)
    if verdict.is_change:
        return replace(cost, decided_by=Evidence.TIME)
    return replace(cost, unjudged=low > 1 + max(MOST_UNSEEN, least_effect))
