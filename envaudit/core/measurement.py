"""The one measurement type: samples with a unit and a better direction, or the reason why there are none."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Measurement:
    unit: str = ""
    higher_is_better: bool = False
    samples: tuple[float, ...] = ()
    """One for each process."""
    missing: str | None = None
    machine: str | None = None
    """Its name among the `machines` of the run."""

    @property
    def value(self) -> float | None:
        return statistics.median(self.samples) if self.samples else None

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        if not self.samples:
            return {"missing": self.missing}
        return {
            "value": self.value,
            "unit": self.unit,
            "better": "higher" if self.higher_is_better else "lower",
            "samples": list(self.samples),
            "spread": max(self.samples) - min(self.samples),
            **({"machine": self.machine} if self.machine else {}),
        }

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
        if "missing" in stored:
            return stored
        return {**stored, "samples": stored["samples"], "higher_is_better": stored["better"] == "higher"}


def finite(number: Any) -> float | None:
    """None for what strict JSON cannot hold."""
    return float(number) if math.isfinite(number) else None
