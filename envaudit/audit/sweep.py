"""The seed sweep of the reuse phase: short plays of many seeds, and what each gives on a new instance.

Every amount is a count, so a slow or busy machine does the same work.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from envaudit.trajectory.play import Play
from envaudit.trajectory.record import Trajectory

SEEDS, LEAST_SEEDS, STEPS = 100, 6, 2000
"""`--budget` scales the seeds and the steps."""
_LENGTHS = (0.5, 2, 0, 0.2, 4, 0.3, 0)
"""Of cut-off plays, as multiples of their mean."""
_WHOLE_EVERY = 5
_MADE_IN_TURN = 6
"""So many instances are made and closed in one process before the forks begin. That warms its caches, and shows a
fault of closing one instance and making the next."""


def sweep_plays(budget: float, known: Sequence[Trajectory], most_steps: int) -> list[Play]:
    """Seeds from 0 up. Most episodes are cut off; where the known ones end, some are played to their end."""
    count = max(LEAST_SEEDS, round(SEEDS * budget))
    steps = max(2 * count, round(STEPS * budget))
    ended = sum(len(set(trajectory.endings)) for trajectory in known)
    episode = sum(trajectory.steps for trajectory in known) // ended + 1 if ended else 0
    wholes = max(1, min(count // _WHOLE_EVERY, int(0.6 * steps / episode))) if episode else 0
    mean = max(count, steps - wholes * episode) / (count - wholes)
    lengths, plays = itertools.cycle(_LENGTHS), []
    for seed in range(count):
        if seed % _WHOLE_EVERY == 1 and seed // _WHOLE_EVERY < wholes:
            length = 3 * episode
        else:
            # Some leaks show only from step 1. Every fourteenth play has no step: a reset straight after a reset.
            length = max(int(next(lengths) * mean), int(seed % 14 != 13))
        plays.append(Play(seed, min(length, most_steps), rests=True))
    return plays


def on_new_instances(plays: Sequence[Play], forks: bool) -> list[Play]:
    """In reverse order, so that what the process has done before differs too from what the used instance saw."""
    placed = []
    for number, play in enumerate(reversed(plays)):
        if forks and number >= _MADE_IN_TURN:
            placed.append(replace(play, instance=_MADE_IN_TURN, is_forked=True))
        else:
            placed.append(replace(play, instance=number, closes=True))
    return placed
