"""DeepMind's dm_env, which dm_control, bsuite and others follow."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from envaudit.core.seeding import making_with
from envaudit.core.target import Target
from envaudit.worker.apis.base import MakeCall, Returned, has_methods, is_instance
from envaudit.worker.apis.driven import Driven, Driver
from envaudit.worker.apis.factories import Factory
from envaudit.worker.apis.spaces import Space, space_of

_SUITE = "dm_control.suite"


class DmEnvDriver(Driver):
    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        return self.env.reset().observation, {}

    def step(self, action: Any) -> Returned:
        """A last step that is still discounted is a time limit."""
        step = self.env.step(action)
        is_last = bool(step.last())
        is_cut = is_last and step.discount is not None and bool(step.discount)
        return step.observation, step.reward, is_last and not is_cut, is_cut, {"discount": step.discount}


class DmEnv(Driven):
    """The API has no registry. The ids are those of dm_control's suite, as `dm_control/cartpole-swingup`."""

    api = "dm_env"
    library = "dm_control"
    driver = DmEnvDriver
    registering_modules = (_SUITE,)
    framework_modules = ("dm_env", "dm_control.mujoco", "dm_control.mjcf")

    @classmethod
    def names(cls) -> Mapping[str, str]:
        tasks = getattr(sys.modules.get(_SUITE), "ALL_TASKS", ())
        return {f"{domain}-{task}": _SUITE for domain, task in tasks}

    @classmethod
    def make_call(cls, target: Target) -> MakeCall:
        return MakeCall(_SUITE, "load", tuple(target.name.split("-", 1)))

    @classmethod
    def recognises(cls, env: Any) -> bool:
        return is_instance(env, "dm_env", "Environment")

    @classmethod
    def resembles(cls, env: Any) -> bool:
        return has_methods(env, "reset", "step", "action_spec", "observation_spec")

    def usual_seeding(self, factory: Factory) -> str:
        if factory.takes("task_kwargs"):
            return making_with("task_kwargs", "random")
        if factory.takes("random"):
            return making_with("random")
        if by_factory := factory.seeding(self.layers()[-1]):
            return by_factory
        if has_methods(getattr(getattr(self.env, "task", None), "random", None), "seed"):
            return "env.task.random.seed(SEED)"
        return self.seeding_by_method_or_factory(factory)

    def spaces(self) -> tuple[Space, Space]:
        return space_of(self.env.observation_spec()), space_of(self.env.action_spec())
