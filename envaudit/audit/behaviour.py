"""Takes one subject through the phases that may share the machine."""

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
from envaudit.audit.pace import Pace
from envaudit.audit.replay import SeedResult, play_seeds, summarise_replay
from envaudit.audit.reproducers.offering import Offerer
from envaudit.audit.rollouts import Roller
from envaudit.audit.trials import Trials
from envaudit.audit.waivers import NONDETERMINISTIC, Waiver, hiding_fields
from envaudit.core import protocol
from envaudit.core.errors import EnvauditError
from envaudit.core.jobs import Ending, Failure
from envaudit.core.results import Check, Description, Finding, Row, Verdict
from envaudit.core.text import clean
from envaudit.core.threads import aside
from envaudit.running.session import Session, Subject
from envaudit.store.traces import Trace, trace_file
from envaudit.trajectory.play import Play

_MOST_WAIVED_FIELDS = 8


class Behaviour:
    def __init__(self, session: Session[Options], subject: Subject, folder: Path) -> None:
        """`folder` is the run's, from which reproducers find the user's code. Nothing is written there."""
        self.files: dict[str, bytes] = {}
        """The row's trace and reproducers, by their paths in that folder."""
        target, stack = subject.target, subject.stack
        self._row = Row(
            target.id, subject.slug, stack.spec.name, target.group, stack.runtime, stack.image_id, target.kwargs
        )
        self._roller, self._folder, self._phases = Roller(session, subject), folder, session.options.planned_phases
        self._dossier, self._pace = Dossier(), Pace()
        self._concluded: set[tuple[str, ...]] = set()
        self._is_loose = self._is_masked = False
        self._declared: dict[str, str] = {}

    @property
    def cases(self) -> list[Case]:
        return self._dossier.cases

    def audit(self) -> Row:
        try:
            goes_on = self._probe()
            check = aside(partial(_check, self._roller) if goes_on and "check" in self._phases else Check)
            try:
                if goes_on and "gen" in self._phases:
                    self._play()
                    self._look_behind_waivers()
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

    def _look_behind_waivers(self) -> None:
        waivers = list(map(Waiver.of, self._roller.session.options.waivers))
        for _ in range(_MOST_WAIVED_FIELDS):
            self._conclude()
            fields = tuple(dict.fromkeys(hiding_fields(self._row, waivers)))
            if fields == self._roller.subject.waived_fields:
                return
            self._roller = self._roller.varied(waived_fields=fields)
            self._dossier = Dossier(notes=self._dossier.notes)
            self._play()

    def _update(self, **changes: object) -> None:
        self._row = replace(self._row, **changes)  # type: ignore[arg-type]

    def _probe(self) -> bool:
        """Whether the other phases can show more."""
        subject = self._roller.subject
        reply = self._roller.session.run(subject, "probe", protocol.PROBE_HASH_SEED)
        facts = {"max_episode_steps": subject.target.max_episode_steps, **reply.facts.get("description", {})}
        self._update(description=Description(**facts), phases=("probe",))
        self._is_loose, self._declared = reply.facts.get("is_loose", True), reply.facts.get("declared", {})
        self._dossier.hear(reply.facts)
        if self._row.description.nondeterministic:
            self._dossier.note("nondeterministic", NONDETERMINISTIC)
        failure = reply.failure
        if failure is None:
            return True
        if failure.ending in (Ending.NEEDS_ARGUMENTS, Ending.NEEDS_DEPENDENCY) and failure.stage != "close":
            self._update(not_run=f"{failure.ending.value} ({failure.message})")
            return False
        plays = (Play(0),) if failure.stage in ("play", "close") else ()
        self._dossier.add(Case(failure_finding(failure, "probe"), plays, (protocol.PROBE_HASH_SEED,), failure=failure))
        self._roller = self._roller.varied(closes=failure.stage != "close")
        return failure.stage == "close" or _may_show_more(failure)

    def _play(self) -> None:
        roller, dossier = self._roller, self._dossier
        dossier.cover(policy=roller.session.options.policy, **vars(roller.leniency))
        results = play_seeds(roller, dossier)
        gens = [result.gen for result in results]
        self._pace, self._is_masked = Pace.of(gens), any(gen.facts.get("masked") for gen in gens)
        if "replay" in self._phases and not roller.subject.waived_fields:
            self._update(replay=summarise_replay(roller, results))
            trajectories = [result.reference.trajectory for result in results]
            self.files.update(trace_file(self._row.slug, Trace(self._declared, trajectories)))
        if "aliasing" in self._phases:
            find_aliasing(roller, dossier, gens)
        notes = aside(partial(take_notes, roller, dossier, gens, self._pace)) if "notes" in self._phases else None
        try:
            self._disturb(results)
        finally:
            if notes is not None:
                notes.result()

    def _disturb(self, results: list[SeedResult]) -> None:
        dossier = self._dossier
        wanted = [phase for phase in ("reuse", "siblings") if phase in self._phases]
        is_whole = len(results) == len(protocol.SEEDS) and all(r.reference.trajectory.complete for r in results)
        if not is_whole or dossier.has(Verdict.DIVERGED):
            for phase in wanted:
                dossier.skip(phase, "fresh processes do not agree" if is_whole else "a play did not come through")
        elif wanted:
            references = [result.reference for result in results]
            Trials(self._roller, dossier, references, self._pace).run(self._is_masked)
        for result in results:
            if result.unrestored is not None and not dossier.has(Verdict.DIVERGED, Verdict.LEAKY):
                roller = self._roller.varied(closes=False)
                dossier.add(settle(roller, self._pace, "replay", result.unrestored, result.reference))

    def _conclude(self) -> None:
        """Moves the dossier into the row."""
        dossier = self._dossier
        offerer = Offerer(self._roller, self._row, self._folder, self.files, self._is_loose, self._is_masked)
        for case in sorted(dossier.cases, key=lambda case: case.finding.kind.rank):
            if case.gist not in self._concluded:
                self._concluded.add(case.gist)
                self._row = self._row.with_findings(self._explained(case, offerer))
        self._update(notes=tuple(note for _, note in sorted(dossier.notes.items())), coverage=dossier.coverage)

    def _explained(self, case: Case, offerer: Offerer) -> Finding:
        path, obstacle = None, "its script did not show it"
        try:
            if case.finding.kind is Verdict.DIVERGED:
                case = with_cause(self._roller, self._pace, case)
            path = offerer.offer(case)
        except (CancelledError, EnvauditError):
            raise
        except Exception as error:  # a proven finding outlasts our own failure to explain it
            obstacle = f"envaudit failed with {type(error).__name__}: {clean(error)}"
        if path is None:
            self._dossier.note("no-reproducer", f"the {case.finding.kind.value} finding has no reproducer: {obstacle}")
        return replace(case.finding, fix=REMEDIES[case.finding.cause].fix, reproducer=path)


def _may_show_more(failure: Failure) -> bool:
    """An environment that was made and then raised still gets the checker's word, and other seeds."""
    return failure.stage == "play" and failure.ending is Ending.RAISED


def _check(roller: Roller) -> Check:
    reply = roller.session.run(roller.subject, "check", protocol.CHECK_HASH_SEED)
    if reply.failure is None:
        return Check(**reply.facts["check"])
    return Check("timeout" if reply.failure.ending is Ending.TIMEOUT else "fail", reply.failure.message)
