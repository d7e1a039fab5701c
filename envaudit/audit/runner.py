"""Runs an audit from start to finish, saving each row as it arrives, or carries an interrupted one on."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from envaudit import __version__
from envaudit.audit.checks.perf import first_play, prepared, reason_not_to_time, timed, untimed
from envaudit.audit.one_target import TargetAudit
from envaudit.audit.options import Options, stale_waivers
from envaudit.audit.results import Run, load_run, load_trace
from envaudit.audit.rows import Row, row_key
from envaudit.audit.writer import Listener, RunWriter
from envaudit.core import protocol
from envaudit.core.codec import from_json, to_json
from envaudit.core.errors import UsageError
from envaudit.core.secrets import concealed, revealed
from envaudit.core.text import now
from envaudit.core.threads import aside
from envaudit.runs.claim import claim
from envaudit.runs.conditions import checking
from envaudit.runs.conditions.inputs import Code, differing
from envaudit.runs.costs.counting import start_counter
from envaudit.runs.folder import AUDIT_FILES
from envaudit.runs.plan import make_plan, warmed
from envaudit.runs.reuse import Answer
from envaudit.runs.session import Session, Subject, machines_of, open_session
from envaudit.runs.shards import Shard

_NOT_YET = "the run has not timed it yet"
_SUBJECTS_A_WORKER = 3
"""Subjects in flight for each worker, so that a core has other work while a parent is busy."""
_TIMED_AT_ONCE = 64
"""So many are counted side by side and then timed in turn. Their actions are in memory meanwhile."""
_UNDIAGNOSED = "undiagnosed"
"""In `meta`, the slugs of the rows that were saved before their diagnosis and are not finished."""


def run_audit(options: Options, out: Path | None, resume: bool, listener: Listener) -> Run:
    """The rows of the result are read from the disk as they are asked for."""
    started, waivers, phases = now(), options.read_waivers, options.planned_phases
    revealed(options.kwargs)  # a secret that the caller must give again is asked for before anything is changed
    with claim(out, AUDIT_FILES) as held, ExitStack() as cleanup:
        session = cleanup.enter_context(open_session(options, listener.say, "replay" in phases))
        meta, subjects = _planned(session, started)
        writer = cleanup.enter_context(closing(RunWriter(held, listener)))
        kept = _resumed(session, load_run(held.folder), meta, subjects) if resume else {}
        if resume:
            listener.say(f"Resuming {held.folder}: {len(kept)} of {len(subjects)} rows are there")
        pending = {position: subject for position, subject in enumerate(subjects) if position not in kept}
        writer.require_room({subject.slug for subject in pending.values()})
        _add_inputs(session, meta)
        held.keep_log(session.log, anew=not kept)
        writer.begin(meta, asdict(options), {position: options.judged(row) for position, row in kept.items()})

        listener.begin("audit", len(pending))
        _audit_all(session, pending, held.folder.resolve(), writer)

        rows = zip(writer.rows.positions, writer.rows, strict=True)
        due = [position for position, row in rows if "perf" not in row.phases and not reason_not_to_time(row, phases)]
        listener.begin("perf", len(due))
        for start in range(0, len(due), _TIMED_AT_ONCE):
            batch = {position: subjects[position] for position in due[start:][:_TIMED_AT_ONCE]}
            _time_all(session, batch, held.folder, writer)

        del meta[_UNDIAGNOSED]
        meta.update(finished=now(), cpu_seconds=session.cpu_seconds())
        meta.update(stale_waivers=[] if options.shard else stale_waivers(waivers, writer.rows))
        return writer.finish()


def _audit_all(session: Session[Options], subjects: Mapping[int, Subject], folder: Path, writer: RunWriter) -> None:
    """While it waits for the next finished row, it saves those that tasks tell of before a diagnosis."""
    positions, awaited = list(subjects), {subject.slug: position for position, subject in subjects.items()}
    has_idle_cores = session.options.executor == "local" and session.workers >= max(2, len(subjects))
    tasks = ((subject, folder, has_idle_cores) for subject in subjects.values())
    finished = session.spread(_first_pass, tasks, lambda workers: workers * _SUBJECTS_A_WORKER)
    told: SimpleQueue[Row | None] = SimpleQueue()
    session.hear = told.put
    for _ in subjects:
        upcoming = aside(lambda: next(finished))
        upcoming.add_done_callback(lambda _: told.put(None))
        while (undiagnosed := told.get()) is not None:
            if undiagnosed.slug in awaited:  # from another node it may come later than the finished row
                _keep_undiagnosed(writer, awaited[undiagnosed.slug], session.options.judged(undiagnosed))
        index, (row, files) = upcoming.result()
        awaited.pop(row.slug, None)
        _keep(session, writer, positions[index], row, files)


def _time_all(session: Session[Options], subjects: Mapping[int, Subject], folder: Path, writer: RunWriter) -> None:
    known = ((subject, first_play(load_trace(folder, subject.slug))) for subject in subjects.values())
    ready = dict(session.spread(prepared, known, lambda workers: workers + 1))
    session.settle()
    positions = list(subjects)
    tasks = ((subjects[position], writer.rows.at(position), ready[index]) for index, position in enumerate(positions))
    for index, row in session.in_turn(timed, tasks):
        _keep(session, writer, positions[index], row, {})


def _keep_undiagnosed(writer: RunWriter, position: int, row: Row) -> None:
    is_first = row.slug not in writer.meta[_UNDIAGNOSED]
    if is_first:
        writer.meta[_UNDIAGNOSED].append(row.slug)
        writer.save()  # the mark is on the disk before the row
    writer.put(position, untimed(row, _NOT_YET), {}, must_save=True)
    if is_first:
        writer.listener.found(row)


def _keep(session: Session[Options], writer: RunWriter, position: int, row: Row, files: Mapping[str, bytes]) -> None:
    row = session.options.judged(row)
    if _add_inputs(session, writer.meta):
        writer.save()  # no row is on the disk before the files that it rests on
    was_undiagnosed = row.slug in writer.meta[_UNDIAGNOSED]
    if was_undiagnosed:
        writer.meta[_UNDIAGNOSED].remove(row.slug)
    writer.put(position, row, files, must_save=was_undiagnosed)
    writer.listener.advance(row)


def _add_inputs(session: Session[Options], meta: dict[str, Any]) -> bool:
    """Returns whether the session has read a file that `meta` lacked."""
    code = to_json(from_json(Code, meta).with_inputs(session.inputs))
    is_new = any(meta.get(key) != value for key, value in code.items())
    meta.update(code)
    return is_new


def _first_pass(
    session: Session[Options], subject: Subject, folder: Path, has_idle_cores: bool
) -> tuple[Row, dict[str, bytes]]:
    def start_parents() -> None:
        if "perf" in phases:
            start_counter(session, subject)
        for hash_seed in protocol.HASH_SEEDS[2:] if "replay" in phases else ():
            session.warm(subject, hash_seed)

    def find() -> Answer:
        if has_idle_cores:
            session.ahead(start_parents)
        target = TargetAudit(session, subject, folder)
        return Answer(to_json(target.audit()), target.files)

    phases = session.options.planned_phases
    question = ["audit", [phase for phase in phases if phase != "perf"], session.options.waivers]
    answer = session.answer([subject], question, find)
    row = replace(from_json(Row, answer.facts), reused=answer.reused)
    return untimed(row, reason_not_to_time(row, phases) or _NOT_YET), answer.files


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
        "fail_on": list(session.options.fail_on),
        "python": platform.python_version(),
        "runtime": "+".join(sorted({stack["runtime"] for stack in stacks})),
        "workers": session.workers,
        **machines_of(session),
        "protocol": _protocol(session.options),
        "stacks": stacks,
        **to_json(checking.installed_code(session, list(dict.fromkeys(subject.stack for subject in plan.subjects)))),
        _UNDIAGNOSED: [],
    }
    if session.options.shard:
        meta["shard"] = shard.describe([(s.stack.spec.name, s.target.id, s.target.kwargs) for s in plan.subjects])
        meta["shard"]["code"] = checking.shard_digest(session.options, [found.stack.spec for found in plan.listings])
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
        "reset_options": list(options.reset_options),
        "seed_with": options.seed_with,
        "actions": list(options.actions),
        "ignored": list(options.leniency.ignored),
        "tolerance": options.tolerance,
        "timeout_seconds": options.timeout,
        "memory_mb": options.memory_mb,
    }


def _resumed(session: Session[Options], earlier: Run, meta: dict[str, Any], subjects: list[Subject]) -> dict[int, Row]:
    """The finished rows, by position. Rows of different packages, code, data, protocols or machines never mix.

    What they rest on joins the session's inputs.
    """
    before, after = _terms(earlier.meta), _terms(meta)
    shared = [name for name in differing(before, after) if name in before and name in after]
    changed = [f"{name} was {before[name]}, is {after[name]}" for name in shared]
    rows = [row for row in earlier.rows if row.slug not in earlier.meta.get(_UNDIAGNOSED, ())]
    code = from_json(Code, earlier.meta) if rows else Code()
    if "installed" not in earlier.meta:
        code, projects = _of_version_0_1(code, subjects)
        changed += projects
    changed += [f"{name} was edited" for name in checking.changes(session, code, from_json(Code, meta))]
    positions = {row_key(s.stack.spec.name, s.target.id, s.target.kwargs): index for index, s in enumerate(subjects)}
    changed += [f"{row.id} in {row.stack} is no longer among the targets" for row in rows if row.key not in positions]
    if changed:
        raise UsageError(f"{earlier.folder} cannot be resumed: {'; '.join(changed[:4])}. Start a new run instead")
    session.add_inputs(code.inputs()[0])
    machines = {**earlier.meta.get("machines", {}), **meta["machines"]}
    meta.update(started=earlier.meta["started"], resumed=meta["started"], machines=machines)
    return {positions[row.key]: replace(row, kwargs=concealed(row.kwargs)) for row in rows}


def _terms(meta: dict[str, Any]) -> dict[str, Any]:
    about = {"cpu": meta["machine"]["cpu"], "the shard": meta.get("shard")}
    return {**about, **meta["protocol"], **checking.stack_terms(meta["stacks"])}


def _of_version_0_1(code: Code, subjects: Sequence[Subject]) -> tuple[Code, list[str]]:
    """It gave a project by a digest of its Python, among the files. Also returns the projects that have changed."""
    files, changed = dict(code.files), []
    for spec in {subject.stack.spec for subject in subjects}:
        name = f"the project {spec.name}"
        if name in files and files.pop(name) != checking.project_digest(spec, (".py",)):
            changed.append(f"{name} was edited")
    return checking.placeable(Code(files)), changed
