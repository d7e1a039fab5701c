"""Plays one episode of an experiment, and reports its exact return and the actions that were executed."""

from __future__ import annotations

import itertools
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from envaudit.core.target import Target
from envaudit.hooks.chunks import require_length
from envaudit.worker.apis import Adapter, Choose, Space
from envaudit.worker.failures import Unusable
from envaudit.worker.job import Job, Phase
from envaudit.worker.loop import chosen_actions, roll_out
from envaudit.worker.making import EnvBuilder
from envaudit.worker.policy import Policy
from envaudit.worker.sampling import Sampler

_SUCCESS_KEYS = ("is_success", "success")


class Chunked:
    """Asks the policy for K actions, and again once the first `length` of them are used up."""

    def __init__(self, predict: Choose, length: int) -> None:
        self.predictions = 0
        self._predict, self._length = predict, length
        self._waiting: dict[Any, deque[Any]] = defaultdict(deque)

    def __call__(self, agent: Any, space: Space, observation: Any, info: Any) -> Any:
        if not self._waiting[agent]:
            self.predictions += 1
            self._waiting[agent].extend(self._checked(self._predict(agent, space, observation, info), space))
        return self._waiting[agent].popleft()

    def _checked(self, predicted: Any, space: Space) -> list[Any]:
        shape = space.shape
        try:
            if shape is not None:
                predicted = np.array(predicted)  # a copy, as the policy may write into its own again
                if predicted.ndim != len(shape) + 1 or predicted.shape[1:] != tuple(shape):
                    raise ValueError(f"it gave the shape {predicted.shape}, not (K, {', '.join(map(str, shape))})")
            elif not isinstance(predicted, list):
                raise ValueError(f"it gave a {type(predicted).__name__}, not a list")
            require_length(self._length, len(predicted))
        except (TypeError, ValueError) as error:
            raise Unusable(f"with a chunk_length, the policy must return K actions: {error}") from error
        return list(predicted[: self._length])


@dataclass(frozen=True)
class Episode:
    total: float | None = None
    actions: int | None = None
    success: bool | None = None
    action_width: int | None = None
    extra: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class EpisodeJob(Job[Episode]):
    seed: int
    policy: Target | None
    chunk_length: int | None
    episode_steps: int
    success_key: str | None
    success_return: float | None

    def run(self, phase: Phase[Episode]) -> None:
        env = EnvBuilder(phase, time.perf_counter).make()
        choose: Choose = Policy(self.policy, self.seed) if self.policy else Sampler(self.seed)
        chunked = Chunked(choose, self.chunk_length) if self.chunk_length else None
        chosen = itertools.islice(chosen_actions(env, chunked or choose), self.episode_steps)
        actions, executed = itertools.tee(chosen)
        total, count, success, terminated, truncated = 0.0, 0, None, False, False
        for is_reset, _ in roll_out(env, self.seed, actions):
            if not is_reset:
                reward, terminated, truncated = env.tally()
                total += reward
                count += next(executed) is not None  # an agent that is done takes a turn without an action
                if (said := _said_success(env, self.success_key)) is not None:
                    success = said
                if env.over:
                    break
        extra: dict[str, object] = {"terminated": terminated, "truncated": truncated, "cut": not env.over}
        if self.success_key and success is None:  # many environments set the key only when they succeed
            success, extra["unseen_key"] = False, self.success_key
        if self.success_return is not None:
            success = total >= self.success_return
        if chunked:
            extra["predictions"] = chunked.predictions
        shape = env.spaces()[1].shape
        width = None if shape is None else int(np.prod(shape))
        phase.report(Episode(total, count, success, width, extra))


def _said_success(env: Adapter, key: str | None) -> bool | None:
    """Whether every agent's info says so."""
    infos = [info for info in env.infos() if isinstance(info, Mapping)]
    said = [info[name] for info in infos for name in ([key] if key else _SUCCESS_KEYS) if name in info]
    return all(np.all(np.equal(flag, 1)) for flag in said) if said else None
