"""Runs an audit from start to finish, saving each row as it arrives."""

import platform
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from envaudit import __version__
from envaudit.audit.behaviour import Behaviour
from envaudit.audit.costs import reason_not_to_time, timed, untimed
from envaudit.audit.options import Options
from envaudit.audit.resuming import kept_rows
from envaudit.audit.waivers import Waiver, stale_waivers, waived
from envaudit.core import protocol
from envaudit.core.results import Row
from envaudit.core.text import now
from envaudit.running.archive import Answer
from envaudit.running.executors import machines_of, open_session
from envaudit.running.own_code import code_by_name, code_of
from envaudit.running.plan import make_plan
from envaudit.running.progress import Progress
from envaudit.running.session import Session, Subject
from envaudit.running.shards import Shard
from envaudit.running.warming import warmed
from envaudit.store.run import Run, load_run, new_run_folder
from envaudit.store.writer import RunWriter

_SUBJECTS_A_WORKER = 3
"""Subjects in flight for each worker, so that a core has other work while a parent is busy."""


class Listener(Progress):
    """Hears of an audit's rows as well."""

    def advance(self, row: Row) -> None:
        """A row of the current pass is done, and on disk."""

    def stored(self, row: Row) -> None:
        """The run has this row, in place of any earlier one of its target."""

    def saved(self, run: Run) -> None:
        """`results.json` has changed."""

    def finished(self, run: Run) -> None:
        """The run is complete."""


def run_audit(options: Options, out: Path | None, resume: bool, listener: Listener) -> Run:
    """The rows of the result are read from the disk as they are asked for."""
    started, waivers, phases = now(), list(map(Waiver.of, options.waivers)), options.planned_phases
    with ExitStack() as cleanup:
        session = cleanup.enter_context(closing(open_session(options, listener.say, "replay" in phases)))
        meta, subjects = _planned(session, started)
        writer = cleanup.enter_context(closing(RunWriter(out or new_run_folder())))
        _begin(writer, session, meta, _resumed(writer.folder, meta, subjects, listener) if resume else {}, listener)

        def keep(position: int, row: Row, files: Mapping[str, bytes]) -> None:
            row = waived(row, waivers)
            is_saved = writer.put(position, row, files)
            listener.stored(row)
            if is_saved:
                listener.saved(writer.run)
            listener.advance(row)

        subjects, folder = warmed(session, subjects), writer.folder.resolve()
        pending = sorted(set(range(len(subjects))) - set(writer.rows.positions))
        listener.begin("audit", len(pending))
        tasks = ((subjects[position], folder) for position in pending)
        for index, (row, files) in session.spread(_first_pass, tasks, lambda workers: workers * _SUBJECTS_A_WORKER):
            keep(pending[index], row, files)

        rows = zip(writer.rows.positions, writer.rows, strict=True)
        due = [position for position, row in rows if "perf" not in row.phases and not reason_not_to_time(row, phases)]
        listener.begin("perf", len(due))
        for index, row in session.in_turn(timed, ((subjects[position], writer.rows.at(position)) for position in due)):
            keep(due[index], row, {})

        meta.update(finished=now(), cpu_seconds=session.cpu_seconds())
        meta.update(stale_waivers=[] if options.shard else stale_waivers(waivers, writer.rows))
        writer.finish()
        listener.finished(writer.run)
        return writer.run


def _first_pass(session: Session[Options], subject: Subject, folder: Path) -> tuple[Row, dict[str, bytes]]:
    def find() -> Answer:
        behaviour = Behaviour(session, subject, folder)
        return Answer(behaviour.audit().to_json(), behaviour.files)

    phases = session.options.planned_phases
    answer = session.answer([subject], ["audit", [p for p in phases if p != "perf"], session.options.waivers], find)
    row = replace(Row.from_json(answer.facts), reused=answer.reused)
    return untimed(row, reason_not_to_time(row, phases) or "the run has not timed it yet"), answer.files


def _resumed(folder: Path, meta: dict[str, Any], subjects: list[Subject], listener: Listener) -> dict[int, Row]:
    earlier = load_run(folder)
    rows = kept_rows(earlier, meta, subjects)
    machines = {**earlier.meta.get("machines", {}), **meta["machines"]}
    meta.update(started=earlier.meta["started"], resumed=meta["started"], machines=machines)
    listener.say(f"Resuming {folder}: {len(rows)} of {len(subjects)} rows are there")
    return rows


def _begin(
    writer: RunWriter, session: Session[Options], meta: dict[str, Any], kept: dict[int, Row], listener: Listener
) -> None:
    waivers = list(map(Waiver.of, session.options.waivers))
    writer.begin(meta, asdict(session.options), {position: waived(row, waivers) for position, row in kept.items()})
    session.log.keep_in(writer.folder)
    for row in writer.rows:
        listener.stored(row)
    listener.saved(writer.run)


def _planned(session: Session[Options], started: str) -> tuple[dict[str, Any], list[Subject]]:
    plan, shard = make_plan(session), Shard.of(session.options.shard)
    stacks, subjects = plan.describe_stacks(), shard.dealt(plan.subjects)
    meta = {
        "envaudit": __version__,
        "started": started,
        "finished": None,
        "planned": len(subjects),
        "problems": plan.problems,
        "stale_waivers": [],
        "python": platform.python_version(),
        "runtime": "+".join(sorted({stack["runtime"] for stack in stacks})),
        "workers": session.workers,
        **machines_of(session),
        "protocol": _protocol(session.options),
        "stacks": stacks,
    }
    specs = [listing.stack.spec for listing in plan.listings]
    if code := code_by_name(session.options, specs):
        meta["code"] = code
    if session.options.shard:
        meta["shard"] = shard.describe([(s.stack.spec.name, s.target.id, s.target.kwargs) for s in plan.subjects])
        meta["shard"]["code"] = code_of(session.options, specs)
    return meta, subjects


def _protocol(options: Options) -> dict[str, Any]:
    return {
        "version": protocol.VERSION,
        "phases": list(options.planned_phases),
        "seeds": list(protocol.SEEDS),
        "replay_steps": protocol.REPLAY_STEPS,
        "hash_seed_pairs": [list(pair) for pair in protocol.HASH_SEED_PAIRS.values()],
        "spot_hash_seeds": list(protocol.SPOT_HASH_SEEDS),
        "timing_processes": len(protocol.TIMING_HASH_SEEDS),
        "clock_shift_seconds": protocol.CLOCK_SHIFT_SECONDS,
        "budget_seconds": options.budget,
        "policy": options.policy,
        "ignored": list(options.leniency.ignored),
        "tolerance": options.tolerance,
        "timeout_seconds": options.timeout,
        "memory_mb": options.memory_mb,
    }
