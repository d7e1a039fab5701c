"""Records a grid of environments, which step in worker processes of their own, into a folder."""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from envaudit.core.jobs import Ending, Failure, Request
from envaudit.core.protocol import STOP_FILE
from envaudit.core.target import Target
from envaudit.core.text import clean
from envaudit.recorder import EpisodeLogger, GridRecorder, Scoring, Shaping
from envaudit.trajectory.pictures import PICTURES, rgb
from envaudit.worker.apis import Adapter, Returned
from envaudit.worker.failures import Unusable, describe, of_exception, of_process
from envaudit.worker.job import Job, Phase
from envaudit.worker.loop import chosen_actions, roll_out
from envaudit.worker.making import EnvBuilder
from envaudit.worker.policy import Policy
from envaudit.worker.process.journal import Journal
from envaudit.worker.sampling import Sampler
from envaudit.worker.witness import Witness

READY, FAILED, ALIVE = "ready", "failed", "alive"
"""What a worker sends: the answer to an order, the failure of a game, or a sign of life."""
_Answer = TypeVar("_Answer")


class _Game:
    logger: EpisodeLogger

    def __init__(self, job: RecordJob, phase: Phase[Any], seed: int) -> None:
        self.env = env = EnvBuilder(phase, time.perf_counter, render_mode=PICTURES).make()
        env.require_one_environment()
        choose = Policy(job.policy, seed) if job.policy else Sampler(seed)
        self.phase, self.witness = phase, Witness(seed) if job.saves_data else None
        actions, self._taken = itertools.tee(chosen_actions(env, choose))
        self._calls = roll_out(env, seed, actions if self.witness is None else map(self.witness.note_action, actions))
        self._next_call()
        if job.saves_data and env.agents() is not None:
            raise Unusable("--data is for one agent; `envaudit data collect` takes several")
        self.first_frame = rgb(env.render())

    def _next_call(self) -> tuple[bool, Returned]:
        call = next(self._calls)
        if self.witness is not None:
            self.witness.note_call(*call)
        return call

    def advance(self, steps: int, shows: bool) -> None:
        """An episode's last frame is shown: the reset waits for the next step."""
        for _ in range(steps):
            is_reset, returned = self._next_call()
            if is_reset:
                self.logger.reset(returned[0])
                _, returned = self._next_call()
            self.logger.step(next(self._taken), returned[0], *self.env.tally())
        if steps and shows:
            self.logger.show(self.env.render())


class GameWorker:
    """Steps its share of the environments, in a process of its own. An order is one of its methods, with arguments.

    It tells of an environment's failure at once, and goes on with the others.
    """

    def __init__(self, job: RecordJob, request: Request, tiles: range, connection: Connection) -> None:
        self._job, self._request, self._tiles, self._connection = job, request, tiles, connection
        self._journal = Journal.create()
        self._games: dict[int, _Game] = {}

    def serve(self) -> None:
        while True:
            order = self._connection.recv()
            self._connection.send((READY, order(self)))

    def make(self) -> dict[int, tuple[int, ...]]:
        """Returns the size of each first frame."""
        for tile in self._tiles:
            with self._guarded(tile):
                request = replace(self._request, target=self._job.targets[tile])
                self._games[tile] = _Game(self._job, Phase(request, b"", self._journal), self._job.seed + tile)
        return {tile: game.first_frame.shape[:2] for tile, game in self._games.items()}

    def begin(self, loggers: list[EpisodeLogger]) -> None:
        for tile, game in self._games.items():
            game.logger = loggers[tile]
        self._for_each_game(lambda game: game.logger.reset(game.env.returned[0], game.first_frame))

    def advance(self, steps: int, shows: bool = True) -> None:
        self._for_each_game(lambda game: game.advance(steps, shows))

    def run_by_the_clock(self) -> None:
        """Until the time is over or the next order comes. A tick that is missed is dropped."""
        steps_per_second, fps = self._job.steps_per_second, self._job.fps
        start, tick, shown = time.monotonic(), 0, -1
        while tick < round(self._job.frames / fps * steps_per_second):
            if self._connection.poll(max(0, start + tick / steps_per_second - time.monotonic())):
                return
            frame = int((time.monotonic() - start) * fps)
            self.advance(1, shows=frame != shown)
            if frame // fps != shown // fps:
                self._connection.send((ALIVE, None))
            tick, shown = max(tick + 1, int((time.monotonic() - start) * steps_per_second)), frame

    def end(self) -> None:
        self._for_each_game(lambda game: game.logger.close())
        self._for_each_game(lambda game: game.env.close())  # last, as one's close can break another's renderer

    def verify(self) -> dict[int, str]:
        """Plays each game again without rendering. Returns why the data of some are not what the environment gives."""
        found = {}
        for tile, game in self._games.items():
            try:
                difference = game.witness and game.witness.difference(partial(self._plain, game))
            except Exception as error:
                found[tile] = f"its data could not be held against a play without rendering: {describe(error)}"
            else:
                found.update({tile: f"rendering has changed its data: {difference}"} if difference else {})
        return found

    def _plain(self, game: _Game) -> Adapter:
        builder, next_word = EnvBuilder(game.phase, time.perf_counter), 0.0

        def give_word() -> None:
            nonlocal next_word
            if time.monotonic() > next_word:
                next_word = time.monotonic() + 1
                self._connection.send((ALIVE, None))

        builder.watch.beat = give_word
        return builder.make()

    def _for_each_game(self, work: Callable[[_Game], None]) -> None:
        for tile, game in list(self._games.items()):
            with self._guarded(tile):
                work(game)

    @contextlib.contextmanager
    def _guarded(self, tile: int) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self._connection.send((FAILED, {tile: of_exception(error, self._journal.stage)}))
            with contextlib.suppress(Exception):
                self._games.pop(tile).logger.close()


class GamePool:
    """Starts the workers, gives them orders, and notes which environments are lost."""

    def __init__(self, job: RecordJob, request: Request) -> None:
        """Forks, so it must come before torch or any thread is started."""
        self.failures: dict[int, Failure] = {}
        self._patience_seconds = job.patience_seconds
        self._workers: dict[Connection, tuple[int, range]] = {}
        self._unanswered: dict[Connection, int] = {}
        self._last_heard: dict[Connection, float] = {}
        for number in range(job.workers):
            ours, theirs = multiprocessing.Pipe()
            tiles, pid = range(number, len(job.targets), job.workers), os.fork()
            if pid == 0:
                try:
                    for connection in (ours, *self._workers):
                        connection.close()
                    GameWorker(job, request, tiles, theirs).serve()
                finally:
                    os._exit(1)
            theirs.close()
            self._workers[ours], self._unanswered[ours] = (pid, tiles), 0

    def send(self, order: Callable[[GameWorker], object]) -> None:
        for connection in self._workers:
            self._unanswered[connection] += 1
            self._last_heard[connection] = time.monotonic()
            with contextlib.suppress(OSError):  # its end is met when its answer is read
                connection.send(order)

    def answers(self, waits: bool = True) -> list[Any]:
        """A process that owes one, and has been silent for too long, is ended."""
        found = []
        for connection in list(self._workers):
            try:
                while self._unanswered[connection] and connection.poll(self._patience_left(connection) if waits else 0):
                    kind, content = connection.recv()
                    self._last_heard[connection] = time.monotonic()
                    if kind == FAILED:
                        self.failures.update(content)
                    elif kind == READY:
                        self._unanswered[connection] -= 1
                        found.append(content)
            except (EOFError, OSError):
                self._lose(connection, None)
            else:
                if self._unanswered[connection] and (waits or not self._patience_left(connection)):
                    self._lose(connection, Failure(Ending.TIMEOUT, f"no answer in {self._patience_seconds:g} s"))
        return found

    def _patience_left(self, connection: Connection) -> float:
        return max(0, self._last_heard[connection] + self._patience_seconds - time.monotonic())

    def ask(self, order: Callable[[GameWorker], _Answer]) -> list[_Answer]:
        self.send(order)
        return self.answers()

    def _lose(self, connection: Connection, passed: Failure | None) -> None:
        pid, tiles = self._workers.pop(connection)
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
        failure = of_process(os.waitpid(pid, 0)[1], passed, "", "play")
        shared = f" (its process ran {len(tiles)} environments)" if len(tiles) > 1 else ""
        for tile in tiles:
            self.failures.setdefault(tile, Failure(failure.ending, failure.message + shared, failure.stage))


@dataclass(frozen=True)
class Recorded:
    obstacles: tuple[str, ...] = ()
    """Failures through the user's mistake or our own."""
    spoiled: tuple[str, ...] = ()
    """Why the data of some games cannot be taken for what their environments give."""


@dataclass(frozen=True)
class RecordJob(Job[Recorded]):
    targets: tuple[Target, ...]
    """Tile n has target n, and the seed + n."""
    seed: int
    policy: Target | None
    saves_data: bool
    workers: int
    patience_seconds: float
    folder: str
    frames: int
    fps: int
    steps_per_second: float
    is_realtime: bool
    size: tuple[int, int]
    columns: int
    shaping: Shaping
    scoring: Scoring
    device: str
    programs: list[str]
    """The ffmpeg programs to try; with none, those of the stack."""
    meta: dict[str, Any]

    def run(self, phase: Phase[Recorded]) -> None:
        pool = GamePool(self, phase.request)
        names, fps, rate = [target.id for target in self.targets], self.fps, self.steps_per_second
        sizes = {tile: size for answer in pool.ask(GameWorker.make) for tile, size in answer.items()}
        for tile, failure in sorted(pool.failures.items()):
            raise Unusable(f"{names[tile]} cannot be recorded: {failure.message}")
        recorder = GridRecorder(
            names,
            self.folder,
            [sizes[tile] for tile in range(len(names))],
            size=self.size,
            fps=fps,
            columns=self.columns,
            shaping=self.shaping,
            scoring=self.scoring,
            data=self.saves_data,
            device=self.device,
            ffmpeg=self.programs,
            meta=self.meta,
        )

        def is_over(pause_seconds: float = 0) -> bool:
            time.sleep(pause_seconds)
            pool.answers(waits=False)
            for tile, failure in pool.failures.items():
                recorder.fail(tile, failure.message)
            return len(pool.failures) == len(names) or os.path.exists(os.path.join(self.folder, STOP_FILE))

        with recorder:
            pool.ask(partial(GameWorker.begin, loggers=[recorder.logger(tile) for tile in range(len(names))]))
            if self.is_realtime:
                pool.send(GameWorker.run_by_the_clock)
                recorder.pace(self.frames, wait=is_over)
            else:
                while recorder.frames < self.frames and not is_over():
                    steps = int((recorder.frames + 1) * rate / fps) - int(recorder.frames * rate / fps)
                    pool.ask(partial(GameWorker.advance, steps=steps))
                    recorder.capture()
            pool.ask(GameWorker.end)
            is_over()
        ours = [tile for tile, failure in pool.failures.items() if failure.ending in (Ending.UNUSABLE, Ending.INTERNAL)]
        phase.report(Recorded(tuple(f"{names[tile]}: {pool.failures[tile].message}" for tile in ours)))
        if self.saves_data and not os.path.exists(os.path.join(self.folder, STOP_FILE)):
            lost = set(pool.failures)
            spoiled = {tile: words for answer in pool.ask(GameWorker.verify) for tile, words in answer.items()}
            for tile in pool.failures.keys() - lost:
                spoiled[tile] = f"its data could not be checked: {pool.failures[tile].message}"
            phase.report(
                Recorded(spoiled=tuple(f"{names[tile]}: {clean(words)}" for tile, words in sorted(spoiled.items())))
            )
