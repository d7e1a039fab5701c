"""The grid of a history: for each id, what became of it from one release to the next."""

import json
from dataclasses import dataclass
from typing import Any

from envaudit.compare.results import Change, Pairing
from envaudit.site.sources import Compared, Followed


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
