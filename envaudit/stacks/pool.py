"""The one way to run a phase in a stack: on a pool of warm interpreters, each the parent of its phases."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from envaudit.core import frames
from envaudit.core.causes import Cause
from envaudit.core.codec import to_json
from envaudit.core.errors import StackError
from envaudit.core.jobs import Ending, Failure, Reply, Request, Status
from envaudit.core.protocol import HASH_SEEDS, MACHINE_VARIABLE, VALGRIND_VARIABLE, WARM_VARIABLE, variables_of
from envaudit.core.secrets import revealed
from envaudit.core.text import clean
from envaudit.core.threads import aside
from envaudit.stacks.runtime import Stack

GRACE_SECONDS = 30
"""How long a parent may stay silent beyond the timeout that it enforces itself."""
PATIENCE_SECONDS = 1.0
"""How long a core may stand idle while a job waits for a busy parent, before a second such parent is started."""
MOST_IDLE_PARENTS = 40
MOST_IDLE_COUNTERS = 6
"""A parent under Valgrind takes several times the memory."""


@dataclass(frozen=True)
class Lineage:
    """Which parent a phase descends from. Two lineages never share an interpreter."""

    stack: Stack
    hash_seed: int
    preload: tuple[str, ...] = ()
    copy: int = 0
    """Tells apart interpreters that differ by nothing but their addresses."""
    under_valgrind: bool = False
    """Only counts descend from such a parent. Valgrind hides some instructions, so results can have other bits."""
    machine: tuple[Cause, ...] = ()
    """The ways in which it poses as another machine, from before its first import."""


class ParentLost(Exception):
    """The parent died or fell silent."""


class Parent:
    """The host's end of one warm interpreter."""

    def __init__(self, lineage: Lineage) -> None:
        self.lineage = lineage
        switches = {WARM_VARIABLE: bool(lineage.preload), VALGRIND_VARIABLE: lineage.under_valgrind}
        variables = {name: "1" if is_on else "" for name, is_on in switches.items()}
        variables[MACHINE_VARIABLE] = ",".join(cause.value for cause in lineage.machine)
        self.channel = lineage.stack.start({**variables_of(lineage.hash_seed), **variables})

    def prepare(self, timeout_seconds: float) -> float:
        """Has the parent make its imports. Returns their CPU time."""
        stack = self.lineage.stack
        first, last = ([str(stack.path_of(path)) for path in part] for part in stack.workspace.import_order(stack.spec))
        settings = {"first_paths": first, "last_paths": last, "preload": self.lineage.preload}
        return float(self._ask(settings, b"", timeout_seconds)[0]["import_cpu_seconds"])

    def is_alive(self) -> bool:
        """An idle parent says nothing; the end of its stream can be read at once."""
        try:
            self.channel.read(1, 0)
        except OSError as error:
            return isinstance(error, TimeoutError)
        return False

    def run(self, request: Request, body: bytes) -> Reply[object]:
        """This is the one place where a job's secrets get their values back."""
        return Reply.from_message(*self._ask(revealed(to_json(request)), body, request.limits.timeout_seconds))

    def _ask(self, head: dict[str, Any], body: bytes, timeout_seconds: float) -> tuple[dict[str, Any], bytes]:
        try:
            self.channel.write(frames.pack_message(head, body))
            while True:
                message = frames.read_message(lambda size: self.channel.read(size, timeout_seconds + GRACE_SECONDS))
                if "alive" not in message[0]:  # which is all that it says during a long job
                    return message
        except TimeoutError as error:
            raise ParentLost("it stopped answering") from error
        except (OSError, EOFError) as error:
            raise ParentLost("it ended") from error


class Pool:
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.import_cpu_seconds = 0.0
        self._changed = threading.Condition()
        self._idle: list[Parent] = []
        self._spares: dict[tuple[Stack, int], Parent] = {}
        self._busy: set[Parent] = set()
        self._running: Counter[Lineage] = Counter()
        self._warming: set[Lineage] = set()
        self._starting: Future[None] | None = None
        self._closed = False

    def start_ahead(self, stack: Stack) -> None:
        """Starts interpreters that import numpy and the worker, and then wait to learn what they are the parents of.

        Only the first stack that is given gets them.
        """
        with self._changed:
            self._starting = self._starting or aside(lambda: self._start_spares(stack))

    def _start_spares(self, stack: Stack) -> None:
        with suppress(StackError):  # the listing meets it too, and reports it
            for hash_seed in HASH_SEEDS:
                parent = Parent(Lineage(stack, hash_seed, ("numpy",)))
                with self._changed:
                    if not self._closed and self._spares.setdefault((stack, hash_seed), parent) is parent:
                        continue
                parent.channel.close()

    def warm(self, lineage: Lineage, timeout_seconds: float) -> None:
        """Has a parent ready before its first job. That job meets any failure again, and reports it."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._running.total() < self.workers)
            if self._closed or self._running[lineage] or self.has_idle(lineage):
                return
            self._running[lineage] += 1
            self._warming.add(lineage)
        with suppress(ParentLost, StackError, CancelledError), self._using(lineage, None, timeout_seconds):
            pass

    def has_idle(self, lineage: Lineage) -> bool:
        with self._changed:
            return any(idle.lineage == lineage for idle in self._idle)

    def _new_parent(self, lineage: Lineage) -> Parent:
        can_be_spare = lineage.preload and not (lineage.under_valgrind or lineage.machine)
        with self._changed:
            spare = self._spares.pop((lineage.stack, lineage.hash_seed), None) if can_be_spare else None
        if spare is None:
            return Parent(lineage)
        spare.lineage = lineage
        return spare

    def run(self, lineage: Lineage, request: Request, body: bytes = b"") -> Reply[object]:
        """Blocks until the phase has ended. Raises CancelledError once the pool is closed."""
        if request.target is not None:
            revealed(request.target.kwargs)  # a missing secret is reported before a parent is taken
        try:
            return self._attempt(lineage, request, body)
        except ParentLost as first:
            # Something outside may have killed the parent. Only a second loss is held against the environment.
            try:
                reply = self._attempt(lineage, request, body, fresh=True)
            except ParentLost as second:
                if request.target is None:
                    raise StackError(f"the stack {lineage.stack.spec.name} cannot run a worker: {second}") from second
                failure = Failure(Ending.DIED, f"the worker was lost twice during this phase: {second}")
                return Reply({}, Status(failure=failure))
            return replace(reply, worker_lost=str(first))

    def _attempt(self, lineage: Lineage, request: Request, body: bytes, fresh: bool = False) -> Reply[object]:
        with self._using(lineage, self._acquire(lineage, fresh), request.limits.timeout_seconds) as parent:
            return parent.run(request, body)

    @contextmanager
    def _using(self, lineage: Lineage, parent: Parent | None, timeout_seconds: float) -> Iterator[Parent]:
        """That parent or a new one, on a core that the caller has taken. Both are given back in the end."""
        is_reusable = False
        try:
            if parent is not None and not parent.is_alive():  # it was lost while idle, which costs no phase
                parent.channel.close()
                parent = None
            is_new = parent is None
            parent = parent or self._new_parent(lineage)
            try:
                with self._changed:
                    self._busy.add(parent)
                    if self._closed:
                        parent.channel.hang_up()
                if is_new:
                    seconds = parent.prepare(timeout_seconds)
                    with self._changed:
                        self.import_cpu_seconds += seconds
                yield parent
                is_reusable = True
            except ParentLost as lost:
                last_words = clean(parent.channel.close())
                if self._closed:
                    raise CancelledError from lost
                raise ParentLost(parent.channel.fate() or last_words or str(lost)) from lost
        finally:
            self._release(lineage, parent, is_reusable)

    def _acquire(self, lineage: Lineage, fresh: bool) -> Parent | None:
        """Takes a core, and an idle parent; None says to start one."""
        deadline = None
        with self._changed:
            while True:
                if self._closed:
                    raise CancelledError
                if self._running.total() >= self.workers or lineage in self._warming:
                    deadline = None
                    self._changed.wait()
                    continue
                parent = None if fresh else next((idle for idle in self._idle if idle.lineage == lineage), None)
                deadline = deadline or time.monotonic() + PATIENCE_SECONDS
                if parent is not None or fresh or not self._running[lineage] or time.monotonic() >= deadline:
                    if parent is not None:
                        self._idle.remove(parent)
                    self._running[lineage] += 1
                    return parent
                self._changed.wait(deadline - time.monotonic())

    def _release(self, lineage: Lineage, parent: Parent | None, is_reusable: bool) -> None:
        with self._changed:
            self._running[lineage] -= 1
            self._warming.discard(lineage)
            if parent is not None:
                self._busy.discard(parent)
                if is_reusable:
                    self._idle.append(parent)
            counting = [idle for idle in self._idle if idle.lineage.under_valgrind]
            others = [idle for idle in self._idle if not idle.lineage.under_valgrind]
            surplus = counting[: -MOST_IDLE_COUNTERS - self.workers] + others[: -MOST_IDLE_PARENTS - self.workers]
            self._idle = [idle for idle in self._idle if idle not in surplus]
            self._changed.notify_all()
        for oldest in surplus:
            oldest.channel.close()

    def close(self) -> None:
        """Ends every worker, those in mid-phase too, and waits until they are gone."""
        if self._starting is not None:
            self._starting.result()
        with self._changed:
            self._closed = True
            self._idle += self._spares.values()
            self._spares.clear()
            for parent in (*self._idle, *self._busy):
                parent.channel.hang_up()
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._running.total())
            idle, self._idle = self._idle, []
        for parent in idle:
            parent.channel.close()
