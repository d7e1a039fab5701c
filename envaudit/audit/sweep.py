"""The seed sweep of the reuse phase: short plays of many seeds, and what each gives without that history."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from envaudit.audit.pace import Pace
from envaudit.core import protocol
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import Trajectory

SEEDS_A_BUDGET_SECOND, LEAST_SEEDS = 100, 6
STEPS_A_BUDGET_SECOND = 2000
RESET_SHARE, STEP_SHARE, MAKE_SHARE = 0.8, 0.15, 0.25
"""Of the budget, on each side."""
_LENGTHS = (0.5, 2, 0, 0.2, 4, 0.3, 0)
"""Of cut-off plays, as multiples of their mean."""
_WHOLE_EVERY = 5
_SAMPLE_INSTANCES = (2, 6)


def sweep_plays(pace: Pace, budget_seconds: float, known: Sequence[Trajectory]) -> list[Play]:
    """Seeds from 0 up. Most episodes are cut off; where they are short enough, some are played to their end."""
    most = int(SEEDS_A_BUDGET_SECOND * max(budget_seconds, 1))
    count = max(LEAST_SEEDS, min(most, int(budget_seconds * RESET_SHARE / pace.reset_seconds)))
    steps = pace.steps(budget_seconds * STEP_SHARE, 2 * count, int(STEPS_A_BUDGET_SECOND * max(budget_seconds, 1)))
    ended = sum(len(set(trajectory.endings)) for trajectory in known)
    episode = sum(trajectory.steps for trajectory in known) // ended + 1 if ended else None
    wholes = min(count // _WHOLE_EVERY, int(0.6 * steps / episode)) if episode else 0
    if episode and episode * pace.step_seconds < budget_seconds * RESET_SHARE / 2:
        wholes = max(wholes, 1)
    mean = max(count, steps - wholes * (episode or 0)) / (count - wholes)
    lengths, plays = itertools.cycle(_LENGTHS), []
    for seed in range(count):
        if episode and seed % _WHOLE_EVERY == 1 and seed // _WHOLE_EVERY < wholes:
            length = 3 * episode
        else:
            # Some leaks show only from step 1. Every fourteenth play has no step: a reset straight after a reset.
            length = max(int(next(lengths) * mean), int(seed % 14 != 13))
        plays.append(Play(seed, min(length, protocol.REPLAY_STEPS), rests=True))
    return plays


def sample_instances(pace: Pace, seconds: float) -> list[Play]:
    """A few instances that are made, reset and closed in turn, to time those after the first."""
    least, most = _SAMPLE_INSTANCES
    count = max(least, min(most, int(seconds / (pace.make_seconds + pace.reset_seconds))))
    return [Play(protocol.SEEDS[0], instance=number, closes=True) for number in range(count)]


def on_new_instances(plays: Sequence[Play], affordable: float) -> list[Play]:
    """In reverse order, each on a new instance. Where too few are affordable, neighbours share one: their history
    then still differs from that of the used instance."""
    instances = max(1, int(min(len(plays), affordable)))
    numbers = [index * instances // len(plays) for index in range(len(plays))]
    return [
        replace(play, instance=number, closes=number != following)
        for play, number, following in zip(reversed(plays), numbers, [*numbers[1:], numbers[-1]], strict=True)
    ]
