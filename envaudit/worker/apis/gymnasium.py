"""Gymnasium's environments, alone or as a vector."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from string import Template
from typing import Any, ClassVar

from envaudit.core.target import Description, Target
from envaudit.worker.apis import gymnasium_forms as forms
from envaudit.worker.apis.base import Choose, Form, MakeCall, Returned, action_mask, unknown_api
from envaudit.worker.apis.batches import first_member, members_ended, repeated, with_first_member
from envaudit.worker.apis.farama import FaramaAdapter, read_space
from envaudit.worker.apis.spaces import Space, texts

_PLAY = Template("""
def play(env, seed, actions, **options):
    observation, info = env.reset(seed=seed, **options)
    yield {"observation": observation, "info": info}
    over = False
    for action in actions:
        if over:
            observation, info = env.reset()
            yield {"observation": observation, "info": info}
        result = dict(zip(FIELDS, env.step(copy.deepcopy(action))))
        over = $over
        yield result
""")
_STATISTICS = (
    "{name} is meant to keep its running statistics across resets. Audit the environment without this wrapper, and "
    "save the statistics with your policy."
)
_TIME = "{name} is meant to report how long an episode took. Pass over that field with --ignore {field}."
_ADVICE = {
    **dict.fromkeys(("NormalizeReward", "NormalizeObservation"), _STATISTICS),
    **dict.fromkeys(("RecordEpisodeStatistics", "Monitor"), _TIME),
}


class Gymnasium(FaramaAdapter):
    api = "gymnasium"
    library = "gymnasium"
    warm_imports: ClassVar[tuple[str, ...]] = ("gymnasium", "gymnasium.utils.env_checker")
    framework_modules = tuple(
        f"gymnasium.{name}" for name in ("core", "spaces", "utils", "wrappers", "vector", "logger", "envs.registration")
    )
    plugin_group: ClassVar[str | None] = "gymnasium.envs"
    base_class = ("gymnasium.core", "Env")
    telling_attribute = "action_space"

    @classmethod
    def registered(cls) -> Iterable[tuple[str, Any]]:
        registry = getattr(sys.modules.get("gymnasium.envs.registration"), "registry", {})
        return [(spec.id, spec) for spec in registry.values()]

    @classmethod
    def make_call(cls, target: Target) -> MakeCall:
        return MakeCall("gymnasium", "make", (target.name,), {"disable_env_checker": True})

    @classmethod
    def play_source(cls, description: Description) -> str:
        return _PLAY.substitute(over='result["terminated"] or result["truncated"]')

    def reset(self, seed: int | None) -> Returned:
        returned = self._raw_reset(seed)
        is_pair = isinstance(returned, (tuple, list)) and len(returned) == 2
        if not is_pair or (self._is_guessed and not isinstance(returned[1], (Mapping, list, type(None)))):
            raise self._breach("reset() must return an observation and info")
        self.returned = (returned[0], None, None, None, returned[1])
        return self.returned

    def step(self, action: Any) -> Returned:
        self.returned = returned = self._raw_step(action)
        self.over = bool(returned[2] or returned[3])
        return returned

    def next_action(self, choose: Choose) -> Any:
        info = self.returned[4]
        if self._mask_method is not None and action_mask(self.returned[0], info) is None:
            info = {**(info or {}), "action_mask": self.watch.time(self._mask_method)}
        space = self._tree("action", None, self.env.action_space)
        if self.listed_actions and space.text is not None:
            space = texts(self.listed_actions)
        return choose(None, space, self.returned[0], info)

    def has_mask_method(self) -> bool:
        return self._mask_method is not None

    @functools.cached_property
    def _mask_method(self) -> Callable[[], Any] | None:
        """sb3-contrib's `action_masks()`, of the outermost layer that has it."""
        for layer in self.layers():
            if inspect.getattr_static(layer, "action_masks", None) is not None and callable(layer.action_masks):
                return layer.action_masks  # type: ignore[no-any-return]
        return None

    def spaces(self) -> tuple[Space, Space]:
        return read_space(getattr(self.env, "observation_space", None)), read_space(self.env.action_space)

    def observed(self) -> Iterable[tuple[str, Space, Any]]:
        space = self._tree("observation", None, getattr(self.env, "observation_space", None))
        return [("observation", space, self.returned[0])]

    def rebuilder(self) -> Callable[[Any], Any] | None:
        return forms.from_spec if getattr(self.env, "spec", None) is not None else None

    def spec_text(self) -> str | None:
        with contextlib.suppress(Exception):  # it has no spec, or one that holds a function
            return str(self.env.spec.to_json())
        return None

    def forms(self) -> list[Form]:
        found: list[Form] = [forms.statistics_fault] if forms.reports_in(self.returned[4]) else []
        spec = getattr(self.layers()[-1], "spec", None)
        if getattr(spec, "vector_entry_point", None) and hasattr(sys.modules["gymnasium"], "VectorizeMode"):
            found += [forms.native_fault, forms.autoreset_fault]
        return found

    @classmethod
    def advice(cls, wrapper: str) -> str | None:
        module, _, name = wrapper.partition(":")
        return _ADVICE.get(name) if module.startswith(("gymnasium.wrappers", "stable_baselines3.")) else None

    def checker(self) -> Callable[[], None] | None:
        from gymnasium.utils.env_checker import check_env

        return lambda: check_env(getattr(self.env, "unwrapped", self.env), skip_render_check=True)


class Vector(Gymnasium):
    api = "vector"
    is_batch = True
    base_class = ("gymnasium.vector", "VectorEnv")
    telling_attribute = "single_action_space"

    @classmethod
    def registered(cls) -> Iterable[tuple[str, Any]]:
        return ()

    @classmethod
    def play_source(cls, description: Description) -> str:
        if description.autoreset_mode == "Disabled":
            return _PLAY.substitute(over='any(result["terminated"]) or any(result["truncated"])')
        return _PLAY.substitute(over="False")

    def reset(self, seed: int | None) -> Returned:
        shape = getattr(self.env.action_space, "shape", None)
        if shape is not None and shape == getattr(getattr(self.env, "single_action_space", None), "shape", None):
            raise unknown_api(self.env, "its action_space is that of one member, not of the batch")
        return super().reset(seed)

    def autoreset_mode(self) -> str:
        mode = getattr(self.env, "metadata", {}).get("autoreset_mode", "undeclared")
        return str(getattr(mode, "value", mode))

    def step(self, action: Any) -> Returned:
        self.returned = returned = self._raw_step(action)
        self.over = self.autoreset_mode() == "Disabled" and (any(returned[2]) or any(returned[3]))
        return returned

    def episodes_ended(self) -> int:
        return members_ended(self.returned)

    def as_single(self) -> Returned:
        observation, reward, terminated, truncated, info = first_member(self.returned)
        if (terminated or truncated) and "final_obs" in info:
            observation = info["final_obs"]
        return observation, reward, terminated, truncated, info

    def single_action_space(self) -> Space:
        return read_space(self.env.single_action_space)

    def from_single(self, action: Any) -> Any:
        return repeated(action, self.env.num_envs)

    def own_objects(self) -> list[Any]:
        return with_first_member(self.layers())

    def rebuilder(self) -> None:
        return None

    def forms(self) -> list[Form]:
        has_members = hasattr(self.layers()[-1], "env_fns")
        found = [form for form in super().forms() if not (has_members and form is forms.native_fault)]
        return [*found, forms.autoreset_fault, *([forms.members_fault] if has_members else [])]

    def checker(self) -> None:
        return None
