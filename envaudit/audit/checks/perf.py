"""The perf phase: counts, which may share the machine, and then a sample from each of several processes."""

from dataclasses import dataclass, replace

from envaudit.audit.cases import CannotJudge, failure_finding
from envaudit.audit.options import Options
from envaudit.audit.results import Trace
from envaudit.audit.rows import Note, Row, Verdict
from envaudit.core import protocol
from envaudit.core.jobs import Ending, Failure
from envaudit.core.measurement import COMPILE, IMPORT, INSTRUCTIONS, PEAK, RATE, STEP, TIMES, Counts, Measurement
from envaudit.runs.costs.counting import count
from envaudit.runs.costs.timing import CostSampler, SampleFailed, Workload, import_times, own_workload
from envaudit.runs.playing import PlayRunner
from envaudit.runs.session import Session, Subject
from envaudit.trajectory.difference import Form
from envaudit.trajectory.play import Play
from envaudit.trajectory.steadiness import is_info, survey

COSTS = (RATE, *TIMES, IMPORT, PEAK, *INSTRUCTIONS.values())
_UNSTEADY = "it does not replay, so its stored actions became illegal"


@dataclass(frozen=True)
class Ready:
    play: Play
    counts: Counts
    paces: dict[str, float]
    """The rough time of each kind of call."""


Prepared = Ready | Failure | str
"""A text says why it cannot be timed, where that is no further fault."""


def reason_not_to_time(row: Row, phases: tuple[str, ...]) -> str | None:
    if "perf" not in phases:
        return "the perf phase was not asked for"
    failed = [finding.kind for finding in row.findings if finding.kind in (Verdict.CRASHED, Verdict.TIMEOUT)]
    if failed:
        return failed[0].value
    return Verdict.NOT_RUN.value if row.not_run else None


def untimed(row: Row, reason: str) -> Row:
    return replace(row, measurements=dict.fromkeys(COSTS, Measurement(missing=reason)))


def prepared(session: Session[Options], subject: Subject, known: Play | None) -> Prepared:
    """All that needs no idle machine. `known` has the actions that would be drawn, if gen has left them."""
    workload = Workload(subject, known) if known else own_workload(session, subject, may_be_brief=True)
    if isinstance(workload, Failure):
        return workload
    try:
        paces = CostSampler(session, [workload], protocol.TIMING_HASH_SEEDS).paces()
    except SampleFailed as error:
        return _obstacle(session, error)
    return Ready(workload.play, count(session, workload), paces)


def first_play(trace: Trace | None) -> Play | None:
    """None where the trace has only its start."""
    first = trace.trajectories[0] if trace and trace.trajectories else None
    if first is None or not first.complete or len(first.actions) != protocol.REPLAY_STEPS:
        return None
    return Play(first.seed, len(first.actions), first.actions)


def timed(session: Session[Options], subject: Subject, row: Row, ready: Prepared) -> Row:
    row = replace(row, phases=(*row.phases, "perf"))
    if not isinstance(ready, Ready):
        return _failed(row, ready)
    sampler = CostSampler(session, [Workload(subject, ready.play)], protocol.TIMING_HASH_SEEDS, ready.paces)
    try:
        sampler.add_rounds(TIMES, len(protocol.TIMING_HASH_SEEDS))
    except SampleFailed as error:
        return _failed(row, _obstacle(session, error))
    found = {**sampler.measurements(0), **ready.counts.measurements()}
    (found[IMPORT],) = import_times(session, [subject], len(protocol.TIMING_HASH_SEEDS))
    found[RATE] = found[STEP].as_rate()
    return replace(
        row,
        measurements={name: found[name] for name in (*COSTS, COMPILE) if name in found},
        counts=ready.counts if ready.counts.totals else None,
    )


def _obstacle(session: Session[Options], error: SampleFailed) -> Failure | str:
    """Once a game has gone another way, its stored moves may be illegal, and an error is no crash."""
    if error.failure.stage != "play" or error.failure.ending not in (Ending.RAISED, Ending.DIED):
        return error.failure
    runner = PlayRunner(session, replace(error.workload.subject, closes=False))
    twice = [error.workload.play] * 2
    sides = [side for seed in protocol.TIMING_HASH_SEEDS for side in runner.play("perf again", seed, twice).sides]
    found = survey([(sides[0], side) for side in sides[1:]], runner.leniency).found
    gaps = (unsteady.difference.gap for unsteady in found if unsteady.difference.gap.form is not Form.COURSE)
    has_parted = any(not is_info(gap.field) or "action_mask" in gap.field for gap in gaps)
    return _UNSTEADY if has_parted else error.failure


def _failed(row: Row, failure: Failure | str) -> Row:
    if isinstance(failure, str):
        return untimed(row, failure)
    note = Note("no-reproducer", "perf does not store the actions that it plays")
    row = replace(untimed(row, failure.ending.value), notes=(*row.notes, note))
    try:
        return row.with_findings(failure_finding(failure, "perf"))
    except CannotJudge as error:
        return replace(row, not_run=str(error), unjudged=True)
