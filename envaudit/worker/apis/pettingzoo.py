"""PettingZoo's environments, whose agents take turns or act at once."""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from envaudit.core.target import FACTORY, Description, Target, split_version
from envaudit.worker.apis.base import Choose, Form, MakeCall, Returned, reward_number
from envaudit.worker.apis.farama import FaramaAdapter, read_space
from envaudit.worker.apis.pettingzoo_forms import converter_in, turns_fault
from envaudit.worker.apis.spaces import Space

CHECKED_CYCLES = 1000
_OLD_GROUPS = ("classic", "butterfly", "sisl", "mpe", "atari")
_PLAY_IN_TURN = """
def play(env, seed, actions, **options):
    def last():
        return {name: {env.agent_selection: value} for name, value in zip(FIELDS, env.last())} if env.agents else {}

    env.reset(seed=seed, **options)
    yield last()
    for action in actions:
        if not env.agents:
            env.reset()
            yield last()
        env.step(copy.deepcopy(action))
        yield last()
"""
_PLAY_AT_ONCE = """
def play(env, seed, actions, **options):
    def reset(**arguments):
        returned = env.reset(**arguments)
        return dict(zip(("observation", "info"), returned if isinstance(returned, tuple) else [returned]))

    yield reset(seed=seed, **options)
    over = False
    for action in actions:
        if over:
            yield reset()
        result = dict(zip(FIELDS, env.step(copy.deepcopy(action))))
        over = all(result["terminated"].get(agent) or result["truncated"].get(agent) for agent in env.agents)
        yield result
"""


class _PettingZoo(FaramaAdapter):
    library = "pettingzoo"
    warm_imports = ("pettingzoo", "pettingzoo.test.api_test")
    framework_modules = ("pettingzoo.utils", "pettingzoo.env_registry")
    has_agents = True
    _was_cut = False

    @classmethod
    def registered(cls) -> Iterable[tuple[str, Any]]:
        """The registry spells `chess_v6` as `chess-v6`."""
        registry = getattr(sys.modules.get("pettingzoo"), f"{cls.api}_registry", {})
        return [(re.sub(r"-v(?=\d+$)", "_v", spec.id), spec) for spec in registry.values()]

    @classmethod
    def make_call(cls, target: Target) -> MakeCall:
        return MakeCall("pettingzoo", "make", (cls.api, target.name))

    def tally(self) -> tuple[float, bool, bool]:
        _, rewards, _, truncations, _ = self.returned
        # When agents take turns, the flags come before the call that ends the episode.
        self._was_cut = any(truncations.values()) if truncations else self._was_cut
        reward = sum(map(reward_number, rewards.values()), 0.0)
        return reward, self.over and not self._was_cut, self.over and self._was_cut

    def forms(self) -> list[Form]:
        is_convertible = not self.takes_turns or getattr(self.env, "metadata", {}).get("is_parallelizable")
        return [turns_fault] if is_convertible or converter_in(self.env) else []

    @classmethod
    def in_other_form(cls, target: Target) -> Target | None:
        if target.maker != FACTORY:
            return replace(target, maker="parallel" if target.maker == "aec" else "aec")
        package, _, name = target.name.rpartition(".")
        other = {"env": "parallel_env", "parallel_env": "env"}.get(name)
        return None if other is None or package else replace(target, name=other)

    def infos(self) -> list[Any]:
        return list(self.returned[4].values()) if isinstance(self.returned[4], Mapping) else []

    def agents(self) -> list[Any]:
        return list(getattr(self.env, "possible_agents", None) or self.env.agents)

    def spaces(self) -> tuple[Space, Space]:
        return self._spaces_of(self.agents()[0])

    def all_spaces(self) -> dict[Any, tuple[Space, Space]]:
        return {agent: self._spaces_of(agent) for agent in self.agents()}

    def observed(self) -> Iterator[tuple[str, Space, Any]]:
        for agent, observation in self.returned[0].items():
            space = self._tree("observation", agent, self.env.observation_space(agent))
            yield f"observation[{json.dumps(str(agent))}]", space, observation

    def _spaces_of(self, agent: Any) -> tuple[Space, Space]:
        return read_space(self.env.observation_space(agent)), read_space(self.env.action_space(agent))

    def _action_space(self, agent: Any) -> Space:
        return self._tree("action", agent, self.env.action_space(agent))

    def _seeded(self, test: Callable[..., None]) -> Callable[[], None]:
        """PettingZoo's tests play at random; unseeded, their warnings would differ from run to run."""

        def check() -> None:
            for number, agent in enumerate(getattr(self.env, "possible_agents", ())):
                self.env.action_space(agent).seed(number)
            test(self.env, num_cycles=CHECKED_CYCLES)

        return check


class Aec(_PettingZoo):
    """A step is one agent's turn. Its outcome is what `last()` then shows to the next agent."""

    api = "aec"
    takes_turns = True
    base_class = ("pettingzoo.utils.env", "AECEnv")
    telling_attribute = "last"

    @classmethod
    def unregistered(cls, module: str) -> Iterator[Target]:
        """Older releases have no registry."""
        if module == "pettingzoo" and not hasattr(sys.modules[module], "aec_registry"):
            for group in _OLD_GROUPS:
                for name in _games_in(group):
                    yield Target(f"{group}/{name}", FACTORY, "env", f"pettingzoo.{group}.{name}", group)

    @classmethod
    def play_source(cls, description: Description) -> str:
        return _PLAY_IN_TURN

    def reset(self, seed: int | None) -> Returned:
        self._raw_reset(seed)
        return self._observe()

    def step(self, action: Any) -> Returned:
        self.watch.time(self.env.step, action)
        self._was_a_move = action is not None
        return self._observe()

    def tally(self) -> tuple[float, bool, bool]:
        """What the move earned all agents; `last()` shows an agent's share only at its next turn."""
        reward = sum(map(reward_number, self.env.rewards.values()), 0.0) if self._was_a_move else 0.0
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

    def mover(self) -> Any:
        return self.env.agent_selection

    def next_action(self, choose: Choose) -> Any:
        agent = self.env.agent_selection
        observation, _, terminated, truncated, info = (field[agent] for field in self.returned)
        return None if terminated or truncated else choose(agent, self._action_space(agent), observation, info)

    def checker(self) -> Callable[[], None]:
        from pettingzoo.test.api_test import api_test

        return self._seeded(api_test)


class Parallel(_PettingZoo):
    api = "parallel"
    base_class = ("pettingzoo.utils.env", "ParallelEnv")
    telling_attribute = "possible_agents"

    @classmethod
    def recognises(cls, env: Any) -> bool:
        return super().recognises(env) and not Aec.recognises(env)

    @classmethod
    def resembles(cls, env: Any) -> bool:
        return super().resembles(env) and not Aec.resembles(env)

    @classmethod
    def play_source(cls, description: Description) -> str:
        return _PLAY_AT_ONCE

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
        return {
            agent: choose(agent, self._action_space(agent), observations.get(agent), infos.get(agent))
            for agent in self.env.agents
        }

    def checker(self) -> Callable[[], None]:
        from pettingzoo.test.parallel_test import parallel_api_test

        return self._seeded(parallel_api_test)


def _games_in(group: str) -> list[str]:
    import pkgutil

    try:
        names = getattr(importlib.import_module(f"pettingzoo.{group}.all_modules"), f"{group}_environments")
        return [name.rpartition("/")[2] for name in names]
    except Exception:  # the table imports every game, so one missing extra hides it; the files are still there
        folders = [os.path.join(folder, group) for folder in sys.modules["pettingzoo"].__path__]
        return [found.name for found in pkgutil.iter_modules(folders) if split_version(found.name)[1] >= 0]
