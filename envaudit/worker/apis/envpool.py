"""EnvPool: a batch of environments in native threads, behind Gymnasium's calls or dm_env's."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from envaudit.core.seeding import UNSEEDED, making_with
from envaudit.core.target import Target
from envaudit.worker.apis.base import MakeCall, Returned, is_instance
from envaudit.worker.apis.driven import DrivenBatch, Driver, plain
from envaudit.worker.apis.factories import Factory, takes_any_keyword
from envaudit.worker.apis.spaces import Space, space_of
from envaudit.worker.failures import Unusable


class EnvPoolDriver(Driver):
    resets_itself = True

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        """Only `make` takes a seed."""
        returned = self.env.reset()
        observation, info = self.parted(returned) if hasattr(returned, "step_type") else returned
        return observation, info

    def step(self, action: Any) -> Returned:
        returned = self.env.step(action)
        if not hasattr(returned, "step_type"):
            return tuple(returned)
        observation, info = self.parted(returned)
        is_last = returned.step_type == 2
        return (
            observation,
            returned.reward,
            is_last & (returned.discount == 0),
            is_last & (returned.discount != 0),
            info,
        )

    def parted(self, time_step: Any) -> tuple[Any, Any]:
        """A time step has the info among its observations."""
        info = plain(time_step.observation)
        if "obs" in info:
            return info.pop("obs"), info
        return {name: info.pop(name) for name in self.env.spec.observation_space}, info


class EnvPool(DrivenBatch):
    api = library = "envpool"
    driver = EnvPoolDriver
    warm_imports = registering_modules = ("envpool",)
    framework_modules = ("envpool.python", "envpool.registration", "optree")
    can_be_copied = False  # its threads are lost in a fork

    @classmethod
    def names(cls) -> Mapping[str, str]:
        specs = getattr(getattr(sys.modules.get("envpool.registration"), "registry", None), "specs", {})
        return {name: module for name, (module, *_) in specs.items()}

    @classmethod
    def make_call(cls, target: Target) -> MakeCall:
        return MakeCall("envpool", "make_gymnasium", (target.name,))

    @classmethod
    def recognises(cls, env: Any) -> bool:
        return is_instance(env, "envpool.python.envpool", "EnvPoolMixin")

    def usual_seeding(self, factory: Factory) -> str:
        if self.env.config["batch_size"] != self.size():
            raise Unusable("with a batch_size below num_envs, its members answer in an order that is meant to vary")
        if by_factory := factory.seeding(self.env):
            return by_factory
        return making_with("seed") if takes_any_keyword(factory.create) else UNSEEDED

    def size(self) -> int:
        return int(self.env.config["num_envs"])

    def member_spaces(self) -> tuple[Space, Space]:
        return space_of(self.env.spec.observation_space), space_of(self.env.spec.action_space)

    def autoreset_mode(self) -> str:
        return "NextStep"

    def episode_limit(self) -> Any:
        return self.env.config.get("max_episode_steps")
