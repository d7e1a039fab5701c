"""PettingZoo's environments, whose agents take turns or act at once."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from envaudit.worker.apis.base import Adapter, Choose, Returned, reward_number

CHECKED_CYCLES = 1000


class _SeveralAgents(Adapter):
    _was_cut = False

    def tally(self) -> tuple[float, bool, bool]:
        _, rewards, _, truncations, _ = self.returned
        # When agents take turns, the flags come before the call that ends the episode.
        self._was_cut = any(truncations.values()) if truncations else self._was_cut
        reward = sum(map(reward_number, rewards.values()), 0.0)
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
