"""Arranges the sources as the pages show them: by environment, by comparison and by history."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from envaudit.audit.results import Run
from envaudit.audit.rows import Row
from envaudit.compare.results import Change, Pairing
from envaudit.core.secrets import publishable_text
from envaudit.core.target import without_version
from envaudit.core.text import slug
from envaudit.history.results import Release, Timing, series_of
from envaudit.recorder.results import Clip
from envaudit.site.sources import PUBLISHED, ComparisonSource, HistorySource, Origin, Source, Sources, TrainingSource
from envaudit.stacks.cache import content_key

_MOST_SCRIPT_BYTES = 1 << 20


@dataclass(frozen=True)
class AuditedRow:
    """The latest word on an environment in one stack, from one machine."""

    row: Row
    run: Run
    origin: Origin

    def script(self, reproducer: str) -> str | None:
        path = (self.run.folder / reproducer).resolve()
        is_inside = path.is_relative_to(self.run.folder.resolve())
        if not (is_inside and path.is_file()) or path.stat().st_size > _MOST_SCRIPT_BYTES:
            return None
        return publishable_text(path.read_text(errors="replace"))


@dataclass
class Timeline:
    """An environment in one history."""

    followed: HistorySource
    timings: list[Timing] = field(default_factory=list)
    pairings: list[tuple[ComparisonSource, Pairing]] = field(default_factory=list)
    audits: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    """By the release's key."""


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
        return self.timelines.setdefault(followed.history.folder, Timeline(followed))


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
                    self.environment(row.id, row.kwargs).audited.append(AuditedRow(row, audit.result, audit.origin))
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
        for trained in reversed(sources.trainings):
            self.environment(trained.runs[0][1].id, trained.runs[0][1].kwargs).trainings.append(trained)

    def _add_history(self, followed: HistorySource) -> None:
        self._name(followed, "histories", followed.history.meta["name"])
        keys = {release.key for release in followed.history.installed}
        for timing in followed.history.timings:
            if timing.release in keys:
                self.environment(timing.id, timing.kwargs).timeline(followed).timings.append(timing)
        for compared in followed.steps:
            self._name(compared, "comparisons", self.title_of(compared))
            for pairing in compared.comparison.rows:
                self.environment(pairing.id, pairing.kwargs).timeline(followed).pairings.append((compared, pairing))
        for key, run in followed.audits.items():
            for row in run.rows:
                self.environment(row.id, row.kwargs).timeline(followed).audits[key].append(row)
        for environment in self.environments.values():  # one that no audit of its own covers shows its last release's
            timeline = environment.timelines.get(followed.history.folder)
            labels = {audited.origin.label for audited in environment.audited}
            if timeline and timeline.audits and followed.origin.label not in labels:
                key, rows = list(timeline.audits.items())[-1]
                environment.audited += [AuditedRow(row, followed.audits[key], followed.origin) for row in rows]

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
        old, new = (str(compared.comparison.meta[side]["name"]) for side in ("old", "new"))
        if compared.step is not None and compared.step[0].commit:
            old, new = (release.name for release in compared.step)
        return " \N{RIGHTWARDS ARROW} ".join(name if len(name) <= 48 else name[:45] + "..." for name in (old, new))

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


@dataclass(frozen=True)
class GridCell:
    word: str
    """A verdict on behaviour, or `first`, `replaced`, `no data` or `not installed`."""
    remark: str = ""
    compared: ComparisonSource | None = None
    pairing: Pairing | None = None

    @property
    def words(self) -> list[str]:
        """What counts towards the worst between two releases: for a bumped id, also how it differs from the last."""
        if self.word == Change.ADDED and self.pairing is not None:
            return [self.word, self.pairing.behaviour.verdict]
        return [self.word]


@dataclass(frozen=True)
class GridRow:
    id: str
    kwargs: dict[str, Any]
    cells: list[GridCell]


def grid_of(followed: HistorySource) -> list[GridRow]:
    """For each id, what became of it from one release to the next."""
    history = followed.history
    columns = {release.key: column for column, release in enumerate(history.releases)}
    rows: dict[tuple[str, str], GridRow] = {}

    def cells(target_id: str, kwargs: dict[str, Any]) -> list[GridCell]:
        key = (target_id, json.dumps(kwargs, sort_keys=True))
        if key not in rows:
            rows[key] = GridRow(target_id, kwargs, [_blank(target_id, release) for release in history.releases])
        return rows[key].cells

    for release in history.installed[:1]:
        for target_id in release.ids:
            for kwargs in history.meta["terms"]["kwargs"] or [{}]:
                cells(target_id, kwargs)[columns[release.key]] = GridCell("first")
    for compared in followed.steps:
        assert compared.step is not None
        column = columns[compared.step[1].key]
        # An id that also meets itself gets that verdict, so the bumped ones are entered first.
        for pairing in sorted(compared.comparison.rows, key=lambda row: not row.behaviour.announced):
            verdict = pairing.behaviour.verdict
            if pairing.behaviour.announced and pairing.old_id and pairing.new_id:
                remark = f"by {pairing.new_id}"
                cells(pairing.old_id, pairing.kwargs)[column] = GridCell("replaced", remark, compared, pairing)
                remark = f"{verdict} from {pairing.old_id}"
                cells(pairing.new_id, pairing.kwargs)[column] = GridCell(Change.ADDED, remark, compared, pairing)
            else:
                cells(pairing.id, pairing.kwargs)[column] = GridCell(verdict, _remark(pairing), compared, pairing)
    return [row for _, row in sorted(rows.items(), key=lambda item: (item[0][0].lower(), item[0][1]))]


def _blank(target_id: str, release: Release) -> GridCell:
    if release.problem:
        return GridCell("not installed")
    return GridCell("not compared" if target_id in release.ids else "no data")


def _remark(pairing: Pairing) -> str:
    """What changed, since a change of info alone leaves returns comparable."""
    behaviour = pairing.behaviour
    if behaviour.verdict is not Change.CHANGED:
        return ""
    fields = [behaviour.field or "", *(spot.field for spot in behaviour.others)]
    roots = [field.replace(".", "[").partition("[")[0] for field in fields if field]
    if behaviour.declared:
        roots.append("spaces or limit")
    return ", ".join(dict.fromkeys(roots))
