"""The stacks, pool and log that the phases of one run share."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from envaudit.audit.options import Options
from envaudit.core.errors import UsageError
from envaudit.core.jobs import Job, Limits, Reply
from envaudit.core.target import Target, factory_file
from envaudit.stacks.choice import ChosenRuntime
from envaudit.stacks.parent import Lineage
from envaudit.stacks.pool import Pool
from envaudit.stacks.runtime import Budget, Say, Stack, Workspace
from envaudit.stacks.spec import StackSpec
from envaudit.store.machine import usable_cores
from envaudit.store.run import RunLog

T = TypeVar("T")


@dataclass(frozen=True)
class Subject:
    """A target in a stack."""

    stack: Stack
    target: Target
    slug: str = ""
    preload: tuple[str, ...] = ()
    """The modules that its parents import once for all its phases."""
    closes: bool = True
    """False once `close` is known to fail, so that later phases do not wait for it again."""


class Session:
    def __init__(self, options: Options, say: Say) -> None:
        self.options = options
        self.say = say
        self.log = RunLog()
        self.files = {name: _existing(file, "file") for name in options.targets if (file := factory_file(name))}
        paths = tuple(_existing(path, "folder") for path in options.path)
        self.workspace = Workspace(Path.cwd(), paths, tuple(self.files.values()))
        self.pool = Pool(options.workers or usable_cores(), self.workspace)
        self._runtime = ChosenRuntime(options.runtime, options.base, say)
        self._stacks: list[Stack] = []
        self._lock = threading.Lock()
        self._cpu_seconds = {"environment_seconds": 0.0, "import_cpu_seconds": 0.0}

    def open(self, spec: StackSpec) -> Stack:
        stack = self._runtime.open(spec, self.workspace, Budget(self.pool.workers, self.options.memory_mb))
        self._stacks.append(stack)
        return stack

    def run(
        self, subject: Subject, phase: str, hash_seed: int, body: bytes = b"", label: str = "", **more: Any
    ) -> Reply:
        job = Job(phase, subject.target, {"close": subject.closes, **more}, self.options.limits)
        return self._run(
            Lineage(subject.stack, hash_seed, subject.preload), job, body, subject.target.id, label or phase
        )

    def ask(self, stack: Stack, phase: str, label: str, **arguments: Any) -> Reply:
        """Runs a phase that is about the whole stack, which tight limits meant for one target must not stop."""
        limits = Limits(max(self.options.timeout, 20), max(self.options.memory_mb, Limits().memory_mb))
        return self._run(Lineage(stack, 1), Job(phase, None, arguments, limits), b"", stack.spec.name, label)

    def _run(self, lineage: Lineage, job: Job, body: bytes, name: str, label: str) -> Reply:
        reply = self.pool.run(lineage, job, body)
        status = f"{reply.failure.ending.value}: {reply.failure.message}" if reply.failure else "ok"
        if "worker_lost" in reply.facts:
            status += f" (run again, as its worker was lost: {reply.facts['worker_lost']})"
        self.log.write(name, label, f"hashseed={lineage.hash_seed}", status, f"{reply.seconds:.2f}s")
        with self._lock:
            for fact in self._cpu_seconds:
                self._cpu_seconds[fact] += reply.facts.get(fact, 0.0)
        return reply

    def cpu_seconds(self) -> dict[str, float]:
        """The CPU time spent inside environments' calls, and in importing their packages."""
        imports = self._cpu_seconds["import_cpu_seconds"] + self.pool.import_cpu_seconds
        return {"environment_calls": self._cpu_seconds["environment_seconds"], "environment_imports": imports}

    def close(self) -> None:
        self.pool.close()
        for stack in self._stacks:
            stack.close()


def aside(call: Callable[[], T]) -> Future[T]:
    """Starts the call in a thread. The pool decides how many phases really run at once, and ends them on Ctrl-C."""
    thread = ThreadPoolExecutor(1)
    future = thread.submit(call)
    thread.shutdown(wait=False)
    return future


def together(calls: Sequence[Callable[[], T]]) -> list[T]:
    futures = [aside(call) for call in calls]
    wait(futures)
    return [future.result() for future in futures]


def _existing(name: str, kind: str) -> Path:
    path = os.path.abspath(os.path.expanduser(name))
    if not (os.path.isdir if kind == "folder" else os.path.isfile)(path):
        raise UsageError(f"there is no {kind} {name}")
    return Path(path)
