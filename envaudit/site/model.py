"""Arranges the sources as the pages show them: by environment, by comparison and by history."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envaudit.audit.results import Run
from envaudit.audit.rows import Row
from envaudit.compare.results import Change, Pairing
from envaudit.core.publishing import publishable_text
from envaudit.core.target import without_version
from envaudit.core.text import slug
from envaudit.history.results import Release, Timing, series_of
from envaudit.recorder.results import Clip
from envaudit.site.sources import PUBLISHED, Compared, Followed, Origin, Recorded, Sources, Trained, Tried
from envaudit.stacks.cache import content_key

_MOST_SCRIPT_BYTES = 1 << 20

Paged = Compared | Followed | Recorded | Tried
"""What has a page of its own."""


@dataclass(frozen=True)
class Audited:
    """The latest word on an environment in one stack, from one machine."""

    row: Row
    run: Run
    origin: Origin

    def script(self, reproducer: str) -> str | None:
        path = (self.run.folder / reproducer).resolve()
        if not (path.is_relative_to(self.run.folder.resolve()) and path.is_file()):
            return None
        if path.stat().st_size > _MOST_SCRIPT_BYTES:
            return None
        return publishable_text(path.read_text(errors="replace"))


@dataclass
class Timeline:
    """An environment in one history."""

    followed: Followed
    timings: list[Timing] = field(default_factory=list)
    pairings: list[tuple[Compared, Pairing]] = field(default_factory=list)
    audits: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    """By the release's key."""


@dataclass
class Environment:
    """All versions of one id, with one set of arguments."""

    name: str
    arguments: str
    audited: list[Audited] = field(default_factory=list)
    timelines: dict[Path, Timeline] = field(default_factory=dict)
    pairings: list[tuple[Compared, Pairing]] = field(default_factory=list)
    """Outside any history."""
    trainings: list[Trained] = field(default_factory=list)

    @property
    def title(self) -> str:
        return self.name if self.arguments == "{}" else f"{self.name} {self.arguments}"

    @property
    def page(self) -> str:
        return _page("environments", self.name, self.arguments)

    def is_in(self, release: Release) -> bool:
        return self.name in map(without_version, release.ids)

    def timeline(self, followed: Followed) -> Timeline:
        return self.timelines.setdefault(followed.history.folder, Timeline(followed))


class Model:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.environments: dict[tuple[str, str], Environment] = {}
        self._pages: dict[int, str] = {}
        covered: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for audit in reversed(sources.audits):
            phases = set(audit.run.meta["protocol"]["phases"])
            for row in audit.run.rows:
                # An older row gives way only where newer ones repeat all its phases, lest they hide its finding.
                if not phases <= covered[key := (audit.origin.place, *row.key)]:
                    covered[key] |= phases
                    self.environment(row.id, row.kwargs).audited.append(Audited(row, audit.run, audit.origin))
        for followed in reversed(sources.histories):
            self._add_history(followed)
        for compared in reversed(sources.comparisons):
            self._name(compared, "comparisons", self.title_of(compared))
            for pairing in compared.comparison.rows:
                self.environment(pairing.id, pairing.kwargs).pairings.append((compared, pairing))
        for tried in sources.experiments:
            self._name(tried, "experiments", tried.experiment.meta["name"])
        for recorded in sources.recordings:
            self._name(recorded, "recordings", "grid")
        for trained in reversed(sources.trainings):
            self.environment(trained.runs[0][1].id, trained.runs[0][1].kwargs).trainings.append(trained)

    def _add_history(self, followed: Followed) -> None:
        self._name(followed, "histories", followed.history.meta["name"])
        keys = {release.key for release in followed.history.installed}
        for timing in (each for each in followed.history.timings if each.release in keys):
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
            if (
                timeline
                and timeline.audits
                and not any(each.origin.label == followed.origin.label for each in environment.audited)
            ):
                key = list(timeline.audits)[-1]
                environment.audited += [
                    Audited(row, followed.audits[key], followed.origin) for row in timeline.audits[key]
                ]

    def environment(self, target_id: str, kwargs: dict[str, Any]) -> Environment:
        key = series_of(target_id, kwargs)
        if key not in self.environments:
            self.environments[key] = Environment(*key)
        return self.environments[key]

    def _name(self, item: Paged, kind: str, title: str) -> None:
        self._pages[id(item)] = _page(
            kind, title, json.dumps([item.origin.label, item.origin.started, len(self._pages)])
        )

    def page_of(self, item: Paged) -> str:
        return self._pages[id(item)]

    def clips_of(self, folder: Path, row: Row | Pairing) -> list[Clip]:
        key = (row.id, row.kwargs, row.stack if isinstance(row, Row) else "")
        return [clip for clip in self.sources.clips.get(folder, ()) if (clip.id, clip.kwargs, clip.stack) == key]

    def title_of(self, compared: Compared) -> str:
        old, new = (str(compared.comparison.meta[side]["name"]) for side in ("old", "new"))
        if compared.step is not None and compared.step[0].commit:
            old, new = (release.name for release in compared.step)
        return " \N{RIGHTWARDS ARROW} ".join(name if len(name) <= 48 else name[:45] + "..." for name in (old, new))

    @property
    def audited(self) -> list[Audited]:
        found = [each for environment in self.environments.values() for each in environment.audited]
        return sorted(found, key=lambda each: (not each.row.fails, each.row.id.lower()))

    @property
    def comparisons(self) -> list[Compared]:
        """The user's own first, and then the newest."""
        steps = [compared for followed in self.sources.histories for compared in followed.steps]

        def rank(each: Compared) -> tuple[bool, str]:
            return each.origin.label != PUBLISHED, each.step[1].date if each.step else each.origin.started

        return sorted([*steps, *self.sources.comparisons], key=rank)[::-1]


def _page(kind: str, name: str, rest: str) -> str:
    """Names that differ only in case or punctuation get different files."""
    return f"{kind}/{slug(name)[:60]}-{content_key(name, rest)[:8]}.html"


@dataclass(frozen=True)
class Cell:
    word: str
    """A verdict on behaviour, or `first`, `replaced`, `no data` or `not installed`."""
    remark: str = ""
    compared: Compared | None = None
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
    cells: list[Cell]


def grid_of(followed: Followed) -> list[GridRow]:
    history = followed.history
    columns = {release.key: column for column, release in enumerate(history.releases)}
    rows: dict[tuple[str, str], GridRow] = {}

    def cells(target_id: str, kwargs: dict[str, Any]) -> list[Cell]:
        key = (target_id, json.dumps(kwargs, sort_keys=True))
        if key not in rows:
            blank = [
                Cell("not installed" if r.problem else "not compared" if target_id in r.ids else "no data")
                for r in history.releases
            ]
            rows[key] = GridRow(target_id, kwargs, blank)
        return rows[key].cells

    for release in history.installed[:1]:
        for target_id in release.ids:
            for kwargs in history.meta["terms"]["kwargs"] or [{}]:
                cells(target_id, kwargs)[columns[release.key]] = Cell("first")
    for compared in followed.steps:
        assert compared.step is not None
        column = columns[compared.step[1].key]
        # An id that also meets itself gets that verdict, so the bumped ones are entered first.
        for pairing in sorted(compared.comparison.rows, key=lambda row: not row.behaviour.announced):
            verdict = pairing.behaviour.verdict
            if pairing.behaviour.announced and pairing.old_id and pairing.new_id:
                cells(pairing.old_id, pairing.kwargs)[column] = Cell(
                    "replaced", f"by {pairing.new_id}", compared, pairing
                )
                remark = f"{verdict} from {pairing.old_id}"
                cells(pairing.new_id, pairing.kwargs)[column] = Cell(Change.ADDED, remark, compared, pairing)
            else:
                cells(pairing.id, pairing.kwargs)[column] = Cell(verdict, _remark(pairing), compared, pairing)
    return [row for _, row in sorted(rows.items(), key=lambda item: (item[0][0].lower(), item[0][1]))]


def _remark(pairing: Pairing) -> str:
    """What changed, since a change of info alone leaves returns comparable."""
    behaviour = pairing.behaviour
    if behaviour.verdict is not Change.CHANGED:
        return ""
    fields = [behaviour.field or "", *(spot.field for spot in behaviour.others)]
    roots = [field.replace(".", "[").partition("[")[0] for field in fields if field]
    return ", ".join(dict.fromkeys([*roots, *["spaces or limit"] * bool(behaviour.declared)]))
