"""The interface between stacks and everything that uses them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from envaudit.core.target import module_of_file
from envaudit.stacks.spec import StackSpec

Say = Callable[[str], None]


@dataclass(frozen=True)
class Workspace:
    """The user's folders that workers import from."""

    folder: Path
    """The working directory."""
    paths: tuple[Path, ...] = ()
    files: tuple[Path, ...] = ()
    """Factories that were given as files."""
    moved: tuple[Path, Path] | None = None
    """A repository, and the checkout of one of its commits that stands in for it."""
    output: Path | None = None
    """The one folder that workers may write to."""
    copies: tuple[tuple[Path, Path], ...] = ()
    """Files that the user named in one copy of a project, each with its place in the stack's own copy."""
    behind: tuple[Path, ...] = ()
    """The user's folders for which those of that copy stand in. What it lacks is still imported from them."""

    @property
    def package_folders(self) -> list[Path]:
        """Those from which the `files` are imported."""
        return [Path(module_of_file(str(file))[0]) for file in self.files]

    @property
    def folders(self) -> list[Path]:
        """All that a worker may import from."""
        return [self.folder, *self.paths, *self.behind, *self.package_folders]

    def place(self, path: Path) -> Path:
        """Where this workspace has a file or folder that the user named."""
        for named, copy in self.copies:
            if named == path:
                return copy
        if self.moved is None or not path.resolve().is_relative_to(self.moved[0]):
            return path
        return self.moved[1] / path.resolve().relative_to(self.moved[0])

    def import_order(self, spec: StackSpec) -> tuple[list[Path], list[Path]]:
        """The folders before a stack's packages, and those after."""
        # Python itself would let the working directory shadow a package. A built stack promises exact versions.
        if spec.interpreter:
            return [*self.paths, self.folder], []
        return list(self.paths), [self.folder, *self.behind]


class Channel(Protocol):
    """The standard input and output of one worker."""

    def write(self, data: bytes) -> None: ...

    def read(self, at_most: int, timeout_seconds: float) -> bytes:
        """Empty at the end of the stream. Raises TimeoutError."""

    def hang_up(self) -> None:
        """Tells the worker to end, with all that it started. Safe from any thread."""

    def close(self) -> str:
        """Hangs up and waits. Returns what is known of how the worker ended."""

    def fate(self) -> str:
        """What the runtime knows of why a closed worker was lost; empty if nothing."""
        return ""


@dataclass(eq=False)
class Stack:
    """A built stack. Unless its runtime says otherwise, its workers see this machine's files."""

    spec: StackSpec
    workspace: Workspace
    runtime: str
    image_id: str | None = None
    identity: str | None = None
    """A digest of all that is installed. None for an interpreter, whose packages can be edited."""

    def path_of(self, path: Path) -> Path:
        """Where a worker finds a file or folder of the workspace."""
        return path

    def source_of(self, folder: Path) -> Path:
        """The folder on this machine that workers really read in place of that one of the workspace."""
        return folder

    def start(self, variables: Mapping[str, str]) -> Channel:
        """Starts a new interpreter that runs the worker."""
        raise NotImplementedError

    def close(self) -> None:
        """Removes what stays once its channels are closed."""
