"""A case: a finding with the plays that show it. The phases gather them in a dossier."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from envaudit.audit.rows import Coverage, Finding, Note, Verdict
from envaudit.core.jobs import Ending, Failure
from envaudit.trajectory.difference import Difference, Gap
from envaudit.trajectory.play import Play
from envaudit.trajectory.rollout import Rollout
from envaudit.trajectory.steadiness import WHOLE, Remainder

_NAMED_STAGES = ("import", "make", "close")
"""A failure in one of these says so. Any other is in a play."""


class CannotJudge(Exception):
    """A phase failed through the user's mistake or our own, not the environment's."""


@dataclass(frozen=True)
class Case:
    finding: Finding
    plays: tuple[Play, ...]
    """All that one process played; the last shows the fault."""
    hash_seeds: tuple[int, ...] = ()
    """Of the processes that showed it."""
    gap: Gap | None = None
    failure: Failure | None = None
    fails_in_next_reset: bool = False
    """The failure came from the unseeded reset after the last step."""
    remainder: Remainder = WHOLE
    """What was compared when it was found."""

    @property
    def identity(self) -> Hashable:
        """Two cases of one fault have the same."""
        finding, failure = self.finding, self.failure
        if failure is None:
            return (finding.kind, finding.cause, finding.field, finding.values) if finding.field else finding
        stage = failure.stage if failure.stage in _NAMED_STAGES else ""
        if failure.ending in (Ending.MEMORY, Ending.TIMEOUT):  # these strike on any line
            return failure.ending, stage or failure.error_type
        # One kind of error at one line is one fault, whatever values its message holds.
        return (stage or failure.error_type, failure.place) if failure.place else replace(failure, stage=stage)


@dataclass
class Dossier:
    cases: list[Case] = field(default_factory=list)
    notes: dict[str, Note] = field(default_factory=dict)
    """The first of each kind."""
    coverage: Coverage = field(default_factory=Coverage)
    _lock: "threading.RLock" = field(default_factory=threading.RLock)

    def add(self, *cases: Case | None) -> None:
        for case in filter(None, cases):
            if all(case.identity != known.identity for known in self.cases):
                self.cases.append(case)

    def has(self, *kinds: Verdict) -> bool:
        return any(case.finding.kind in kinds for case in self.cases)

    def note(self, kind: str, detail: str) -> None:
        self.notes.setdefault(kind, Note(kind, detail))

    def hear(self, rollout: Rollout) -> None:
        """Takes the notes among what a process said of its plays."""
        if unread := rollout.facts.unread:
            self.note("not-compared", f"these cannot be read, so were not compared: {', '.join(unread)}")
        self.note_lost_worker(rollout.worker_lost)
        for kind, detail in rollout.facts.oddities.items():
            self.note(kind, detail)

    def note_lost_worker(self, reason: str | None) -> None:
        if reason is not None:
            self.note("worker-lost", f"a phase was run again, as its worker was lost: {reason}")

    def cover(self, **covered: Any) -> None:
        with self._lock:
            self.coverage = replace(self.coverage, **covered)

    def skip(self, phase: str, reason: str) -> None:
        with self._lock:
            self.cover(skipped={**self.coverage.skipped, phase: reason})


def require_judgeable(failure: Failure | None) -> None:
    if failure is not None and failure.ending in (Ending.UNUSABLE, Ending.INTERNAL):
        raise CannotJudge(failure.message)


def failure_finding(failure: Failure, phase: str) -> Finding:
    require_judgeable(failure)
    kind = Verdict.TIMEOUT if failure.ending is Ending.TIMEOUT else Verdict.CRASHED
    place = f"in {failure.stage}: " if failure.stage in _NAMED_STAGES else ""
    return Finding(kind, place + failure.message, phase)


def failure_case(rollout: Rollout, phase: str) -> Case | None:
    """The rollout's failure, at its seed and step."""
    if rollout.failure is None:
        return None
    finding = failure_finding(rollout.failure, phase)
    plays: tuple[Play, ...] = ()
    in_reset = False
    if rollout.sides:
        last = rollout.sides[-1]
        *history, play = last.scene
        if not last.trajectory.complete:
            step = len(last.trajectory.actions)
            finding = replace(finding, seed=play.seed, step=step)
            # After a step's outcome comes the reset that an episode's end needs, or else a sibling's call.
            in_reset = 0 < step == last.trajectory.steps and play.beside is None
            play = play.cut(step + (play.beside is not None))
        plays = (*history, play)
    return Case(finding, plays, (rollout.hash_seed,), failure=rollout.failure, fails_in_next_reset=in_reset)


def difference_finding(kind: Verdict, phase: str, seed: int, difference: Difference, sides: tuple[str, str]) -> Finding:
    gap = difference.gap
    when = "in the reset after this step, " if difference.is_reset and difference.step else ""
    detail = f"{when}{gap.field} is {gap.left} {sides[0]}, {gap.right} {sides[1]}"
    return Finding(kind, detail, phase, field=gap.field, seed=seed, step=difference.step, values=(gap.left, gap.right))
