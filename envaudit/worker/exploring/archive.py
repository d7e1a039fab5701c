"""The cells that a search has reached from one seed, each with the shortest way there."""

from __future__ import annotations

import random
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from envaudit.worker.exploring.cells import Cell

_MOST_VARIANTS = 6
"""Of the states in one coarse cell, so many are kept."""
_DRAWN, _LATEST = 24, 8
"""The start of an outing is the least visited among some cells drawn at random, and the latest."""
_OUTING_STEPS = 30
"""An outing costs about so many steps beside those of its return. A cell that is far away is chosen less often."""


@dataclass
class Spot:
    """A state to return to."""

    actions: list[bytes]
    """Those of the outing that reached it, which may have gone on."""
    steps: int
    visits: int = 0
    tries: list[int] = field(default_factory=list)


@dataclass
class _Region:
    """One coarse cell."""

    steps: int
    """Of the shortest way there."""
    spots: dict[Hashable, Spot] = field(default_factory=dict)
    visits: int = 0


class Archive:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.start: dict[Any, Any] | None = None
        """What `CellReader.begin` gave for this seed."""
        self.steps = 0
        """That were spent on it."""
        self.steps_at_news = 0
        self._regions: dict[Hashable, _Region] = {}
        self._in_order: list[_Region] = []

    def __len__(self) -> int:
        return len(self._in_order)

    def visit(self, cell: Cell, actions: list[bytes]) -> tuple[Spot, bool]:
        """The state that these actions have reached, and whether its coarse cell is new."""
        region = self._regions.get(cell.coarse)
        is_new = region is None
        if region is None:
            region = self._regions[cell.coarse] = _Region(len(actions))
            self._in_order.append(region)
            self.steps_at_news = self.steps
        spot = region.spots.get(cell.fine) or Spot(actions, len(actions))
        if len(region.spots) < _MOST_VARIANTS:
            region.spots[cell.fine] = spot
        if len(actions) < spot.steps:
            spot.actions, spot.steps = actions, len(actions)
        region.steps = min(region.steps, len(actions))
        region.visits += 1
        spot.visits += 1
        return spot, is_new

    def promising(self, rng: random.Random) -> Spot:
        candidates = [*rng.choices(self._in_order, k=_DRAWN), *self._in_order[-_LATEST:]]

        def price(visits: int, steps: int) -> float:
            return visits * (_OUTING_STEPS + steps) * (0.5 + rng.random())

        region = min(candidates, key=lambda region: price(region.visits, region.steps))
        spot = min(region.spots.values(), key=lambda spot: price(spot.visits, spot.steps))
        region.visits += 1
        spot.visits += 1
        return spot
