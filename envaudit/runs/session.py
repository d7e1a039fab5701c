"""A session opens the stacks of one run, and runs its jobs there."""

import contextlib
import importlib.util
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from envaudit.core.accesses import TEMPORARY, Access, Use, read_accesses
from envaudit.core.causes import Cause
from envaudit.core.errors import StackError, UsageError
from envaudit.core.jobs import Ending, Facts, Limits, Reply, Request
from envaudit.core.measurement import Counts
from envaudit.core.secrets import revealed
from envaudit.core.target import Target
from envaudit.core.text import texts_in
from envaudit.core.threads import aside, in_threads, together
from envaudit.runs.conditions.inputs import Inputs
from envaudit.runs.conditions.tracker import Tracker
from envaudit.runs.machine import claimed_core, describe_machine, machine_name, usable_cores
from envaudit.runs.progress import RunLog
from envaudit.runs.reuse import Answer, LookedUp, Reuse, is_lasting
from envaudit.runs.settings import Settings
from envaudit.runs.userfiles import UserFiles
from envaudit.stacks.choice import ChosenRuntime
from envaudit.stacks.pool import Lineage, Pool
from envaudit.stacks.runtime import Say, Stack, Workspace
from envaudit.stacks.spec import StackSpec
from envaudit.trajectory.play import Play
from envaudit.worker.job import Job
from envaudit.worker.jobs.counts import Found
from envaudit.worker.jobs.vet import VetJob

Asked = TypeVar("Asked", bound=Settings, covariant=True)
_Options = TypeVar("_Options", bound=Settings)
T = TypeVar("T")

Task = Callable[..., T]
"""A function at the top of a module. It takes a session and then plain values, stacks, subjects and resolved paths."""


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
    under_valgrind: bool = False
    machine: tuple[Cause, ...] = ()
    """The ways in which its interpreters pose as another machine."""

    def lineage(self, hash_seed: int) -> Lineage:
        return Lineage(self.stack, hash_seed, self.preload, self.copy, self.under_valgrind, self.machine)


@dataclass(eq=False)
class _Watched:
    """What the phases of some subjects have rested on."""

    subjects: set[tuple[Stack, str]]
    inputs: Inputs = field(default_factory=Inputs)
    is_lasting: bool = True
    left: Counter[str] = field(default_factory=Counter)
    """The files that they wrote, each with the number of processes that did."""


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
        root: Path | None = None,
    ) -> None:
        """With `starts_ahead`, the first stack's parents start while it is listed, when cores would stand idle.

        `equipped` adds to each stack what the command needs there. `files` stand in for those that the options name,
        and are copies that lie below `root`.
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
        self.counters: dict[Stack, Found] = {}
        """What counts instructions in each stack that was asked."""
        self.counts: dict[tuple[object, ...], Counts] = {}
        """A stack that is held against several others is counted once."""
        self.explored: dict[tuple[object, ...], list[Play]] = {}
        """And it is searched once."""
        self.machine = machine_name(describe_machine())
        self.machines = {self.machine: describe_machine()}
        """Where its tasks run."""
        self.files = files or UserFiles.of(options, inputs, output)
        self.workspace = self.files.workspace
        self.workers = options.workers or usable_cores()
        self.runtime = ChosenRuntime(options.runtime, options.base, say)
        self._pool = Pool(self.workers)
        self.tracker = Tracker(self.workspace, root)
        self.hear: Callable[[Any], None] = lambda news: None
        """Gets what tasks `tell`, from any thread."""
        self._inputs = Inputs() if files else self.tracker.of_files(self.files.named.values())
        self._reuse = Reuse(options, self.tracker, self.files)
        self._watched: list[_Watched] = []
        self._ahead: list[Future[None]] = []
        self._stacks: list[Stack] = []
        self._held = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._builders = threading.Semaphore(self.workers)
        self._cpu_seconds = dict.fromkeys(("environment_calls", "environment_imports", "diagnosis", "counting"), 0.0)

    def open(self, spec: StackSpec) -> Stack:
        with self._builders:
            revision = spec.revision
            spec, workspace = self._held.enter_context(self.files.for_stack(self._equipped(spec), self.options))
            checkout_key = ""
            if revision is not None:
                checkout_key, copied = self._reuse.key_of(revision, workspace)
                self.add_inputs(copied)
            return self.open_in(spec, workspace, checkout_key)

    def open_in(self, spec: StackSpec, workspace: Workspace, checkout_key: str = "") -> Stack:
        stack = self.runtime.open(spec, workspace, self.workers, self.options.memory_mb)
        self._stacks.append(stack)
        self._reuse.add_stack(stack, workspace, checkout_key)
        return stack

    @property
    def runtime_name(self) -> str:
        """That of the stacks that it builds."""
        return self.runtime.name

    @cached_property
    def core(self) -> int | None:
        """The one that its timings run on."""
        return self._held.enter_context(claimed_core())

    def call(self, task: Task[T], *arguments: Any) -> T:
        return task(self, *arguments)

    def spread(
        self, task: Task[T], arguments: Iterable[Sequence[Any]], at_once: Callable[[int], int]
    ) -> Iterator[tuple[int, T]]:
        """Positions and results, as they end. `at_once` says how many tasks keep a machine's workers busy."""
        return in_threads((partial(self.call, task, *given) for given in arguments), at_once(self.workers))

    def in_turn(self, task: Task[T], arguments: Iterable[Sequence[Any]]) -> Iterator[tuple[int, T]]:
        """The same for tasks that need a machine to themselves."""
        return enumerate(task(self, *given) for given in arguments)

    def ahead(self, call: Callable[[], None]) -> None:
        """Starts work that only saves time later. Whoever needs it done meets its errors again."""
        self._ahead.append(aside(call))

    def settle(self) -> None:
        """Waits for that work, which would disturb a timing."""
        wait(self._ahead)

    def tell(self, news: Any) -> None:
        """Passes a plain value from a running task to `hear` of the run's own session."""
        self.hear(news)

    @property
    def inputs(self) -> Inputs:
        """The user's files that its listings and answers so far rest on."""
        inputs = Inputs()
        with self._lock:
            inputs.add(self._inputs)
        return inputs

    def add_inputs(self, inputs: Inputs) -> None:
        with self._lock:
            self._inputs.add(inputs)

    def answer(
        self, subjects: Sequence[Subject], question: object, find: Callable[[], Answer], on_any_machine: bool = False
    ) -> Answer:
        """That of an earlier run where it still holds, or else the one that is found now. Never for a timing."""
        place = self._reuse.place_of(subjects, question, on_any_machine)
        if answer := self._reuse.recall(place):
            self.log.write(subjects[-1].target.id, "reused", "", f"of {answer.reused}", "")
        else:
            with self.watching(subjects) as watched:
                answer = replace(find(), inputs=watched.inputs)
            self._reuse.keep(place, answer if watched.is_lasting else None)
        self.add_inputs(answer.inputs)
        return answer

    @contextlib.contextmanager
    def watching(self, subjects: Sequence[Subject]) -> Iterator[_Watched]:
        """Gathers the files that the phases of these subjects use meanwhile. It slows them a little."""
        self.tracker.cover_named(texts_in(revealed([subject.target.kwargs for subject in subjects])))
        self._watched.append(watched := _Watched({(subject.stack, subject.slug) for subject in subjects}))
        try:
            yield watched
        finally:
            self._watched.remove(watched)

    def run(
        self, subject: Subject, job: Job[Facts], hash_seed: int, body: bytes = b"", label: str = ""
    ) -> Reply[Facts]:
        """Runs the job on the subject, in a fork of the interpreter with this hash seed."""
        request = job.request(subject.target, subject.limits or self.options.limits, subject.closes)
        name, label = subject.target.id, label or job.label
        lineage = subject.lineage(hash_seed)
        watchers = [watched for watched in list(self._watched) if (subject.stack, subject.slug) in watched.subjects]
        accesses: list[Access] = []
        if not watchers or job.is_measurement:
            reply, inputs = self._run(lineage, request, body, name, label), Inputs()
        else:
            # Parents are never watched, as timings descend from them too. A job of its own makes their imports.
            modules = tuple(module for module in subject.preload if module != "numpy")
            inherited = self._look_up(subject.stack, VetJob(modules))[1] if modules else Inputs()
            reply, inputs, accesses = self._run_watched(lineage, request, body, name, label, inherited.unseen)
            inputs.add(inherited)
        is_expected = subject.is_tampered and reply.failure is not None and reply.failure.ending is Ending.DIED
        left = [access.path for access in accesses if access.use is Use.LEFT]
        with self._lock:
            for watched in watchers:
                watched.left.update(left)
                watched.inputs.add(inputs)
                watched.is_lasting &= is_lasting(reply) or is_expected
        return job.read(reply)

    def files_left(self, subject: Subject) -> tuple[str, ...]:
        """Those that its watched processes have written so far, and that a later one may find."""
        with self._lock:
            watchers = (watched for watched in self._watched if (subject.stack, subject.slug) in watched.subjects)
            counts = sum((watched.left for watched in watchers), Counter[str]())
        # Each parent has a temporary folder of its own, so a name that matters there is written more than once.
        return tuple(sorted(path for path, count in counts.items() if count > 1 or not path.startswith(TEMPORARY)))

    def warm(self, subject: Subject, hash_seed: int) -> None:
        """Starts the interpreter that its jobs will need, unless there is one. Waits for its imports."""
        self._pool.warm(subject.lineage(hash_seed), (subject.limits or self.options.limits).timeout_seconds)

    def is_warm(self, subject: Subject, hash_seed: int) -> bool:
        return self._pool.has_idle(subject.lineage(hash_seed))

    def policy(self, stack: Stack, spelling: str | None = None) -> Target | None:
        """Where a worker of the stack finds that policy, or else the one of the options."""
        spelling = spelling or self.options.policy
        return None if spelling is None else self.files.callable_named(stack, spelling)

    def ask(
        self, stack: Stack, job: Job[Facts], body: bytes = b"", label: str = "", limits: Limits | None = None
    ) -> Reply[Facts]:
        """Runs a job that is about the whole stack."""
        request = job.request(None, limits or self._wide_limits)
        return job.read(self._run(Lineage(stack, 1), request, body, stack.spec.name, label or job.label))

    @property
    def _wide_limits(self) -> Limits:
        """Tight limits that are meant for one target must not stop a job about the whole stack."""
        return Limits(max(self.options.timeout, 20), max(self.options.memory_mb, Limits().memory_mb))

    def look_up(self, stack: Stack, job: Job[Facts]) -> Reply[Facts]:
        """Asks, unless an earlier run has the facts."""
        reply, inputs = self._look_up(stack, job)
        self.add_inputs(inputs)
        return job.read(reply)

    def _look_up(self, stack: Stack, job: Job[Any]) -> LookedUp:
        def ask() -> LookedUp:
            if self._starts_ahead:
                self._pool.start_ahead(stack)
            request = job.request(None, self._wide_limits)
            return self._run_watched(Lineage(stack, 1), request, b"", stack.spec.name, job.label)[:2]

        return self._reuse.look_up(stack, job, ask)

    def _run_watched(
        self, lineage: Lineage, request: Request, body: bytes, name: str, label: str, unseen: Iterable[Use] = ()
    ) -> tuple[Reply[object], Inputs, list[Access]]:
        opened: list[Access] = []
        with self.tracker.telling(lineage.stack, opened.append):
            reply = self._run(lineage, replace(request, is_watched=True), body, name, label)
        accesses = read_accesses(reply.journal)
        return reply, self.tracker.inputs_of(lineage.stack, accesses, opened, unseen), accesses

    def _run(self, lineage: Lineage, request: Request, body: bytes, name: str, label: str) -> Reply[object]:
        reply = self._pool.run(lineage, request, body)
        status = f"{reply.failure.ending.value}: {reply.failure.message}" if reply.failure else "ok"
        if reply.worker_lost is not None:
            status += f" (run again, as its worker was lost: {reply.worker_lost})"
        self.log.write(name, label, f"hashseed={lineage.hash_seed}", status, f"{reply.seconds:.2f}s")
        with self._lock:
            self._cpu_seconds["environment_calls"] += reply.status.environment_seconds
            self._cpu_seconds["environment_imports"] += reply.status.import_cpu_seconds
            self._cpu_seconds["diagnosis"] += reply.status.diagnosis_cpu_seconds
            self._cpu_seconds["counting"] += reply.status.counting_cpu_seconds
        return reply

    def cpu_seconds(self) -> dict[str, float]:
        """The CPU time of environments' calls, of their imports, of experiments and reproducers, and of counts."""
        seconds = dict(self._cpu_seconds)
        seconds["environment_imports"] += self._pool.import_cpu_seconds
        return seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()
        self.tracker.close()
        together([stack.close for stack in self._stacks])
        self._held.close()


def facts_about(stack: Stack, reply: Reply[Facts]) -> Facts:
    """Those of a job about the whole stack, without which no work there can go on."""
    if reply.failure:
        raise StackError(f"the stack {stack.spec.name} cannot be listed: {reply.failure.message}")
    return reply.facts


def open_session(options: _Options, say: Say, starts_ahead: bool = False) -> Session[_Options]:
    if options.executor == "local":
        return Session(options, say, starts_ahead)
    if importlib.util.find_spec("ray") is None:
        raise UsageError("--executor ray needs Ray. From envaudit's checkout: pip install '.[ray]'")
    from envaudit.runs.cluster.session import ClusterSession

    return ClusterSession(options, say)


def machines_of(session: Session[Settings]) -> dict[str, Any]:
    """For the `meta` of a result."""
    return {"machine": session.machines[min(session.machines)], "machines": dict(session.machines)}
