"""The calls that make up each cost. Timing, counting and profiling all measure these same ones."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from envaudit.core.measurement import MAKE, RESET, STEP
from envaudit.trajectory.decoding import decode, node_of
from envaudit.trajectory.play import Play
from envaudit.worker.apis import Adapter
from envaudit.worker.job import Phase
from envaudit.worker.making import EnvBuilder

Call = Callable[[], object]
_COMPILING_STEPS = 4
"""A step can change the types in a state, and the next is then compiled again."""


class MadeOnlyOnce(Exception):
    """Some simulators start only once in a process, which is no crash."""


class Workbench:
    def __init__(self, phase: Phase[Any], play: Play, clock: Callable[[], float]) -> None:
        self._journal, self._play = phase.journal, play
        self.builder = EnvBuilder(phase, clock)
        self.watch = self.builder.watch
        self.env = self.builder.make()
        self.episodes = 0
        """How many the steps have ended."""
        self._open: Adapter | None = self.env
        self.compile_seconds: float | None = None
        if self.env.is_compiled:
            started = self.watch.seconds
            self.warm_up(STEP, _COMPILING_STEPS)
            self.compile_seconds, self.episodes = self.watch.seconds - started, 0

    def calls(self, cost: str) -> Iterator[Call]:
        """Endless, and the same each time. Make each call before asking for the next: what lies between two, such as
        the reset after an episode, is done then. Makes come last, as they close the environment."""
        return {STEP: self._steps, RESET: self._resets, MAKE: self._makes}[cost]()

    def warm_up(self, cost: str, count: int) -> None:
        """First calls fill caches, and a forked process pays for each page that it first writes to."""
        for call in itertools.islice(self.calls(cost), count):
            call()

    def between(self, switch: Callable[[], float], call: Call) -> None:
        """Makes the call, with `switch` called just before and just after each piece of the environment's code."""
        clock, self.watch.clock = self.watch.clock, switch
        try:
            call()
        finally:
            self.watch.clock = clock

    def close(self) -> None:
        env, self._open = self._open, None
        if env is not None:
            self.builder.close(env)

    def _steps(self) -> Iterator[Call]:
        env, play = self.env, self._play
        while play.actions:
            actions = [decode(node_of(action), revive=True) for action in play.actions]  # a step may write to them
            env.reset(play.seed)
            for action in actions:
                yield functools.partial(env.step, action)
                if env.over:
                    self.episodes += 1
                    env.reset(None)

    def _resets(self) -> Iterator[Call]:
        if self.env.is_remade:  # a seeded one would be a make
            self.env.reset(0)
            return itertools.repeat(functools.partial(self.env.reset, None))
        return (functools.partial(self.env.reset, seed) for seed in itertools.count())

    def _makes(self) -> Iterator[Call]:
        while True:
            self.close()
            yield self._make

    def _make(self) -> None:
        try:
            self._open = self.builder.make()
        except Exception as error:
            self._journal.enter("play")
            raise MadeOnlyOnce from error
