"""How fast a subject is, so that the phases with a time budget can size their plays."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from envaudit.trajectory.rollout import Rollout

_LEAST_SECONDS = 1e-6


@dataclass(frozen=True)
class Pace:
    """In wall time, with our own share."""

    step_seconds: float = 0.01
    reset_seconds: float = 0.01
    make_seconds: float = 0.1

    @classmethod
    def of(cls, gens: Sequence[Rollout]) -> "Pace":
        """From rollouts of a long play and then a reset."""
        whole = [gen for gen in gens if "play_seconds" in gen.facts]
        if not whole:
            return cls()
        step = statistics.median(gen.facts["play_seconds"][0] / max(1, gen.trajectories[0].steps) for gen in whole)
        reset = statistics.mean(gen.facts["play_seconds"][1] for gen in whole)
        make = min(gen.facts["make_seconds"] for gen in whole)
        return cls(*(max(seconds, _LEAST_SECONDS) for seconds in (step, reset, make)))

    def steps(self, seconds: float, least: int, most: int) -> int:
        return max(least, min(most, int(seconds / self.step_seconds)))
