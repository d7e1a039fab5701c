"""An experiment's folder: its plan, its evidence and its report."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from envaudit.core.codec import from_json, optional, to_json
from envaudit.core.files import read_json, reading
from envaudit.experiment.options import Terms
from envaudit.runs.conditions.inputs import Code
from envaudit.runs.folder import LOG, MARKDOWN, Kind, has_our_form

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


@dataclass(frozen=True)
class Source:
    """What must be the same in all rows of an arm."""

    commit: str | None = None
    patch: str | None = None
    """The digest of the diff."""
    chunk_length: int | None = None


@dataclass(frozen=True)
class PlannedArm:
    """All that an arm's episodes are known to depend on. A run is resumed only under the same."""

    name: str
    asked: dict[str, Any]
    """Its keys in the spec, without the values of secrets."""
    source: Source
    stack: dict[str, Any]
    code: Code

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {**fields, **fields["code"]}

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
        """The keys of the code lie among the others. Version 0.1.0 had only `files`."""
        return {**stored, "code": {**stored, "code": stored.get("code", stored.get("files"))}}


@dataclass(frozen=True)
class Plan:
    envaudit: str
    name: str
    run: str
    started: str
    machine: dict[str, Any]
    seeds: tuple[int, ...]
    terms: Terms
    task: str | None = None
    arms: tuple[PlannedArm, ...] = ()

    def to_text(self) -> str:
        return json.dumps({"schema": SCHEMA, **to_json(self)}, indent=1) + "\n"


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
class ArmSource(Source):
    run: str | None = None
    stack: dict[str, Any] | None = optional(None)
    """Known only from a plan."""


@dataclass(frozen=True)
class ArmResult:
    name: str
    source: ArmSource
    errors: list[str]
    figures: dict[str, Figure]
    """By metric; and the mean number of `actions`."""
    contrasts: dict[str, Contrast]
    """By metric. The baseline has none."""
    differences: list[float]
    """Of the returns, pair by pair."""


@dataclass(frozen=True, kw_only=True)
class Meta:
    envaudit: str
    name: str
    started: str
    machine: dict[str, Any] | None = optional(None)
    metric: str
    margin: float | None
    success_margin: float | None
    baseline: str
    phase: str
    pairs: int
    confidence: float
    confidence_of_each: float
    """Of each difference, corrected for the number of arms."""
    planned: bool
    remarks: tuple[str, ...] = ()

    def margin_of(self, metric: str) -> float | None:
        return self.margin if metric == "return" else self.success_margin


@dataclass(frozen=True)
class Experiment:
    folder: Path
    meta: Meta
    arms: list[ArmResult]

    def verdict(self, arm: ArmResult) -> Effect | None:
        return arm.contrasts[self.meta.metric].verdict if arm.contrasts else None

    @property
    def fails(self) -> bool:
        return any(self.verdict(arm) is Effect.WORSE for arm in self.arms)

    @property
    def obstacles(self) -> list[str]:
        return [f"the arm {arm.name} has an error at {error}" for arm in self.arms for error in arm.errors]

    def to_text(self) -> str:
        arms = [{"name": arm.name, "verdict": self.verdict(arm), **to_json(arm)} for arm in self.arms]
        stored = {"schema": SCHEMA, "meta": to_json(self.meta), "arms": arms}
        return json.dumps(stored, indent=1, allow_nan=False) + "\n"


def load_experiment(folder: Path) -> Experiment:
    with reading(folder / REPORT):
        return from_json(Experiment, {**read_json(folder / REPORT, SCHEMA), "folder": folder})


def find_evidence(places: list[Path]) -> tuple[list[Path], Path | None]:
    """The files of rows, and the folder with their plan if they are those of one run."""
    files = []
    for place in places:
        files += (sorted(place.glob("*.jsonl")) or [place / EVIDENCE]) if place.is_dir() else [place]
    is_run = len(files) == 1 and files[0].name == EVIDENCE and (files[0].parent / PLAN).is_file()
    return files, files[0].parent if is_run else None


def load_plan(folder: Path) -> Plan | None:
    with reading(folder / PLAN):
        return from_json(Plan, read_json(folder / PLAN, SCHEMA)) if (folder / PLAN).is_file() else None
