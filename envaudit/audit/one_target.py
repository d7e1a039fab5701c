"""Takes one target through the phases that may share the machine, and turns their evidence into its row."""

from collections.abc import Hashable
from concurrent.futures import CancelledError
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from envaudit.audit.cases import NONE_ACCEPTED, CannotJudge, Case, Evidence, Script, failure_finding
from envaudit.audit.checks import TABLE, Stage
from envaudit.audit.checks.base import Context, checks_of
from envaudit.audit.diagnosis.causes import Experiments, with_cause
from envaudit.audit.diagnosis.seeding import with_other_seeding
from envaudit.audit.diagnosis.wrappers import with_wrapper_named
from envaudit.audit.options import NONDETERMINISTIC, Options, hiding_fields
from envaudit.audit.reproducers.script import (
    Setting,
    next_reproducer_path,
    note_reproducer_path,
    reproducer_of,
    reproducer_of_note,
)
from envaudit.audit.rows import Finding, Note, Row, Verdict
from envaudit.core import protocol
from envaudit.core.causes import REMEDIES, Cause
from envaudit.core.errors import EnvauditError
from envaudit.core.jobs import Ending
from envaudit.core.target import Description
from envaudit.core.text import clean
from envaudit.core.threads import aside
from envaudit.runs.plan import other_family
from envaudit.runs.playing import PlayRunner
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.trajectory.play import Play
from envaudit.trajectory.steadiness import WHOLE, Remainder, is_info
from envaudit.worker.jobs.probe import Probed, ProbeJob

_MOST_ROUNDS = 12
_MOST_DIVERGENCES = 3
"""So many fields that do not replay are diagnosed. The coverage names all of them."""
_CONDITIONS = (Cause.RENDER_EFFECT, Cause.FILE_ORDER, Cause.CPU_COUNT)
"""A finding with such a cause is a fault of its own, also in a field that has another."""


class TargetAudit:
    def __init__(self, session: Session[Options], subject: Subject, folder: Path) -> None:
        """`folder` is the run's, from which reproducers find the user's code. Nothing is written there."""
        self.cases: list[Case] = []
        self.files: dict[str, bytes] = {}
        """The row's trace and reproducers, by their paths in that folder."""
        target, stack, slug = subject.target, subject.stack, subject.slug
        self._row = Row(target.id, slug, stack.spec.name, target.group, stack.runtime, stack.image_id, target.kwargs)
        self._runner = PlayRunner(session, subject)
        self._folder, self._phases = folder, session.options.planned_phases
        self._waivers = session.options.read_waivers
        self._evidence = Evidence()
        """Of the current round."""
        self._concluded: set[Hashable] = set()
        self._divergences = 0
        self._probed = Probed()

    def audit(self) -> Row:
        try:
            if self._probe():
                self._run_checks()
                skipped = self._evidence.coverage.skipped
                self._update(phases=tuple(name for name in self._phases if name != "perf" and name not in skipped))
                if self._evidence.coverage.accepted_actions == 0:
                    raise CannotJudge(NONE_ACCEPTED)
        except CannotJudge as error:
            self._update(not_run=str(error), unjudged=True)
        self._conclude()
        return self._row

    def _update(self, **changes: object) -> None:
        self._row = replace(self._row, **changes)  # type: ignore[arg-type]

    def _probe(self) -> bool:
        """Whether the other phases can show more."""
        subject = self._runner.subject
        reply = self._runner.session.run(subject, ProbeJob(), protocol.PROBE_HASH_SEED)
        self._probed, failure = reply.facts, reply.failure
        description = reply.facts.description or Description(max_episode_steps=subject.target.max_episode_steps)
        self._update(description=description, phases=("probe",))
        self._evidence.note_lost_worker(reply.worker_lost)
        if description.nondeterministic:
            self._evidence.note("nondeterministic", NONDETERMINISTIC)
        if failure is None:
            return True
        if failure.lacks_something and failure.stage != "close":
            reason = f"{failure.ending.value} ({failure.message})"
            if failure.ending is Ending.NEEDS_DEPENDENCY and (family := other_family(subject)):
                reason = f"{failure.ending.value}, but --stack {family} has it ({failure.message})"
            self._update(not_run=reason, needs_arguments=failure.ending is Ending.NEEDS_ARGUMENTS)
            return False
        plays = (Play(0),) if failure.stage in ("play", "close") else ()
        self._evidence.add(Case(failure_finding(failure, "probe"), plays, (protocol.PROBE_HASH_SEED,), failure=failure))
        self._runner = self._runner.varied(closes=failure.stage != "close")
        # An environment that was made and then raised still gets the checker's word, and other seeds.
        return failure.stage == "close" or (failure.stage == "play" and failure.ending is Ending.RAISED)

    def _run_checks(self) -> None:
        once = self._context(Evidence())  # of its own, as each round starts without the last one's
        with ExitStack() as running:
            running.callback(lambda: self._evidence.take_over(once.evidence))
            _run_stages(once, [Stage.ONCE], running)
            if "gen" in self._phases:
                self._play_in_rounds()

    def _context(self, evidence: Evidence, is_first_round: bool = True) -> Context:
        return Context(self._runner, evidence, self._phases, self._probed, self._announce, is_first_round)

    def _play_in_rounds(self) -> None:
        """A finding names the first field that differs. Where that is waived or does not replay, the next round goes
        without it, to see what it hides."""
        for number in range(_MOST_ROUNDS):
            remainder = self._play_round(self._context(self._evidence, is_first_round=number == 0))
            self._conclude()
            waived = tuple(dict.fromkeys(hiding_fields(self._row, self._waivers)))
            if waived != self._runner.subject.waived_fields:
                self._runner = replace(self._runner.varied(waived_fields=waived), remainder=WHOLE)
            elif remainder is not None and remainder != self._runner.remainder:
                self._runner = replace(self._runner, remainder=remainder)
            else:
                return
            self._evidence = Evidence(notes=self._evidence.notes)
        if self._runner.remainder == WHOLE:
            raise CannotJudge(f"its waivers cover over {_MOST_ROUNDS} fields in turn; name them with --ignore")

    def _play_round(self, context: Context) -> Remainder | None:
        """Returns what replays."""
        runner, evidence = context.runner, context.evidence
        asked = replace(runner, remainder=WHOLE).leniency
        evidence.cover(policy=runner.session.options.policy, ignored=asked.ignored, tolerance=asked.tolerance)
        if runner.remainder != WHOLE:
            evidence.cover(left_out=runner.remainder.left_out)
            evidence.notes["left-out"] = Note("left-out", f"the audit went on {runner.remainder.describe()}")
        with ExitStack() as running:
            _run_stages(context, [Stage.WITH_PLAYS, Stage.WITH_REFERENCES], running)
        remainder = context.remainder
        for case in evidence.cases:  # a further seed, too, may show a field that does not replay
            is_later = case.finding.kind is Verdict.DIVERGED and case.finding.phase != "replay"
            if remainder is not None and is_later and case.gap is not None and is_info(case.gap.field):
                remainder = remainder.without(case.gap.array or case.gap.field)
        return remainder

    def _announce(self, *findings: Finding) -> None:
        """Tells of the row as it stands, when a finding is proven and its diagnosis is about to start."""
        row = replace(self._row, coverage=self._evidence.coverage, **self._evidence.row_fields)
        self._runner.session.tell(row.with_findings(*(case.finding for case in self._new_cases()), *findings))

    def _new_cases(self) -> list[Case]:
        cases = (case for case in self._evidence.cases if case.identity not in self._concluded)
        return sorted(cases, key=lambda case: case.finding.kind.rank)

    def _conclude(self) -> None:
        """Moves the evidence into the row."""
        self.files.update(self._evidence.files)
        if cases := self._new_cases():
            self._announce()
        experiments: Experiments = {}
        for case in cases:
            self._concluded.add(case.identity)
            if not self._is_known(case.finding) and (finding := self._explained(case, experiments)) is not None:
                self.cases.append(case)
                self._row = self._row.with_findings(finding)
        for kind, script in self._evidence.scripts.items():
            self._show_note(self._evidence.notes[kind], script)
        self._evidence.scripts.clear()
        notes = tuple(note for _, note in sorted(self._evidence.notes.items()))
        self._update(notes=notes, coverage=self._evidence.coverage, **self._evidence.row_fields)

    def _setting(self, runner: PlayRunner[Settings]) -> Setting:
        return Setting(
            runner,
            self._row.description,
            self._folder,
            self._probed.is_local_code,
            self._evidence.is_masked,
            self._probed.driving,
        )

    def _show_note(self, note: Note, script: Script) -> None:
        if (source := reproducer_of_note(note, script, self._setting(self._runner))) is None:
            self._evidence.note("no-reproducer", f"the note {note.kind} has no reproducer: its script did not show it")
            return
        path = note_reproducer_path(self._row, note)
        self.files[path] = source.encode(errors="backslashreplace")
        self._evidence.notes[note.kind] = replace(note, reproducer=path)

    def _open_divergences(self) -> list[Finding]:
        diverged = (finding for finding in self._row.findings if finding.kind is Verdict.DIVERGED)
        return [finding for finding in diverged if not self._is_singled_out(finding)]

    def _is_singled_out(self, finding: Finding) -> bool:
        return bool(hiding_fields(replace(self._row, findings=(finding,)), self._waivers))

    def _is_known(self, finding: Finding) -> bool:
        """Whether it is an earlier finding again, or follows from a state that does not replay."""
        has_own_condition = finding.cause in _CONDITIONS or finding.phase == "arguments"
        alike = [old for old in self._row.findings if (old.kind, old.field) == (finding.kind, finding.field)]
        if has_own_condition:
            return any(
                (old.cause, old.phase, old.fix) == (finding.cause, finding.phase, _fix_of(finding)) for old in alike
            )
        if finding.kind is Verdict.LEAKY:  # two causes are two faults, though they show in one field
            alike = [old for old in alike if Cause.UNKNOWN in (old.cause, finding.cause) or old.cause is finding.cause]
        if finding.field and alike:
            return True
        diverged = self._open_divergences()
        if finding.kind is not Verdict.DIVERGED or not diverged or self._is_singled_out(finding):
            return False
        self._divergences += is_info(finding.field)
        is_one_too_many = is_info(finding.field) and self._divergences >= _MOST_DIVERGENCES
        return is_one_too_many or not all(is_info(earlier.field) for earlier in diverged)

    def _explained(self, case: Case, experiments: Experiments) -> Finding | None:
        """None for a divergence in a further field that has the cause of an earlier one."""
        runner = replace(self._runner, remainder=case.remainder)
        path, obstacle = None, "its script did not show it"
        try:
            if case.finding.kind is Verdict.DIVERGED and case.finding.cause is Cause.UNKNOWN:
                case = with_cause(runner, case, experiments)
                is_echo = any(_has_same_cause(case.finding, earlier) for earlier in self._open_divergences())
                if is_echo and not self._is_singled_out(case.finding):
                    return None
            case = with_other_seeding(runner, with_wrapper_named(runner, case, self._probed), self._probed)
            if (source := reproducer_of(case, self._setting(runner))) is not None:
                path = next_reproducer_path(self._row)
                self.files[path] = source.encode(errors="backslashreplace")
        except (CancelledError, EnvauditError):
            raise
        except Exception as error:  # a proven finding outlasts our own failure to explain it
            obstacle = f"envaudit failed with {type(error).__name__}: {clean(error)}"
        if path is None:
            detail = f"the {case.finding.kind.value} finding has no reproducer: {obstacle}"
            self._evidence.note("no-reproducer", detail)
        return replace(case.finding, fix=_fix_of(case.finding), reproducer=path)


def _run_stages(context: Context, stages: list[Stage], running: ExitStack) -> None:
    """`running` waits for the checks in the background, and takes their evidence, when it is closed."""
    finishing = []
    for stage in stages:
        planned = [phase.name for phase in TABLE if phase.stage is stage and phase.name in context.phases]
        for kind, phases in checks_of(planned).items():
            check = kind()
            if stage is Stage.WITH_REFERENCES and (reason := context.lack_of_references):
                for phase in phases:
                    context.evidence.skip(phase, reason)
            elif check.runs_in_background:
                apart = replace(context, evidence=Evidence())
                running.callback(context.evidence.take_over, apart.evidence)
                running.callback(aside(partial(check.run, apart)).result)
            else:
                check.run(context)
                finishing.append(check)
    for check in finishing:
        check.finish(context)


def _fix_of(finding: Finding) -> str:
    return finding.fix or REMEDIES[finding.cause].fix


def _has_same_cause(finding: Finding, other: Finding) -> bool:
    are_elsewhere = bool(finding.places and other.places) and set(finding.places).isdisjoint(other.places)
    return finding.cause is other.cause and not are_elsewhere
