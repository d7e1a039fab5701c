"""Finds and opens the stored results that a site shows."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from envaudit.audit.results import Run, load_run
from envaudit.compare.results import COMPARISON, Comparison, load_comparison
from envaudit.core.codec import to_json
from envaudit.core.errors import StoreError, UsageError
from envaudit.core.files import reading
from envaudit.core.protocol import RECORDING
from envaudit.core.secrets import publishable
from envaudit.core.text import clean, few
from envaudit.experiment.results import REPORT, Experiment, load_experiment
from envaudit.history.levels import Levels, levels_of
from envaudit.history.outcome import moved_packages
from envaudit.history.report import moved_line
from envaudit.history.results import History, Release, load_history, series_of
from envaudit.recorder.results import Clip, Recording, load_clips, load_recording
from envaudit.runs.folder import CENSUS, HISTORY, PUBLISHED, RESULTS, TRAINING
from envaudit.runs.machine import machine_words
from envaudit.site.census import Census, load_census
from envaudit.site.links import commit_link, release_link
from envaudit.training.results import Training, load_training

MARK = ".envaudit-site"
"""An empty file in the folder of a site."""
_MOST_DEPTH = 6
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Origin:
    """Where and when something was measured. Numbers of two origins never share a line or a cell."""

    label: str
    machine: str
    runtime: str
    started: str
    is_finished: bool = True

    @property
    def place(self) -> str:
        return f"{self.label}, {self.machine}, {self.runtime}"

    @classmethod
    def of(cls, folder: Path, meta: dict[str, Any], *runtimes: str) -> "Origin":
        label = PUBLISHED if PUBLISHED in folder.absolute().parts[-4:] else "yours"
        machine = machine_words(meta["machine"]) if "machine" in meta else "not recorded"
        if len(machines := meta.get("machines", {})) > 1:
            machine = (
                f"{len(machines)} machines: {few(sorted({f'({machine_words(one)})' for one in machines.values()}), 3)}"
            )
        runtime = " and ".join(dict.fromkeys(filter(None, runtimes)))
        return cls(label, machine, runtime, str(meta["started"]), bool(meta.get("finished", True)))


@dataclass(frozen=True)
class Source(Generic[_Result]):
    result: _Result
    origin: Origin


@dataclass(frozen=True)
class ComparisonSource:
    comparison: Comparison
    origin: Origin
    step: tuple[Release, Release] | None = None
    """Within a history."""
    moved: str = ""
    """Names the dependencies that moved around the step, between two runs of one commit."""
    links: tuple[str, str] = ("", "")
    """To the commits or releases of the two sides."""


@dataclass(frozen=True)
class HistorySource:
    history: History
    origin: Origin
    steps: list[ComparisonSource]
    audits: dict[str, list[Run]]
    """By the release's key."""

    @cached_property
    def step_to(self) -> dict[str, ComparisonSource]:
        """By the key of its later release."""
        return {compared.step[1].key: compared for compared in self.steps if compared.step}

    @cached_property
    def levels(self) -> Levels:
        return levels_of(self.history, {key: compared.comparison for key, compared in self.step_to.items()})


@dataclass(frozen=True)
class TrainingSource:
    """One environment's trainings: one alone, or those of a history."""

    runs: list[tuple[str, Training]]
    """Each with the name of its stack or release."""
    origin: Origin
    history: Path | None = None
    """Its folder."""


@dataclass
class Sources:
    audits: list[Source[Run]] = field(default_factory=list)
    """Oldest first, as are the others."""
    comparisons: list[ComparisonSource] = field(default_factory=list)
    histories: list[HistorySource] = field(default_factory=list)
    trainings: list[TrainingSource] = field(default_factory=list)
    recordings: list[Source[Recording]] = field(default_factory=list)
    experiments: list[Source[Experiment]] = field(default_factory=list)
    censuses: list[Source[Census]] = field(default_factory=list)
    clips: dict[Path, list[Clip]] = field(default_factory=dict)
    """By the folder of their audit or comparison."""
    problems: list[str] = field(default_factory=list)

    def add_history(self, folder: Path) -> None:
        history = load_history(folder)
        origin = Origin.of(folder, history.meta, history.meta["runtime"])
        steps = []
        for step in history.steps:
            if comparison := history.comparison(*step):
                own_origin = replace(origin, is_finished=comparison.meta["finished"] is not None)
                moved = moved_packages(history, *step)
                links = release_link(history.meta, step[0]), release_link(history.meta, step[1])
                steps.append(ComparisonSource(comparison, own_origin, step, moved_line(moved) if moved else "", links))
        audits = {release.key: runs for release in history.installed if (runs := history.audits(release))}
        self.histories.append(HistorySource(history, origin, steps, audits))
        self._add_clips(*(run for runs in audits.values() for run in runs), *(step.comparison for step in steps))
        trained = defaultdict(list)
        for release in history.installed:
            for training in history.trainings(release):
                trained[series_of(training.id, training.kwargs), training.trainer].append((release.label, training))
        for named in trained.values():
            own = named[-1][1].meta
            self.trainings.append(TrainingSource(named, Origin.of(folder, own, own["runtime"]), folder))

    def add_training(self, folder: Path) -> None:
        training = load_training(folder)
        origin = Origin.of(folder, training.meta, training.meta["runtime"])
        self.trainings.append(TrainingSource([(training.meta["stack"]["name"], training)], origin))

    def add_audit(self, folder: Path) -> None:
        run = load_run(folder)
        self.audits.append(Source(run, Origin.of(folder, run.meta, run.meta["runtime"])))
        self._add_clips(run)

    def add_experiment(self, folder: Path) -> None:
        experiment = load_experiment(folder)
        runtimes = [(arm.source.stack or {}).get("runtime", "your own") for arm in experiment.arms]
        self.experiments.append(Source(experiment, Origin.of(folder, to_json(experiment.meta), *runtimes)))

    def add_comparison(self, folder: Path) -> None:
        comparison = load_comparison(folder)
        old, new = (comparison.meta[side] for side in ("old", "new"))
        origin = Origin.of(folder, comparison.meta, old["runtime"], new["runtime"])
        links = commit_link(old, old.get("commit", "")), commit_link(new, new.get("commit", ""))
        self.comparisons.append(ComparisonSource(comparison, origin, links=links))
        self._add_clips(comparison)

    def add_recording(self, folder: Path) -> None:
        recording = load_recording(folder)
        origin = Origin.of(folder, recording.meta, recording.meta.get("runtime", "your own program"))
        self.recordings.append(Source(recording, origin))

    def add_census(self, folder: Path) -> None:
        census = load_census(folder)
        latest = max(census.runs, key=lambda run: str(run.meta["started"]))
        origin = Origin.of(folder, latest.meta, *(run.meta["runtime"] for run in census.runs))
        self.censuses.append(Source(census, origin))

    def _add_clips(self, *runs: Run | Comparison) -> None:
        self.clips.update({run.folder: load_clips(run.folder, run.meta["started"]) for run in runs if run.folder})


_READERS = {
    HISTORY: Sources.add_history,
    CENSUS: Sources.add_census,
    TRAINING: Sources.add_training,
    RESULTS: Sources.add_audit,
    REPORT: Sources.add_experiment,
    COMPARISON: Sources.add_comparison,
    RECORDING: Sources.add_recording,
}
"""By the name of a result's file. Of several in one folder, the first counts."""


def find_sources(roots: Sequence[Path]) -> Sources:
    sources = Sources()
    for folder, name in dict.fromkeys(found for root in roots for found in _results(root.resolve())):
        try:
            with reading(folder):
                _READERS[name](sources, folder)
        except StoreError as error:
            sources.problems.append(f"{folder.name}: {clean(error)}")
    kinds: list[list[Any]] = [sources.audits, sources.comparisons, sources.histories]
    kinds += [sources.trainings, sources.recordings, sources.experiments, sources.censuses]
    if not any(kinds):
        where = ", ".join(map(str, roots))
        raise UsageError("\n".join([f"there are no results in {where}; run `envaudit audit` first", *sources.problems]))
    for kind in kinds:
        kind.sort(key=lambda item: (item.origin.label != PUBLISHED, item.origin.started))
    return publishable(sources)


def _results(root: Path) -> Iterator[tuple[Path, str]]:
    """The folder of each, and the name of its file."""
    for parent, folders, files in os.walk(root):
        folder = Path(parent)
        if name := next((name for name in _READERS if name in files), None):
            yield folder, name
        is_derived = MARK in files or ("asv.conf.json" in files and folder != root)
        is_deep = len(folder.parts) - len(root.parts) >= _MOST_DEPTH
        if HISTORY in files or CENSUS in files or is_derived or is_deep:
            folders.clear()
        folders[:] = sorted(name for name in folders if not name.startswith("."))
