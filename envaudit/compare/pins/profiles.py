"""What a pin keeps of a chaotic environment: the profiles of many further plays, in which a later lean shows.

They take the actions of the pin's first play, with other seeds. To change what is written here takes a new form of pin.
"""

import base64
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from envaudit.compare.playing import nudged
from envaudit.compare.rounding.growth import grown_at, is_observed
from envaudit.compare.rounding.leaning import FIGURES, Profile, profile_of
from envaudit.compare.rounding.settling import MANY_SEEDS
from envaudit.compare.rounding.tables import rows_of, table_of
from envaudit.core.threads import side_by_side
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.encoding import weights
from envaudit.trajectory.numbers import Scale
from envaudit.trajectory.play import Play, Side
from envaudit.trajectory.record import Trajectory

_FIELDS = ("observation", "reward", "terminated")
_RANDOM_NUDGE = 3


def profile_to_text(profile: Profile) -> str:
    return base64.b64encode(np.array([profile[field] for field in _FIELDS], "<f4").tobytes()).decode()


def profile_from_text(text: str) -> Profile:
    figures = np.frombuffer(base64.b64decode(text), "<f4").reshape(len(_FIELDS), FIGURES, 1)
    return dict(zip(_FIELDS, figures.astype(float), strict=True))


def is_chaotic(runner: PlayRunner[Settings], sides: Sequence[Side], scale: Scale) -> bool:
    """Whether a disturbance of its last digits grows fully within a play."""
    for side in sides:
        table = table_of(side.trajectory, runner.leniency)
        if not any(is_observed(field) and (column % 1 > 0).any() for field, column in table.items()):
            return False
        control = table_of(nudged(runner, side.play, _RANDOM_NUDGE, scale), runner.leniency)
        if grown_at(table, control, scale) < rows_of(table):
            return True
    return False


def profile_seeds(
    runner: PlayRunner[Settings], first: Play, scale: Scale, seeds: Sequence[int] = MANY_SEEDS
) -> tuple[dict[int, Profile], list[Side]]:
    """The profiles by seed, and the plays that failed."""

    def profiled(seed: int) -> Profile | Side:
        side = runner.play(f"sample seed={seed}", 2, [replace(first, seed=seed)]).last
        return side if side.rollout.failure else brief_profile(runner, side.trajectory, first.steps, scale)

    results = side_by_side([partial(profiled, seed) for seed in seeds])
    profiles = {seed: result for seed, result in zip(seeds, results, strict=True) if not isinstance(result, Side)}
    return profiles, [result for result in results if isinstance(result, Side)]


def brief_profile(runner: PlayRunner[Settings], trajectory: Trajectory, span: int, scale: Scale) -> Profile:
    """Of one number a step for each field, as exact as the pin keeps it."""
    table, brief = table_of(trajectory, runner.leniency), {}
    for root in _FIELDS:
        columns = [column for field, column in sorted(table.items()) if field.startswith(root)]
        numbers = np.nan_to_num(np.hstack(columns or [np.zeros((trajectory.steps + 1, 1))]))
        if root == "observation":  # unlike weights, so that elements do not cancel; of one sign, so that levels add up
            size = numbers.shape[1]
            numbers = scale.floor * np.arcsinh(numbers / scale.floor) * abs(weights(0, size)) / math.sqrt(max(1, size))
        brief[root] = numbers.sum(axis=1, keepdims=True)
    return {field: figures.astype("<f4").astype(float) for field, figures in profile_of(brief, span).items()}
