"""Pins Python's threads: one runs at a time, until it has to wait, and then the next in a fixed order."""

from __future__ import annotations

import _thread
import queue
import threading
import time
from collections.abc import Callable

from envaudit.worker.process.stand_in import replace

_RELEASED_KEY = 2
"""From this key on, the system schedules the threads. Key 1 is the reverse of the control's order."""
_real_sleep = time.sleep


class _Turn:
    """A thread's place in the order."""

    def __init__(self) -> None:
        self.gate = _thread.allocate_lock()
        self.gate.acquire()
        self.is_ready: Callable[[], bool] = lambda: True
        self.deadline: float | None = None


class _Scheduler:
    def __init__(self, reverse: bool) -> None:
        self._reverse, self._now = reverse, 0.0
        self._order = [_Turn()]
        self._turns = {_thread.get_ident(): self._order[0]}

    def wait(self, is_ready: Callable[[], bool], seconds: float | None = None) -> bool:
        """Lets others run until the condition holds or the time, which is the scheduler's own, is up."""
        turn = self._turns.get(_thread.get_ident())
        if turn is None:  # a thread that is starting, or is not Python's
            deadline = None if seconds is None else self._now + seconds
            while not is_ready() and (deadline is None or (deadline := deadline - 0.0005) > self._now):
                _real_sleep(0.0005)
        else:
            turn.is_ready, turn.deadline = is_ready, None if seconds is None else self._now + seconds
            self._next(self._order.index(turn)).gate.release()
            turn.gate.acquire()
        return is_ready()

    def _next(self, position: int) -> _Turn:
        rotated = self._order[position + 1 :] + self._order[: position + 1]
        candidates = [*reversed(rotated[:-1]), rotated[-1]] if self._reverse else rotated
        while True:
            for turn in candidates:
                if turn.is_ready() or (turn.deadline is not None and turn.deadline <= self._now):
                    return turn
            due = min((turn.deadline for turn in candidates if turn.deadline is not None), default=self._now + 0.001)
            _real_sleep(min(due - self._now, 0.05))  # what is waited for may come from outside
            self._now = min(due, self._now + 0.05)

    def start(self, thread: threading.Thread, real_start: Callable[[threading.Thread], None]) -> None:
        turn, run, starter = _Turn(), thread.run, _thread.get_ident()

        def scheduled() -> None:
            turn.gate.acquire()
            self._turns[_thread.get_ident()] = turn
            try:
                run()
            finally:
                position = self._order.index(self._turns.pop(_thread.get_ident()))
                del self._order[position]
                vars(thread)["has_run"] = True
                self._next(position - 1 if position else len(self._order) - 1).gate.release()

        vars(thread).update(run=scheduled, has_run=False)
        # The wait for the new thread to come up takes a time that varies, and must not hand on the turn.
        own = self._turns.pop(starter, None)
        try:
            real_start(thread)
        finally:
            if own is not None:
                self._turns[starter] = own
        self._order.append(turn)
        if self._reverse:
            self.wait(lambda: True)


class _Lock:
    def __init__(self, scheduler: _Scheduler) -> None:
        self._scheduler, self._lock = scheduler, _thread.allocate_lock()
        self.release, self.locked = self._lock.release, self._lock.locked

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        while not self._lock.acquire(False):
            if not blocking or not self._scheduler.wait(lambda: not self.locked(), None if timeout < 0 else timeout):
                return False
        return True

    __enter__ = acquire

    def __exit__(self, *exception: object) -> None:
        self.release()

    def _at_fork_reinit(self) -> None:
        if self.locked():
            self.release()


def pin_threads(key: int, on_start: Callable[[], object]) -> None:
    if key >= _RELEASED_KEY:
        return
    scheduler = _Scheduler(reverse=key == 1)
    real_start, real_join = threading.Thread.start, threading.Thread.join

    def start(thread: threading.Thread) -> None:
        on_start()
        scheduler.start(thread, real_start)

    def join(thread: threading.Thread, timeout: float | None = None) -> None:
        if "has_run" not in vars(thread):
            real_join(thread, timeout)
        elif scheduler.wait(lambda: bool(vars(thread)["has_run"]), timeout):
            real_join(thread)

    def sleep(seconds: float) -> None:
        scheduler.wait(lambda: False, seconds)

    for name, method in (("start", start), ("join", join)):
        setattr(threading.Thread, name, method)
    for name in ("Lock", "_allocate_lock"):
        replace(threading, name, lambda: _Lock(scheduler))
    # The Python versions of these wait on the locks above.
    vars(threading)["_CRLock"] = None
    vars(queue)["SimpleQueue"] = vars(queue)["_PySimpleQueue"]
    replace(time, "sleep", sleep)
