"""A history: releases or commits, with an audit of each, a comparison of each two neighbours, and timings."""

import itertools
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envaudit.audit.results import Run, load_run
from envaudit.compare.results import COMPARISON, Comparison, load_comparison
from envaudit.core.codec import from_json, to_json
from envaudit.core.files import read_json, reading, records_text
from envaudit.core.measurement import Measurement
from envaudit.core.secrets import concealed
from envaudit.core.target import without_version
from envaudit.core.text import one_line, slug
from envaudit.runs.claim import Claim, claim
from envaudit.runs.folder import DONE, HISTORY, HISTORY_FILES, RESULTS
from envaudit.training.results import TRAINING, Training, load_training

SCHEMA = 1
HISTORIES = Path("results", "history")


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
