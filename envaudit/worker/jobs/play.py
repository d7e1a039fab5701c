"""Carries out plays in one process, and records their trajectories. Generating, replaying and reusing are all this."""

from __future__ import annotations

import random
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from envaudit.core.causes import Cause
from envaudit.core.codec import to_json
from envaudit.core.frames import pack, pack_json
from envaudit.trajectory import record
from envaudit.trajectory.decoding import decode, node_of
from envaudit.trajectory.encoding import action_encoder
from envaudit.trajectory.pictures import PICTURES, pack_picture
from envaudit.trajectory.play import Play, Played, PlayTerms, unpack_plays
from envaudit.worker.apis import Adapter, Choose, Returned, Space
from envaudit.worker.apis.base import action_mask
from envaudit.worker.buffers import refilled
from envaudit.worker.failures import Unusable, describe
from envaudit.worker.job import Job, Phase
from envaudit.worker.loop import chosen_actions, revived, roll_out, unrecorded
from envaudit.worker.making import EnvBuilder
from envaudit.worker.observer import Call, observers_of
from envaudit.worker.policy import Policy
from envaudit.worker.process import processes
from envaudit.worker.sampling import OneIllegalMove, Sampler
from envaudit.worker.state import FloatState, Nudge, restore, snapshot, toward

_DRAWS: dict[Cause, Callable[[], object]] = {
    Cause.GLOBAL_NUMPY_RNG: np.random.random,
    Cause.GLOBAL_PYTHON_RNG: random.random,
    Cause.GLOBAL_TORCH_RNG: lambda: "torch" in sys.modules and sys.modules["torch"].rand(1),
}
_MOST_PROLONGED_BYTES = 256 << 20
"""A play is not prolonged once the record holds so much."""


@dataclass(frozen=True)
class PlayJob(Job[Played]):
    """The body holds the plays."""

    terms: PlayTerms

    def __post_init__(self) -> None:
        observers_of(self.terms)  # so the parent that makes the job imports them, once for all its children

    def run(self, phase: Phase[Played]) -> None:
        player = Player(self.terms, phase)
        for play in unpack_plays(phase.body):
            player.play(play)
        player.finish()


class Player:
    def __init__(self, terms: PlayTerms, phase: Phase[Any]) -> None:
        self._observers = observers_of(terms)
        modes = [terms.film and PICTURES, *(observer.wanted_render_mode() for observer in self._observers)]
        self.builder = EnvBuilder(phase, time.process_time, beats=False, render_mode=next(filter(None, modes), None))
        self._terms = terms
        self._journal = phase.journal
        self._encoder = terms.encoder()
        self._whole = record.OutcomeEncoder(record.FIELDS)
        self._observed: dict[str, Any] = {}
        for observer in self._observers:
            observer.attach(terms, phase.request.limits, partial(self._report_observed, observer.name()))
        self._instances: dict[int, Adapter] = {}
        self._descriptors = processes.count_descriptors()
        self._played = 0
        self._rule_breakers: list[OneIllegalMove] = []
        self._is_masked = self._has_forked = False
        self._accepted: list[bool] = []

    def _report_observed(self, name: str, facts: object) -> None:
        self._observed[name] = to_json(facts)
        self._journal.report(Played(observed=self._observed))

    def instance(self, number: int) -> Adapter:
        if number not in self._instances:
            self._instances[number] = self.builder.make()
            if self.builder.refused_render_mode:
                self._journal.report(Played(refused_render_mode=True))
        return self._instances[number]

    def play(self, play: Play) -> None:
        env = self.instance(play.instance)
        if not play.is_forked:
            self._play(play)
        # What observers saw in a fork would be lost with it.
        elif env.can_be_copied and not self._observers and processes.is_copyable(self._descriptors):
            self._play_in_fork(play)
        else:
            self._play(replace(play, closes=True))
        self._played += 1

    def _play_in_fork(self, play: Play) -> None:
        def work() -> float:
            self._play(play)
            return self.builder.watch.seconds

        self._has_forked = True
        try:
            self.builder.watch.seconds = processes.in_fork(work)
        except processes.ForkFailed as error:
            self._journal.report(Played(fork_failed=True))
            raise Unusable("a copy of it failed") from error

    def _play(self, play: Play) -> None:
        env = self.instance(play.instance)
        if play.restores:
            restore(env, self.builder.make(), play.restores)
        self._journal.write(pack_json(play.seed, record.BEGIN))
        for observer in self._observers:
            observer.before_play(env, play)
        for _ in range(play.repeats - 1):
            for _ in unrecorded(env, play):
                self._journal.beat()
        endings: list[int] = []
        try:
            self._record(env, play, endings)
        except Exception as error:
            if (play.illegal_step is None and not play.nudge) or isinstance(error, Unusable):
                raise
        self._journal.write(pack_json(endings, record.END))
        for observer in self._observers:
            observer.after_play()
        if play.closes:
            self.builder.close(self._instances.pop(play.instance))

    def finish(self) -> None:
        for observer in self._observers:
            observer.finish()
        unread = tuple(sorted(self._encoder.unread))
        illegal_moves = sum(breaker.has_moved for breaker in self._rule_breakers)
        facts = Played(unread=unread, masked=self._is_masked, illegal_moves=illegal_moves)
        self._journal.report(replace(facts, is_by_value=not (self._encoder.has_digests or self._has_forked)))
        if self._accepted:
            self._journal.report(Played(accepted=(sum(self._accepted), len(self._accepted))))
        for env in self._instances.values():
            self.builder.close(env)
        self.builder.report_seconds()

    def _record(self, env: Adapter, play: Play, endings: list[int]) -> None:
        actions = self._actions(env, play, endings)
        if play.nudge:
            actions = map(Nudge(play.nudge, play.precision).action, actions)
        options = None if play.options is None else revived(play.options, "reset options")
        for observer in self._observers if options is not None else ():
            observer.before_reset(options)
        if play.is_primed:
            env.reset(play.seed)
        calls = roll_out(env, play.seed, actions, options)
        rewrite = self._rewriter(env, play) if play.nudge or play.leads or play.follows else None
        film = self._terms.film
        step = 0
        for is_reset, returned in self._disturbed(calls, play) if play.draws or play.beside else calls:
            step += not is_reset
            encoder = self._whole if step == play.whole_step else self._encoder
            encoded = encoder.encode(returned)
            # One write a step: an outcome waits for the next action, unless some other call comes first.
            write = self._journal.write if env.over or play.beside else self._journal.hold
            write(pack(record.RESET if is_reset else record.STEP, encoded))
            if rewrite is not None:
                rewrite(is_reset)
            if self._observers:
                call = Call(env, play, self._played, returned, record.Outcome(step, is_reset, encoded), encoder)
                for observer in self._observers:
                    observer.after_call(call)
            if film and film.play == self._played and film.first_step <= step <= film.last_step:
                self._journal.write(pack_picture(step, is_reset, env.render()))
            if not is_reset and (accepted := env.was_accepted()) is not None:
                self._accepted.append(accepted)
            if not is_reset and (ended := env.episodes_ended()):
                endings += [step] * ended
                if play.rests and (play.actions is None or step == play.steps):
                    break

    def _rewriter(self, env: Adapter, play: Play) -> Callable[[bool], None]:
        """What is done to the floats of its state after each call."""
        floats, nudge, theirs = FloatState(env), Nudge(play.nudge, play.precision), iter(play.follows)

        def rewrite(is_reset: bool) -> None:
            if play.nudge:
                floats.rewrite(nudge, is_reset)
            elif play.leads:
                self._journal.write(pack(record.STATE, action_encoder().encode(snapshot(floats, is_reset))))
            elif (encoded := next(theirs, None)) is not None:
                floats.rewrite(toward(decode(node_of(encoded)), play.precision, play.floor), is_reset)

        return rewrite

    def _disturbed(self, calls: Iterator[tuple[bool, Returned]], play: Play) -> Iterator[tuple[bool, Returned]]:
        sibling = self._sibling(play.beside) if play.beside else iter(())
        while True:
            for generator in play.draws:
                _DRAWS[generator]()
            call = next(calls, None)
            if call is None:
                return
            yield call
            next(sibling, None)

    def _sibling(self, play: Play) -> Iterator[object]:
        """Its own errors are not those of the play that it disturbs."""
        try:
            env = self.instance(play.instance)
            yield from unrecorded(env, play)
            if play.closes:
                self._instances.pop(play.instance).close()
        except Exception as error:
            self._journal.enter("play")
            self._journal.report(Played(sibling_failure=describe(error)))

    def _actions(self, env: Adapter, play: Play, endings: list[int]) -> Iterator[Any]:
        actions = self._drawn(env, play, endings) if play.actions is None else list(map(_with_decoded, play.actions))
        buffers: dict[Any, Any] = {}
        for encoded, action in actions:
            self._journal.write(pack(record.ACTION, encoded))
            if play.reuses_buffer and action is not None:
                action = buffers[env.mover()] = refilled(buffers.get(env.mover()), action)
            for observer in self._observers:
                observer.before_step(action)
            yield action

    def _drawn(self, env: Adapter, play: Play, endings: list[int]) -> Iterator[tuple[bytes, Any]]:
        """A drawn action is stored and read back before use, so the first play gets just what a replay will."""
        choose = self._chooser(play.seed)
        if env.has_mask_method():
            self._note_foreign_code()
        if play.illegal_step is not None:
            choose = OneIllegalMove(choose, play.illegal_step)
            self._rule_breakers.append(choose)
        actions = map(_with_decoded, map(action_encoder().encode, chosen_actions(env, choose)))
        yield from islice(actions, play.steps)
        for _ in range(play.steps, play.most_steps):
            if endings or self._journal.size > _MOST_PROLONGED_BYTES:
                return
            yield next(actions)

    def _note_foreign_code(self) -> None:
        self._journal.report(Played(ran_foreign_code=True))

    def _chooser(self, seed: int) -> Choose:
        def choose(agent: Any, space: Space, observation: Any, info: Any) -> Any:
            if action_mask(observation, info) is not None:
                self._is_masked = True
            return source(agent, space, observation, info)

        source: Choose = Sampler(seed, self._note_foreign_code, self._terms.levels)
        if self._terms.policy is not None:
            self._note_foreign_code()
            source = Policy(self._terms.policy, seed)
        return choose


def _with_decoded(encoded: bytes) -> tuple[bytes, Any]:
    return encoded, revived(encoded)
