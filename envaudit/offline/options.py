"""What a `data` command is asked to do."""

import os
from dataclasses import dataclass

from envaudit.core.errors import require_all, require_one_of
from envaudit.core.protocol import EPISODE_STEPS
from envaudit.core.text import assignment
from envaudit.offline.batches.estimators import METHODS
from envaudit.runs.declaring import lower_case_words, option
from envaudit.runs.settings import Settings, agent_patterns, agents_option, gamma_option

DEFAULT_EPISODES = 20


@dataclass(frozen=True)
class DataOptions(Settings):
    policies: tuple[str, ...] = option(
        (), "[ID=]POLICY", "For all agents, or for one policy id's. Default: at random.", ("--policy",)
    )
    agents: tuple[str, ...] = agents_option()
    greedy: bool = option(False, "", "A saved policy takes its likeliest action, and does not draw one.")
    episodes: int | None = option(None, "N", f"How many to play. Default: {DEFAULT_EPISODES}.")
    steps: int | None = option(None, "N", "Or stop with the episode that reaches so many.")
    episode_steps: int = option(EPISODE_STEPS, "N", "Cut an episode after so many.")
    seed: int = option(0, "N", "That of the first episode. Default: 0.")
    methods: tuple[str, ...] = option(
        (), "A,B", f"Of {', '.join(METHODS)}. Default: is,wis.", ("--method",), lower_case_words
    )
    gamma: float = gamma_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        agent_patterns(self.agents)
        for method in self.methods:
            require_one_of("method", method, METHODS)
        counts = (self.episodes, self.steps, self.episode_steps)
        require_all(
            (len(self.stack) <= 1 and len(self.kwargs) <= 1, "give one --stack and one --kwargs"),
            (all(count is None or count >= 1 for count in counts), "a number of episodes or steps must be at least 1"),
            (0 <= self.seed < 2**31, "--seed must be from 0 to 2147483647"),
            (0 <= self.gamma <= 1, "--gamma must be from 0 to 1"),
            (len(self.by_id) == len(self.policies), "give one --policy for all agents, and one for each policy id"),
        )

    @property
    def by_id(self) -> dict[str, str]:
        """The empty id stands for all others."""
        return dict(("", policy) if os.path.exists(policy) else assignment(policy) for policy in self.policies)

    @property
    def all_policies(self) -> list[str]:
        return list(self.by_id.values())
