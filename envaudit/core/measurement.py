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

    def to_json(self) -> dict[str, Any]:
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

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Measurement:
        if "missing" in data:
            return cls(missing=data["missing"])
        return cls(data["unit"], data["better"] == "higher", tuple(data["samples"]), machine=data.get("machine"))


def finite(number: Any) -> float | None:
    """None for what strict JSON cannot hold."""
    return float(number) if math.isfinite(number) else None
