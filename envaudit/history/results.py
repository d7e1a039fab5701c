"""A history as it is stored: releases or commits, audits of each, a comparison of each two neighbours, and timings."""

import itertools
import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envaudit.audit.results import Run, load_run
from envaudit.compare.results import COMPARISON, Comparison, load_comparison
from envaudit.core.codec import from_json, optional, to_json
from envaudit.core.files import read_json, reading, records_text
from envaudit.core.measurement import Measurement
from envaudit.core.secrets import concealed
from envaudit.core.target import without_version
from envaudit.core.text import one_line, slug
from envaudit.runs.claim import Claim, claim
from envaudit.runs.folder import DONE, HISTORY, HISTORY_FILES, RESULTS, TRAINING
from envaudit.stacks.cache import content_key
from envaudit.training.results import Training, load_training

SCHEMA = 1
HISTORIES = Path("results", "history")
CHOOSING = ("targets", "suite", "limit")
"""The terms that choose environments. Each call on a history may give others."""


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
    """The environments that any call has chosen of it."""
    problem: str | None = None
    """Why it cannot be installed."""
    choices: tuple[tuple[str, tuple[str, ...]], ...] = optional(())
    """The ids that each choice of environments came to. Without any, `ids` is that of the history's terms."""
    tag: str = optional("")
    seconds: int = optional(0)
    """When it was committed."""
    build: str = optional("")
    """A digest of a commit's built package and dependencies."""
    same_as: str | None = optional(None)
    """The key of the earlier commit whose results hold for it too. It has none of its own."""

    @property
    def label(self) -> str:
        return self.tag or self.name

    def ids_for(self, choice: str) -> tuple[str, ...] | None:
        """None if it has not been listed with that choice."""
        return dict(self.choices).get(choice) if self.choices else self.ids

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
        return list(itertools.pairwise(measured(self.releases)))

    @property
    def choice(self) -> str:
        return choice_of(self.meta["terms"])

    def ids_of(self, release: Release) -> tuple[str, ...]:
        """Those that the last call has chosen."""
        return release.ids_for(self.choice) or ()

    def audit_folder(self, release: Release, number: int = 1) -> Path:
        """Environments that are chosen later get an audit of their own."""
        return self.folder / "audits" / (release.key if number == 1 else f"{release.key}+{number}")

    def comparison_folder(self, old: Release, new: Release) -> Path:
        return self.folder / "comparisons" / f"{old.key}--{new.key}"

    def training_folder(self, release: Release, target_id: str, trainer: str = "") -> Path:
        return self.folder / "trainings" / release.key / "+".join(filter(None, [slug(target_id), trainer]))

    def trainings(self, release: Release) -> list[Training]:
        files = sorted((self.folder / "trainings" / release.key).glob(f"*/{TRAINING}"))
        return [load_training(file.parent) for file in files]

    def audits(self, release: Release) -> list[Run]:
        folders = (self.audit_folder(release, number) for number in itertools.count(1))
        return list(map(load_run, itertools.takewhile(lambda folder: (folder / RESULTS).is_file(), folders)))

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


def measured(releases: Sequence[Release]) -> list[Release]:
    return [release for release in releases if release.problem is None and release.same_as is None]


def choice_of(terms: Mapping[str, Any]) -> str:
    return content_key(json.dumps([terms.get(name) for name in CHOOSING]))[:8]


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
