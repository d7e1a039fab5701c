"""A session whose stacks and tasks are on the nodes. This process plans, resolves the locks and stores the results."""

import atexit
import itertools
import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.files import write_atomically
from envaudit.core.text import counted, one_line
from envaudit.core.threads import aside, in_threads
from envaudit.runs.cluster.node import StackNumber, converted, moved, parcel_of, resolved_file, wheels_of
from envaudit.runs.session import Asked, Session, Subject, T, Task
from envaudit.runs.userfiles import UserFiles
from envaudit.stacks.locks import lock_of
from envaudit.stacks.runtime import Say, Stack, Workspace
from envaudit.stacks.spec import StackSpec

_ANSWER_SECONDS = 10
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}


@dataclass(eq=False, kw_only=True)
class ClusterStack(Stack):
    """A stack that every node has opened, and will close."""

    number: int

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TypeError("only a task can use a stack of the cluster")

    path_of = source_of = start = _refuse


class ClusterSession(Session[Asked]):
    def __init__(self, options: Asked, say: Say) -> None:
        super().__init__(options, say)
        variables = connect(options.address)
        from envaudit.runs.cluster.scheduler import Scheduler

        self._numbers = itertools.count()
        self._settling = threading.Lock()
        self._settled: tuple[str, tuple[str, ...]] | None = None
        self._scheduler = Scheduler(options.workers, say, self.log, self.add_inputs)
        named = {name: resolved_file(file) for name, file in self.files.named.items()}
        files = UserFiles(named, moved(self.workspace, Path.resolve, resolved_file))
        sent = replace(options, fresh=options.is_fresh)  # a variable of ours may say so, which the nodes lack
        try:
            self._scheduler.drop_unfit_nodes()
            found = self._scheduler.ask_all(
                "begin", lambda node: (replace(sent, workers=node.workers), files, variables, node.name)
            )
        except BaseException:
            self._scheduler.close()
            raise
        for node in self._scheduler.live_nodes:
            aside(partial(self._scheduler.listen, node, self.tell))
        self.machines = {name: machine for machines in found.values() for name, machine in machines.items()}
        self.workers = sum(node.workers for node in found)
        say(f"Ray: {counted(len(found), 'node')} with {counted(self.workers, 'worker')}")

    def _runtime(self) -> tuple[str, tuple[str, ...]]:
        """One for all nodes, and uv's options for it."""
        with self._settling:
            if self._settled is None:
                if len(found := set(self._scheduler.ask_all("runtime", lambda _: (False,)).values())) > 1:
                    if self.options.runtime == "docker":
                        raise UsageError("the nodes' base images differ in their Python or platform; give one --base")
                    self.say("Runtime: venv, as the nodes do not have the same Docker base")
                    found = set(self._scheduler.ask_all("runtime", lambda _: (True,)).values())
                self._settled = found.pop()
            return self._settled

    @property
    def runtime_name(self) -> str:
        return self._runtime()[0]

    def open_in(self, spec: StackSpec, workspace: Workspace, checkout_key: str = "") -> Stack:
        options, number = self.options, next(self._numbers)
        lock = None if spec.interpreter else lock_of(spec, self._runtime()[1])
        names_code = any(mark in target for target in options.targets for mark in ":.")
        with_folder = bool(
            spec.interpreter or names_code or options.imports or options.all_callables or any(options.kwargs)
        )
        order = (
            *(number, replace(spec, lock=lock, revision=None), spec.interpreter == Path(sys.executable)),
            *(moved(workspace, Path.resolve, resolved_file), parcel_of(workspace, with_folder), wheels_of(lock or "")),
            checkout_key,
        )
        (first, (made_of, image_id)), *others = self._scheduler.ask_all("open", lambda _: order).items()
        for other, (theirs, _) in others:
            if made_of != theirs:
                name, _ = min(made_of.items() ^ theirs.items())
                raise EnvauditError(
                    f"the stack {spec.name} has {name} {made_of.get(name, 'nowhere')} on the node {first.name}, "
                    f"but {theirs.get(name, 'nowhere')} on {other.name}"
                )
        return ClusterStack(spec, workspace, made_of["runtime"], image_id, number=number)

    def call(self, task: Task[T], *arguments: Any) -> T:
        return self._send(False, task, arguments)

    def _send(self, is_alone: bool, task: Task[T], arguments: Sequence[Any]) -> T:
        result: T = self._scheduler.run(is_alone, task, converted(list(arguments), _portable))
        return result

    def spread(
        self, task: Task[T], arguments: Iterable[Sequence[Any]], at_once: Callable[[int], int]
    ) -> Iterator[tuple[int, T]]:
        room = sum(at_once(node.workers) for node in self._scheduler.all_nodes)
        return in_threads((partial(self._send, False, task, given) for given in arguments), room)

    def in_turn(self, task: Task[T], arguments: Iterable[Sequence[Any]]) -> Iterator[tuple[int, T]]:
        machines = len({node.host for node in self._scheduler.live_nodes}) or 1
        return in_threads((partial(self._send, True, task, given) for given in arguments), machines)

    def cpu_seconds(self) -> dict[str, float]:
        totals = Counter(super().cpu_seconds())
        for node in self._scheduler.all_nodes:
            totals.update(node.cpu_seconds)
        return dict(totals)

    def close(self) -> None:
        self._scheduler.close()
        super().close()


def _portable(value: Any) -> Any:
    if isinstance(value, Subject):
        return replace(value, stack=_portable(value.stack))
    return StackNumber(value.number) if isinstance(value, ClusterStack) else value


@cache
def connect(address: str | None) -> dict[str, str]:
    """Returns the variables that the nodes must set. A connection that the caller has made already is kept."""
    address = address or os.environ.get("RAY_ADDRESS")
    if not address:
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: use the loopback address
    import ray

    if ray.is_initialized():
        return {}
    if address and address != "auto":
        _require_answer(address)
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        with warnings.catch_warnings(action="ignore"):
            if address:
                ray.init(address, **_QUIET)
                return {}
            with _without_reports() as users:
                ray.init("local", include_dashboard=False, **_QUIET)
            return users
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise EnvauditError(f"Ray cannot be reached at {address or 'this machine'}: {one_line(error, 400)}") from error
    finally:
        with suppress(ValueError, TypeError):  # outside the main thread, Ray has not replaced it either
            signal.signal(signal.SIGTERM, on_termination)


def _require_answer(address: str) -> None:
    """Ray itself would try for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _ANSWER_SECONDS).close()
    except ValueError as error:
        raise UsageError(f"give --address as HOST:PORT or auto, not {address}") from error
    except OSError as error:
        raise UsageError(f"no Ray cluster answers at {address}: {error.strerror or error}") from error


@contextmanager
def _without_reports() -> Iterator[dict[str, str]]:
    """Even with usage statistics off, Ray asks clouds' metadata services where it runs, unless its home folder holds a
    cluster's config. So it starts in a home that has an empty one.
    """
    before = dict(os.environ)
    users = {"HOME": str(Path.home())}
    atexit.register((home := tempfile.TemporaryDirectory(prefix="envaudit-ray-")).cleanup)
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}\n")
    write_atomically(Path(home.name, ".ray", "auth_token"), secrets.token_hex(32))  # or Ray makes one, and says so
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home.name, RAY_USAGE_STATS_ENABLED="0")
    try:
        yield users
    finally:
        for name in ("PYTHONUSERBASE", "HOME"):
            del os.environ[name]
            if name in before:
                os.environ[name] = before[name]
