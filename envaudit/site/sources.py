"""Finds and opens the stored results that a site shows."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from envaudit.audit.results import Run, load_run
from envaudit.compare.results import COMPARISON, Comparison, load_comparison
from envaudit.core.errors import StoreError, UsageError
from envaudit.core.files import reading
from envaudit.core.protocol import RECORDING
from envaudit.core.publishing import publishable
from envaudit.core.text import clean
from envaudit.experiment.results import REPORT, Experiment, load_experiment
from envaudit.history.outcome import Step, moved_packages
from envaudit.history.report import moved_line
from envaudit.history.results import History, Release, load_history, series_of
from envaudit.recorder.results import Clip, Recording, load_clips, load_recording
from envaudit.runs.folder.kinds import HISTORY, RESULTS
from envaudit.runs.machine import machine_words
from envaudit.training.results import TRAINING, Training, load_training

PUBLISHED = "published"
MARK = ".envaudit-site"
"""An empty file in the folder of a site."""
_MOST_DEPTH = 6


@dataclass(frozen=True)
class Origin:
    """Where and when something was measured. Numbers of different origins never share a line or a cell."""

    label: str
    machine: str
    runtime: str
    started: str
    is_finished: bool = True

    @property
    def place(self) -> str:
        return f"{self.label}, {self.machine}, {self.runtime}"

    @classmethod
    def of(cls, folder: Path, meta: dict[str, Any], runtime: str) -> "Origin":
        label = PUBLISHED if PUBLISHED in folder.absolute().parts[-4:] else "yours"
        machine = machine_words(meta["machine"]) if "machine" in meta else "not recorded"
        if len(machines := meta.get("machines", {})) > 1:
            machine = f"{len(machines)} machines: {'; '.join(sorted(set(map(machine_words, machines.values()))))}"
        return cls(label, machine, runtime, str(meta["started"]), bool(meta.get("finished", True)))


@dataclass(frozen=True)
class Audit:
    run: Run
    origin: Origin


@dataclass(frozen=True)
class Compared:
    comparison: Comparison
    origin: Origin
    step: tuple[Release, Release] | None = None
    """Within a history."""
    moved: str = ""
    """Names the dependencies that moved around the step, between two runs of one commit."""


@dataclass(frozen=True)
class Followed:
    history: History
    origin: Origin
    steps: list[Compared]
    audits: dict[str, Run]
    """By the release's key."""


@dataclass(frozen=True)
class Trained:
    """One environment's trainings: one alone, or those of a history."""

    runs: list[tuple[str, Training]]
    """Each with the name of its stack or release."""
    origin: Origin


@dataclass(frozen=True)
class Recorded:
    recording: Recording
    origin: Origin


@dataclass(frozen=True)
class Tried:
    experiment: Experiment
    origin: Origin


@dataclass
class Sources:
    audits: list[Audit] = field(default_factory=list)
    """Oldest first, as are the others."""
    comparisons: list[Compared] = field(default_factory=list)
    histories: list[Followed] = field(default_factory=list)
    trainings: list[Trained] = field(default_factory=list)
    recordings: list[Recorded] = field(default_factory=list)
    experiments: list[Tried] = field(default_factory=list)
    clips: dict[Path, list[Clip]] = field(default_factory=dict)
    """By the folder of their audit or comparison."""
    problems: list[str] = field(default_factory=list)


def find_sources(roots: Sequence[Path]) -> Sources:
    sources = Sources()
    for folder in dict.fromkeys(found for root in roots for found in _folders(root.resolve())):
        try:
            with reading(folder):
                _add(sources, folder)
        except StoreError as error:
            sources.problems.append(f"{folder.name}: {clean(error)}")
    kinds = (
        sources.audits,
        sources.comparisons,
        sources.histories,
        sources.trainings,
        sources.recordings,
        sources.experiments,
    )
    if not any(kinds):
        where = ", ".join(map(str, roots))
        raise UsageError("\n".join([f"there are no results in {where}; run `envaudit audit` first", *sources.problems]))
    for kind in kinds:
        kind.sort(key=lambda item: (item.origin.label != PUBLISHED, item.origin.started))
    return publishable(sources)


def _folders(root: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        folder = Path(parent)
        is_result = any(name in files for name in (HISTORY, RESULTS, COMPARISON, TRAINING, RECORDING, REPORT))
        if is_result:
            yield folder
        is_derived = MARK in files or ("asv.conf.json" in files and folder != root)
        is_deep = len(folder.parts) - len(root.parts) >= _MOST_DEPTH
        folders[:] = [] if HISTORY in files or is_derived or is_deep else sorted(f for f in folders if f[0] != ".")


def _add(sources: Sources, folder: Path) -> None:
    if (folder / HISTORY).is_file():
        history = load_history(folder)
        origin = Origin.of(folder, history.meta, history.meta["runtime"])
        steps = [
            Compared(
                found,
                replace(origin, is_finished=found.meta["finished"] is not None),
                step,
                _moved(history, step, found),
            )
            for step in history.steps
            if (found := history.comparison(*step))
        ]
        audits = {release.key: run for release in history.installed if (run := history.audit(release))}
        sources.histories.append(Followed(history, origin, steps, audits))
        _add_clips(sources, *audits.values(), *(step.comparison for step in steps))
        trained = defaultdict(list)
        for release in history.installed:
            for training in history.trainings(release):
                trained[series_of(training.id, training.kwargs)].append((release.name, training))
        sources.trainings += [Trained(runs, origin) for runs in trained.values()]
    elif (folder / TRAINING).is_file():
        training = load_training(folder)
        origin = Origin.of(folder, training.meta, training.meta["runtime"])
        sources.trainings.append(Trained([(training.meta["stack"]["name"], training)], origin))
    elif (folder / RESULTS).is_file():
        run = load_run(folder)
        sources.audits.append(Audit(run, Origin.of(folder, run.meta, run.meta["runtime"])))
        _add_clips(sources, run)
    elif (folder / REPORT).is_file():
        experiment = load_experiment(folder)
        runtimes = dict.fromkeys(arm.source.get("stack", {}).get("runtime", "your own") for arm in experiment.arms)
        sources.experiments.append(Tried(experiment, Origin.of(folder, experiment.meta, " and ".join(runtimes))))
    elif not (folder / COMPARISON).is_file():
        recording = load_recording(folder)
        origin = Origin.of(folder, recording.meta, recording.meta.get("runtime", "your own program"))
        sources.recordings.append(Recorded(recording, origin))
    else:
        comparison = load_comparison(folder)
        runtimes = dict.fromkeys(filter(None, (comparison.meta[side]["runtime"] for side in ("old", "new"))))
        sources.comparisons.append(Compared(comparison, Origin.of(folder, comparison.meta, " and ".join(runtimes))))
        _add_clips(sources, comparison)


def _moved(history: History, step: tuple[Release, Release], comparison: Comparison) -> str:
    moves = moved_packages(history, *step)
    return moved_line(Step(*step, comparison, [], moves)) if moves else ""


def _add_clips(sources: Sources, *runs: Run | Comparison) -> None:
    sources.clips.update({run.folder: load_clips(run.folder, run.meta["started"]) for run in runs if run.folder})
