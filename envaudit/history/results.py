"""A history, and what it says about the releases that were asked for.

It holds releases or commits, with an audit of each, a comparison of each two neighbours, and timings.
"""

import itertools
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from envaudit.audit.results import Run, load_run
from envaudit.audit.rows import Row
from envaudit.compare.results import COMPARISON, Comparison, load_comparison, package_changes
from envaudit.core.codec import from_json, to_json
from envaudit.core.files import read_json, reading, records_text
from envaudit.core.judgement import Judgement
from envaudit.core.measurement import Measurement
from envaudit.core.secrets import concealed
from envaudit.core.target import is_glob, without_version
from envaudit.core.text import one_line, slug
from envaudit.runs.claim import Claim, claim
from envaudit.runs.folder import DONE, HISTORY, HISTORY_FILES, RESULTS, TRAINING
from envaudit.training.results import Training, load_training

SCHEMA = 1
HISTORIES = Path("results", "history")
Moves = dict[str, list[str | None]]
"""By package, the earlier version and the later one."""


@dataclass(frozen=True)
class Release:
    name: str
    """A version, or the start of a commit's hash."""
    date: str
    digest: str
    """Of its lock, or else the commit. A release whose lock changes is another one."""
    lock: str = ""
    commit: str | None = None
    subject: str = ""
    depth: int = 0
    """How many commits lead up to it."""
    ids: tuple[str, ...] = ()
    """Its environments."""
    problem: str | None = None
    """Why it cannot be installed."""

    @property
    def key(self) -> str:
        return slug(self.name if self.commit else f"{self.name}-{self.digest[:6]}")


@dataclass(frozen=True)
class Timing:
    """The costs of one environment in one release."""

    id: str
    kwargs: dict[str, Any]
    release: str
    """Its key."""
    batch: int
    """Only the releases of one batch were interleaved."""
    measurements: dict[str, Measurement]

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
        """envaudit 0.1 stored the secrets of the arguments."""
        return {**stored, "kwargs": concealed(stored["kwargs"])}


@dataclass(frozen=True)
class History:
    folder: Path
    meta: dict[str, Any]
    releases: tuple[Release, ...] = ()
    """Oldest first."""
    timings: tuple[Timing, ...] = ()

    @property
    def installed(self) -> list[Release]:
        return [release for release in self.releases if release.problem is None]

    @property
    def steps(self) -> list[tuple[Release, Release]]:
        return list(itertools.pairwise(self.installed))

    def audit_folder(self, release: Release) -> Path:
        return self.folder / "audits" / release.key

    def comparison_folder(self, old: Release, new: Release) -> Path:
        return self.folder / "comparisons" / f"{old.key}--{new.key}"

    def training_folder(self, release: Release, target_id: str) -> Path:
        return self.folder / "trainings" / release.key / slug(target_id)

    def trainings(self, release: Release) -> list[Training]:
        files = sorted((self.folder / "trainings" / release.key).glob(f"*/{TRAINING}"))
        return [load_training(file.parent) for file in files]

    def audit(self, release: Release) -> Run | None:
        folder = self.audit_folder(release)
        return load_run(folder) if (folder / RESULTS).is_file() else None

    def comparison(self, old: Release, new: Release) -> Comparison | None:
        folder = self.comparison_folder(old, new)
        return load_comparison(folder) if (folder / COMPARISON).is_file() else None

    def to_text(self) -> str:
        head = {"schema": SCHEMA, "meta": self.meta, "releases": to_json(self.releases)}
        return records_text(head, "timings", to_json(self.timings))

    def save(self) -> None:
        with self.claimed() as held:
            held.write(HISTORY, self.to_text())

    def mark_done(self, problems: Sequence[str]) -> None:
        """Of a shard."""
        with self.claimed() as held:
            held.write(DONE, "".join(f"{one_line(problem, 2000)}\n" for problem in problems))

    def claimed(self) -> AbstractContextManager[Claim]:
        return claim(self.folder, HISTORY_FILES, continued=[HISTORY])


def load_history(folder: Path) -> History:
    data = read_json(folder / HISTORY, SCHEMA)
    with reading(folder / HISTORY):
        meta = data["meta"]
        if "kwargs" in meta.get("terms", ()):  # envaudit 0.1 stored their secrets
            meta["terms"]["kwargs"] = list(map(concealed, meta["terms"]["kwargs"]))
        releases = from_json(tuple[Release, ...], data["releases"])
        return History(folder, meta, releases, from_json(tuple[Timing, ...], data["timings"]))


def series_of(target_id: str, kwargs: dict[str, Any]) -> tuple[str, str]:
    """What the versions of one environment have in common."""
    return without_version(target_id), json.dumps(concealed(kwargs), sort_keys=True)


@dataclass(frozen=True)
class Step:
    old: Release
    new: Release
    comparison: Comparison
    faults: list[Row]
    """Rows of the new release's audit with a kind of finding that the old one's lacks.

    The comparison cannot see these: it takes a leaky or aliased environment on new instances.
    """
    moved: Moves = field(default_factory=dict)
    """The packages that changed between two runs of the same commit, around this step. No comparison spans that."""

    @property
    def fails(self) -> bool:
        return bool(self.comparison.failing or self.faults)


@dataclass(frozen=True)
class Outcome:
    history: History
    releases: list[Release]
    """From the first that was asked for to the last. The history may hold more."""
    ends: Comparison | None = None
    """Of the first commit and the last, which shows a slowdown that came in small steps."""
    problems: Sequence[str] = ()
    """What else could not be done, such as a training."""

    @cached_property
    def installed(self) -> list[Release]:
        return [release for release in self.releases if release.problem is None]

    @cached_property
    def steps(self) -> list[Step]:
        return [
            Step(old, new, comparison, _new_faults(self.history, old, new), moved_packages(self.history, old, new))
            for old, new in itertools.pairwise(self.installed)
            if (comparison := self.history.comparison(old, new))
        ]

    @property
    def whole_step(self) -> Step | None:
        """From one end to the other."""
        return Step(self.installed[0], self.installed[-1], self.ends, []) if self.ends else None

    @property
    def fails(self) -> bool:
        return any(step.fails for step in self.steps) or bool(self.ends and self.ends.failing)

    @property
    def judgement(self) -> Judgement:
        return Judgement.of(self.fails, self.obstacles)

    @property
    def obstacles(self) -> list[str]:
        """Why it cannot count as a pass."""
        ids = {without_version(target_id) for release in self.installed for target_id in release.ids}
        if not ids:
            reason = "no release has any of the targets" if self.installed else "no release can be installed"
            return [reason, *self.problems]
        terms = self.history.meta["terms"]
        named = [name for name in terms["targets"] if not (is_glob(name) or terms["limit"])]
        reasons = [f"no release has {name}" for name in named if without_version(name) not in ids]
        first, last = self.releases[0], self.releases[-1]
        needed = [first, last] if first.commit or len(self.installed) < 2 else [last]
        reasons += [f"{end.name}, an end of the range, cannot be installed" for end in needed if end.problem]
        for step in self.steps:
            if step.comparison.rows:
                reasons += step.comparison.obstacles
        return [*reasons, *self.problems]


def moved_packages(history: History, old: Release, new: Release) -> Moves:
    """A commit without a lock gets the dependencies of the day, so its runs of two days can differ."""
    comparison = history.comparison(old, new)
    if comparison is None:
        return {}
    moves: Moves = {}
    for release, side in ((new, "new"), (old, "old")):
        if audit := history.audit(release):
            for stack in audit.meta["stacks"]:
                moves.update(package_changes(stack, comparison.meta[side]))
    for earlier in [before for before, after in history.steps if after == old]:
        if step := history.comparison(earlier, old):
            moves.update(package_changes(step.meta["new"], comparison.meta["old"]))
    return moves


def _new_faults(history: History, old: Release, new: Release) -> list[Row]:
    before, after = history.audit(old), history.audit(new)
    if before is None or after is None:
        return []
    known = {(series_of(row.id, row.kwargs), finding.kind) for row in before.rows for finding in row.findings}
    return [
        row
        for row in after.rows
        if any((series_of(row.id, row.kwargs), found.kind) not in known for found in row.findings if not found.waived)
    ]
