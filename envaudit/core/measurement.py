"""The names of the costs, and what is measured of them: samples, or counts, or the reason why there are none."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

STEP, RESET, MAKE = TIMES = ("step_seconds", "reset_seconds", "make_seconds")
INSTRUCTIONS = {STEP: "step_instructions", RESET: "reset_instructions", MAKE: "make_instructions"}
COMPILE = "compile_seconds"
"""Only an environment that is compiled has it."""
RATE, IMPORT, PEAK, GROWTH = "steps_per_second", "import_seconds", "peak_memory_bytes", "memory_growth_bytes"


@dataclass(frozen=True)
class Measurement:
    unit: str = ""
    higher_is_better: bool = False
    samples: tuple[float, ...] = ()
    """One for each process."""
    missing: str | None = None
    machine: str | None = None
    """Its name among the `machines` of the run."""
    counter: str | None = None
    """What counted the instructions."""

    @property
    def value(self) -> float | None:
        return statistics.median(self.samples) if self.samples else None

    def as_rate(self) -> Measurement:
        """Of the seconds of a step."""
        rates = tuple(1 / max(seconds, 1e-9) for seconds in self.samples)
        return Measurement("steps/s", True, rates, self.missing, self.machine)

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
            **({"counter": self.counter} if self.counter else {}),
        }

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
        if "missing" in stored:
            return stored
        return {**stored, "samples": stored["samples"], "higher_is_better": stored["better"] == "higher"}


@dataclass(frozen=True)
class Counts:
    """The instructions of one stack on one play, in one interpreter. Each dictionary is by the name of a time."""

    counter: str = ""
    actions: str = ""
    """Their digest."""
    totals: dict[str, tuple[tuple[int, int], ...]] = field(default_factory=dict)
    """Rising numbers of calls, each with the instructions of all those calls."""
    missing: dict[str, str] = field(default_factory=dict)
    functions: dict[str, dict[str, int]] = field(default_factory=dict)
    """The instructions of each native function, where they were asked for."""

    def measurements(self) -> dict[str, Measurement]:
        found = {INSTRUCTIONS[name]: Measurement(missing=reason) for name, reason in self.missing.items()}
        for name, (*_, (calls, total)) in self.totals.items():
            found[INSTRUCTIONS[name]] = Measurement(
                "instructions", samples=(round(total / calls),), counter=self.counter
            )
        return found


def short(value: float) -> float:
    """Further digits would be noise."""
    return value if isinstance(value, int) else float(f"{value:.5g}")


def finite(number: Any) -> float | None:
    """None for what strict JSON cannot hold."""
    return float(number) if math.isfinite(number) else None
