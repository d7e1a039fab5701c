"""What runs on each node: a local session, in copies of the user's folders, as a node shares no disk with us.

It has each folder at its resolved path under a root of its own, so relative paths between them hold.
"""

import os
import queue
import re
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.files import reading, writing
from envaudit.core.target import module_of_file
from envaudit.runs.conditions.inputs import Inputs
from envaudit.runs.session import Session, Subject, Task, facts_about
from envaudit.runs.settings import Settings
from envaudit.runs.userfiles import UserFiles, visible_files
from envaudit.stacks.cache import cached_folder, code_digest, content_key, scratch_folder
from envaudit.stacks.runtime import Stack, Workspace
from envaudit.stacks.spec import StackSpec
from envaudit.worker.jobs.listing import VersionsJob

MOST_BYTES, MOST_FILES = 256 << 20, 50_000
_LOCAL = re.compile(r"(?<!\+)file://[^\s#]+")


Parcel = dict[Path, tuple[bytes, int]]
"""The content and the mode of each file."""


def parcel_of(workspace: Workspace, with_folder: bool) -> Parcel:
    """`with_folder` says whether the working directory is needed."""
    folders = [*workspace.paths, *workspace.package_folders]
    if with_folder:
        folders += [workspace.folder, *workspace.behind]
    return _packed(map(Path.resolve, folders), map(resolved_file, workspace.files))


def resolved_file(file: Path) -> Path:
    """A module keeps its name and its place in its package, also where it is a link."""
    folder = Path(module_of_file(str(file))[0])
    return folder.resolve() / file.relative_to(folder)


def moved(workspace: Workspace, folder: Callable[[Path], Path], file: Callable[[Path], Path]) -> Workspace:
    checkout = workspace.moved and (folder(workspace.moved[0]), folder(workspace.moved[1]))
    return Workspace(
        folder(workspace.folder),
        tuple(map(folder, workspace.paths)),
        tuple(map(file, workspace.files)),
        checkout,
        copies=tuple((file(named), file(copy)) for named, copy in workspace.copies),
        behind=tuple(map(folder, workspace.behind)),
    )


def under(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def unpack(parcel: Parcel, root: Path) -> None:
    with writing(root):
        for path, (content, mode) in parcel.items():
            if not (copy := under(root, path)).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
                copy.chmod(mode)


def wheels_of(lock: str) -> dict[str, Parcel]:
    """For each `file://` address in the lock: the wheel, or the folder of wheels."""
    paths = {address: _path(address) for address in _LOCAL.findall(lock)}
    return {name: _packed([path], []) if path.is_dir() else _packed([], [path]) for name, path in paths.items()}


def with_wheels(lock: str, wheels: dict[str, Parcel]) -> str:
    """Their places here depend on their content alone, so a stack that was built once is found again."""

    def address_here(address: re.Match[str]) -> str:
        parcel = wheels[address[0]]
        key = content_key(*(content_key(os.fsencode(path), content) for path, (content, _) in sorted(parcel.items())))
        return under(cached_folder("shipped", key, partial(unpack, parcel)), _path(address[0])).as_uri()

    return _LOCAL.sub(address_here, lock)


def _path(address: str) -> Path:
    return Path(unquote(address.removeprefix("file://")))


def _packed(folders: Iterable[Path], files: Iterable[Path]) -> Parcel:
    paths = dict.fromkeys(file for file in files if file.is_file())
    size = 0
    for folder in dict.fromkeys(folders):
        for path in visible_files(folder):
            if path not in paths:
                paths[path] = None
                size += path.stat().st_size
            if size > MOST_BYTES or len(paths) > MOST_FILES:
                raise UsageError(
                    f"{folder} is too large to send to the nodes (over {MOST_BYTES >> 20} MB or {MOST_FILES:,} files). "
                    "Work from a smaller folder, and give the code's as --path or --stack"
                )
    parcel = {}
    for path in paths:
        with reading(path):
            parcel[path] = path.read_bytes(), path.stat().st_mode & 0o777 | 0o600
    return parcel


@dataclass(frozen=True)
class StackNumber:
    """Stands for a stack in the arguments of a task."""

    number: int


@dataclass(frozen=True)
class Report:
    """What a call gave, and what the node has said and logged since the last one."""

    value: Any
    error: EnvauditError | None
    said: list[str]
    logged: list[str]
    cpu_seconds: dict[str, float]
    inputs: Inputs
    """All so far, so that no result arrives before what it rests on."""


def converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    return [converted(item, convert) for item in value] if type(value) is list else convert(value)


class Node:
    _session: Session[Settings]
    """From `begin` on."""

    def __init__(self) -> None:
        self._cleanup, self._lock = ExitStack(), threading.Lock()
        self._said: list[str] = []
        self._news: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._stacks: dict[int, Stack] = {}

    def describe(self) -> tuple[str, str]:
        """Its code, and what the nodes on one machine have in common."""
        with suppress(OSError):
            return code_digest(), Path("/proc/sys/kernel/random/boot_id").read_text()
        return code_digest(), socket.gethostname()

    def serve(self, method: str, *arguments: Any) -> Report:
        value, error = None, None
        try:
            value = getattr(self, method)(*arguments)
        except EnvauditError as raised:
            error = raised
        with self._lock:
            said = [self._said.pop(0) for _ in range(len(self._said))]
        if not hasattr(self, "_session"):
            return Report(value, error, said, [], {}, Inputs())
        return Report(value, error, said, self._session.log.take(), self._session.cpu_seconds(), self._session.inputs)

    def news(self) -> Any:
        """Waits for the next thing that a task tells."""
        return self._news.get()

    def begin(self, options: Settings, files: UserFiles, variables: dict[str, str], node: str) -> dict[str, Any]:
        """Returns its machine, by name."""
        os.environ.update(variables)
        self._root = self._cleanup.enter_context(scratch_folder()).resolve()
        here = partial(under, self._root)
        copies = UserFiles({name: here(path) for name, path in files.named.items()}, moved(files.workspace, here, here))
        session = self._session = Session(options, self._said.append, files=copies, root=self._root)
        self._cleanup.callback(session.close)
        session.hear = self._news.put
        (machine,) = session.machines.values()
        session.machine += f"@{node}"
        return {session.machine: machine}

    def runtime(self, is_settled: bool) -> tuple[str, tuple[str, ...]]:
        """Its name and uv's options for it. `is_settled` says that the nodes must all use virtual environments."""
        if is_settled:
            self._session.runtime.do_without_docker()
        return self._session.runtime.name, self._session.runtime.resolving

    def open(
        self,
        number: int,
        spec: StackSpec,
        is_own: bool,
        workspace: Workspace,
        parcel: Parcel,
        wheels: dict[str, Parcel],
        checkout_key: str,
    ) -> tuple[dict[str, str], str | None]:
        """`is_own` stands for the interpreter that runs envaudit. Returns what the stack is made of, and its image."""
        workspace = moved(workspace, partial(under, self._root), partial(under, self._root))
        with self._lock:
            unpack(parcel, self._root)
        for folder in (workspace.folder, *workspace.paths, *(file.parent for file in workspace.files)):
            folder.mkdir(parents=True, exist_ok=True)
        interpreter = Path(sys.executable) if is_own else spec.interpreter
        spec = replace(spec, interpreter=interpreter, lock=spec.lock and with_wheels(spec.lock, wheels))
        stack = self._stacks[number] = self._session.open_in(spec, workspace, checkout_key)
        facts = facts_about(stack, self._session.look_up(stack, VersionsJob()))
        self._session.packages[stack] = facts.packages
        return {"runtime": stack.runtime, **facts.packages}, stack.image_id

    def run(self, task: Task[Any], arguments: Sequence[Any]) -> Any:
        return task(self._session, *converted(list(arguments), self._own))

    def _own(self, value: Any) -> Any:
        if isinstance(value, Subject):
            stack = self._own(value.stack)
            return replace(value, stack=stack, target=self._session.files.located(stack, value.target))
        if isinstance(value, StackNumber):
            return self._stacks[value.number]
        return under(self._root, value) if isinstance(value, Path) else value

    def close(self) -> None:
        self._cleanup.close()
