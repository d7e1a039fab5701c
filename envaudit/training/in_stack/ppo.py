"""Stable-Baselines3's PPO. It logs its own times beside the rewards, and saves its policy as plain arrays."""

from __future__ import annotations

import functools
import math
import os
import time
from typing import Any

import numpy as np

from envaudit.core.protocol import POLICY_FILE
from envaudit.training.in_stack.train import Trained, TrainJob
from envaudit.worker.apis import Adapter, Stopwatch
from envaudit.worker.failures import Unusable, describe
from envaudit.worker.job import Phase
from envaudit.worker.making import EnvBuilder
from envaudit.worker.policy import ACTIVATIONS, as_action, flatten, layout_of, save_policy, width_of

try:
    import gymnasium
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.logger import configure
    from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor
    from torch.utils import tensorboard  # noqa: F401 (without it Stable-Baselines3 logs nothing)
except ImportError as error:
    raise Unusable(
        f"this interpreter cannot train ({error}); install stable-baselines3 and tensorboard, or give another --stack"
    ) from error

DEFAULTS = {"n_envs": 8, "n_steps": 256, "device": "cpu"}
"""Stable-Baselines3's own 2,048 steps an iteration, from eight instances. So small a network is fastest on a CPU."""


class _FlatEnv(gymnasium.Env):  # type: ignore[misc]
    """The environment as PPO and the saved policy see it."""

    def __init__(self, env: Adapter) -> None:
        self._env, (observations, actions), spaces = env, env.spaces(), gymnasium.spaces
        self.observed, self.acted = layout_of(observations) or {}, layout_of(actions) or {}
        self.observation_space = spaces.Box(-np.inf, np.inf, (width_of(self.observed),))
        if self.acted["kind"] == "choices":
            sizes = self.acted["sizes"]
            self.action_space = spaces.MultiDiscrete(sizes) if self.acted["shape"] else spaces.Discrete(sizes[0])
        elif self.acted["kind"] == "flags":
            self.action_space = spaces.MultiBinary(math.prod(self.acted["shape"]))
        else:
            self.action_space = spaces.Box(*(np.ravel(end).astype(np.float32) for end in actions.limits()))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return flatten(self.observed, self._env.reset(seed)[0]), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._env.step(as_action(self.acted, action))
        flag = info.get("is_success", info.get("success"))
        success = {} if flag is None else {"is_success": bool(flag)}
        return flatten(self.observed, observation), float(reward), bool(terminated), bool(truncated), success


class _TimingCallback(BaseCallback):  # type: ignore[misc]
    """Logs the times of the start, and of each iteration's collection and learning."""

    def __init__(self, startup: dict[str, float], launched: float, watch: Stopwatch) -> None:
        super().__init__()
        self._startup, self._launched, self._watch = startup, launched, watch
        self._began = self._ended = time.perf_counter()
        self._steps, self._watched = 0, watch.seconds

    def _on_rollout_start(self) -> None:
        now = time.perf_counter()
        if self._steps:
            self.logger.record("envaudit/learning_seconds", now - self._ended)
            self.logger.record("envaudit/steps_per_second", self._collected / (now - self._began))
            self.logger.dump(self.num_timesteps)
            self._began = now

    def _on_step(self) -> bool:
        if "total" not in self._startup:
            now = time.perf_counter()
            self._startup.update(first_step=now - self._began, total=time.time() - self._launched)
            self._began, self._watched = now, self._watch.seconds
            for name, seconds in self._startup.items():
                self.logger.record(f"startup/{name}_seconds", seconds)
        return True

    def _on_rollout_end(self) -> None:
        self._ended, self._collected = time.perf_counter(), self.num_timesteps - self._steps
        self.logger.record("envaudit/collection_seconds", self._ended - self._began)
        self.logger.record("envaudit/environment_seconds", self._watch.seconds - self._watched)
        self._steps, self._watched = self.num_timesteps, self._watch.seconds

    def _on_training_end(self) -> None:
        self._on_rollout_start()


def train(job: TrainJob, phase: Phase[Trained], launch_seconds: float, imports_started: float) -> None:
    builder = EnvBuilder(phase, time.perf_counter)
    startup = {"launch": launch_seconds, "imports": time.perf_counter() - imports_started}
    settings, started = {**DEFAULTS, **job.ppo}, time.perf_counter()
    if not isinstance(count := settings.pop("n_envs"), int) or not 1 <= count <= 1024:
        raise Unusable("n_envs in --ppo must be from 1 to 1024")
    envs = [_FlatEnv(builder.make()) for _ in range(count)]
    startup["make"] = time.perf_counter() - started
    try:
        network = settings["policy_kwargs"] = dict(settings.get("policy_kwargs", {}))
        activation = network.get("activation_fn", "Tanh")
        if activation not in ACTIVATIONS or settings.get("use_sde"):
            raise ValueError(f"a saved policy can have the activation_fn {' or '.join(ACTIVATIONS)}, and no use_sde")
        network["activation_fn"] = getattr(torch.nn, activation)
        vector = VecMonitor(DummyVecEnv([functools.partial(lambda env: env, env) for env in envs]))
        model = PPO("MlpPolicy", vector, seed=job.seed, **settings)
    except Exception as error:
        raise Unusable(f"PPO cannot be set up: {describe(error)}") from error
    model.set_logger(configure(job.folder, ["tensorboard"]))
    builder.watch.time(model.learn, job.total_steps, _TimingCallback(startup, job.launched, builder.watch))
    model.logger.close()
    _save(model.policy, envs[0], activation, os.path.join(job.folder, POLICY_FILE))


def _save(policy: Any, env: _FlatEnv, activation: str, path: str) -> None:
    def plain(tensor: Any) -> Any:
        return tensor.detach().cpu().numpy()

    layers = (*policy.mlp_extractor.policy_net, policy.action_net)
    linear = [(plain(layer.weight), plain(layer.bias)) for layer in layers if isinstance(layer, torch.nn.Linear)]
    more = {}
    if env.acted["kind"] == "numbers":
        more = {"low": env.action_space.low, "high": env.action_space.high, "log_std": plain(policy.log_std)}
    about = {"observation": env.observed, "action": env.acted, "activation": activation}
    save_policy(path, about, linear, **more)
