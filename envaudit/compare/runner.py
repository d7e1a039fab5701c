"""Compares two stacks from start to finish."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from envaudit.compare.behaviour import Examined, examine
from envaudit.compare.costs import Terms, measure, unmeasured
from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import Pair, pair_targets
from envaudit.compare.provenance import comparison_meta
from envaudit.compare.race import COSTS, GROWTH, TIMES, Entrant
from envaudit.core.text import now
from envaudit.core.threads import in_threads, together
from envaudit.running.listing import Listing, list_targets
from envaudit.running.progress import Progress
from envaudit.running.session import Session
from envaudit.running.settings import Settings
from envaudit.stacks.spec import StackSpec
from envaudit.store.comparison import Change, Comparison, Pairing
from envaudit.store.run import claim_folder, new_run_folder

_Options = TypeVar("_Options", bound=Settings)
NOT_YET = "the run has not measured it yet"


def compare_stacks(
    options: CompareOptions, old: StackSpec, new: StackSpec, out: Path | None, progress: Progress
) -> Comparison:
    with ExitStack() as cleanup:
        session = cleanup.enter_context(closing(Session(in_one_runtime(options, [old, new]), progress.say)))
        sides = open_sides(session, [old, new])
        meta = comparison_meta(options, *(side.describe() for side in sides), workers=session.pool.workers)
        pairs = pair_targets(session, *sides)
        folder = out or new_run_folder()
        cleanup.enter_context(claim_folder(folder)).truncate(0)
        session.log.keep_in(folder)
        return compare_pairs(session, options, pairs, meta, folder, progress)


def in_one_runtime(options: _Options, specs: Sequence[StackSpec]) -> _Options:
    """An interpreter never runs in Docker, and timings of two runtimes are never judged."""
    has_interpreter = any(spec.interpreter for spec in specs)
    return replace(options, runtime="venv") if has_interpreter and options.runtime == "auto" else options


def open_sides(session: Session[Settings], specs: Sequence[StackSpec]) -> list[Listing]:
    """An import of the user's that fails on only some sides is a result there. One that fails on all is a mistake."""

    def listed(spec: StackSpec) -> Listing:
        return list_targets(session, session.open(spec), session.options.targets, tolerant=True)

    sides = together([partial(listed, spec) for spec in specs])
    if any(
        all(any(p.startswith(f"{name} ") for p in side.problems) for side in sides) for name in session.options.imports
    ):
        list_targets(session, sides[-1].stack, session.options.targets)
    return sides


def compare_pairs(
    session: Session[Settings],
    options: CompareOptions,
    pairs: Sequence[Pair],
    meta: dict[str, Any],
    folder: Path | None,
    progress: Progress,
) -> Comparison:
    terms = Terms.of(options.least_effect, len(pairs), len(COSTS), options.budget)
    comparison, entrants = compare_untimed(session, options, pairs, Comparison(folder, meta, ()), progress)
    rows = list(comparison.rows)
    progress.begin("perf", len(entrants))
    for position, (old, new) in sorted(entrants.items()):
        costs = measure(session, old, new, TIMES, terms)
        rows[position] = row = replace(rows[position], costs={**rows[position].costs, **costs})
        replace(comparison, rows=tuple(rows)).save()
        progress.tick(row.id, ", ".join(f"{name.split('_')[0]} {cost.verdict}" for name, cost in costs.items()))
    comparison = Comparison(folder, {**comparison.meta, "finished": now()}, tuple(rows))
    comparison.save()
    return comparison


def compare_untimed(
    session: Session[Settings], options: CompareOptions, pairs: Sequence[Pair], empty: Comparison, progress: Progress
) -> tuple[Comparison, dict[int, tuple[Entrant, Entrant]]]:
    """All that may share the machine: behaviour and memory growth. Also gives what can be timed, by position."""
    terms = Terms.of(options.least_effect, len(pairs), len(COSTS), options.budget)
    entrants: dict[int, tuple[Entrant, Entrant]] = {}

    def row_at(position: int) -> Pairing:
        pair = pairs[position]
        examined = examine_pair(session, pair)
        reason = reason_not_to_measure(options, pair, examined)
        costs = unmeasured(COSTS, reason or NOT_YET)
        if reason is None and pair.old and pair.new and examined.play:
            entrants[position] = old, new = Entrant(pair.old, examined.play), Entrant(pair.new, examined.play)
            costs.update(measure(session, old, new, [GROWTH], terms))
        return replace(pair.row(examined.behaviour), costs=costs)

    comparison, rows = replace(empty, meta={**empty.meta, "planned": len(pairs)}), {}
    comparison.save()
    progress.begin("behaviour", len(pairs))
    for position, row in in_threads([partial(row_at, n) for n in range(len(pairs))], session.pool.workers + 1):
        rows[position] = row
        comparison = replace(comparison, rows=tuple(rows[n] for n in sorted(rows)))
        comparison.save()
        progress.tick(row.id, row.behaviour.verdict, row.fails)
    return comparison, entrants


def examine_pair(session: Session[Settings], pair: Pair) -> Examined:
    return examine(session, pair.old, pair.new) if pair.old and pair.new else Examined(pair.lone_behaviour)


def reason_not_to_measure(options: CompareOptions, pair: Pair, examined: Examined) -> str | None:
    if not options.measures_costs:
        return "the perf phase was not asked for"
    if not (pair.old and pair.new and examined.play) or examined.behaviour.verdict is Change.BROKEN:
        return "the two sides cannot play the same actions"
    if pair.old.stack.runtime != pair.new.stack.runtime:
        return "the two sides have different runtimes"
    return None
