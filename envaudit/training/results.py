"""A training benchmark: one environment in one stack, trained from several seeds."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from envaudit.core.codec import from_json, to_json
from envaudit.core.files import read_json, reading, records_text
from envaudit.core.measurement import Measurement
from envaudit.runs.claim import claim
from envaudit.runs.folder import TRAINING, TRAINING_FILES
from envaudit.runs.scrubbing import scrubbed_json

SCHEMA = 1
STEP_TIME, STEPS_TO, SECONDS_TO = "train_step_seconds", "train_steps_to_threshold", "train_seconds_to_threshold"
RETURN = "final_reward"
COMMAND, LOGS = "command", "logs"


@dataclass(frozen=True)
class Trial:
    seed: int
    failure: str | None = None
    measurements: dict[str, Measurement] = field(default_factory=dict)
    curve: tuple[tuple[int, float], ...] = ()
    """Steps and rewards, thinned for a plot. The log has them all."""
    policy: str | None = None
    """A path inside the run's folder."""
    metrics: dict[str, Any] = field(default_factory=dict)
    """As `envaudit metrics --json` gives them for its log."""


@dataclass(frozen=True)
class Training:
    folder: Path
    meta: dict[str, Any]
    id: str
    kwargs: dict[str, Any]
    threshold: float | None = None
    trials: tuple[Trial, ...] = ()

    @property
    def trainer(self) -> str:
        """COMMAND or LOGS where it was the user's own. Trainings of two trainers never share a line."""
        return next((kind for kind in (COMMAND, LOGS) if self.meta["protocol"].get(kind)), "")

    def measurement(self, name: str) -> Measurement:
        """Over all seeds or none: a median of only those that reached a threshold would flatter."""
        absent = Measurement(missing="it was not measured")
        found = [trial.measurements.get(name, absent) for trial in self.trials] or [absent]
        if lacking := [seed.missing for seed in found if not seed.samples]:
            count = f" ({len(lacking)} of {len(found)} seeds)" if len(lacking) < len(found) else ""
            return Measurement(missing=f"{lacking[0]}{count}")
        return replace(found[0], samples=tuple(seed.samples[0] for seed in found))

    def to_text(self) -> str:
        names = dict.fromkeys(name for trial in self.trials for name in trial.measurements)
        head = {"schema": SCHEMA, "meta": self.meta, "id": self.id, "kwargs": self.kwargs, "threshold": self.threshold}
        head["measurements"] = {name: to_json(self.measurement(name)) for name in names}
        return records_text(head, "trials", to_json(self.trials))

    def save(self) -> None:
        with claim(self.folder, TRAINING_FILES) as held:
            held.write(TRAINING, scrubbed_json(self.to_text()))


def load_training(folder: Path) -> Training:
    with reading(folder / TRAINING):
        return from_json(Training, {**read_json(folder / TRAINING, SCHEMA), "folder": folder})
