"""Looks for new states as a coverage-guided fuzzer and Go-Explore do. It is seeded, and bounded by counts.

An *outing* returns to a known state by replaying the actions that reached it, and goes on from there. An outing that
takes a new branch of the environment's code, or meets a new kind of observation, reward or ending, is a *find*.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from envaudit.core.frames import pack, pack_json
from envaudit.trajectory import record
from envaudit.trajectory.encoding import action_encoder
from envaudit.trajectory.play import Play
from envaudit.worker.apis import Adapter
from envaudit.worker.exploring.archive import Archive, Spot
from envaudit.worker.exploring.cells import Cell, CellReader, leaves_of
from envaudit.worker.exploring.lines import Tracer
from envaudit.worker.exploring.moves import Mover
from envaudit.worker.loop import revived

SPARSE_STEPS = 60_000
"""The most steps while the reward has only ever had one value."""
DENSE_STEPS, _EVENTS_A_STEP = 20_000, 200
"""The most once it has varied. A step counts once more for every so many calls and lines of Python that it runs."""
PATIENCE_STEPS = 1_000
"""A seed is spent after so many steps with nothing new, if those are also half of all its steps."""
MOST_PLAYS, MOST_PLAY_STEPS = 6, 2_000
_TURN_STEPS = 1_500
"""The first seed and ever further ones take turns of so many steps. Some seeds give a far easier task."""
_SPARE_TURNS, _FEW_CELLS = 3, 10
"""Further seeds get so many turns after the first is spent, unless it had hardly any cells."""
_MOST_NEW_SHARE = 0.4
"""Where more of the steps reach a new cell, states do not recur, and a search is no better than random play."""
_STEPS_A_MAKE = 200
"""Where a seeded reset makes a new instance, each outing costs so many of the steps."""
_LEAST_OUTING_STEPS, _STEPS_AFTER_FIND = 12, 10
_FREE_EVENTS, _EVENTS_A_FREE_STEP = 1_000_000, 60
"""Past so many events in all and for each step, a step goes untraced."""
_REWARD, _ENDING, _OBSERVATION, _BRANCH, _CELL = range(5)
"""What a find is, the most telling first."""

Feature = tuple[int, Hashable]


@dataclass
class Find:
    seed: int
    actions: list[bytes]
    steps: int

    @property
    def play(self) -> Play:
        """What was met may show only in the steps after it."""
        actions = tuple(self.actions[: self.steps + _STEPS_AFTER_FIND])
        return Play(self.seed, len(actions), actions)


class Search:
    def __init__(self, env: Adapter, tracer: Tracer, write: Callable[[bytes], None], levels: int | None) -> None:
        """Each action is given to `write` before it is taken, so that one which kills the process is known."""
        self.steps = 0
        self._env, self._tracer, self._write = env, tracer, write
        self._rng = random.Random(0)
        self._mover = Mover(self._rng, levels)
        self._reader = CellReader(env, tracer.is_own_class)
        self._encode = action_encoder().encode
        self._first_reward: float | None = None
        self._met: set[Feature] = set()
        self._finds: dict[Feature, Find] = {}

    def warm_up(self, play: Play, endings: Iterable[str]) -> None:
        """Learns what random play reaches, from the start of a play that came through, and the kinds of its endings."""
        self._met.update((_ENDING, name) for name in endings)
        self._traced(play, self._reader.learn)
        self._reader.settle()
        self._weight = 1 + self._tracer.events / max(1, self._tracer.steps) / _EVENTS_A_STEP
        self._ordinary = set(self._met), set(self._tracer.branches)

    def run(self, seed: int, budget: float, has_reward_varied: bool) -> None:
        main, spare_turns = Archive(seed), _SPARE_TURNS
        self._budget, self._most_steps = budget, budget * SPARSE_STEPS
        self._is_sparse = True
        if has_reward_varied or (_REWARD, None) in self._met:
            self._note_varied_reward()
        for further in itertools.count(seed + 1):
            self._take_turn(main)
            if len(main) > _MOST_NEW_SHARE * main.steps:
                return
            if _is_spent(main):
                spare_turns -= 1
                if spare_turns < 0 or len(main) < _FEW_CELLS or not self._is_sparse:
                    return
            if self.steps >= self._most_steps:
                return
            if self._is_sparse:
                self._take_turn(Archive(further))

    def kept_plays(self) -> list[Play]:
        """A few finds that have most of what was found. The tracer is left with their branches and the warm-up's."""
        self._met, self._tracer.branches = self._ordinary
        plays: list[Play] = []
        # The latest finds lie deepest, and pass many of the earlier ones.
        latest_first = list(reversed(self._finds.items()))
        for feature, find in sorted(latest_first, key=lambda item: item[0][0]):
            is_known = feature in self._met or (feature[0] == _BRANCH and feature[1] in self._tracer.branches)
            has_room = len(plays) < MOST_PLAYS and sum(play.steps for play in plays) < MOST_PLAY_STEPS
            is_known |= feature[0] == _CELL and len(plays) > 1
            if has_room and not is_known and find.play.steps and find.play not in plays:
                plays.append(find.play)
                with contextlib.suppress(Exception):  # as in `_return_to`
                    self._traced(find.play, lambda is_reset: None)
        return plays

    def _traced(self, play: Play, after_call: Callable[[bool], None]) -> None:
        env, follow = self._env, self._tracer.follow
        self._write(pack_json(play.seed, record.BEGIN))
        follow(env.reset, play.seed)
        after_call(True)
        for encoded in play.actions or ():
            self._write(pack(record.ACTION, encoded))
            follow(env.step, revived(encoded))
            self._met.update(self._features())
            after_call(False)
            if env.over:
                follow(env.reset, None)
                after_call(True)

    def _take_turn(self, archive: Archive) -> None:
        end = min(self.steps + _TURN_STEPS, self._most_steps)
        while self.steps < min(end, self._most_steps) and not _is_spent(archive):
            self._go_out(archive)

    def _go_out(self, archive: Archive) -> None:
        env, started = self._env, self.steps
        spot = archive.promising(self._rng) if archive else Spot([], 0)
        actions, cell = spot.actions[: spot.steps], None
        self.steps += 1 + len(actions)
        archive.steps += 1 + len(actions)
        if env.is_remade:
            self._most_steps -= _STEPS_A_MAKE
        if not self._return_to(archive, actions):
            return
        if not actions:
            cell = self._reader.read()
            spot, _ = archive.visit(cell, actions)
        self._mover.begin(repeat_share=0.8 if self._reader.has_floats or not spot.tries else 0.15)
        idle, patience = 0, max(_LEAST_OUTING_STEPS, len(actions) // 2)
        while idle < patience and not env.over and self.steps - started < MOST_PLAY_STEPS:
            self._mover.tries = spot.tries
            features = self._step(actions)
            archive.steps, idle = archive.steps + 1, idle + 1
            for feature in features:
                self._finds[feature] = Find(archive.seed, actions, len(actions))
                archive.steps_at_news, idle = archive.steps, 0
            if env.over:
                break
            before, cell = cell, self._reader.read()
            if cell == before and not features:
                self._mover.note_idle()
            # A new branch may be the only sign of progress, so it is a cell too.
            spot, is_new = archive.visit(Cell(features[0], ()) if features else cell, actions)
            if is_new:
                self._finds[_CELL, None] = Find(archive.seed, actions, len(actions))
                idle = 0

    def _return_to(self, archive: Archive, actions: list[bytes]) -> bool:
        """An instance that leaks may go another way this time, on which the actions are illegal."""
        env = self._env
        self._write(pack_json(archive.seed, record.BEGIN))
        env.reset(archive.seed)
        archive.start = self._reader.begin(archive.start)
        for encoded in actions:
            self._write(pack(record.ACTION, encoded))
            try:
                env.step(revived(encoded))
            except Exception:
                return False
            if env.over:
                return False
        return True

    def _step(self, actions: list[bytes]) -> list[Feature]:
        """Takes one more action, and returns what is new."""
        env, tracer = self._env, self._tracer
        actions.append(encoded := self._encode(env.next_action(self._mover)))
        self._write(pack(record.ACTION, encoded))
        self.steps += 1
        new: list[Feature] = []
        if tracer.events < _FREE_EVENTS + _EVENTS_A_FREE_STEP * self.steps:
            new += [(_BRANCH, branch) for branch in tracer.follow(env.step, revived(encoded))[1]]
        else:
            env.step(revived(encoded))
        for feature in self._features():
            if feature not in self._met:
                self._met.add(feature)
                new.append(feature)
                if feature == (_REWARD, None):
                    self._note_varied_reward()
        return new

    def _note_varied_reward(self) -> None:
        if self._is_sparse:
            self._is_sparse = False
            self._most_steps = self.steps + self._budget * max(PATIENCE_STEPS, DENSE_STEPS / self._weight)

    def _features(self) -> Iterator[Feature]:
        """Of the last step. A reward has a sign and a size, and may be other than the very first."""
        observation, reward, terminated, truncated, _ = self._env.returned
        for _, rewards in leaves_of(reward):
            for number in rewards.ravel().tolist() if rewards.dtype.kind in "biuf" else ():
                if self._first_reward is None:
                    self._first_reward = number
                if number != self._first_reward:
                    yield _REWARD, None
                digits = int(math.log10(max(1, abs(number)))) if math.isfinite(number) else -1
                yield _REWARD, (number > 0, number < 0, digits)
        for name, flags in (("terminated", terminated), ("truncated", truncated)):
            if flags is not False and any(np.any(leaf) for _, leaf in leaves_of(flags)):
                yield _ENDING, name
        for path, leaf in leaves_of(observation):
            yield _OBSERVATION, (path, leaf.dtype.kind, leaf.ndim)


def _is_spent(archive: Archive) -> bool:
    return archive.steps - archive.steps_at_news > max(PATIENCE_STEPS, archive.steps_at_news)
