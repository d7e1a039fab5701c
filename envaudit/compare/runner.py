"""Compares two stacks from start to finish, and joins the shards of such a comparison."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from envaudit.compare.accepted import load_accepted
from envaudit.compare.behaviour import Examined, examine
from envaudit.compare.blaming import with_causes
from envaudit.compare.costs.measuring import COSTS, AllCounted, Terms, count_both, measure, measure_growth, unmeasured
from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import Pair, pair_targets
from envaudit.compare.results import Behaviour, Comparison, Cost, Pairing, comparison_meta
from envaudit.core.codec import from_json, to_json
from envaudit.core.measurement import GROWTH, STEP, TIMES
from envaudit.core.text import now
from envaudit.core.threads import together
from envaudit.runs.claim import Claim, claim
from envaudit.runs.conditions.checking import installed_code, shard_digest
from envaudit.runs.conditions.inputs import Code
from envaudit.runs.costs.timing import Workload
from envaudit.runs.folder import COMPARISON_FILES, JUNIT, MARKDOWN
from envaudit.runs.plan import Listing, list_targets
from envaudit.runs.progress import Progress
from envaudit.runs.reuse import Answer
from envaudit.runs.session import Session, Subject, machines_of, open_session
from envaudit.runs.settings import Settings
from envaudit.runs.shards import Shard
from envaudit.stacks.spec import StackSpec, with_one_python
from envaudit.trajectory.play import Play, pack_plays, unpack_plays

_Options = TypeVar("_Options", bound=Settings)
NOT_YET = "the run has not measured it yet"


def compare_stacks(
    options: CompareOptions,
    old: StackSpec,
    new: StackSpec,
    out: Path | None,
    progress: Progress,
    kept: tuple[Pairing, ...] = (),
) -> Comparison:
    """`kept` are the rows of an interrupted comparison of the same stacks, with the same options."""
    accepted = load_accepted(options.accepted)  # a mistake in that file is reported before the work
    with claim(out, COMPARISON_FILES) as held:
        comparison = accepted.applied_to(_measured(options, old, new, held, progress, kept))
        comparison.save()
        return with_causes(comparison, options, old, new, progress)


def _measured(
    options: CompareOptions, old: StackSpec, new: StackSpec, held: Claim, progress: Progress, kept: tuple[Pairing, ...]
) -> Comparison:
    with open_session(in_one_runtime(options, [old, new]), progress.say) as session:
        sides = open_sides(session, [old, new])
        about = {"workers": session.workers, **machines_of(session)}
        meta = comparison_meta(options, *(side.describe() for side in sides), **about)
        pairs, shard = pair_targets(session, *sides), Shard.of(options.shard)
        if options.shard:
            meta["shard"] = shard.describe([(pair.id, pair.kwargs) for pair in pairs])
            meta["shard"]["code"] = shard_digest(options, [old, new])
            meta.update(to_json(installed_code(session, [side.stack for side in sides])))
        held.remove(JUNIT, MARKDOWN)  # an earlier run's must not pass for those of an unfinished one
        held.keep_log(session.log, anew=True)
        return compare_pairs(session, options, shard.dealt(pairs), Comparison(held.folder, meta, kept), progress)


def in_one_runtime(options: _Options, specs: Sequence[StackSpec]) -> _Options:
    """An interpreter never runs in Docker, and timings of two runtimes are never judged."""
    has_interpreter = any(spec.interpreter for spec in specs)
    return replace(options, runtime="venv") if has_interpreter and options.runtime == "auto" else options


def open_sides(session: Session[Settings], specs: Sequence[StackSpec]) -> list[Listing]:
    """An import of the user's that fails on only some sides is a result there. One that fails on all is a mistake."""

    def listed(spec: StackSpec) -> Listing:
        return list_targets(session, session.open(spec), session.options.targets, tolerant=True)

    sides = together([partial(listed, spec) for spec in with_one_python(specs)])
    for name in session.options.imports:
        if all(any(problem.module == name for problem in side.problems) for side in sides):
            list_targets(session, sides[-1].stack, session.options.targets)  # raises
    return sides


def compare_pairs(
    session: Session[Settings], options: CompareOptions, pairs: Sequence[Pair], start: Comparison, progress: Progress
) -> Comparison:
    comparison, plays = compare_untimed(session, options, pairs, start, progress)
    rows, due, terms = list(comparison.rows), sorted(plays), _terms(options, pairs, start.meta)
    progress.begin("perf", len(due))
    tasks = (
        (pairs[position].old, pairs[position].new, plays[position], counted_of(rows[position]), terms)
        for position in due
    )
    for index, costs in session.in_turn(_timed, tasks):
        position = due[index]
        rows[position] = row = replace(rows[position], costs={**rows[position].costs, **costs})
        replace(comparison, rows=tuple(rows)).save()
        progress.tick(row.id, ", ".join(f"{name.split('_')[0]} {cost.verdict}" for name, cost in costs.items()))
    meta = {**comparison.meta, "finished": now()}
    if "installed" in meta:
        meta.update(to_json(from_json(Code, meta).with_inputs(session.inputs)))
    comparison = Comparison(start.folder, meta, tuple(rows))
    comparison.save()
    return comparison


def compare_untimed(
    session: Session[Settings], options: CompareOptions, pairs: Sequence[Pair], start: Comparison, progress: Progress
) -> tuple[Comparison, dict[int, Play]]:
    """All that may share the machine: behaviour, counts and memory growth. Also gives the actions of what can be timed.

    The rows of `start` stay, after the others if no pair has them. Those that are still to be timed are played again,
    for their actions.
    """
    earlier = {row_key(row): row for row in start.rows}
    rows = {position: earlier.pop(row_key(pair)) for position, pair in enumerate(pairs) if row_key(pair) in earlier}
    rows.update(enumerate(earlier.values(), len(pairs)))
    due = [index for index in range(len(pairs)) if index not in rows or rows[index].costs[STEP].reason == NOT_YET]
    comparison = Comparison(start.folder, {**start.meta, "planned": len(pairs) + len(earlier)}, tuple(rows.values()))
    terms = _terms(options, pairs, start.meta) if options.measures_costs else None
    plays = {}
    comparison.save()
    progress.begin("behaviour", len(due))
    due_pairs = [pairs[position] for position in due]
    tasks = ((pair.old, pair.new, replace(pair, old=None, new=None), terms) for pair in due_pairs)
    for index, (row, play) in session.spread(_untimed, tasks, lambda workers: workers + 1):
        position = due[index]
        rows[position] = row
        if play:
            plays[position] = play
        comparison = replace(comparison, rows=tuple(row for _, row in sorted(rows.items())))
        comparison.save()
        progress.tick(row.id, row.behaviour.verdict, row.fails)
    return comparison, plays


def row_key(row: Pair | Pairing) -> str:
    return json.dumps([row.id, row.kwargs], sort_keys=True)


def _terms(options: CompareOptions, pairs: Sequence[Pair], meta: dict[str, Any]) -> Terms:
    """A shard allows for every cost of the whole run."""
    environments = meta["shard"]["of"] if "shard" in meta else len(pairs)
    return Terms.of(options.least_effect, environments, len(COSTS), options.budget)


def _untimed(
    session: Session[Settings], old: Subject | None, new: Subject | None, pair: Pair, terms: Terms | None
) -> tuple[Pairing, Play | None]:
    """The subjects come apart from their pair, as only so are they sent to a cluster. Without `terms`, no costs."""
    pair = replace(pair, old=old, new=new)
    examined, reused = _reused_or_examined(session, old, new) if old and new else (Examined(pair.lone_behaviour), None)
    row, play = replace(pair.row(examined.behaviour), reused=reused), examined.play
    if terms is None:
        reason = "the perf phase was not asked for"
    elif not (old and new and play):
        reason = "the two sides cannot play the same actions"
    elif old.stack.runtime != new.stack.runtime:
        reason = "the two sides have different runtimes"
    else:
        sides = Workload(old, play), Workload(new, play)
        counted = count_both(session, *sides, terms.least_effect)
        costs = {name: Cost(reason=NOT_YET, instructions=counted[name]) for name in TIMES}
        return replace(row, costs={**costs, GROWTH: measure_growth(session, *sides, terms)}), play
    return replace(row, costs=unmeasured(COSTS, reason)), None


def _reused_or_examined(session: Session[Settings], old: Subject, new: Subject) -> tuple[Examined, str | None]:
    def find() -> Answer:
        examined = examine(session, old, new)
        return Answer(to_json(examined.behaviour), {"plays": pack_plays(filter(None, [examined.play]))})

    answer = session.answer([old, new], "compare", find)
    return Examined(from_json(Behaviour, answer.facts), *unpack_plays(answer.files["plays"])), answer.reused


def counted_of(row: Pairing) -> AllCounted:
    return {name: row.costs[name].instructions for name in TIMES}


def _timed(
    session: Session[Settings], old: Subject, new: Subject, play: Play, counted: AllCounted, terms: Terms
) -> dict[str, Cost]:
    return measure(session, Workload(old, play), Workload(new, play), counted, terms)
