"""The perf phase: counts, which may share the machine, and then a sample from each of several processes."""

from dataclasses import replace

from envaudit.audit.cases import CannotJudge, failure_finding
from envaudit.audit.options import Options
from envaudit.audit.rows import Note, Row, Verdict
from envaudit.core import protocol
from envaudit.core.jobs import Failure
from envaudit.core.measurement import COMPILE, IMPORT, INSTRUCTIONS, PEAK, RATE, STEP, TIMES, Counts, Measurement
from envaudit.runs.costs.counting import count
from envaudit.runs.costs.timing import CostSampler, SampleFailed, Workload, import_times, own_workload
from envaudit.runs.session import Session, Subject
from envaudit.trajectory.play import Play

COSTS = (RATE, *TIMES, IMPORT, PEAK, *INSTRUCTIONS.values())
Prepared = tuple[Play, Counts, dict[str, float]] | Failure


def reason_not_to_time(row: Row, phases: tuple[str, ...]) -> str | None:
    if "perf" not in phases:
        return "the perf phase was not asked for"
    failed = [finding.kind for finding in row.findings if finding.kind in (Verdict.CRASHED, Verdict.TIMEOUT)]
    if failed:
        return failed[0].value
    return Verdict.NOT_RUN.value if row.not_run else None


def untimed(row: Row, reason: str) -> Row:
    return replace(row, measurements=dict.fromkeys(COSTS, Measurement(missing=reason)))


def prepared(session: Session[Options], subject: Subject) -> Prepared:
    """All that needs no idle machine: the actions to time it on, their counts, and the rough time of each call."""
    workload = own_workload(session, subject, may_be_brief=True)
    if isinstance(workload, Failure):
        return workload
    try:
        paces = CostSampler(session, [workload], protocol.TIMING_HASH_SEEDS).paces()
    except SampleFailed as error:
        return error.failure
    return workload.play, count(session, workload), paces


def timed(session: Session[Options], subject: Subject, row: Row, ready: Prepared) -> Row:
    row = replace(row, phases=(*row.phases, "perf"))
    if isinstance(ready, Failure):
        return _failed(row, ready)
    play, counts, paces = ready
    sampler = CostSampler(session, [Workload(subject, play)], protocol.TIMING_HASH_SEEDS, paces)
    try:
        sampler.add_rounds(TIMES, len(protocol.TIMING_HASH_SEEDS))
    except SampleFailed as error:
        return _failed(row, error.failure)
    found = {**sampler.measurements(0), **counts.measurements()}
    (found[IMPORT],) = import_times(session, [subject], len(protocol.TIMING_HASH_SEEDS))
    found[RATE] = found[STEP].as_rate()
    return replace(
        row,
        measurements={name: found[name] for name in (*COSTS, COMPILE) if name in found},
        counts=counts if counts.totals else None,
    )


def _failed(row: Row, failure: Failure) -> Row:
    note = Note("no-reproducer", "perf does not store the actions that it plays")
    row = replace(untimed(row, failure.ending.value), notes=(*row.notes, note))
    try:
        return row.with_findings(failure_finding(failure, "perf"))
    except CannotJudge as error:
        return replace(row, not_run=str(error), unjudged=True)
