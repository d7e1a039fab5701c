"""A benchmark as Isaac Lab has it: phases, each with measurements and metadata."""

import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

PRESET_VARIABLE = "ISAACLAB_BENCHMARK_PRESET"


@dataclass
class Phase:
    name: str
    metadata: dict[str, str | int | float | dict[str, Any]] = field(default_factory=dict)
    measurements: list[dict[str, Any]] = field(default_factory=list)
    """As the `json` backend has them, whose order of keys is part of the shape."""

    def single(self, name: str, value: float | str | None, unit: str) -> None:
        """What was not measured is left out."""
        if value is not None:
            self.measurements.append({"name": name, "value": value, "unit": unit, "type": "single"})

    def flag(self, name: str, value: bool) -> None:
        """As a single, since the flat backends drop booleans."""
        self.single(name, int(value), "bool")

    def statistical(self, name: str, samples: Sequence[float], unit: str) -> None:
        figures = {"mean": statistics.fmean(samples), "std": statistics.stdev(samples), "n": len(samples)}
        self.measurements.append({"name": name, **figures, "unit": unit, "type": "statistical"})

    def whole(self, name: str, value: list[Any] | dict[str, Any]) -> None:
        self.measurements.append({"name": name, "value": value, "type": type(value).__name__})


@dataclass(frozen=True)
class Benchmark:
    workflow: str
    phases: Sequence[Phase]


def preset_of(given: str | None, command: Sequence[str] = ()) -> str:
    """The option, else the command's last `presets=`, else the environment variable. Empty ones are passed over."""
    named = [word.removeprefix("presets=") for word in reversed(command) if word.startswith("presets=")]
    return next(filter(None, [given, *named, os.environ.get(PRESET_VARIABLE)]), "default")
