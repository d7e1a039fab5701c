"""Starts the processes of a recording, gives them orders, and notes which environments are lost."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import time
from multiprocessing.connection import Connection
from typing import Any

from envaudit.core.jobs import Ending, Failure, Request
from envaudit.recorder.in_stack.hand import FAILED, READY, Games, Hand
from envaudit.worker.failures import of_process


class Crew:
    def __init__(self, games: Games, request: Request, workers: int, patience_seconds: float) -> None:
        """Forks, so it must come before torch or any thread is started."""
        count = len(games.targets)
        workers = min(workers, count)
        self.failures: dict[int, Failure] = {}
        self._patience_seconds = patience_seconds
        self._hands: dict[Connection, tuple[int, range]] = {}
        self._owed: dict[Connection, int] = {}
        self._heard: dict[Connection, float] = {}
        for number in range(workers):
            ours, theirs = multiprocessing.Pipe()
            tiles, pid = range(number, count, workers), os.fork()
            if pid == 0:
                try:
                    for connection in (ours, *self._hands):
                        connection.close()
                    Hand(games, request, tiles, theirs).serve()
                finally:
                    os._exit(1)
            theirs.close()
            self._hands[ours], self._owed[ours] = (pid, tiles), 0

    def order(self, *order: Any) -> None:
        for connection in self._hands:
            self._owed[connection] += 1
            self._heard[connection] = time.monotonic()
            with contextlib.suppress(OSError):  # its end is met when its answer is read
                connection.send(order)

    def answers(self, waits: bool = True) -> list[Any]:
        """A process that owes one, and has been silent for too long, is ended."""
        found = []
        for connection in list(self._hands):
            try:
                while self._owed[connection] and connection.poll(max(0, self._patience_left(connection)) * waits):
                    kind, content = connection.recv()
                    self._heard[connection] = time.monotonic()
                    if kind == FAILED:
                        self.failures.update(content)
                    elif kind == READY:
                        self._owed[connection] -= 1
                        found.append(content)
            except (EOFError, OSError):
                self._lose(connection, None)
            else:
                if self._owed[connection] and (waits or self._patience_left(connection) < 0):
                    self._lose(connection, Failure(Ending.TIMEOUT, f"no answer in {self._patience_seconds:g} s"))
        return found

    def _patience_left(self, connection: Connection) -> float:
        return float(self._heard[connection] + self._patience_seconds - time.monotonic())

    def ask(self, *order: Any) -> list[Any]:
        self.order(*order)
        return self.answers()

    def _lose(self, connection: Connection, passed: Failure | None) -> None:
        pid, tiles = self._hands.pop(connection)
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
        failure = of_process(os.waitpid(pid, 0)[1], passed, "", "play")
        shared = f" (its process ran {len(tiles)} environments)" * (len(tiles) > 1)
        for tile in tiles:
            self.failures.setdefault(tile, Failure(failure.ending, failure.message + shared, failure.stage))
