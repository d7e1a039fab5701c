"""A port plays single episodes first. The original then follows them, and tells where it goes otherwise."""

from __future__ import annotations

import copy
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from envaudit.core.frames import pack, unpack
from envaudit.core.protocol import REPLAY_STEPS
from envaudit.core.target import Target
from envaudit.trajectory import record
from envaudit.trajectory.encoding import action_encoder
from envaudit.trajectory.likeness import Compared, Row, compare_rows, precision_of, row_of
from envaudit.trajectory.play import PlayTerms
from envaudit.worker.apis import Adapter, Choose, Space
from envaudit.worker.failures import Unusable, describe
from envaudit.worker.job import Job, Phase
from envaudit.worker.loop import revived
from envaudit.worker.making import EnvBuilder, named_callable
from envaudit.worker.policy import Policy
from envaudit.worker.sampling import Sampler
from envaudit.worker.state import FloatState, Nudge

STEPS, _LEAST_EPISODES, _MOST_EPISODES = 3 * REPLAY_STEPS, 3, 200
_MOST_BYTES = 128 << 20
_CONTROLS = (1, 2, 3, 4)


@dataclass(frozen=True)
class Led:
    actions: str = ""
    """What its action space allows."""
    members: int = 1


@dataclass(frozen=True)
class LeadJob(Job[Led]):
    """Each episode is one frame of the journal: its seed, its actions, and what each call returned, with the state."""

    terms: PlayTerms
    keeps_state: bool

    def run(self, phase: Phase[Led]) -> None:
        builder, steps, env = EnvBuilder(phase, time.process_time), 0, None
        for seed in range(_MOST_EPISODES):
            if seed >= _LEAST_EPISODES and (steps >= STEPS or phase.journal.size > _MOST_BYTES):
                break
            env = env if env is not None and env.is_compiled else builder.make()
            choose: Choose = Sampler(seed) if self.terms.policy is None else Policy(self.terms.policy, seed)
            episode = self._episode(env, seed, choose)
            steps += len(episode["actions"])
            members = int(np.size(env.returned[1])) if env.is_batch else 1
            phase.report(Led(_allowed_by(env.single_action_space()), members))
            phase.journal.write(pack(record.STATE, action_encoder().encode(episode)))
            builder.close(env)
        builder.report_seconds()

    def _episode(self, env: Adapter, seed: int, choose: Choose) -> dict[str, Any]:
        env.reset(seed)
        actions: list[Any] = []
        space, calls = env.single_action_space(), []
        while True:
            observation, reward, terminated, truncated, info = env.as_single()
            shared = {"info": _plain(info), "state": _plain(env.state())} if self.keeps_state else {}
            calls.append(copy.deepcopy({"returned": [observation, reward, terminated, truncated], **shared}))
            if terminated or truncated or len(actions) == REPLAY_STEPS:
                return {"seed": seed, "actions": actions, "calls": calls}
            actions.append(choose(None, space, observation, info))
            env.step(env.from_single(copy.deepcopy(actions[-1])))


def _plain(value: Any) -> Any:
    """Without the objects that another stack could not make."""
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    return value if isinstance(value, (np.ndarray, np.generic, int, float, str)) else None


def _allowed_by(space: Space) -> str:
    """Whatever the types and the shape of its numbers."""
    if space.parts is not None:
        return f"({', '.join(_allowed_by(part) for _, part in space.keyed_parts())})"
    if space.kind is None:
        return space.name
    low, high = (np.broadcast_to(limit, space.shape).ravel() for limit in space.limits())
    spans = ", ".join(f"{float(start):.5g} to {float(end):.5g}" for start, end in zip(low, high))
    return f"{'numbers' if space.dtype.kind == 'f' else 'choices'} {spans}"


@dataclass(frozen=True)
class Followed:
    actions: str = ""
    episodes: tuple[Compared, ...] = ()


@dataclass(frozen=True)
class FollowJob(Job[Followed]):
    """The body holds the port's episodes."""

    terms: PlayTerms
    actions: str
    """What the port's action space allows. Unless that of the original is the same, nothing is played."""
    hook: Target | None
    copies_once: bool

    def run(self, phase: Phase[Followed]) -> None:
        builder = EnvBuilder(phase, time.process_time)
        env = builder.make()
        env.reset(0)
        env.as_single()
        allowed = _allowed_by(env.single_action_space())
        phase.report(Followed(allowed))
        if allowed == self.actions:
            hook = None if self.hook is None else _loaded(self.hook)
            follower = _Follower(self, builder, hook, env if env.is_compiled else None)
            episodes = (revived(payload, "values") for _, payload in unpack(phase.body))
            phase.report(Followed(allowed, tuple(map(follower.compared, episodes))))
        builder.report_seconds()


def _loaded(hook: Target) -> Callable[[Any, Any], None]:
    """Its errors are the user's, and none of the environment's."""
    try:
        function = named_callable(hook)
    except Exception as error:
        raise Unusable(f"the hook {hook.id} cannot be loaded: {describe(error)}") from error

    def call(env: Any, port: Any) -> None:
        try:
            function(env, port)
        except Exception as error:
            raise Unusable(f"the hook {hook.id} raised {describe(error)}") from error

    return call


@dataclass(frozen=True)
class _Follower:
    job: FollowJob
    builder: EnvBuilder
    hook: Callable[[Any, Any], None] | None
    compiled: Adapter | None

    def compared(self, episode: dict[str, Any]) -> Compared:
        seed, leniency = episode["seed"], self.job.terms.leniency
        ports = [row_of(call["returned"], leniency) for call in episode["calls"]]
        ours = list(self._rows(episode, seed))
        precision = precision_of([*ours[:2], *ports[:2]])
        start = 0 if self.hook is None else 1

        def controls() -> list[list[Row]]:
            return [list(self._rows(episode, seed, number, precision)) for number in _CONTROLS]

        is_renewed = self.hook is not None and not self.job.copies_once
        found = replace(compare_rows(ours, ports, start, precision, leniency, controls, is_renewed), seed=seed)
        if not found.is_exact:  # where the state is copied, another seed must not matter
            twin = list(self._rows(episode, seed + start * _MOST_EPISODES))
            found = replace(found, is_steady=compare_rows(ours, twin, start, 0, leniency, list, True).is_exact)
        return found

    def _rows(self, episode: dict[str, Any], seed: int, control: int = 0, precision: float = 0) -> Iterator[Row]:
        """A control has the last digits of its state disturbed, as it is copied and after each step."""
        env = self.compiled or self.builder.make()
        env.reset(seed)
        space, floats = env.single_action_space(), FloatState(env)
        for step in itertools.count():
            returned = env.as_single()
            yield row_of(returned[:4], self.job.terms.leniency)
            if step == len(episode["actions"]) or returned[2] or returned[3]:
                break
            if control:
                floats.rewrite(Nudge(control + 2 * step * (control > 2), precision), is_reset=step == 0)
            if self.hook is not None and not (step and self.job.copies_once):
                call = episode["calls"][step]
                port = {"observation": call["returned"][0], "info": call["info"], "state": call["state"]}
                generator = np.random.default_rng([control, step])
                self.hook(env.env, SimpleNamespace(**_disturbed(port, control, precision / 2, generator)))
            env.step(env.from_single(_fitted(episode["actions"][step], space)))
        self.builder.close(env)


def _disturbed(value: Any, control: int, share: float, generator: np.random.Generator) -> Any:
    """A copy. Control 1 moves each float away from zero, control 2 toward it, and the others at random."""
    if isinstance(value, dict):
        return {key: _disturbed(part, control, share, generator) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [_disturbed(part, control, share, generator) for part in value]
    if not (control and isinstance(value, (float, np.floating, np.ndarray)) and np.asarray(value).dtype.kind == "f"):
        return copy.deepcopy(value)
    signs = {1: 1, 2: -1}.get(control) or generator.choice([-1, 1], np.shape(value))
    return np.asarray(value * (1 + share * signs), np.asarray(value).dtype)[()]


def _fitted(action: Any, space: Space) -> Any:
    if isinstance(space.parts, dict):
        return {key: _fitted(action[key], part) for key, part in space.parts.items()}
    if space.parts is not None:
        return tuple(map(_fitted, action, space.parts))
    return action if space.kind is None else np.array(action, space.dtype).reshape(space.shape)[()]
