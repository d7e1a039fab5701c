"""What runs on each node: a local session, in copies of the user's folders."""

import os
import queue
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from envaudit.core.errors import EnvauditError
from envaudit.runs.cluster.shipping import Parcel, moved, under, unpack, with_wheels
from envaudit.runs.conditions.inputs import Inputs
from envaudit.runs.session import Session, Subject, Task, facts_about
from envaudit.runs.settings import Settings
from envaudit.runs.userfiles import UserFiles
from envaudit.stacks.cache import code_digest, scratch_folder
from envaudit.stacks.runtime import Stack, Workspace
from envaudit.stacks.spec import StackSpec
from envaudit.worker.jobs.contents import VersionsJob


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
    def __init__(self) -> None:
        self._cleanup, self._lock = ExitStack(), threading.Lock()
        self._said: list[str] = []
        self._news: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._stacks: dict[int, Stack] = {}
        self._session: Session[Settings] | None = None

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
        session = self._session
        if session is None:
            return Report(value, error, said, [], {}, Inputs())
        return Report(value, error, said, session.log.take(), session.cpu_seconds(), session.inputs)

    def news(self) -> Any:
        """Waits for the next thing that a task tells."""
        return self._news.get()

    def begin(self, options: Settings, files: UserFiles, variables: dict[str, str], node: str) -> dict[str, Any]:
        """Returns its machine, by name."""
        os.environ.update(variables)
        self._root = self._cleanup.enter_context(scratch_folder()).resolve()
        here = partial(under, self._root)
        copies = UserFiles({name: here(path) for name, path in files.named.items()}, moved(files.workspace, here, here))
        session = self._session = self._cleanup.enter_context(
            closing(Session(options, self._said.append, files=copies, root=self._root))
        )
        session.hear = self._news.put
        (machine,) = session.machines.values()
        session.machine += f"@{node}"
        return {session.machine: machine}

    def runtime(self, is_settled: bool) -> tuple[str, tuple[str, ...]]:
        """Its name and uv's options for it. `is_settled` says that the nodes must all use virtual environments."""
        assert self._session is not None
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
        assert self._session is not None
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
        assert self._session is not None
        if isinstance(value, Subject):
            stack = self._own(value.stack)
            return replace(value, stack=stack, target=self._session.files.located(stack, value.target))
        if isinstance(value, StackNumber):
            return self._stacks[value.number]
        return under(self._root, value) if isinstance(value, Path) else value

    def close(self) -> None:
        self._cleanup.close()
