"""Turns what workers report of their files into inputs, and says which inputs have changed since."""

import os
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from envaudit.core.accesses import ABSENT, FOLDER, Access, Use, stamp_of
from envaudit.core.secrets import is_secret_name
from envaudit.runs.conditions.inputs import UNSETTLED, Input, Inputs, Kind, holds, is_stamp, state_of
from envaudit.runs.conditions.opens import Hear, Opens
from envaudit.stacks.cache import cache_folder
from envaudit.stacks.runtime import Stack, Workspace

MOST_PROBED_BYTES = 256 << 20
"""Files that were not seen to be read are digested up to so much in all. Further ones count by size and time."""
_KINDS = {Use.READ: Kind.FILE, Use.PROBED: Kind.FILE, Use.LISTED: Kind.LISTING, Use.SOUGHT: Kind.MODULE}
_CODE = (".py", ".pyc", ".so", ".zip", ".egg", ".whl")


class Tracker:
    def __init__(self, workspace: Workspace, root: Path | None = None) -> None:
        """On a node of a cluster, the user's folders lie below `root`. Inputs have the paths that the user knows."""
        self._workspace, self._root = workspace, root
        self._lock = threading.Lock()
        self._opens: Opens | None = None
        self._left_out: list[Path] = []
        self.written: set[Path] = set()
        """What the run itself has written. The sessions of one run may share the set."""
        self._states: dict[tuple[Path, str], str] = {}
        self._probed_bytes = 0

    def leave_out(self, *paths: Path) -> None:
        """Files and folders that a commit fixes, or that are envaudit's own."""
        self._left_out += paths

    def telling(self, stack: Stack, hear: Hear) -> AbstractContextManager[None]:
        """Around a job: `hear` gets what the kernel sees of the user's folders meanwhile."""
        for folder in _folders_of(stack.workspace):
            self._cover(folder, stack.source_of(folder))
        assert self._opens is not None
        return self._opens.telling(hear)

    def cover(self, paths: Iterable[Path]) -> None:
        """Further folders, and those of files: what a model's file includes often lies beside it."""
        for path in paths:
            folder = path if os.path.isdir(path) else path.parent
            is_shared = folder in (Path(folder.root), Path.home(), Path(tempfile.gettempdir()))
            if os.path.exists(path) and not (is_shared or self._is_private(folder)):
                self._cover(folder, folder)

    def cover_named(self, words: Iterable[str]) -> None:
        names = (name for word in words for name in (word, word.partition("=")[2]) if os.sep in name)
        self.cover(Path(os.path.abspath(self._workspace.folder / name)) for name in names)

    def _cover(self, folder: Path, source: Path) -> None:
        with self._lock:
            self._opens = self._opens or Opens()
        self._opens.cover(folder, source)
        for prefix in filter(None, [cache_folder() / "bytecode", os.environ.get("PYTHONPYCACHEPREFIX")]):
            self._opens.cover(folder, prefix / source.relative_to("/"))  # Python may read a module from here alone

    def inputs_of(
        self, stack: Stack, reported: Sequence[Access], opened: Sequence[Access] = (), unseen: Iterable[Use] = ()
    ) -> Inputs:
        """From what a job reported and what the kernel saw meanwhile. `unseen` is that of the job's parent."""
        inputs = Inputs(unseen={*unseen, *(access.use for access in reported)} & {Use.NATIVE, Use.PROGRAM})
        first: dict[Input, Access] = {}
        written = set()
        named = [access for access in reported if access.path and access.use is not Use.LEFT]
        placed = [(path, access) for access in named if (path := host_path(stack, access.path))]
        for path, access in (*placed, *self._unreported(opened, inputs.unseen)):
            if access.use is Use.WRITTEN:
                written.add(path)
            elif path not in written:
                used = Input(_KINDS[access.use], path)
                inputs.has_own_code |= access.use is Use.READ and path.suffix in _CODE and is_stamp(access.stamp)
                if used not in first or (access.use is Use.READ and first[used].use is Use.PROBED):
                    first[used] = access
        self.written.update(written)
        altered = {path.parent for path in list(self.written)}
        innermost = {*(used.path.parent for used in first), *self._left_out}
        holders = {folder for path in innermost for folder in (path, *path.parents)}
        for used, access in first.items():
            if used.kind is Kind.FILE and access.stamp == FOLDER and used.path in holders:
                continue  # what lies in it says as much
            if any(map(used.path.is_relative_to, self._left_out)):
                inputs.of_commits.update(_in_checkout(stack.workspace, used))
                continue
            is_written = used.path in self.written
            is_output = inputs.unseen and self._opens is not None and used.path in self._opens.made
            if access.use is Use.PROBED and (is_written or is_output):
                continue
            if used.kind is Kind.MODULE and not holds(used.kind, used.path, ABSENT):
                continue  # a package without an __init__.py, whose modules are reported
            known = Input(used.kind, self.original(used.path))
            if is_written or (used.kind is Kind.LISTING and used.path in altered):
                inputs.rewritten.add(known)
                access = access._replace(stamp=stamp_of(used.path))
            inputs.states[known] = self._state(used, access)
        if stack.runtime != "docker":
            self.cover(filter(os.path.isfile, (self._local(used.path) for used in inputs.states)))
        return inputs

    def restated(self, inputs: Inputs) -> Inputs:
        """Those of the inputs that the run itself has written to since, as they are now."""
        found, altered = Inputs(), {path.parent for path in list(self.written)}
        for used in inputs.states:
            if used.path in (altered if used.kind is Kind.LISTING else self.written):
                found.states[used] = self._state(used, Access(Use.READ, str(used.path), stamp_of(used.path)))
        found.rewritten.update(found.states)
        return found

    def of_files(self, paths: Iterable[Path]) -> Inputs:
        """Files that the host knows to be used."""
        inputs = Inputs()
        for path in paths:
            state = self._state(Input(Kind.FILE, path), Access(Use.READ, str(path), stamp_of(path)))
            inputs.states[Input(Kind.FILE, self.original(path))] = state
        return inputs

    def changed(self, inputs: Inputs) -> list[Input]:
        return [used for used, state in inputs.states.items() if not holds(used.kind, self._local(used.path), state)]

    def _state(self, used: Input, access: Access) -> str:
        if used.kind is not Kind.FILE:
            return state_of(*used)
        if not is_stamp(access.stamp) or self._is_private(used.path):
            return access.stamp
        key = (used.path, access.stamp)
        if key not in self._states:
            if access.use is Use.PROBED:
                self._probed_bytes += int(access.stamp.partition(" ")[0])
                if self._probed_bytes > MOST_PROBED_BYTES:
                    return access.stamp
            state = state_of(*used)
            self._states[key] = state if stamp_of(used.path) == access.stamp else UNSETTLED
        return self._states[key]

    def _is_private(self, path: Path) -> bool:
        """Results are shared, and a digest would let a short password be guessed."""
        parts = Path(os.path.relpath(path, self._workspace.folder)).parts
        if path.suffix == ".py":
            return False
        return any(part.startswith(".") and part != os.pardir for part in parts) or is_secret_name(path.stem)

    def _unreported(self, opened: Sequence[Access], unseen: set[Use]) -> Iterator[tuple[Path, Access]]:
        """Only another program imports modules, or lists folders, without our hearing of it."""
        for access in opened if unseen else ():
            path = Path(access.path)
            if access.use is Use.LISTED:
                if Use.PROGRAM in unseen and not any(path.glob("*.py")) and not any(path.glob("*/__init__.py")):
                    yield path, access
            elif access.stamp not in (ABSENT, FOLDER) and (Use.PROGRAM in unseen or path.suffix != ".py"):
                yield path, access

    def original(self, path: Path) -> Path:
        if self._root is not None and path.is_relative_to(self._root):
            return "/" / path.relative_to(self._root)
        return path

    def _local(self, path: Path) -> Path:
        if self._root is not None:
            copy = self._root / path.relative_to("/")
            if any(copy.is_relative_to(folder) for folder in _folders_of(self._workspace)):
                return copy
        return path

    def close(self) -> None:
        if self._opens is not None:
            self._opens.close()


def _in_checkout(workspace: Workspace, used: Input) -> Iterator[str]:
    """Also what a link leads to."""
    ending = {Kind.FILE: "", Kind.LISTING: "/", Kind.MODULE: ".*"}[used.kind]
    for tree in workspace.moved[1:] if workspace.moved else ():
        for path, root in ((used.path, tree), (used.path.resolve(), tree.resolve())):
            if path.is_relative_to(root):
                yield path.relative_to(root).as_posix() + ending


def host_path(stack: Stack, name: str) -> Path | None:
    """Where this machine has a worker's file. None for what belongs to a container's image."""
    if stack.runtime != "docker":
        return Path(name)
    for folder in filter(None, [stack.workspace.output, *_folders_of(stack.workspace)]):
        with suppress(ValueError):
            return folder / Path(name).relative_to(stack.path_of(folder))
    return None


def _folders_of(workspace: Workspace) -> list[Path]:
    return [folder for folder in workspace.folders if folder != Path("/")]
