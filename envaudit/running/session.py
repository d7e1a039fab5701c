"""The stacks, pool and log that the phases of one run share, and the local executor of its tasks."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from envaudit.core.errors import StackError
from envaudit.core.jobs import Ending, Job, Limits, Reply
from envaudit.core.protocol import HASH_SEEDS
from envaudit.core.target import Target
from envaudit.core.threads import aside, in_threads, together
from envaudit.running.archive import Answer, Archive, is_lasting
from envaudit.running.settings import Settings
from envaudit.running.userfiles import UserFiles
from envaudit.stacks.choice import ChosenRuntime
from envaudit.stacks.parent import Lineage
from envaudit.stacks.pool import Pool
from envaudit.stacks.revisions import checked_out
from envaudit.stacks.runtime import Budget, Say, Stack, Workspace
from envaudit.stacks.spec import StackSpec
from envaudit.store.machine import describe_machine, machine_name, usable_cores
from envaudit.store.run import RunLog

Asked = TypeVar("Asked", bound=Settings, covariant=True)
T = TypeVar("T")

Task = Callable[..., T]
"""A function at the top of a module. It takes a session and then plain values, stacks, subjects and resolved paths."""

_CPU_FACTS = {
    "environment_seconds": "environment_calls",
    "import_cpu_seconds": "environment_imports",
    "diagnosis_cpu_seconds": "diagnosis",
}


@dataclass(frozen=True, slots=True)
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
    is_tampered: bool = False
    """Its state is altered on purpose, so that its death is an answer and no mishap."""


class Session(Generic[Asked]):
    """Work that goes through `call`, `spread` and `in_turn` runs on a cluster just as well."""

    def __init__(
        self,
        options: Asked,
        say: Say,
        starts_ahead: bool = False,
        output: Path | None = None,
        inputs: Sequence[Path] = (),
        equipped: Callable[[StackSpec], StackSpec] = lambda spec: spec,
        files: UserFiles | None = None,
    ) -> None:
        """With `starts_ahead`, the first stack's parents start while it is listed, when cores would stand idle.

        `equipped` adds to each stack what the command needs there. `files` stand in for those that the options name.
        """
        self._equipped = equipped
        self._starts_ahead = starts_ahead
        self.options = options
        self.say = say
        self.log = RunLog()
        self.packages: dict[Stack, dict[str, str]] = {}
        """The versions in each stack that was listed, Python's among them."""
        self.import_samples: dict[tuple[object, ...], list[Any]] = {}
        """A package's import is timed once for all its environments."""
        self.machine = machine_name(describe_machine())
        self.machines = {self.machine: describe_machine()}
        """Where its tasks run."""
        self.files = files or UserFiles.of(options, inputs, output)
        self.workspace = self.files.workspace
        self.workers = options.workers or usable_cores()
        self.runtime = ChosenRuntime(options.runtime, options.base, say)
        self._pool = Pool(self.workers)
        self._archive = Archive(options)
        self._starting: Future[None] | None = None
        self._stacks: list[Stack] = []
        self._checkouts = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._builders = threading.Semaphore(self.workers)
        self._spent_seconds: dict[str, float] = {}
        self._fleeting: set[tuple[Stack, str]] = set()
        self._cpu_seconds = dict.fromkeys(_CPU_FACTS, 0.0)

    def open(self, spec: StackSpec) -> Stack:
        with self._builders:
            spec, workspace = self._equipped(spec), self.workspace
            if spec.revision is not None:
                checkout = self._checkouts.enter_context(checked_out(spec))
                spec, workspace = (
                    checkout.spec,
                    checkout.workspace(workspace, self.files.of_policy(self.options.policy)),
                )
            return self.open_in(spec, workspace)

    def open_in(self, spec: StackSpec, workspace: Workspace) -> Stack:
        self._stacks.append(stack := self.runtime.open(spec, workspace, Budget(self.workers, self.options.memory_mb)))
        return stack

    @property
    def runtime_name(self) -> str:
        """That of the stacks that it builds."""
        return self.runtime.name

    def call(self, task: Task[T], *arguments: Any) -> T:
        return task(self, *arguments)

    def spread(
        self, task: Task[T], arguments: Iterable[Sequence[Any]], at_once: Callable[[int], int]
    ) -> Iterator[tuple[int, T]]:
        """Positions and results, as they end. `at_once` says how many tasks keep a machine's workers busy."""
        return in_threads((partial(self.call, task, *each) for each in arguments), at_once(self.workers))

    def in_turn(self, task: Task[T], arguments: Iterable[Sequence[Any]]) -> Iterator[tuple[int, T]]:
        """The same for tasks that need a machine to themselves."""
        return enumerate(task(self, *each) for each in arguments)

    def answer(self, subjects: Sequence[Subject], question: object, find: Callable[[], Answer]) -> Answer:
        """That of an earlier run where it still holds, or else the one that is found now. Never for a timing."""
        targets = [subject.target for subject in subjects]
        asked = [question, [(each.stack.spec.name, each.slug, asdict(each.target)) for each in subjects]]
        is_loose = self.options.policy in self.files.named or any(target.folder for target in targets)
        kwargs = [target.kwargs for target in targets]
        place = None if is_loose else self._archive.place([subject.stack for subject in subjects], asked, kwargs)
        if answer := self._archive.recall(place):
            self.log.write(targets[-1].id, "reused", "", f"of {answer.reused}", "")
            return answer
        answer = find()
        is_fleeting = any((subject.stack, subject.slug) in self._fleeting for subject in subjects)
        self._archive.keep(place, None if is_fleeting else answer)
        return answer

    def _start_ahead(self, stack: Stack) -> None:
        with contextlib.suppress(StackError):  # the listing meets it too, and reports it
            for hash_seed in HASH_SEEDS:
                self._pool.start_ahead(stack, hash_seed)

    def run(
        self, subject: Subject, phase: str, hash_seed: int, body: bytes = b"", label: str = "", **more: Any
    ) -> Reply:
        limits = subject.limits or self.options.limits
        job = Job(phase, subject.target, {"close": subject.closes, **more}, limits)
        lineage = Lineage(subject.stack, hash_seed, subject.preload, subject.copy)
        reply = self._run(lineage, job, body, subject.target.id, label or phase)
        is_expected = subject.is_tampered and reply.failure is not None and reply.failure.ending is Ending.DIED
        with self._lock:
            self._spent_seconds[subject.slug] = self.spent_seconds(subject) + reply.seconds
            if subject.stack.identity and not (is_lasting(reply) or is_expected):
                self._fleeting.add((subject.stack, subject.slug))
        return reply

    def is_warm(self, subject: Subject, hash_seed: int) -> bool:
        return self._pool.has_idle(Lineage(subject.stack, hash_seed, subject.preload, subject.copy))

    def spent_seconds(self, subject: Subject) -> float:
        """The time that its phases have run, without their waits for a core."""
        return self._spent_seconds.get(subject.slug, 0.0)

    def policy(self, stack: Stack, spelling: str | None = None) -> Target | None:
        """Where a worker of the stack finds that policy, or else the one of the options."""
        spelling = spelling or self.options.policy
        return None if spelling is None else self.files.policy(stack, spelling)

    def ask(
        self, stack: Stack, phase: str, label: str, body: bytes = b"", limits: Limits | None = None, **arguments: Any
    ) -> Reply:
        """Runs a phase that is about the whole stack, which tight limits meant for one target must not stop."""
        limits = limits or Limits(max(self.options.timeout, 20), max(self.options.memory_mb, Limits().memory_mb))
        return self._run(Lineage(stack, 1), Job(phase, None, arguments, limits), body, stack.spec.name, label)

    def look_up(
        self, stack: Stack, phase: str, label: str, is_whole: Callable[[dict[str, Any]], bool] = bool, **arguments: Any
    ) -> Reply:
        """Asks, unless an earlier run has the facts. Those that are not whole are asked for again next time."""
        place = None if self.files.named else self._archive.place([stack], [phase, arguments])
        if answer := self._archive.recall(place):
            return Reply(answer.facts)
        with self._lock:
            if self._starts_ahead and self._starting is None:
                self._starting = aside(partial(self._start_ahead, stack))
        reply = self.ask(stack, phase, label, **arguments)
        is_kept = is_lasting(reply) and not reply.failure and is_whole(reply.facts)
        self._archive.keep(place, Answer(reply.facts) if is_kept else None)
        return reply

    def _run(self, lineage: Lineage, job: Job, body: bytes, name: str, label: str) -> Reply:
        reply = self._pool.run(lineage, job, body)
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
        seconds["environment_imports"] += self._pool.import_cpu_seconds
        return seconds

    def close(self) -> None:
        if self._starting is not None:
            self._starting.result()
        self._pool.close()
        together([stack.close for stack in self._stacks])
        self._checkouts.close()
