"""The jobs before and after a training, which need no torch."""

from __future__ import annotations

import io
import itertools
import math
import time
from dataclasses import dataclass

from envaudit.worker.failures import Unusable
from envaudit.worker.job import Job, Phase
from envaudit.worker.loop import chosen_actions, roll_out
from envaudit.worker.making import EnvBuilder
from envaudit.worker.policy import ArrayPolicy, layout_of

SEED = 1_000_003
MOST_STEPS = 50_000


@dataclass(frozen=True)
class Trainable:
    reward_threshold: float | None = None


@dataclass(frozen=True)
class TrainableJob(Job[Trainable]):
    """Fails for a target that cannot be trained."""

    is_ppo: bool

    def run(self, phase: Phase[Trainable]) -> None:
        env = EnvBuilder(phase, time.perf_counter).make()
        if self.is_ppo:
            observation, action = map(layout_of, env.spaces())
            instead = "give --algorithm pg, or a command of your own after --"
            if env.has_agents or env.is_batch:
                raise Unusable(f"PPO takes a single Gymnasium environment, not the {env.api} API; {instead}")
            if observation is None or action is None or action["kind"] == "parts":
                space = "observation" if observation is None else "action"
                raise Unusable(f"PPO cannot take its {space} space; {instead}")
        threshold = env.reward_threshold()
        if threshold is not None and math.isfinite(threshold):
            phase.report(Trainable(float(threshold)))


@dataclass(frozen=True)
class Evaluated:
    returns: tuple[float, ...] = ()


@dataclass(frozen=True)
class EvaluateJob(Job[Evaluated]):
    """Plays whole episodes with the saved policy in the body."""

    episodes: int

    def run(self, phase: Phase[Evaluated]) -> None:
        policy = ArrayPolicy(io.BytesIO(phase.body))
        env = EnvBuilder(phase, time.perf_counter).make()
        actions = chosen_actions(env, lambda agent, space, observation, info: policy(observation, space))
        returns, total = [], 0.0
        for is_reset, returned in roll_out(env, SEED, itertools.islice(actions, MOST_STEPS)):
            total = 0.0 if is_reset else total + float(returned[1])
            if not math.isfinite(total):
                raise Unusable("a return is not a finite number")
            if env.over and not is_reset:
                returns.append(total)
                if len(returns) == self.episodes:
                    break
        phase.report(Evaluated(tuple(returns)))
