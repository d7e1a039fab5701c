"""What the host asks of a worker, and what comes back."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any, Generic, TypeVar

from envaudit.core import frames
from envaudit.core.codec import from_json, to_json
from envaudit.core.target import Target

Facts = TypeVar("Facts")


@dataclass(frozen=True)
class Limits:
    timeout_seconds: float = 180.0
    memory_mb: int = 4096


@dataclass(frozen=True)
class Request:
    """A job as it travels to the process that runs it."""

    job: str
    """Its class, as `module:Name`."""
    arguments: dict[str, Any]
    target: Target | None = None
    limits: Limits = Limits()
    closes: bool = True
    """False once the environment's `close` is known to fail."""
    is_watched: bool = False
    """The files that the process uses are noted in its journal."""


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
class Place:
    """A line of the environment's code, or of a library that it called."""

    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Failure:
    ending: Ending
    message: str
    """For people to read. Whatever is decided rests on the other fields."""
    stage: str = ""
    """What the phase was doing: import, make, play, check or close."""
    error_type: str = ""
    """The name of the exception's class, or of the signal that killed the process."""
    place: Place | None = None
    is_of_system: bool = False
    """A system call or the loading of a native library failed, which may go otherwise next time."""

    @property
    def was_raised(self) -> bool:
        return self.ending in (Ending.RAISED, Ending.NEEDS_DEPENDENCY)

    @property
    def lacks_something(self) -> bool:
        """The environment needs arguments or a dependency that it was not given."""
        return self.ending in (Ending.NEEDS_ARGUMENTS, Ending.NEEDS_DEPENDENCY)


@dataclass(frozen=True)
class Status:
    """What every phase says of itself, beside the facts of its job."""

    stage: str = ""
    is_done: bool = False
    failure: Failure | None = None
    environment_seconds: float = 0.0
    import_cpu_seconds: float = 0.0
    diagnosis_cpu_seconds: float = 0.0
    counting_cpu_seconds: float = 0.0


@dataclass(frozen=True)
class Reply(Generic[Facts]):
    """What a phase reported, as far as it got. The facts are JSON data until `Job.read` gives them their type."""

    facts: Facts
    status: Status = Status()
    journal: bytes = b""
    seconds: float = 0.0
    worker_lost: str | None = None
    """Why the phase had to be run a second time."""

    @property
    def failure(self) -> Failure | None:
        return self.status.failure

    def to_message(self) -> bytes:
        head = {"facts": self.facts, "status": to_json(self.status), "seconds": self.seconds}
        return frames.pack_message(head, self.journal)

    @staticmethod
    def from_message(head: dict[str, Any], body: bytes) -> Reply[object]:
        return Reply(head["facts"], from_json(Status, head["status"]), body, head["seconds"])
