"""One process of a recording: steps its share of the environments when it is told to, or by the clock."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Any

from envaudit.core.jobs import Request
from envaudit.core.target import Target
from envaudit.recorder.library.logger import EpisodeLogger
from envaudit.trajectory.pictures import rgb
from envaudit.worker.failures import Unusable, of_exception
from envaudit.worker.job import Phase
from envaudit.worker.loop import chosen_actions, roll_out
from envaudit.worker.making import EnvBuilder
from envaudit.worker.policy import Policy
from envaudit.worker.process.journal import Journal
from envaudit.worker.sampling import Sampler

READY, FAILED, ALIVE = "ready", "failed", "alive"


@dataclass(frozen=True)
class Games:
    """What is played: tile n has target n, and the seed + n."""

    targets: tuple[Target, ...]
    seed: int
    policy: Target | None
    saves_data: bool


class _Game:
    logger: EpisodeLogger

    def __init__(self, games: Games, phase: Phase[Any], seed: int) -> None:
        self.env = env = EnvBuilder(phase, time.perf_counter, renders=True).make()
        if env.api == "vector":
            raise Unusable("it is a vector environment; name a single one")
        choose = Policy(games.policy, seed) if games.policy else Sampler(seed)
        self._calls = roll_out(env, seed, self._noted(chosen_actions(env, choose)))
        next(self._calls)
        if games.saves_data and env.agents() is not None:
            raise Unusable("--data is for one agent; `envaudit data collect` takes several")
        self.first_frame = rgb(env.render())

    def _noted(self, actions: Iterator[Any]) -> Iterator[Any]:
        for action in actions:
            self._action = action
            yield action

    def advance(self, steps: int, shows: bool) -> None:
        """An episode's last frame is shown: the reset waits for the next step."""
        for _ in range(steps):
            is_reset, returned = next(self._calls)
            if is_reset:
                self.logger.reset(returned[0])
                _, returned = next(self._calls)
            self.logger.step(self._action, returned[0], *self.env.tally())
        if steps and shows:
            self.logger.show(self.env.render())


class Hand:
    """Answers each order with READY. It tells of an environment's failure at once, and goes on with the others."""

    def __init__(self, games: Games, request: Request, tiles: range, connection: Connection) -> None:
        self._plan, self._request, self._tiles, self._connection = games, request, tiles, connection
        self._journal = Journal.create()
        self._games: dict[int, _Game] = {}

    def serve(self) -> None:
        while True:
            order, *arguments = self._connection.recv()
            self._connection.send((READY, getattr(self, order)(*arguments)))

    def make(self) -> dict[int, tuple[int, ...]]:
        """Returns the size of each first frame."""
        for tile in self._tiles:
            with self._guarded(tile):
                request = replace(self._request, target=self._plan.targets[tile])
                self._games[tile] = _Game(self._plan, Phase(request, b"", self._journal), self._plan.seed + tile)
        return {tile: game.first_frame.shape[:2] for tile, game in self._games.items()}

    def begin(self, loggers: list[EpisodeLogger]) -> None:
        for tile, game in self._games.items():
            game.logger = loggers[tile]
        self._each(lambda game: game.logger.reset(game.env.returned[0], game.first_frame))

    def advance(self, steps: int, shows: bool = True) -> None:
        self._each(lambda game: game.advance(steps, shows))

    def run_free(self, steps_per_second: float, fps: int, seconds: float) -> None:
        """Until the time is over or the next order comes. A tick that is missed is dropped."""
        start, tick, shown = time.monotonic(), 0, -1
        while tick < round(seconds * steps_per_second):
            if self._connection.poll(max(0, start + tick / steps_per_second - time.monotonic())):
                return
            frame = int((time.monotonic() - start) * fps)
            self.advance(1, shows=frame != shown)
            if frame // fps != shown // fps:
                self._connection.send((ALIVE, None))
            tick, shown = max(tick + 1, int((time.monotonic() - start) * steps_per_second)), frame

    def end(self) -> None:
        self._each(lambda game: game.logger.close())
        self._each(lambda game: game.env.close())  # last, as one's close can break another's renderer

    def _each(self, work: Callable[[_Game], None]) -> None:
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
