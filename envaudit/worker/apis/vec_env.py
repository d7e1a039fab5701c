"""Stable-Baselines3's VecEnv, whose step also starts a member's next episode."""

from __future__ import annotations

from typing import Any

from envaudit.worker.apis.base import Returned, has_methods, is_instance
from envaudit.worker.apis.batches import with_first_member
from envaudit.worker.apis.driven import DrivenBatch, Driver
from envaudit.worker.apis.gymnasium import Gymnasium
from envaudit.worker.apis.spaces import Space, space_of


class VecEnvDriver(Driver):
    resets_itself = True

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        if seed is not None:
            self.env.seed(seed)
        return self.env.reset(), {}

    def step(self, action: Any) -> Returned:
        import numpy as np

        observation, rewards, dones, infos = self.env.step(action)
        are_cut = np.array([bool(info.get("TimeLimit.truncated")) for info in infos]) & dones
        return observation, rewards, dones & ~are_cut, are_cut, list(infos)


class VecEnv(DrivenBatch):
    api = "sb3-vec"
    library = "stable_baselines3"
    driver = VecEnvDriver
    framework_modules = ("stable_baselines3", "torch")

    @classmethod
    def recognises(cls, env: Any) -> bool:
        return is_instance(env, "stable_baselines3.common.vec_env.base_vec_env", "VecEnv")

    @classmethod
    def resembles(cls, env: Any) -> bool:
        return has_methods(env, "reset", "step", "seed", "step_wait", "env_method") and hasattr(env, "num_envs")

    @classmethod
    def advice(cls, wrapper: str) -> str | None:
        like = {"VecNormalize": "NormalizeObservation", "VecMonitor": "Monitor"}
        module, _, name = wrapper.partition(":")
        return Gymnasium.advice(f"{module}:{like.get(name, name)}")

    def size(self) -> int:
        return int(self.env.num_envs)

    def member_spaces(self) -> tuple[Space, Space]:
        return space_of(self.env.observation_space), space_of(self.env.action_space)

    def own_objects(self) -> list[Any]:
        return with_first_member(self.layers())

    def as_single(self) -> Returned:
        observation, reward, terminated, truncated, info = super().as_single()
        return info.get("terminal_observation", observation), reward, terminated, truncated, info

    def autoreset_mode(self) -> str:
        return "SameStep"
