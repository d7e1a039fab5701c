"""Takes one subject through the phases that may share the machine."""

from dataclasses import replace
from functools import partial

from envaudit.audit.replay import replay
from envaudit.audit.rollouts import CannotJudge, Roller, failure_finding, lost_worker_notes
from envaudit.audit.session import Session, Subject, aside
from envaudit.core import protocol
from envaudit.core.jobs import Ending, Failure
from envaudit.core.results import Check, Description, Row

_PROBE_HASH_SEED, _CHECK_HASH_SEED = protocol.SPOT_HASH_SEEDS[-2:]  # the parents with the least other work


def audit_behaviour(session: Session, subject: Subject) -> Row:
    target, stack, phases = subject.target, subject.stack, session.options.planned_phases
    row = Row(target.id, subject.slug, stack.spec.name, target.group, stack.runtime, stack.image_id, target.kwargs)
    try:
        row, failure = _probe(session, subject, row)
        if failure is not None and failure.stage != "close" and not _may_show_more(failure):
            return row
        subject = replace(subject, closes=failure is None or failure.stage != "close")
        check = aside(partial(_check, session, subject) if "check" in phases else Check)
        try:
            if "gen" in phases:
                row = replay(Roller(session, subject), row, compare="replay" in phases)
        finally:
            row = replace(row, check=check.result(), phases=tuple(phase for phase in phases if phase != "perf"))
    except CannotJudge as error:
        return replace(row, not_run=str(error), unjudged=True)
    return row


def _probe(session: Session, subject: Subject, row: Row) -> tuple[Row, Failure | None]:
    reply = session.run(subject, "probe", _PROBE_HASH_SEED)
    facts = {"max_episode_steps": subject.target.max_episode_steps, **reply.facts.get("description", {})}
    row = replace(row, description=Description(**facts), phases=("probe",)).with_notes(*lost_worker_notes(reply.facts))
    failure = reply.failure
    if failure is None:
        return row, None
    if failure.ending in (Ending.NEEDS_ARGUMENTS, Ending.NEEDS_DEPENDENCY) and failure.stage != "close":
        return replace(row, not_run=f"{failure.ending.value} ({failure.message})"), failure
    return row.with_findings(failure_finding(failure, "probe")), failure


def _may_show_more(failure: Failure) -> bool:
    """An environment that was made and then raised still gets the checker's word, and other seeds."""
    return failure.stage == "play" and failure.ending is Ending.RAISED


def _check(session: Session, subject: Subject) -> Check:
    reply = session.run(subject, "check", _CHECK_HASH_SEED)
    if reply.failure is None:
        return Check(**reply.facts["check"])
    return Check("timeout" if reply.failure.ending is Ending.TIMEOUT else "fail", reply.failure.message)
