"""What a pin keeps of a chaotic environment: the profiles of many further plays, in which a later lean shows.

They take the actions of the pin's first play, with other seeds. To change what is written here takes a new form of pin.
"""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from envaudit.compare.playing import SideRunner, nudged
from envaudit.compare.rounding.growth import grown_at, is_observed
from envaudit.compare.rounding.leaning import FIGURES, Profile, profile_of
from envaudit.compare.rounding.settling import MANY_SEEDS, Sample
from envaudit.compare.rounding.tables import rows_of, table_of
from envaudit.core.threads import side_by_side
from envaudit.trajectory.numbers import Scale
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import Trajectory
from envaudit.trajectory.rollout import Side
from envaudit.trajectory.sums import weights

_FIELDS = ("observation", "reward", "terminated")
_RANDOM_NUDGE = 3


@dataclass(frozen=True)
class Profiled:
    seed: int
    profile: Profile

    def to_text(self) -> str:
        figures = np.array([self.profile[field] for field in _FIELDS], "<f4")
        return base64.b64encode(figures.tobytes()).decode()

    @classmethod
    def from_text(cls, seed: int, text: str) -> "Profiled":
        figures = np.frombuffer(base64.b64decode(text), "<f4").reshape(len(_FIELDS), FIGURES, 1)
        return cls(seed, dict(zip(_FIELDS, figures.astype(float), strict=True)))


def is_chaotic(runner: SideRunner, sides: Sequence[Side], scale: Scale) -> bool:
    """Whether a disturbance of its last digits grows fully within a play."""
    for side in sides:
        table = table_of(side.trajectory, runner.leniency)
        if not any(is_observed(field) and (column % 1 > 0).any() for field, column in table.items()):
            return False
        control = table_of(nudged(runner, side.play, _RANDOM_NUDGE, scale), runner.leniency)
        if grown_at(table, control, scale) < rows_of(table):
            return True
    return False


def profile_seeds(runner: SideRunner, first: Play, scale: Scale, seeds: Sequence[int] = MANY_SEEDS) -> list[Profiled]:
    """A seed whose play fails is left out, as the actions need not fit it."""

    def profiled(seed: int) -> Profiled | None:
        side = runner.play(f"sample seed={seed}", 2, [replace(first, seed=seed)]).last
        if side.rollout.failure is not None:
            return None
        return Profiled(seed, _profile(runner, side.trajectory, first.steps, scale))

    return list(filter(None, side_by_side([partial(profiled, seed) for seed in seeds])))


def samples_of(runner: SideRunner, pinned: Sequence[Profiled], first: Play, scale: Scale) -> list[Sample]:
    def control(seed: int, nudge: int) -> Profile:
        return _profile(runner, nudged(runner, replace(first, seed=seed), nudge, scale), first.steps, scale)

    olds = {old.seed: old.profile for old in pinned}
    news = profile_seeds(runner, first, scale, list(olds))
    return [Sample(new.seed, olds[new.seed], new.profile, partial(control, new.seed)) for new in news]


def _profile(runner: SideRunner, trajectory: Trajectory, span: int, scale: Scale) -> Profile:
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
