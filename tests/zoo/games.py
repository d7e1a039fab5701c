"""Two small games in which each agent earns its own action, and bob leaves before ann."""

from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

TURNS = {"ann": 3, "bob": 2}


class Rules:
    def __init__(self, bonus=0, start=0):
        self.start = start
        self.possible_agents, self.metadata, self.bonus, self.space = list(TURNS), {}, bonus, spaces.Discrete(4)

    def observation_space(self, agent):
        return self.space

    action_space = observation_space

    def begin(self):
        self.agents, self.played = list(TURNS), dict.fromkeys(TURNS, 0)

    def play(self, agent, action):
        self.played[agent] += 1
        return float(action) + self.bonus * (agent == "bob"), self.played[agent] == TURNS[agent]


class Together(Rules, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.begin()
        return dict(self.played), {agent: {} for agent in TURNS}

    def step(self, actions):
        results = {agent: self.play(agent, action) for agent, action in actions.items()}
        self.agents = [agent for agent, (_, ended) in results.items() if not ended]
        rewards, ends = ({agent: result[n] for agent, result in results.items()} for n in (0, 1))
        return (
            {a: self.played[a] for a in actions},
            rewards,
            ends,
            dict.fromkeys(actions, False),
            {a: {} for a in actions},
        )


class InTurn(Rules, AECEnv):
    def reset(self, seed=None, options=None):
        self.begin()
        self.agent_selection, self.infos = "ann", {agent: {} for agent in TURNS}
        self._cumulative_rewards = dict.fromkeys(TURNS, 0.0)
        self.terminations, self.truncations = dict.fromkeys(TURNS, False), dict.fromkeys(TURNS, False)

    def observe(self, agent):
        return self.played[agent] or self.start * (agent == "bob")

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent]:
            assert action is None
            self.agents.remove(agent)
        else:
            self._cumulative_rewards[agent], self.terminations[agent] = self.play(agent, action)
        self.agent_selection = next((other for other in self.agents if other != agent), agent)
