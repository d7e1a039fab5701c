"""OpenAI's Gym, and objects that only look like its environments."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from envaudit.core.target import Target
from envaudit.worker.apis.base import Form, MakeCall, Returned, has_methods, is_instance, layers_of
from envaudit.worker.apis.driven import Driven, Driver, module_of
from envaudit.worker.apis.factories import Factory, parameters_of, takes_any_keyword
from envaudit.worker.apis.gymnasium import Gymnasium
from envaudit.worker.apis.spaces import Space, space_of

_FRAMEWORK = tuple(f"gym.{name}" for name in ("core", "spaces", "utils", "wrappers", "logger", "envs.registration"))


def _resets_of(env: Any) -> list[Mapping[str, inspect.Parameter]]:
    """The parameters of each layer's reset, but for those that pass on whatever they get."""
    methods = [layer.reset for layer in layers_of(env, ("env",))]
    return [parameters_of(method) for method in methods if method is methods[-1] or not takes_any_keyword(method)]


def _has_new_reset(env: Any) -> bool:
    """Gym 0.26 dropped `return_info`, and from then on a reset returns the info too."""
    return all("seed" in taken and "return_info" not in taken for taken in _resets_of(env))


def _is_new_release() -> bool:
    """Gym 0.26 also dropped `Env.seed`."""
    return "gym.core" in sys.modules and not hasattr(sys.modules["gym.core"].Env, "seed")


class Gym(Gymnasium):
    """Release 0.26, which has Gymnasium's calls."""

    api = library = "gym"
    warm_imports = ("gym",)
    framework_modules = _FRAMEWORK
    registering_modules = ("gym",)
    plugin_group = None
    has_own_namespace = True
    base_class = ("gym.core", "Env")

    @classmethod
    def registered(cls) -> Iterable[tuple[str, Any]]:
        return OldGym.registered() if _is_new_release() else ()

    @classmethod
    def target_of(cls, env_id: str, entry: Any, registrar: str) -> Target:
        return replace(OldGym.target_of(env_id, entry, registrar), maker=cls.api)

    @classmethod
    def make_call(cls, target: Target) -> MakeCall:
        return replace(super().make_call(target), module=cls.library)

    @classmethod
    def recognises(cls, env: Any) -> bool:
        return super().recognises(env) and _is_new_release() and _has_new_reset(env)

    @classmethod
    def resembles(cls, env: Any) -> bool:
        return False

    @property
    def declared_api(self) -> str:
        return Gymnasium.api

    def rebuilder(self) -> None:
        return None

    def forms(self) -> list[Form]:
        return []

    def checker(self) -> Callable[[], None] | None:
        from gym.utils.env_checker import check_env

        return lambda: check_env(self.env.unwrapped, skip_render_check=True)


class OldGymDriver(Driver):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.takes_seed = self._takes_seed()  # now, as a reset is timed

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        return self.env.reset(seed=seed) if seed is not None and self.takes_seed else self.env.reset(), {}

    def _takes_seed(self) -> bool:
        """A wrapper's `**kwargs` only pass it on."""
        import inspect

        layer = self.env
        while True:
            taken = inspect.signature(layer.reset).parameters
            inner = getattr(layer, "__dict__", {}).get("env")
            passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
            if not hasattr(inner, "reset") or not (passes_on or "seed" in taken):
                return "seed" in taken
            layer = inner

    def step(self, action: Any) -> Returned:
        returned = self.env.step(action)
        if len(returned) == 5:  # Gym 0.25 with new_step_api
            return tuple(returned)
        observation, reward, done, info = returned
        is_cut = isinstance(info, dict) and bool(info.get("TimeLimit.truncated"))
        return observation, reward, bool(done) and not is_cut, bool(done) and is_cut, info


class OldGym(Driven):
    """Before 0.26, a reset returns the observation alone, and a step four values."""

    api = "old-gym"
    library = "gym"
    driver = OldGymDriver
    warm_imports = registering_modules = ("gym",)
    framework_modules = _FRAMEWORK

    @classmethod
    def names(cls) -> Mapping[str, str]:
        registry: Any = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
        specs = registry.values() if isinstance(registry, dict) else registry.all()
        return {spec.id: module_of(spec.entry_point, cls.library) for spec in specs}

    @classmethod
    def recognises(cls, env: Any) -> bool:
        return is_instance(env, *Gym.base_class) and not Gym.recognises(env) and not Gymnasium.recognises(env)

    @classmethod
    def resembles(cls, env: Any) -> bool:
        """What has Gymnasium's spaces or its whole signature, and can be given a seed, is left to that API."""
        if not (has_methods(env, "reset", "step") and hasattr(env, "action_space")):
            return False
        reset = layers_of(env, ("env",))[-1].reset
        if takes_any_keyword(reset):
            return type(env.action_space).__module__.startswith("gym.")
        is_of_gymnasium = "options" in parameters_of(reset) or type(env.action_space).__module__.startswith(
            "gymnasium."
        )
        return not (_has_new_reset(env) and is_of_gymnasium)

    def usual_seeding(self, factory: Factory) -> str:
        """The `seed` that it inherits from Gym serves only an environment that has no other way."""
        inner = self.layers()[-1]
        has_own_method = has_methods(inner, "seed") and getattr(inner.seed, "__module__", "") != "gym.core"
        if not has_own_method and OldGymDriver(self.env).takes_seed:
            return ""
        by_factory = None if has_own_method else factory.seeding(inner)
        return by_factory or self.seeding_by_method_or_factory(factory)

    def spaces(self) -> tuple[Space, Space]:
        return space_of(getattr(self.env, "observation_space", None)), space_of(self.env.action_space)

    def episode_limit(self) -> Any:
        return getattr(getattr(self.env, "spec", None), "max_episode_steps", None)
