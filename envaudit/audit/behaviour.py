"""Takes one subject through the phases that may share the machine."""

from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from pathlib import Path

from envaudit.audit.aliasing import find_aliasing
from envaudit.audit.cases import CannotJudge, Case, Dossier, failure_finding
from envaudit.audit.diagnosis.causes import with_cause
from envaudit.audit.diagnosis.leaks import settle
from envaudit.audit.diagnosis.remedies import REMEDIES
from envaudit.audit.notes import take_notes
from envaudit.audit.options import Options
from envaudit.audit.replay import SeedResult, play_seeds, summarise_replay, what_replays
from envaudit.audit.reproducers.offering import Offerer
from envaudit.audit.rollouts import AuditRunner
from envaudit.audit.rows import Finding, Note, Row, Verdict
from envaudit.audit.traces import Trace, trace_file
from envaudit.audit.trials import Trials
from envaudit.audit.waivers import NONDETERMINISTIC, Waiver, hiding_fields
from envaudit.core import protocol
from envaudit.core.description import Description, UpstreamCheck
from envaudit.core.errors import EnvauditError
from envaudit.core.jobs import Ending, Failure
from envaudit.core.text import clean
from envaudit.core.threads import aside
from envaudit.runs.session import Session, Subject
from envaudit.trajectory.play import Play
from envaudit.trajectory.steadiness import WHOLE, Remainder, is_info
from envaudit.worker.jobs.check import CheckJob
from envaudit.worker.jobs.probe import ProbeJob

_MOST_ROUNDS = 12
_MOST_DIVERGENCES = 3
"""So many fields that do not replay are diagnosed. The coverage names all of them."""


class Behaviour:
    def __init__(
        self,
        session: Session[Options],
        subject: Subject,
        folder: Path,
        on_verdict: Callable[[Row], None] = lambda row: None,
    ) -> None:
        """`folder` is the run's, from which reproducers find the user's code. Nothing is written there.

        `on_verdict` gets the row as it stands whenever a finding is proven and its diagnosis is about to start.
        """
        self.cases: list[Case] = []
        self.files: dict[str, bytes] = {}
        """The row's trace and reproducers, by their paths in that folder."""
        target, stack = subject.target, subject.stack
        self._row = Row(
            target.id, subject.slug, stack.spec.name, target.group, stack.runtime, stack.image_id, target.kwargs
        )
        self._runner = AuditRunner(session, subject, announce=self._announce)
        self._folder, self._phases, self._on_verdict = folder, session.options.planned_phases, on_verdict
        self._waivers = list(map(Waiver.of, session.options.waivers))
        self._dossier = Dossier()
        self._concluded: set[Hashable] = set()
        self._divergences = 0
        self._is_local_code = self._is_masked = False
        self._declared: dict[str, str] = {}

    def audit(self) -> Row:
        try:
            goes_on = self._probe()
            check = aside(partial(_check, self._runner) if goes_on and "check" in self._phases else UpstreamCheck)
            try:
                if goes_on and "gen" in self._phases:
                    self._play_in_rounds()
            finally:
                self._update(check=check.result())
            if goes_on:
                self._update(
                    phases=tuple(p for p in self._phases if p != "perf" and p not in self._dossier.coverage.skipped)
                )
        except CannotJudge as error:
            self._update(not_run=str(error), unjudged=True)
        self._conclude()
        return self._row

    def _play_in_rounds(self) -> None:
        """A finding names the first field that differs. Where that is waived or does not replay, the next round goes
        without it, to see what it hides."""
        for _ in range(_MOST_ROUNDS):
            remainder = self._play()
            self._conclude()
            waived = tuple(dict.fromkeys(hiding_fields(self._row, self._waivers)))
            if waived != self._runner.subject.waived_fields:
                self._runner = replace(self._runner.varied(waived_fields=waived), remainder=WHOLE)
            elif remainder is not None and remainder != self._runner.remainder:
                self._runner = replace(self._runner, remainder=remainder)
            else:
                return
            self._dossier = Dossier(notes=self._dossier.notes)
        if self._runner.remainder == WHOLE:
            raise CannotJudge(f"its waivers cover over {_MOST_ROUNDS} fields in turn; name them with --ignore")

    def _update(self, **changes: object) -> None:
        self._row = replace(self._row, **changes)  # type: ignore[arg-type]

    def _probe(self) -> bool:
        """Whether the other phases can show more."""
        subject = self._runner.subject
        reply = self._runner.session.run(subject, ProbeJob(), protocol.PROBE_HASH_SEED)
        description = reply.facts.description or Description(max_episode_steps=subject.target.max_episode_steps)
        self._update(description=description, phases=("probe",))
        self._is_local_code, self._declared = reply.facts.is_local_code, reply.facts.declared
        self._dossier.note_lost_worker(reply.worker_lost)
        if self._row.description.nondeterministic:
            self._dossier.note("nondeterministic", NONDETERMINISTIC)
        failure = reply.failure
        if failure is None:
            return True
        if failure.ending in (Ending.NEEDS_ARGUMENTS, Ending.NEEDS_DEPENDENCY) and failure.stage != "close":
            reason = f"{failure.ending.value} ({failure.message})"
            self._update(not_run=reason, needs_arguments=failure.ending is Ending.NEEDS_ARGUMENTS)
            return False
        plays = (Play(0),) if failure.stage in ("play", "close") else ()
        self._dossier.add(Case(failure_finding(failure, "probe"), plays, (protocol.PROBE_HASH_SEED,), failure=failure))
        self._runner = self._runner.varied(closes=failure.stage != "close")
        return failure.stage == "close" or _may_show_more(failure)

    def _play(self) -> Remainder | None:
        """Returns what replays."""
        runner, dossier = self._runner, self._dossier
        asked = replace(runner, remainder=WHOLE).leniency
        dossier.cover(policy=runner.session.options.policy, ignored=asked.ignored, tolerance=asked.tolerance)
        if runner.remainder != WHOLE:
            dossier.cover(left_out=runner.remainder.left_out)
            dossier.notes["left-out"] = Note("left-out", f"the audit went on {runner.remainder.describe()}")
        results = play_seeds(runner, dossier)
        remainder = what_replays(runner, dossier, results)
        gens = [result.gen for result in results]
        self._is_masked = any(gen.facts.masked for gen in gens)
        if "replay" in self._phases and not self._row.replay.status:
            self._update(replay=summarise_replay(runner, results))
            trajectories = [result.reference.trajectory for result in results]
            self.files.update(trace_file(self._row.slug, Trace(self._declared, trajectories)))
        if "aliasing" in self._phases:
            find_aliasing(runner, dossier, gens)
        notes = aside(partial(take_notes, runner, dossier, gens)) if "notes" in self._phases else None
        try:
            self._disturb(results)
        finally:
            if notes is not None:
                notes.result()
        for case in dossier.cases:  # a further seed, too, may show a field that does not replay
            is_later = case.finding.kind is Verdict.DIVERGED and case.finding.phase != "replay"
            if remainder is not None and is_later and case.gap is not None and is_info(case.gap.field):
                remainder = remainder.without(case.gap.array or case.gap.field)
        return remainder

    def _disturb(self, results: list[SeedResult]) -> None:
        dossier = self._dossier
        wanted = [phase for phase in ("reuse", "siblings") if phase in self._phases]
        is_whole = len(results) == len(protocol.SEEDS) and all(r.reference.trajectory.complete for r in results)
        if not is_whole or dossier.has(Verdict.DIVERGED):
            for phase in wanted:
                dossier.skip(phase, "fresh processes do not agree" if is_whole else "a play did not come through")
        elif wanted:
            Trials(self._runner, dossier, [result.reference for result in results]).run(self._is_masked)
        for result in results:
            if result.unrestored is not None and not dossier.has(Verdict.DIVERGED, Verdict.LEAKY):
                dossier.add(settle(self._runner.varied(closes=False), "replay", result.unrestored, result.reference))

    def _announce(self, *findings: Finding) -> None:
        row = replace(self._row, coverage=self._dossier.coverage)
        self._on_verdict(row.with_findings(*(case.finding for case in self._new_cases()), *findings))

    def _new_cases(self) -> list[Case]:
        cases = (case for case in self._dossier.cases if case.identity not in self._concluded)
        return sorted(cases, key=lambda case: case.finding.kind.rank)

    def _conclude(self) -> None:
        """Moves the dossier into the row."""
        if cases := self._new_cases():
            self._announce()
        for case in cases:
            self._concluded.add(case.identity)
            if not self._is_known(case.finding) and (finding := self._explained(case)) is not None:
                self.cases.append(case)
                self._row = self._row.with_findings(finding)
        notes = tuple(note for _, note in sorted(self._dossier.notes.items()))
        self._update(notes=notes, coverage=self._dossier.coverage)

    def _open_divergences(self) -> list[Finding]:
        diverged = (finding for finding in self._row.findings if finding.kind is Verdict.DIVERGED)
        return [finding for finding in diverged if not self._is_singled_out(finding)]

    def _is_singled_out(self, finding: Finding) -> bool:
        return bool(hiding_fields(replace(self._row, findings=(finding,)), self._waivers))

    def _is_known(self, finding: Finding) -> bool:
        """Whether it is an earlier finding again, or follows from a state that does not replay."""
        if finding.field and any((f.kind, f.field) == (finding.kind, finding.field) for f in self._row.findings):
            return True
        diverged = self._open_divergences()
        if finding.kind is not Verdict.DIVERGED or not diverged or self._is_singled_out(finding):
            return False
        self._divergences += is_info(finding.field)
        is_one_too_many = is_info(finding.field) and self._divergences >= _MOST_DIVERGENCES
        return is_one_too_many or not all(is_info(earlier.field) for earlier in diverged)

    def _explained(self, case: Case) -> Finding | None:
        """None for a divergence in a further field that has the cause of an earlier one."""
        runner = replace(self._runner, remainder=case.remainder)
        path, obstacle = None, "its script did not show it"
        try:
            if case.finding.kind is Verdict.DIVERGED:
                case = with_cause(runner, case)
                is_echo = any(_has_same_cause(case.finding, earlier) for earlier in self._open_divergences())
                if is_echo and not self._is_singled_out(case.finding):
                    return None
            path = Offerer(runner, self._row, self._folder, self.files, self._is_local_code, self._is_masked).offer(
                case
            )
        except (CancelledError, EnvauditError):
            raise
        except Exception as error:  # a proven finding outlasts our own failure to explain it
            obstacle = f"envaudit failed with {type(error).__name__}: {clean(error)}"
        if path is None:
            self._dossier.note("no-reproducer", f"the {case.finding.kind.value} finding has no reproducer: {obstacle}")
        return replace(case.finding, fix=REMEDIES[case.finding.cause].fix, reproducer=path)


def _has_same_cause(finding: Finding, other: Finding) -> bool:
    are_elsewhere = bool(finding.places and other.places) and set(finding.places).isdisjoint(other.places)
    return finding.cause is other.cause and not are_elsewhere


def _may_show_more(failure: Failure) -> bool:
    """An environment that was made and then raised still gets the checker's word, and other seeds."""
    return failure.stage == "play" and failure.ending is Ending.RAISED


def _check(runner: AuditRunner) -> UpstreamCheck:
    reply = runner.session.run(runner.subject, CheckJob(), protocol.CHECK_HASH_SEED)
    if reply.failure is None:
        return reply.facts.check or UpstreamCheck()
    return UpstreamCheck("timeout" if reply.failure.ending is Ending.TIMEOUT else "fail", reply.failure.message)
