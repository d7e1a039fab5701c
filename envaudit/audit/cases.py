"""A case: a finding with the plays that show it. The checks gather cases, notes and coverage as evidence."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from envaudit.audit.in_stack.chance import KeptFiles
from envaudit.audit.rows import Coverage, Finding, Note, Verdict
from envaudit.core.codec import to_json
from envaudit.core.jobs import Ending, Failure
from envaudit.core.target import Target
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.difference import Difference, Gap
from envaudit.trajectory.play import Play, Rollout, Side
from envaudit.trajectory.steadiness import WHOLE, Remainder

_NAMED_STAGES = ("import", "make", "close")
"""A failure in one of these says so. Any other is in a play."""
NONE_ACCEPTED = "none of the actions was a valid move; give some with --action, or give a --policy"


class CannotJudge(Exception):
    """A phase failed through the user's mistake or our own, not the environment's."""


@dataclass(frozen=True)
class Script:
    """What shows a note."""

    end: str
    """The end of a reproducer. It has `make(**more)`, `SEED`, `ACTIONS`, and the generators `play(env, seed, actions)`
    and `play_again(env)`. It calls `fail(words)` while the fault is there. No text that came from the environment may
    be part of it."""
    play: Play
    hash_seed: int
    other_form: Target | None = None
    """`make_other()` gives this."""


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
    script: str = ""
    """The end of its reproducer, where the plays alone do not show the fault. See `Script`. With a `gap` it also has
    `record(results)`, and `compare(first, second)` for two such records."""
    kept_files: KeptFiles | None = None
    """How the files that it follows were set apart."""

    def with_finding(self, **changes: Any) -> "Case":
        return replace(self, finding=replace(self.finding, **changes))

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
class Evidence:
    cases: list[Case] = field(default_factory=list)
    notes: dict[str, Note] = field(default_factory=dict)
    """The first of each kind."""
    scripts: dict[str, Script] = field(default_factory=dict)
    """For the notes that have one, until it is written."""
    coverage: Coverage = field(default_factory=Coverage)
    row_fields: dict[str, Any] = field(default_factory=dict)
    """Further fields of the row, by their names."""
    files: dict[str, bytes] = field(default_factory=dict)
    """By their paths in the run's folder."""
    is_masked: bool = False
    """A mask said which actions were legal."""

    def add(self, *cases: Case | None) -> None:
        for case in filter(None, cases):
            if all(case.identity != known.identity for known in self.cases):
                self.cases.append(case)

    def has(self, *kinds: Verdict) -> bool:
        return any(case.finding.kind in kinds for case in self.cases)

    def note(self, kind: str, detail: str, script: Script | None = None) -> None:
        if kind not in self.notes:
            self.notes[kind] = Note(kind, detail)
            if script is not None:
                self.scripts[kind] = script

    def note_mishaps(self, rollout: Rollout) -> None:
        if unread := rollout.facts.unread:
            self.note("not-compared", f"these cannot be read, so were not compared: {', '.join(unread)}")
        self.note_lost_worker(rollout.worker_lost)

    def note_lost_worker(self, reason: str | None) -> None:
        if reason is not None:
            self.note("worker-lost", f"a phase was run again, as its worker was lost: {reason}")

    def cover(self, **covered: Any) -> None:
        self.coverage = replace(self.coverage, **covered)

    def cover_own(self, phase: str, record: object) -> None:
        """What a check has covered, as a dataclass of its own. `Coverage.of` gives it back."""
        self.cover(by_phase={**self.coverage.by_phase, phase: to_json(record)})

    def skip(self, phase: str, reason: str) -> None:
        """The row will not claim the phase. The coverage line says "no PHASE, as REASON"."""
        self.cover(skipped={**self.coverage.skipped, phase: reason})

    def find_needless(self, phase: str, reason: str) -> None:
        """There is nothing for the phase to try. The coverage line says "REASON"."""
        self.cover(needless={**self.coverage.needless, phase: reason})

    def take_over(self, other: "Evidence") -> None:
        """That of a check which ran apart. Of its coverage, only what is kept by phase counts."""
        self.add(*other.cases)
        self.notes.update({**other.notes, **self.notes})
        self.scripts.update({**other.scripts, **self.scripts})
        theirs, ours = other.coverage, self.coverage
        self.cover(skipped=theirs.skipped | ours.skipped, by_phase=theirs.by_phase | ours.by_phase)
        self.cover(needless=theirs.needless | ours.needless)
        self.row_fields.update(other.row_fields)
        self.files.update(other.files)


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


def divergence_case(runner: PlayRunner[Settings], phase: str, difference: Difference, left: Side, right: Side) -> Case:
    """Of two processes that made the same calls."""
    difference = runner.with_values(difference, left, right)
    *history, play = left.scene
    finding = difference_finding(Verdict.DIVERGED, phase, play.seed, difference, ("in one fresh process", "in another"))
    play = play.reaching(max(play.steps, difference.steps_needed))
    hash_seeds = (left.rollout.hash_seed, right.rollout.hash_seed)
    return Case(finding, (*history, play), hash_seeds, difference.gap, remainder=runner.remainder)
