"""Runs an audit from start to finish, saving each row as it arrives."""

import platform
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from envaudit import __version__
from envaudit.audit.checks.perf import reason_not_to_time, timed, untimed
from envaudit.audit.one_target import TargetAudit
from envaudit.audit.options import Options
from envaudit.audit.results import Run, load_run
from envaudit.audit.resuming import UNDIAGNOSED, kept_rows
from envaudit.audit.rows import Row
from envaudit.audit.waivers import Waiver, stale_waivers, waived
from envaudit.audit.writer import RunWriter
from envaudit.core import protocol
from envaudit.core.codec import from_json, to_json
from envaudit.core.secrets import revealed
from envaudit.core.text import now
from envaudit.core.threads import aside
from envaudit.runs.claim import claim
from envaudit.runs.conditions.checking import installed_code, shard_digest
from envaudit.runs.conditions.inputs import Code
from envaudit.runs.folder import AUDIT_FILES
from envaudit.runs.plan import make_plan, warmed
from envaudit.runs.progress import Progress
from envaudit.runs.reuse import Answer
from envaudit.runs.session import Session, Subject, machines_of, open_session
from envaudit.runs.shards import Shard

_NOT_YET = "the run has not timed it yet"
_SUBJECTS_A_WORKER = 3
"""Subjects in flight for each worker, so that a core has other work while a parent is busy."""


class Listener(Progress):
    """Hears of an audit's rows as well."""

    def advance(self, row: Row) -> None:
        """A row of the current pass is done, and on disk."""

    def found(self, row: Row) -> None:
        """A row has its first finding, which is on disk. Its diagnosis is about to start."""
        self.say(f"{row.id}  {row.verdict.value}; looking for the cause")

    def stored(self, row: Row) -> None:
        """The run has this row, in place of any earlier one of its target."""

    def saved(self, run: Run) -> None:
        """`results.json` has changed."""

    def finished(self, run: Run) -> None:
        """The run is complete."""


class _Rows:
    """Saves rows, and tells the listener of them."""

    def __init__(self, writer: RunWriter, session: Session[Options], listener: Listener) -> None:
        self._writer, self._session, self._listener = writer, session, listener
        self._waivers = list(map(Waiver.of, session.options.waivers))

    def keep_undiagnosed(self, position: int, row: Row) -> None:
        row, undiagnosed = waived(row, self._waivers), self._writer.meta[UNDIAGNOSED]
        is_first = row.slug not in undiagnosed
        if is_first:
            undiagnosed.append(row.slug)
            self._writer.save()  # the mark is on the disk before the row
        self._put(position, untimed(row, _NOT_YET), {}, must_save=True)
        if is_first:
            self._listener.found(row)

    def keep(self, position: int, row: Row, files: Mapping[str, bytes]) -> None:
        row, meta = waived(row, self._waivers), self._writer.meta
        code = to_json(from_json(Code, meta).with_inputs(self._session.inputs))
        if any(meta[key] != value for key, value in code.items()):
            meta.update(code)
            self._writer.save()  # no row is on the disk before the files that it rests on
        was_undiagnosed = row.slug in meta[UNDIAGNOSED]
        if was_undiagnosed:
            meta[UNDIAGNOSED].remove(row.slug)
        self._put(position, row, files, must_save=was_undiagnosed)
        self._listener.advance(row)

    def _put(self, position: int, row: Row, files: Mapping[str, bytes], must_save: bool) -> None:
        is_saved = self._writer.put(position, row, files)
        if must_save and not is_saved:
            self._writer.save()
        self._listener.stored(row)
        if is_saved or must_save:
            self._listener.saved(self._writer.run)


def run_audit(options: Options, out: Path | None, resume: bool, listener: Listener) -> Run:
    """The rows of the result are read from the disk as they are asked for."""
    started, waivers, phases = now(), list(map(Waiver.of, options.waivers)), options.planned_phases
    revealed(options.kwargs)  # a secret that the caller must give again is asked for before anything is changed
    with ExitStack() as cleanup:
        held = cleanup.enter_context(claim(out, AUDIT_FILES))
        session = cleanup.enter_context(closing(open_session(options, listener.say, "replay" in phases)))
        meta, subjects = _planned(session, started)
        writer = cleanup.enter_context(closing(RunWriter(held.folder)))
        kept = _resumed(session, writer.folder, meta, subjects, listener) if resume else {}
        pending = [position for position in range(len(subjects)) if position not in kept]
        writer.require_room({subjects[position].slug for position in pending})
        _begin(writer, session, meta, kept, listener)

        saver = _Rows(writer, session, listener)
        listener.begin("audit", len(pending))
        _audit_all(session, {position: subjects[position] for position in pending}, writer.folder.resolve(), saver)

        rows = zip(writer.rows.positions, writer.rows, strict=True)
        due = [position for position, row in rows if "perf" not in row.phases and not reason_not_to_time(row, phases)]
        listener.begin("perf", len(due))
        for index, row in session.in_turn(timed, ((subjects[position], writer.rows.at(position)) for position in due)):
            saver.keep(due[index], row, {})

        del meta[UNDIAGNOSED]
        meta.update(finished=now(), cpu_seconds=session.cpu_seconds())
        meta.update(stale_waivers=[] if options.shard else stale_waivers(waivers, writer.rows))
        writer.finish()
        listener.finished(writer.run)
        return writer.run


def _audit_all(session: Session[Options], subjects: Mapping[int, Subject], folder: Path, saver: _Rows) -> None:
    """While it waits for the next finished row, it saves those that tasks tell of before a diagnosis."""
    positions, awaited = list(subjects), {subject.slug: position for position, subject in subjects.items()}
    tasks = ((subject, folder) for subject in subjects.values())
    finished = session.spread(_first_pass, tasks, lambda workers: workers * _SUBJECTS_A_WORKER)
    told: SimpleQueue[Row | None] = SimpleQueue()
    session.hear = told.put
    for _ in subjects:
        upcoming = aside(lambda: next(finished))
        upcoming.add_done_callback(lambda _: told.put(None))
        while (undiagnosed := told.get()) is not None:
            if undiagnosed.slug in awaited:  # from another node it may come later than the finished row
                saver.keep_undiagnosed(awaited[undiagnosed.slug], undiagnosed)
        index, (row, files) = upcoming.result()
        awaited.pop(row.slug, None)
        saver.keep(positions[index], row, files)


def _first_pass(session: Session[Options], subject: Subject, folder: Path) -> tuple[Row, dict[str, bytes]]:
    def find() -> Answer:
        target = TargetAudit(session, subject, folder, session.tell)
        return Answer(to_json(target.audit()), target.files)

    phases = session.options.planned_phases
    question = ["audit", [phase for phase in phases if phase != "perf"], session.options.waivers]
    answer = session.answer([subject], question, find)
    row = replace(from_json(Row, answer.facts), reused=answer.reused)
    return untimed(row, reason_not_to_time(row, phases) or _NOT_YET), answer.files


def _resumed(
    session: Session[Options], folder: Path, meta: dict[str, Any], subjects: list[Subject], listener: Listener
) -> dict[int, Row]:
    earlier = load_run(folder)
    rows = kept_rows(session, earlier, meta, subjects)
    machines = {**earlier.meta.get("machines", {}), **meta["machines"]}
    meta.update(started=earlier.meta["started"], resumed=meta["started"], machines=machines)
    listener.say(f"Resuming {folder}: {len(rows)} of {len(subjects)} rows are there")
    return rows


def _begin(
    writer: RunWriter, session: Session[Options], meta: dict[str, Any], kept: dict[int, Row], listener: Listener
) -> None:
    waivers = list(map(Waiver.of, session.options.waivers))
    meta.update(to_json(from_json(Code, meta).with_inputs(session.inputs)))
    writer.begin(meta, asdict(session.options), {position: waived(row, waivers) for position, row in kept.items()})
    session.log.keep_in(writer.folder)
    for row in writer.rows:
        listener.stored(row)
    listener.saved(writer.run)


def _planned(session: Session[Options], started: str) -> tuple[dict[str, Any], list[Subject]]:
    plan, shard = make_plan(session), Shard.of(session.options.shard)
    # A shard tries the imports of all shards, so that a merge sees whether they had the same code.
    stacks, subjects = plan.describe_stacks(), shard.dealt(warmed(session, plan.subjects))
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
        **to_json(installed_code(session, list(dict.fromkeys(subject.stack for subject in plan.subjects)))),
        UNDIAGNOSED: [],
    }
    if session.options.shard:
        meta["shard"] = shard.describe([(s.stack.spec.name, s.target.id, s.target.kwargs) for s in plan.subjects])
        meta["shard"]["code"] = shard_digest(session.options, [listing.stack.spec for listing in plan.listings])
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
