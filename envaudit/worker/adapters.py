"""One face for Gymnasium, vector, AEC and Parallel environments. Nothing above this module branches on the API."""

from __future__ import annotations

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from envaudit.worker.failures import Unusable

Returned = tuple[Any, Any, Any, Any, Any]
"""Observation, reward, terminated, truncated and info; for several agents, each is a dict by agent."""
Choose = Callable[[Any, Any, Any, Any], Any]
"""Gives one agent's action from its name (None if it is alone), action space, observation and info."""

CHECKED_CYCLES = 1000
_INNER = ("env", "aec_env")


class Stopwatch:
    """Adds up the time spent in environment code."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.seconds = 0.0

    def time(self, call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        started = self.clock()
        try:
            return call(*arguments, **keywords)
        finally:
            self.seconds += self.clock() - started


class Adapter(ABC):
    api: ClassVar[str]

    def __init__(self, env: Any, watch: Stopwatch) -> None:
        self.env = env
        self.watch = watch
        self.over = False
        """Whether the episode has ended, so that a reset is due."""
        self.returned: Returned = (None, None, None, None, None)

    @abstractmethod
    def reset(self, seed: int | None) -> Returned: ...

    @abstractmethod
    def step(self, action: Any) -> Returned: ...

    @abstractmethod
    def next_action(self, choose: Choose) -> Any:
        """What to pass to `step` now."""

    @abstractmethod
    def spaces(self) -> tuple[Any, Any]:
        """The observation and action space; of the first agent, where there are several."""

    @abstractmethod
    def checker(self) -> Callable[[], None] | None:
        """The upstream check of this API, imported and ready to call."""

    def agents(self) -> list[Any] | None:
        return None

    def all_spaces(self) -> dict[Any, tuple[Any, Any]]:
        """By agent."""
        return {None: self.spaces()}

    def tally(self) -> tuple[float, bool, bool]:
        """The last step's reward, summed over the agents, and whether it terminated or truncated the episode."""
        _, reward, terminated, truncated, _ = self.returned
        return _number(reward), bool(terminated), bool(truncated)

    def infos(self) -> list[Any]:
        """Of the last call, one for each agent."""
        return [self.returned[4]]

    def episodes_ended(self) -> int:
        """By the last step."""
        return int(self.over)

    def observed(self) -> Iterable[tuple[str, Any, Any]]:
        """The field, space and value of each observation that the last call returned."""
        return [("observation", getattr(self.env, "observation_space", None), self.returned[0])]

    def autoreset_mode(self) -> str | None:
        return None

    def layers(self) -> list[Any]:
        """The wrappers from the outside in, then the environment itself."""
        layers = [self.env]
        while True:
            attributes = getattr(layers[-1], "__dict__", {})
            inner = next((attributes[name] for name in _INNER if hasattr(attributes.get(name), "step")), None)
            if inner is None or any(inner is layer for layer in layers):
                return layers
            layers.append(inner)

    def is_declared_nondeterministic(self) -> bool:
        return bool(getattr(getattr(self.env, "spec", None), "nondeterministic", False))

    def episode_limit(self) -> int | None:
        return getattr(getattr(self.env, "spec", None), "max_episode_steps", None)

    def render(self) -> Any:
        try:
            frame = getattr(self.env, "render", lambda: None)()
        except NotImplementedError:
            frame = None
        if frame is None:
            raise Unusable('it renders no picture; it needs a render() that returns one for render_mode="rgb_array"')
        return frame[-1] if isinstance(frame, list) and frame and hasattr(frame[-1], "shape") else frame

    def close(self) -> None:
        self.watch.time(getattr(self.env, "close", lambda: None))

    def _raw_step(self, action: Any) -> Returned:
        # Written out, not through Stopwatch.time, whose argument packing would show in a 4 µs step.
        step, clock = self.env.step, self.watch.clock
        started = clock()
        returned = step(action)
        self.watch.seconds += clock() - started
        if not isinstance(returned, (tuple, list)) or len(returned) != 5:
            raise TypeError("step() must return observation, reward, terminated, truncated and info")
        return tuple(returned)

    def _raw_reset(self, seed: int | None) -> Any:
        self.over = False
        return self.watch.time(self.env.reset) if seed is None else self.watch.time(self.env.reset, seed=seed)


class Gymnasium(Adapter):
    api = "gymnasium"

    def reset(self, seed: int | None) -> Returned:
        returned = self._raw_reset(seed)
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            raise TypeError("reset() must return an observation and info")
        self.returned = (returned[0], None, None, None, returned[1])
        return self.returned

    def step(self, action: Any) -> Returned:
        self.returned = returned = self._raw_step(action)
        self.over = bool(returned[2] or returned[3])
        return returned

    def next_action(self, choose: Choose) -> Any:
        return choose(None, self.env.action_space, self.returned[0], self.returned[4])

    def spaces(self) -> tuple[Any, Any]:
        return getattr(self.env, "observation_space", None), self.env.action_space

    def checker(self) -> Callable[[], None] | None:
        from gymnasium.utils.env_checker import check_env

        return lambda: check_env(getattr(self.env, "unwrapped", self.env), skip_render_check=True)


class Vector(Gymnasium):
    api = "vector"

    def autoreset_mode(self) -> str:
        mode = getattr(self.env, "metadata", {}).get("autoreset_mode", "undeclared")
        return str(getattr(mode, "value", mode))

    def step(self, action: Any) -> Returned:
        self.returned = returned = self._raw_step(action)
        self.over = self.autoreset_mode() == "Disabled" and (any(returned[2]) or any(returned[3]))
        return returned

    def episodes_ended(self) -> int:
        return sum(bool(ended or cut) for ended, cut in zip(self.returned[2], self.returned[3]))

    def tally(self) -> tuple[float, bool, bool]:
        raise Unusable("it is a vector environment; name a single one")

    def checker(self) -> None:
        return None


class _SeveralAgents(Adapter):
    _was_cut = False

    def tally(self) -> tuple[float, bool, bool]:
        _, rewards, _, truncations, _ = self.returned
        # When agents take turns, the flags come before the call that ends the episode.
        self._was_cut = any(truncations.values()) if truncations else self._was_cut
        reward = sum(map(_number, rewards.values()), 0.0)
        return reward, self.over and not self._was_cut, self.over and self._was_cut

    def infos(self) -> list[Any]:
        return list(self.returned[4].values()) if isinstance(self.returned[4], Mapping) else []

    def agents(self) -> list[Any]:
        return list(getattr(self.env, "possible_agents", None) or self.env.agents)

    def spaces(self) -> tuple[Any, Any]:
        agent = self.agents()[0]
        return self.env.observation_space(agent), self.env.action_space(agent)

    def all_spaces(self) -> dict[Any, tuple[Any, Any]]:
        return {agent: (self.env.observation_space(agent), self.env.action_space(agent)) for agent in self.agents()}

    def observed(self) -> Iterable[tuple[str, Any, Any]]:
        return [
            (f"observation[{json.dumps(str(a))}]", self.env.observation_space(a), o)
            for a, o in self.returned[0].items()
        ]

    def _seeded(self, test: Callable[..., None]) -> Callable[[], None]:
        """PettingZoo's tests play at random; unseeded, their warnings would differ from run to run."""

        def check() -> None:
            for number, agent in enumerate(getattr(self.env, "possible_agents", ())):
                self.env.action_space(agent).seed(number)
            test(self.env, num_cycles=CHECKED_CYCLES)

        return check


class Aec(_SeveralAgents):
    """A step is one agent's turn. Its outcome is what `last()` then shows to the next agent."""

    api = "aec"

    def reset(self, seed: int | None) -> Returned:
        self._raw_reset(seed)
        return self._observe()

    def step(self, action: Any) -> Returned:
        self.watch.time(self.env.step, action)
        self._was_a_move = action is not None
        return self._observe()

    def tally(self) -> tuple[float, bool, bool]:
        """What the move earned all agents; `last()` shows an agent's share only at its next turn."""
        reward = sum(map(_number, self.env.rewards.values()), 0.0) if self._was_a_move else 0.0
        return (reward, *super().tally()[1:])

    def _observe(self) -> Returned:
        self.over = not self.env.agents
        if self.over:
            self.returned = ({}, {}, {}, {}, {})
        else:
            agent = self.env.agent_selection
            observation, reward, ended, cut, info = self.watch.time(self.env.last)
            self.returned = ({agent: observation}, {agent: reward}, {agent: ended}, {agent: cut}, {agent: info})
        return self.returned

    def next_action(self, choose: Choose) -> Any:
        agent = self.env.agent_selection
        observation, _, terminated, truncated, info = (field[agent] for field in self.returned)
        return None if terminated or truncated else choose(agent, self.env.action_space(agent), observation, info)

    def checker(self) -> Callable[[], None]:
        from pettingzoo.test.api_test import api_test

        return self._seeded(api_test)


class Parallel(_SeveralAgents):
    api = "parallel"

    def reset(self, seed: int | None) -> Returned:
        returned = self._raw_reset(seed)
        observations, infos = returned if isinstance(returned, tuple) else (returned, {})  # no info before 1.23
        self.returned = (observations, None, None, None, infos)
        return self.returned

    def step(self, action: Any) -> Returned:
        self.returned = returned = self._raw_step(action)
        # Many environments end an episode by their flags alone, and leave `agents` as it was.
        self.over = all(returned[2].get(agent) or returned[3].get(agent) for agent in self.env.agents)
        return returned

    def next_action(self, choose: Choose) -> Any:
        observations, infos = self.returned[0], self.returned[4]
        infos = infos if isinstance(infos, Mapping) else {}
        space = self.env.action_space
        return {a: choose(a, space(a), observations.get(a), infos.get(a)) for a in self.env.agents}

    def checker(self) -> Callable[[], None]:
        from pettingzoo.test.parallel_test import parallel_api_test

        return self._seeded(parallel_api_test)


def _number(reward: Any) -> float:
    try:
        return float(reward.item() if hasattr(reward, "item") else reward)
    except (TypeError, ValueError) as error:
        raise Unusable("its reward is not one number") from error


_BY_BASE_CLASS: tuple[tuple[str, str, type[Adapter]], ...] = (
    ("pettingzoo.utils.env", "AECEnv", Aec),
    ("pettingzoo.utils.env", "ParallelEnv", Parallel),
    ("gymnasium.vector", "VectorEnv", Vector),
    ("gymnasium.core", "Env", Gymnasium),
)
_BY_ATTRIBUTE: tuple[tuple[str, type[Adapter]], ...] = (
    ("last", Aec),
    ("possible_agents", Parallel),
    ("single_action_space", Vector),
    ("action_space", Gymnasium),
)


def adapt(env: Any, watch: Stopwatch) -> Adapter:
    for module, name, adapter in _BY_BASE_CLASS:
        if isinstance(env, getattr(sys.modules.get(module), name, ())):
            return adapter(env, watch)
    if hasattr(env, "reset") and hasattr(env, "step") and not isinstance(env, type):
        for attribute, adapter in _BY_ATTRIBUTE:
            if hasattr(env, attribute):
                return adapter(env, watch)
    raise Unusable(f"the target gave a {type(env).__name__}, which is not a Gymnasium or PettingZoo environment")
