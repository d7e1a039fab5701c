"""The grid of a history: a row for each environment across its id versions, and a column for each measured release."""

from dataclasses import dataclass
from typing import Any

from envaudit.compare.report import cause_of
from envaudit.compare.results import BEHAVIOUR, COST_NAMES, Change, Pairing
from envaudit.core.measurement import TIMES
from envaudit.history.results import Release
from envaudit.site.model import Environment, Model, Timeline
from envaudit.site.sources import ComparisonSource, HistorySource


@dataclass(frozen=True)
class GridCell:
    word: str
    """A verdict on behaviour, or `first`, `no data`, `not compared` or `not installed`."""
    remark: str = ""
    compared: ComparisonSource | None = None
    pairing: Pairing | None = None

    @property
    def figures(self) -> dict[str, Any]:
        """From these the page works out what became of the environment between any two releases."""
        if self.pairing is None:
            return {}
        found: dict[str, Any] = {"causes": [], "costs": {}}
        for name in TIMES:
            if (cost := self.pairing.costs[name]).ratio:
                found["costs"][COST_NAMES[name]] = [cost.ratio, cost.low, cost.high, cost.verdict]
        for key in (BEHAVIOUR, *TIMES):
            if cause := cause_of(self.pairing, key):
                found["causes"].append(f"{COST_NAMES.get(key, key)}: {cause}")
        return found


@dataclass(frozen=True)
class GridRow:
    environment: Environment
    cells: list[GridCell]
    has_run: bool


def columns_of(releases: tuple[Release, ...]) -> list[Release]:
    return [release for release in releases if release.same_as is None]


def rows_of(model: Model, followed: HistorySource) -> list[GridRow]:
    return [_row(*found) for found in model.timelines_of(followed)]


def _row(environment: Environment, timeline: Timeline) -> GridRow:
    history, cells = timeline.followed.history, []
    steps = timeline.steps
    for release in columns_of(history.releases):
        if release.key in steps:
            compared, pairing = steps[release.key]
            cells.append(GridCell(pairing.behaviour.verdict, _remark(pairing), compared, pairing))
        elif release.problem:
            cells.append(GridCell("not installed"))
        elif not environment.is_in(release):
            cells.append(GridCell("no data"))
        else:
            is_first = all(cell.word in ("no data", "not installed") for cell in cells)
            cells.append(GridCell("first" if is_first else "not compared"))
    has_run = any(not row.not_run for rows in timeline.audits.values() for row in rows)
    return GridRow(environment, cells, has_run or any(pairing.behaviour.steps for _, pairing in timeline.pairings))


def _remark(pairing: Pairing) -> str:
    """What changed, since a change of info alone leaves returns comparable."""
    behaviour, words = pairing.behaviour, []
    if behaviour.announced:
        words.append(f"now {pairing.new_id}")
    if behaviour.verdict is Change.CHANGED:
        fields = [behaviour.field or "", *(spot.field for spot in behaviour.others)]
        words += [field.replace(".", "[").partition("[")[0] for field in fields if field]
        if behaviour.declared:
            words.append("spaces or limit")
    return ", ".join(dict.fromkeys(words))
