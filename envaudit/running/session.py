"""The stacks, pool and log that the phases of one run share."""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from envaudit.core.errors import StackError, UsageError
from envaudit.core.jobs import Job, Limits, Reply
from envaudit.core.protocol import HASH_SEEDS
from envaudit.core.target import Maker, Target, is_saved_policy, module_of_file, named_file
from envaudit.core.threads import aside, together
from envaudit.running.settings import Settings
from envaudit.stacks.choice import ChosenRuntime
from envaudit.stacks.parent import Lineage
from envaudit.stacks.pool import Pool
from envaudit.stacks.revisions import checked_out
from envaudit.stacks.runtime import Budget, Say, Stack, Workspace
from envaudit.stacks.spec import StackSpec
from envaudit.store.machine import usable_cores
from envaudit.store.run import RunLog

Asked = TypeVar("Asked", bound=Settings, covariant=True)

_CPU_FACTS = {
    "environment_seconds": "environment_calls",
    "import_cpu_seconds": "environment_imports",
    "diagnosis_cpu_seconds": "diagnosis",
}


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
    limits: Limits | None = None
    """For a phase that does the work of several."""
    waived_fields: tuple[str, ...] = ()
    """Ignored too, to see what a waived finding hides."""
    copy: int = 0
    """Which of the interpreters with one hash seed."""
    keeps_floats: bool = False
    """Large arrays of floats are recorded by value, so that the size of a gap can be told."""
    keeps_all: bool = False
    """Every value is."""


class Session(Generic[Asked]):
    def __init__(
        self,
        options: Asked,
        say: Say,
        starts_ahead: bool = False,
        output: Path | None = None,
        inputs: Sequence[Path] = (),
        equipped: Callable[[StackSpec], StackSpec] = lambda spec: spec,
    ) -> None:
        """With `starts_ahead`, the first stack's parents start while it is listed, when cores would stand idle.

        `equipped` adds to each stack what the command needs there.
        """
        self._equipped = equipped
        self._starts_ahead = starts_ahead
        self.options = options
        self.say = say
        self.log = RunLog()
        self.packages: dict[Stack, dict[str, str]] = {}
        """The versions in each stack that was listed, Python's among them."""
        spellings = [*options.targets, *options.all_policies]
        self.files = {name: _existing(file, "file") for name in spellings if (file := named_file(name))}
        paths = tuple(_existing(path, "folder") for path in options.path)
        self.workspace = Workspace(Path.cwd(), paths, (*self.files.values(), *inputs), output=output)
        self.workers = options.workers or usable_cores()
        self.pool = Pool(self.workers)
        self._runtime = ChosenRuntime(options.runtime, options.base, say)
        self._starting: Future[None] | None = None
        self._stacks: list[Stack] = []
        self._checkouts = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._builders = threading.Semaphore(self.pool.workers)
        self._spent_seconds: dict[str, float] = {}
        self._cpu_seconds = dict.fromkeys(_CPU_FACTS, 0.0)

    def open(self, spec: StackSpec) -> Stack:
        with self._builders:
            spec, workspace = self._equipped(spec), self.workspace
            if spec.revision is not None:
                checkout = self._checkouts.enter_context(checked_out(spec))
                spec, workspace = checkout.spec, checkout.workspace(workspace, self._policy_files())
            stack = self._runtime.open(spec, workspace, Budget(self.pool.workers, self.options.memory_mb))
        with self._lock:
            self._stacks.append(stack)
            if self._starts_ahead and len(self._stacks) == 1:
                self._starting = aside(partial(self._start_ahead, stack))
        return stack

    def _policy_files(self) -> list[Path]:
        spelling = self.options.policy or ""
        module = spelling.rpartition(":")[0].replace(".", os.sep) + ".py"
        return [self.files[spelling]] if spelling in self.files else [self.workspace.folder / module] * bool(spelling)

    def _start_ahead(self, stack: Stack) -> None:
        with contextlib.suppress(StackError):  # the listing meets it too, and reports it
            for hash_seed in HASH_SEEDS:
                self.pool.start_ahead(stack, hash_seed)

    def run(
        self, subject: Subject, phase: str, hash_seed: int, body: bytes = b"", label: str = "", **more: Any
    ) -> Reply:
        limits = subject.limits or self.options.limits
        job = Job(phase, subject.target, {"close": subject.closes, **more}, limits)
        lineage = Lineage(subject.stack, hash_seed, subject.preload, subject.copy)
        reply = self._run(lineage, job, body, subject.target.id, label or phase)
        with self._lock:
            self._spent_seconds[subject.slug] = self.spent_seconds(subject) + reply.seconds
        return reply

    def is_warm(self, subject: Subject, hash_seed: int) -> bool:
        return self.pool.has_idle(Lineage(subject.stack, hash_seed, subject.preload, subject.copy))

    def spent_seconds(self, subject: Subject) -> float:
        """The time that its phases have run, without their waits for a core."""
        return self._spent_seconds.get(subject.slug, 0.0)

    def policy(self, stack: Stack, spelling: str | None = None) -> Target | None:
        """Where a worker of the stack finds that policy, or else the one of the options."""
        spelling = spelling or self.options.policy
        if spelling is None:
            return None
        if is_saved_policy(spelling):
            return Target(spelling, Maker.FACTORY, str(stack.path_of(stack.workspace.place(self.files[spelling]))), "")
        module, _, name = spelling.rpartition(":")
        if spelling not in self.files:
            return Target(spelling, Maker.FACTORY, name, module)
        folder, module = module_of_file(str(self.files[spelling]))
        return Target(
            spelling, Maker.FACTORY, name, module, folder=str(stack.path_of(stack.workspace.place(Path(folder))))
        )

    def ask(
        self, stack: Stack, phase: str, label: str, body: bytes = b"", limits: Limits | None = None, **arguments: Any
    ) -> Reply:
        """Runs a phase that is about the whole stack, which tight limits meant for one target must not stop."""
        limits = limits or Limits(max(self.options.timeout, 20), max(self.options.memory_mb, Limits().memory_mb))
        return self._run(Lineage(stack, 1), Job(phase, None, arguments, limits), body, stack.spec.name, label)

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
        """The CPU time of environments' calls, of importing their packages, and of experiments and reproducers."""
        seconds = {name: self._cpu_seconds[fact] for fact, name in _CPU_FACTS.items()}
        seconds["environment_imports"] += self.pool.import_cpu_seconds
        return seconds

    def close(self) -> None:
        if self._starting is not None:
            self._starting.result()
        self.pool.close()
        together([stack.close for stack in self._stacks])
        self._checkouts.close()


def _existing(name: str, kind: str) -> Path:
    path = os.path.abspath(os.path.expanduser(name))
    if not (os.path.isdir if kind == "folder" else os.path.isfile)(path):
        raise UsageError(f"there is no {kind} {name}")
    return Path(path)
