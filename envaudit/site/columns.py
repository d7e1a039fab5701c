"""The columns of the front page's table of environments. A new column is one function, and one row of `COLUMNS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from envaudit.audit.checks.copies import Fidelities
from envaudit.audit.in_stack.copies import Way
from envaudit.audit.report import title
from envaudit.render.text import amount
from envaudit.site.model import AuditedRow, Model


@dataclass(frozen=True)
class Cell:
    text: str
    order: float | None = None
    """What the column is sorted by, if not by its text. In a column of numbers, a cell without one comes last."""
    link: str = ""
    is_badge: bool = False


@dataclass(frozen=True)
class Column:
    heading: str
    cell: Callable[[AuditedRow, Model], Cell]
    is_number: bool = False
    filter_by: Callable[[AuditedRow], str] | None = None
    """With this the column gets a menu above the table, which keeps the rows that have the chosen value."""

    def choices(self, rows: Sequence[AuditedRow]) -> list[str]:
        assert self.filter_by is not None
        return sorted(dict.fromkeys(map(self.filter_by, rows)), key=str.lower)


_NOT_MEASURED = Cell("not measured")


def _environment(audited: AuditedRow, model: Model) -> Cell:
    return Cell(title(audited.row), link=model.environment(audited.row.id, audited.row.kwargs).page)


def _verdict(audited: AuditedRow, model: Model) -> Cell:
    return Cell(audited.row.verdict.value, audited.row.verdict.rank, is_badge=True)


def _speed(audited: AuditedRow, model: Model) -> Cell:
    step = audited.costs.get("step_seconds")
    if step is None or not step.value:
        return _NOT_MEASURED
    speed = 1 / step.value
    return Cell(f"{speed:,.0f}" if speed >= 10 else f"{speed:.2f}", speed)


def _reset(audited: AuditedRow, model: Model) -> Cell:
    reset = audited.costs.get("reset_seconds")
    if reset is None or not reset.value:
        return _NOT_MEASURED
    return Cell(amount(reset.value, reset.unit), reset.value)


def _copy(audited: AuditedRow, model: Model) -> Cell:
    fidelities = audited.row.coverage.of("copies", Fidelities)
    return Cell(fidelities.ways.get(Way.DEEPCOPY, "not tried") if fidelities else "not tried")


def _stack(audited: AuditedRow, model: Model) -> Cell:
    name = audited.stack
    return Cell(name if len(name) <= 35 else f"{name[:27]}...")


def _source(audited: AuditedRow, model: Model) -> Cell:
    footnote = [origin.place for origin in model.origins].index(audited.origin.place) + 1
    return Cell(f"{audited.origin.label} [{footnote}]")


COLUMNS = (
    Column("Environment", _environment),
    Column("Verdict", _verdict, filter_by=lambda audited: audited.row.verdict.value),
    Column("Steps a second", _speed, is_number=True),
    Column("Reset", _reset, is_number=True),
    Column("Deep copy", _copy),
    Column("Stack", _stack, filter_by=lambda audited: audited.stack),
    Column("Source", _source, filter_by=lambda audited: audited.origin.label),
)
