"""What the host asks of a worker, and what comes back."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import Any

from envaudit.core import frames
from envaudit.core.codec import from_json
from envaudit.core.target import Target

_FOLDERS = {
    "audit": "notes script variations attributes",
    "offline": "collect convert probabilities",
    "training": "train trainable evaluate",
    "recorder": "record",
    "experiment": "command episode",
}


@dataclass(frozen=True)
class Limits:
    timeout_seconds: float = 180.0
    memory_mb: int = 4096


@dataclass(frozen=True)
class Job:
    """One phase on one target, for a process of its own."""

    phase: str
    target: Target | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    limits: Limits = Limits()

    @property
    def module(self) -> str:
        for folder, names in _FOLDERS.items():
            if self.phase in names.split():
                return f"envaudit.{folder}.in_stack.{self.phase}"
        return "envaudit.profiling.in_stack" if self.phase == "profile" else f"envaudit.worker.jobs.{self.phase}"

    @property
    def subject(self) -> Target:
        if self.target is None:
            raise ValueError(f"the phase {self.phase} needs a target")
        return self.target


class Ending(str, Enum):
    """Why a phase did not finish."""

    RAISED = "raised"
    DIED = "died"
    MEMORY = "memory"
    TIMEOUT = "timeout"
    NEEDS_ARGUMENTS = "needs arguments"
    NEEDS_DEPENDENCY = "dependency not installed"
    UNUSABLE = "unusable"
    """The target is not an environment that can be driven: the user's mistake."""
    INTERNAL = "internal"
    """Our own fault."""


@dataclass(frozen=True)
class Failure:
    ending: Ending
    message: str
    stage: str = ""
    """What the phase was doing: import, make, play, check or close."""

    @property
    def was_raised(self) -> bool:
        return self.ending in (Ending.RAISED, Ending.NEEDS_DEPENDENCY)


@dataclass(frozen=True)
class Reply:
    """What a phase reported, as far as it got, and its failure if it had one."""

    facts: dict[str, Any] = field(default_factory=dict)
    journal: bytes = b""
    failure: Failure | None = None
    seconds: float = 0.0

    def to_message(self) -> bytes:
        head = {"facts": self.facts, "failure": self.failure and asdict(self.failure), "seconds": self.seconds}
        return frames.pack_message(head, self.journal)

    @classmethod
    def from_message(cls, head: dict[str, Any], body: bytes) -> Reply:
        return cls(head["facts"], body, head["failure"] and from_json(Failure, head["failure"]), head["seconds"])
