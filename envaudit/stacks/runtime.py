"""The interface between stacks and everything that uses them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from envaudit.stacks.spec import StackSpec

Say = Callable[[str], None]

WORKER_VARIABLES = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    # Thread pools make timings depend on the neighbours, and do not survive a fork.
    **{f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMEXPR")},
    "VECLIB_MAXIMUM_THREADS": "1",
}


@dataclass(frozen=True)
class Workspace:
    """The user's folders that workers import from."""

    folder: Path
    """The working directory."""
    paths: tuple[Path, ...] = ()
    files: tuple[Path, ...] = ()
    """Factories that were given as files."""


class Channel(Protocol):
    """The standard input and output of one worker."""

    def write(self, data: bytes) -> None: ...

    def read(self, at_most: int, timeout_seconds: float) -> bytes:
        """Empty at the end of the stream. Raises TimeoutError."""

    def hang_up(self) -> None:
        """Tells the worker to end, with all that it started. Safe from any thread."""

    def close(self) -> str:
        """Hangs up and waits. Returns what is known of how the worker ended."""


class Stack(Protocol):
    """A built stack."""

    spec: StackSpec
    runtime: str
    image_id: str | None

    def start(self, variables: Mapping[str, str]) -> Channel:
        """Starts a new interpreter that runs the worker."""

    def close(self) -> None: ...


class Runtime(Protocol):
    def open(self, spec: StackSpec, workspace: Workspace) -> Stack:
        """Builds the stack, unless it is built already."""
