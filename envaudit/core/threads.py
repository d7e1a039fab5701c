"""Calls that wait side by side. The pool decides how many phases really run at once, and ends them on Ctrl-C."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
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


def in_threads(calls: Sequence[Callable[[], T]], at_once: int) -> Iterator[tuple[int, T]]:
    """Yields each call's position and result as it ends. If the caller stops, so do those not yet begun."""
    threads = ThreadPoolExecutor(at_once)
    try:
        futures = {threads.submit(call): position for position, call in enumerate(calls)}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
