"""The result of auditing one target, and its JSON form in `results.json`."""

import json
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self, TypeVar

from envaudit.core.causes import Cause
from envaudit.core.codec import from_json, optional
from envaudit.core.jobs import Ending
from envaudit.core.measurement import Counts, Measurement
from envaudit.core.secrets import concealed
from envaudit.core.target import Description, UpstreamCheck

T = TypeVar("T")


class Verdict(StrEnum):
    """In order of precedence: a target gets the first that applies."""

    DIVERGED = "diverged"
    LEAKY = "leaky"
    ALIASED = "aliased"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    NOT_RUN = "not_run"
    IDENTICAL = "identical"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


@dataclass(frozen=True)
class Finding:
    kind: Verdict
    detail: str
    phase: str
    cause: Cause = Cause.UNKNOWN
    field: str | None = None
    seed: int | None = None
    step: int | None = None
    values: tuple[str, ...] = ()
    """What the field held on each side."""
    rate: tuple[int, ...] = ()
    """On how many seeds it showed, of how many."""
    places: tuple[str, ...] = ()
    """The lines of the offending calls."""
    attributes: tuple[str, ...] = ()
    """What holds the state that leaks."""
    fix: str = ""
    """The usual remedy for the cause."""
    reproducer: str | None = None
    waived: str | None = None
    """Why it does not fail the run."""

    @property
    def placed(self) -> str:
        """The detail, after its seed and step."""
        return self.detail if self.seed is None else f"seed {self.seed}, step {self.step}: {self.detail}"


@dataclass(frozen=True)
class Note:
    """An oddity that leaves the verdict alone."""

    kind: str
    detail: str
    reproducer: str | None = optional(None)
    fails: bool = optional(False)
    """`--fail-on` names its kind."""


@dataclass(frozen=True)
class Replay:
    """The narrow result of the replay phase. Empty words stand for what was not tried."""

    status: str = ""
    """identical, diverged, error or timeout."""
    reset_restore: str = ""
    """restored or differs."""
    first_diverging_step: int | None = None
    diverged_seeds: tuple[int, ...] = ()
    digests: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of the trajectory of each seed that replayed."""


@dataclass(frozen=True)
class Coverage:
    """What the verdict rests on. None stands for a phase that did not run."""

    seeds: tuple[int, ...] = ()
    steps: int = 0
    episodes_ended: int = 0
    constant_fields: tuple[str, ...] = ()
    """The reward, and the parts of the observation, that had one value throughout."""
    accepted_actions: int | None = optional(None)
    """How many of the steps were valid moves, where actions are free text."""
    reuse_seeds: int | None = None
    reuse_steps: int | None = None
    illegal_moves: int | None = None
    sibling_steps: int | None = None
    policy: str | None = None
    ignored: tuple[str, ...] = ()
    tolerance: float = 0.0
    left_out: tuple[str, ...] = ()
    """The fields that do not replay, without which the audit went on."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The phases that were asked for and could not run, with the reason."""
    needless: dict[str, str] = field(default_factory=dict)
    """The phases that ran and had nothing to try, with the reason."""
    by_phase: dict[str, Any] = field(default_factory=dict)
    """What any further check has covered: its own record, as JSON data."""

    def of(self, phase: str, kind: type[T]) -> T | None:
        return from_json(kind, self.by_phase[phase]) if phase in self.by_phase else None

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if value or name not in ("needless", "by_phase")}


@dataclass(frozen=True)
class Row:
    id: str
    slug: str
    stack: str
    group: str
    runtime: str
    image_id: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    phases: tuple[str, ...] = ()
    """The phases that are done with, which the verdict covers."""
    not_run: str | None = None
    """Why the target could not be made or driven."""
    needs_arguments: bool = False
    """That is why. Schema 1 has no key for it, and stores it as the first words of `not_run`."""
    unjudged: bool = False
    """The fault behind `not_run` is the user's or ours, so the run cannot pass."""
    description: Description = field(default_factory=Description)
    check: UpstreamCheck = field(default_factory=UpstreamCheck)
    replay: Replay = field(default_factory=Replay)
    coverage: Coverage = field(default_factory=Coverage)
    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()
    measurements: dict[str, Measurement] = field(default_factory=dict)
    counts: Counts | None = optional(None)
    """What the measurements of instructions come from, so that two stored runs can be compared by them."""
    reused: str | None = optional(None)
    """When an earlier run reached this verdict, if it was not sought again."""

    @property
    def key(self) -> tuple[str, str, str]:
        return row_key(self.stack, self.id, self.kwargs)

    @property
    def verdict(self) -> Verdict:
        if self.findings:
            return self.findings[0].kind
        return Verdict.NOT_RUN if self.not_run else Verdict.IDENTICAL

    @property
    def fails(self) -> bool:
        return any(finding.waived is None for finding in self.findings) or any(note.fails for note in self.notes)

    @property
    def reproducers(self) -> list[str]:
        """By their paths in the run's folder."""
        paths = [finding.reproducer for finding in self.findings] + [note.reproducer for note in self.notes]
        return list(filter(None, paths))

    @property
    def failure(self) -> str | None:
        """How it crashed or hung, or else why it was not run."""
        failures = (finding.detail for finding in self.findings if finding.kind in (Verdict.CRASHED, Verdict.TIMEOUT))
        return next(failures, self.not_run)

    def with_findings(self, *findings: Finding) -> Self:
        """Adds the findings that say something new. The first of the result explains the verdict."""
        distinct: dict[str, Finding] = {}
        for finding in (*self.findings, *findings):
            distinct.setdefault(finding.detail, finding)
        ordered = sorted(distinct.values(), key=lambda finding: finding.kind.rank)
        return replace(self, findings=tuple(ordered))

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        del fields["needs_arguments"]
        return {"id": self.id, "verdict": self.verdict.value, **fields}

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
        """A row that has lost its findings must not read as a pass."""
        needs_arguments = str(stored.get("not_run")).startswith(f"{Ending.NEEDS_ARGUMENTS.value} (")
        return dict(stored, phases=stored["phases"], findings=stored["findings"], needs_arguments=needs_arguments)


def row_key(stack: str, target_id: str, kwargs: dict[str, Any]) -> tuple[str, str, str]:
    return stack, target_id, json.dumps(concealed(kwargs), sort_keys=True)
