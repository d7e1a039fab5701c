"""Arranges the sources as the pages show them: by environment, by comparison and by history."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from envaudit.audit.results import Run
from envaudit.audit.rows import Row
from envaudit.compare.results import Pairing
from envaudit.core.measurement import Measurement
from envaudit.core.secrets import publishable_text
from envaudit.core.target import split_version, without_version
from envaudit.core.text import slug
from envaudit.history.levels import Level, Series
from envaudit.history.results import Release, series_of
from envaudit.recorder.results import Clip
from envaudit.runs.folder import PUBLISHED
from envaudit.site.sources import ComparisonSource, HistorySource, Origin, Source, Sources, TrainingSource
from envaudit.stacks.cache import content_key

_MOST_SCRIPT_BYTES = 1 << 20


@dataclass(frozen=True)
class AuditedRow:
    """The latest word on an environment in one stack, from one machine."""

    row: Row
    run: Run
    origin: Origin
    stack: str
    costs: dict[str, Measurement]
    """The row's own, or for a release of a history those of its line."""

    def script(self, reproducer: str) -> str | None:
        return script_of(self.run, reproducer)


def script_of(run: Run, reproducer: str) -> str | None:
    path = (run.folder / reproducer).resolve()
    is_inside = path.is_relative_to(run.folder.resolve())
    if not (is_inside and path.is_file()) or path.stat().st_size > _MOST_SCRIPT_BYTES:
        return None
    return publishable_text(path.read_text(errors="replace"))


@dataclass
class Timeline:
    """An environment in one history."""

    followed: HistorySource
    series: Series
    pairings: list[tuple[ComparisonSource, Pairing]] = field(default_factory=list)
    audits: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    """By the release's key."""

    @cached_property
    def steps(self) -> dict[str, tuple[ComparisonSource, Pairing]]:
        """By the key of the later release: the row of its latest id."""
        found = sorted(self.pairings, key=lambda pair: [_version(pair[1].new_id), _version(pair[1].old_id)])
        return {compared.step[1].key: (compared, row) for compared, row in found if compared.step}

    def levels(self, name: str) -> dict[str, tuple[str, Level]]:
        """By the release's key: its latest id, and where that lies on the line of this measurement."""
        found = self.followed.levels.get(self.series, {}).get(name, {})
        return {key: (id_, found[key, id_]) for key, id_ in sorted(found, key=lambda member: _version(member[1]))}

    def line(self, name: str) -> list[tuple[Release, str, Level]]:
        levels = self.levels(name)
        return [(release, *levels[release.key]) for release in self.followed.history.installed if release.key in levels]

    def last_audited(self) -> list[AuditedRow]:
        key, rows = list(self.audits.items())[-1]
        label = next(release.label for release in self.followed.history.installed if release.key == key)
        lines, found = self.followed.levels.get(self.series, {}), []
        for run in self.followed.audits[key]:
            for row in filter(rows.__contains__, run.rows):
                costs = {name: line[key, row.id].measurement for name, line in lines.items() if (key, row.id) in line}
                found.append(AuditedRow(row, run, self.followed.origin, label, costs))
        return found


def _version(target_id: str | None) -> int:
    return split_version(target_id)[1] if target_id else -2


@dataclass
class Environment:
    """All versions of one id, with one set of arguments."""

    name: str
    arguments: str
    audited: list[AuditedRow] = field(default_factory=list)
    timelines: dict[Path, Timeline] = field(default_factory=dict)
    pairings: list[tuple[ComparisonSource, Pairing]] = field(default_factory=list)
    """Outside any history."""
    trainings: list[TrainingSource] = field(default_factory=list)

    @property
    def title(self) -> str:
        return self.name if self.arguments == "{}" else f"{self.name} {self.arguments}"

    @property
    def page(self) -> str:
        return _page("environments", self.name, self.arguments)

    def is_in(self, release: Release) -> bool:
        return self.name in map(without_version, release.ids)

    def timeline(self, followed: HistorySource) -> Timeline:
        return self.timelines.setdefault(followed.history.folder, Timeline(followed, (self.name, self.arguments)))


class Model:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.environments: dict[tuple[str, str], Environment] = {}
        self._pages: dict[int, str] = {}
        covered: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for audit in reversed(sources.audits):
            phases = set(audit.result.meta["protocol"]["phases"])
            for row in audit.result.rows:
                # An older row gives way only where newer ones repeat all its phases, lest they hide its finding.
                if not phases <= covered[key := (audit.origin.place, *row.key)]:
                    covered[key] |= phases
                    audited = AuditedRow(row, audit.result, audit.origin, row.stack, row.measurements)
                    self.environment(row.id, row.kwargs).audited.append(audited)
        for followed in reversed(sources.histories):
            self._add_history(followed)
        for compared in reversed(sources.comparisons):
            self._name(compared, "comparisons", self.title_of(compared))
            for pairing in compared.comparison.rows:
                self.environment(pairing.id, pairing.kwargs).pairings.append((compared, pairing))
        for source in sources.experiments:
            self._name(source, "experiments", source.result.meta.name)
        for recorded in sources.recordings:
            self._name(recorded, "recordings", "grid")
        for census in sources.censuses:
            self._name(census, "censuses", "census")
        for trained in reversed(sources.trainings):
            self.environment(trained.runs[0][1].id, trained.runs[0][1].kwargs).trainings.append(trained)

    def _add_history(self, followed: HistorySource) -> None:
        self._name(followed, "histories", followed.history.meta["name"])
        for timing in followed.history.timings:
            self.environment(timing.id, timing.kwargs).timeline(followed)
        for compared in followed.steps:
            self._name(compared, "comparisons", self.title_of(compared))
            for pairing in compared.comparison.rows:
                self.environment(pairing.id, pairing.kwargs).timeline(followed).pairings.append((compared, pairing))
        for key, runs in followed.audits.items():
            for row in (row for run in runs for row in run.rows):
                self.environment(row.id, row.kwargs).timeline(followed).audits[key].append(row)
        for environment in self.environments.values():  # one that no audit of its own covers shows its last release's
            timeline = environment.timelines.get(followed.history.folder)
            labels = {audited.origin.label for audited in environment.audited}
            if timeline and timeline.audits and followed.origin.label not in labels:
                environment.audited += timeline.last_audited()

    def timelines_of(self, followed: HistorySource) -> list[tuple[Environment, Timeline]]:
        folder = followed.history.folder
        found = [(one, one.timelines[folder]) for one in self.environments.values() if folder in one.timelines]
        return sorted(found, key=lambda pair: pair[0].title.lower())

    def history_of(self, trained: TrainingSource) -> HistorySource | None:
        return next((one for one in self.sources.histories if one.history.folder == trained.history), None)

    def environment(self, target_id: str, kwargs: dict[str, Any]) -> Environment:
        key = series_of(target_id, kwargs)
        return self.environments.setdefault(key, Environment(*key))

    def _name(self, item: ComparisonSource | HistorySource | Source[Any], kind: str, title: str) -> None:
        rest = json.dumps([item.origin.label, item.origin.started, len(self._pages)])
        self._pages[id(item)] = _page(kind, title, rest)

    def page_of(self, item: ComparisonSource | HistorySource | Source[Any]) -> str:
        return self._pages[id(item)]

    def clips_of(self, folder: Path, row: Row | Pairing) -> list[Clip]:
        key = (row.id, row.kwargs, row.stack if isinstance(row, Row) else "")
        return [clip for clip in self.sources.clips.get(folder, ()) if (clip.id, clip.kwargs, clip.stack) == key]

    def title_of(self, compared: ComparisonSource) -> str:
        return " \N{RIGHTWARDS ARROW} ".join(self.sides_of(compared))

    def sides_of(self, compared: ComparisonSource) -> list[str]:
        """A commit goes by its tag or hash and its date, as a name such as `git:main` soon means another."""
        names = []
        for place, side in enumerate(compared.comparison.meta[word] for word in ("old", "new")):
            name, date = str(side["name"]), None
            if compared.step is not None and compared.step[place].commit:
                name, date = compared.step[place].label, compared.step[place].date
            elif "commit" in side:
                name, date = side["commit"][:10], side.get("date")
            name = name if len(name) <= 48 else name[:45] + "..."
            names.append(f"{name} ({date})" if date else name)
        return names

    @property
    def audited(self) -> list[AuditedRow]:
        found = [audited for environment in self.environments.values() for audited in environment.audited]
        return sorted(found, key=lambda audited: (not audited.row.fails, audited.row.id.lower()))

    @cached_property
    def origins(self) -> list[Origin]:
        """One for each place at which a row of the table was measured, in the order of the table's footnotes."""
        by_place: dict[str, Origin] = {}
        for audited in self.audited:
            by_place.setdefault(audited.origin.place, audited.origin)
        return list(by_place.values())

    @property
    def comparisons(self) -> list[ComparisonSource]:
        """The user's own first, and then the newest."""
        steps = [compared for followed in self.sources.histories for compared in followed.steps]

        def rank(source: ComparisonSource) -> tuple[bool, str]:
            return source.origin.label != PUBLISHED, source.step[1].date if source.step else source.origin.started

        return sorted([*steps, *self.sources.comparisons], key=rank)[::-1]


def _page(kind: str, name: str, rest: str) -> str:
    """Names that differ only in case or punctuation get different files."""
    return f"{kind}/{slug(name)[:60]}-{content_key(name, rest)[:8]}.html"
