"""Runs an audit from start to finish, saving each row as it arrives."""

import platform
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from envaudit import __version__
from envaudit.audit.behaviour import Behaviour
from envaudit.audit.costs import Timer, reason_not_to_time, untimed
from envaudit.audit.options import Options
from envaudit.audit.resuming import kept_rows
from envaudit.audit.waivers import Waiver, stale_waivers, waived
from envaudit.core import protocol
from envaudit.core.results import Row
from envaudit.core.text import now
from envaudit.core.threads import in_threads
from envaudit.running.plan import Plan, make_plan
from envaudit.running.progress import Progress
from envaudit.running.session import Session, Subject
from envaudit.running.warming import warmed
from envaudit.store.machine import describe_machine
from envaudit.store.run import Run, RunWriter, load_run, new_run_folder

_SUBJECTS_A_WORKER = 3
"""Subjects in flight for each worker, so that a core has other work while a parent is busy."""


class Listener(Progress):
    """Hears of an audit's rows as well."""

    def advance(self, row: Row) -> None:
        """A row of the current pass is done, and on disk."""

    def saved(self, run: Run) -> None:
        """The run's folder has changed."""

    def finished(self, run: Run) -> None:
        """The run is complete."""


def run_audit(options: Options, out: Path | None, resume: bool, listener: Listener) -> Run:
    started, waivers = now(), list(map(Waiver.of, options.waivers))
    with ExitStack() as cleanup:
        session = cleanup.enter_context(closing(Session(options, listener.say, "replay" in options.planned_phases)))
        plan = make_plan(session)
        writer = cleanup.enter_context(closing(RunWriter(out or new_run_folder())))
        meta, rows = _meta(session, plan, started), {}
        if resume:
            earlier = load_run(writer.folder)
            rows = {p: waived(row, waivers) for p, row in kept_rows(earlier, meta, plan.subjects).items()}
            meta.update(started=earlier.meta["started"], resumed=started)
            listener.say(f"Resuming {writer.folder}: {len(rows)} of {len(plan.subjects)} rows are there")
        writer.begin(meta, asdict(options), rows)
        session.log.keep_in(writer.folder)
        listener.saved(writer.run)

        def keep(position: int, row: Row) -> None:
            rows[position] = row = waived(row, waivers)
            writer.put(position, row)
            listener.saved(writer.run)
            listener.advance(row)

        subjects = warmed(session, plan.subjects)
        pending = [position for position in range(len(subjects)) if position not in rows]
        listener.begin("audit", len(pending))
        calls = [partial(_first_pass, session, subjects[position], writer.folder) for position in pending]
        for index, row in in_threads(calls, session.pool.workers * _SUBJECTS_A_WORKER):
            keep(pending[index], row)

        phases, timer = options.planned_phases, Timer(session)
        due = [p for p, row in sorted(rows.items()) if "perf" not in row.phases and not reason_not_to_time(row, phases)]
        listener.begin("perf", len(due))
        for position in due:
            keep(position, timer.time(subjects[position], rows[position]))

        meta.update(finished=now(), cpu_seconds=session.cpu_seconds())
        meta.update(stale_waivers=stale_waivers(waivers, writer.run.rows))
        writer.save()
        listener.finished(writer.run)
        return writer.run


def _first_pass(session: Session[Options], subject: Subject, folder: Path) -> Row:
    row = Behaviour(session, subject, folder).audit()
    return untimed(row, reason_not_to_time(row, session.options.planned_phases) or "the run has not timed it yet")


def _meta(session: Session[Options], plan: Plan, started: str) -> dict[str, Any]:
    stacks = plan.describe_stacks()
    return {
        "envaudit": __version__,
        "started": started,
        "finished": None,
        "planned": len(plan.subjects),
        "problems": plan.problems,
        "stale_waivers": [],
        "python": platform.python_version(),
        "runtime": "+".join(sorted({stack["runtime"] for stack in stacks})),
        "workers": session.pool.workers,
        "machine": describe_machine(),
        "protocol": _protocol(session.options),
        "stacks": stacks,
    }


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
