"""An experiment's folder: its plan, its evidence and its report."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from envaudit.core.files import read_json, reading, write_atomically
from envaudit.runs.folder.kinds import LOG, MARKDOWN, Kind, has_our_form

SCHEMA = 1
PLAN, EVIDENCE, REPORT = "plan.json", "evidence.jsonl", "experiment.json"
EXPERIMENTS = Path("results", "experiments")
DONE, CUT, OUTPUTS, WORKTREES = "commands-done.txt", "cut-lines.txt", "outputs", "envaudit-worktrees"


def _files_of_a_run(folder: Path) -> Iterator[str]:
    if has_our_form(folder / PLAN):
        yield from (PLAN, EVIDENCE, DONE, CUT, LOG)
        for pattern in ("[0-9]*-*/output.txt", "[0-9]*-*/seed-*/output.txt"):
            yield from (str(path.relative_to(folder)) for path in (folder / OUTPUTS).glob(pattern))


EXPERIMENT_FILES = Kind("experiment", (REPORT, MARKDOWN), _files_of_a_run)
"""Of `experiment run` and `experiment report`."""


class Effect(StrEnum):
    """Of an arm, against the baseline."""

    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "equivalent"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Figure:
    """An estimate with its interval, or why there is none."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    missing: str | None = None


@dataclass(frozen=True)
class Contrast:
    """An arm minus the baseline, in one metric."""

    verdict: Effect
    difference: Figure
    p_value: float | None = None
    reason: str = ""
    only_baseline: int | None = None
    only_arm: int | None = None
    """The pairs in which just that side succeeded."""


@dataclass(frozen=True)
class ArmResult:
    name: str
    source: dict[str, Any]
    errors: list[str]
    figures: dict[str, Figure]
    """By metric; and the mean number of `actions`."""
    contrasts: dict[str, Contrast]
    """By metric. The baseline has none."""
    differences: list[float]
    """Of the returns, pair by pair."""


@dataclass(frozen=True)
class Experiment:
    folder: Path
    meta: dict[str, Any]
    arms: list[ArmResult]

    def verdict(self, arm: ArmResult) -> Effect | None:
        return arm.contrasts[self.meta["metric"]].verdict if arm.contrasts else None

    @property
    def obstacles(self) -> list[str]:
        return [f"the arm {arm.name} has an error at {error}" for arm in self.arms for error in arm.errors]

    def to_text(self) -> str:
        arms = [{"name": arm.name, "verdict": self.verdict(arm), **asdict(arm)} for arm in self.arms]
        return json.dumps({"schema": SCHEMA, "meta": self.meta, "arms": arms}, indent=1, allow_nan=False) + "\n"

    def save(self) -> None:
        write_atomically(self.folder / REPORT, self.to_text())


def load_experiment(folder: Path) -> Experiment:
    data, arms = read_json(folder / REPORT, SCHEMA), []
    with reading(folder / REPORT):
        for arm in data["arms"]:
            figures = {name: Figure(**each) for name, each in arm["figures"].items()}
            contrasts = {
                name: Contrast(
                    **{**each, "verdict": Effect(each["verdict"]), "difference": Figure(**each["difference"])}
                )
                for name, each in arm["contrasts"].items()
            }
            arms.append(ArmResult(arm["name"], arm["source"], arm["errors"], figures, contrasts, arm["differences"]))
        return Experiment(folder, data["meta"], arms)


def load_plan(folder: Path) -> dict[str, Any] | None:
    return read_json(folder / PLAN, SCHEMA) if (folder / PLAN).is_file() else None
