"""The result of auditing one target, and its JSON form in `results.json`."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import asdict, dataclass
from enum import Enum
from typing import Any

from envaudit.core.measurement import Measurement


class Verdict(str, Enum):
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
    cause: str = "unknown"
    field: str | None = None
    seed: int | None = None
    step: int | None = None
    values: tuple[str, ...] = ()
    """What the field held on each side."""
    rate: tuple[int, ...] = ()
    """On how many seeds it showed, of how many."""
    reproducer: str | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Finding:
        return cls(
            **{**data, "kind": Verdict(data["kind"]), "values": tuple(data["values"]), "rate": tuple(data["rate"])}
        )


@dataclass(frozen=True)
class Note:
    """An oddity that changes neither the verdict nor the exit status."""

    kind: str
    detail: str


@dataclass(frozen=True)
class Check:
    """What the upstream checker said: pass, warnings, fail or timeout; `skipped` where it did not run."""

    status: str = "skipped"
    detail: str = ""
    warnings: int = 0


@dataclass(frozen=True)
class Description:
    api: str = ""
    observation_space: str = ""
    action_space: str = ""
    max_episode_steps: int | None = None
    agents: int | None = None
    package: str = ""
    package_version: str = ""
    licence: str = ""
    licence_sha256: str = ""


@dataclass(frozen=True)
class Replay:
    """The narrow result of the replay phase. Empty words stand for what was not tried."""

    status: str = ""
    """identical, diverged, error or timeout."""
    reset_restore: str = ""
    """restored or differs."""
    first_diverging_step: int | None = None
    diverged_seeds: tuple[int, ...] = ()
    digests: dict[str, str] = dataclasses.field(default_factory=dict)
    """The SHA-256 of the trajectory of each seed that replayed."""


@dataclass(frozen=True)
class Row:
    id: str
    slug: str
    stack: str
    group: str
    runtime: str
    image_id: str | None = None
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    phases: tuple[str, ...] = ()
    """The phases that are done with, which the verdict covers."""
    not_run: str | None = None
    """Why the target could not be made or driven."""
    unjudged: bool = False
    """The fault behind `not_run` is the user's or ours, so the run cannot pass."""
    description: Description = Description()
    check: Check = Check()
    replay: Replay = dataclasses.field(default_factory=Replay)
    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()
    measurements: dict[str, Measurement] = dataclasses.field(default_factory=dict)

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
        return bool(self.findings)

    def with_findings(self, *findings: Finding) -> Row:
        """Adds the findings that say something new. The first of the result explains the verdict."""
        distinct: dict[str, Finding] = {}
        for finding in (*self.findings, *findings):
            distinct.setdefault(finding.detail, finding)
        ordered = sorted(distinct.values(), key=lambda finding: finding.kind.rank)
        return dataclasses.replace(self, findings=tuple(ordered))

    def with_notes(self, *notes: Note) -> Row:
        return dataclasses.replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    def to_json(self) -> dict[str, Any]:
        data = {"id": self.id, "verdict": self.verdict.value, **asdict(self)}
        data["measurements"] = {name: value.to_json() for name, value in self.measurements.items()}
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Row:
        replay = data["replay"]
        parts: dict[str, Any] = {
            "phases": tuple(data["phases"]),
            "description": Description(**data["description"]),
            "check": Check(**data["check"]),
            "replay": Replay(**{**replay, "diverged_seeds": tuple(replay["diverged_seeds"])}),
            "findings": tuple(map(Finding.from_json, data["findings"])),
            "notes": tuple(Note(**note) for note in data["notes"]),
            "measurements": {name: Measurement.from_json(value) for name, value in data["measurements"].items()},
        }
        return cls(**{name: parts.get(name, value) for name, value in data.items() if name != "verdict"})


def row_key(stack: str, target_id: str, kwargs: dict[str, Any]) -> tuple[str, str, str]:
    return stack, target_id, json.dumps(kwargs, sort_keys=True)
