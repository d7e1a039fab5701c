"""Calls that wait side by side. The pool decides how many phases really run at once, and ends them on Ctrl-C."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

T = TypeVar("T")


def aside(call: Callable[[], T]) -> Future[T]:
    """Starts the call in a thread that does not hold up an interrupted program's exit."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def together(calls: Sequence[Callable[[], T]]) -> list[T]:
    futures = [aside(call) for call in calls]
    wait(futures)
    return [future.result() for future in futures]


def side_by_side(calls: Sequence[Callable[[], T]], at_once: int = 4) -> list[T]:
    """As `together`, for calls so many that their results in the making would fill the memory."""
    results = dict(in_threads(calls, at_once))
    return [results[position] for position in range(len(calls))]


def in_threads(calls: Iterable[Callable[[], T]], at_once: int) -> Iterator[tuple[int, T]]:
    """Yields each call's position and result as it ends. The next call begins only when the caller asks for more."""
    waiting = enumerate(calls)
    running: dict[Future[T], int] = {}
    while True:
        for position, call in itertools.islice(waiting, at_once - len(running)):
            running[aside(call)] = position
        if not running:
            return
        for future in sorted(wait(running, return_when=FIRST_COMPLETED).done, key=running.__getitem__):
            yield running.pop(future), future.result()
