"""The perf phase: one sample from each of several processes, with nothing else running."""

from collections.abc import Sequence
from dataclasses import replace

from envaudit.audit.cases import CannotJudge, failure_finding
from envaudit.audit.options import Options
from envaudit.audit.rows import Note, Row, Verdict
from envaudit.core import protocol
from envaudit.core.jobs import Facts, Reply
from envaudit.core.measurement import Measurement
from envaudit.runs.session import Session, Subject
from envaudit.worker.job import Job
from envaudit.worker.jobs.costs import Costs, PerfJob
from envaudit.worker.jobs.import_time import ImportTime, ImportTimeJob

COSTS = {
    "steps_per_second": Measurement("steps/s", higher_is_better=True),
    "step_seconds": Measurement("s"),
    "reset_seconds": Measurement("s"),
    "make_seconds": Measurement("s"),
    "import_seconds": Measurement("s"),
    "peak_memory_bytes": Measurement("B"),
}


def reason_not_to_time(row: Row, phases: tuple[str, ...]) -> str | None:
    if "perf" not in phases:
        return "the perf phase was not asked for"
    failed = [finding.kind for finding in row.findings if finding.kind in (Verdict.CRASHED, Verdict.TIMEOUT)]
    if failed:
        return failed[0].value
    return Verdict.NOT_RUN.value if row.not_run else None


def untimed(row: Row, reason: str) -> Row:
    return replace(row, measurements=dict.fromkeys(COSTS, Measurement(missing=reason)))


def timed(session: Session[Options], subject: Subject, row: Row) -> Row:
    replies = _sample(session, subject, [PerfJob(seed) for seed in protocol.SEEDS], protocol.TIMING_HASH_SEEDS)
    package, imports = (subject.stack, subject.target.package, subject.target.folder), session.import_samples
    if package not in imports:
        imports[package] = _sample(session, replace(subject, preload=()), [ImportTimeJob()] * 3, (1, 1, 1))
    sources = {name: imports[package] if name == "import_seconds" else replies for name in COSTS}
    measurements = {name: _gather(name, source, session.machine) for name, source in sources.items()}
    row = replace(row, measurements=measurements, phases=(*row.phases, "perf"))
    if replies[-1].failure:
        row = replace(row, notes=(*row.notes, Note("no-reproducer", "perf does not store the actions that it plays")))
    try:
        return row.with_findings(*(failure_finding(reply.failure, "perf") for reply in replies if reply.failure))
    except CannotJudge as error:
        return replace(row, not_run=str(error), unjudged=True)


def _sample(
    session: Session[Options], subject: Subject, jobs: Sequence[Job[Facts]], hash_seeds: tuple[int, ...]
) -> list[Reply[Facts]]:
    replies: list[Reply[Facts]] = []
    for job, hash_seed in zip(jobs, hash_seeds, strict=True):
        replies.append(session.run(subject, job, hash_seed))
        if replies[-1].failure:
            break
    return replies


def _gather(name: str, replies: Sequence[Reply[Costs] | Reply[ImportTime]], machine: str) -> Measurement:
    values = (getattr(reply.facts, name) for reply in replies)
    samples = tuple(value for value in values if value is not None)
    failure = replies[-1].failure
    if failure is not None and len(samples) < len(protocol.TIMING_HASH_SEEDS):
        return Measurement(missing=failure.ending.value)
    if not samples:
        return Measurement(missing="a process can make only one")
    return replace(COSTS[name], samples=samples, machine=machine)
