"""Plain text for a terminal: sections, tables and numbers."""

from envaudit.core.text import one_line

_MOST_LISTED = 12
FEW_ROWS = 5
"""Up to this many environments get their notes, coverage and costs shown; those of more are for the files."""


def aligned(rows: list[list[str]]) -> list[str]:
    """A table for a terminal: the first column to the left, the others to the right."""
    rows = [list(map(one_line, row)) for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in rows]


def section(heading: str, lines: list[str]) -> str:
    more = [f"and {len(lines) - _MOST_LISTED} more in the JSON file"] if len(lines) > _MOST_LISTED else []
    return "\n  ".join([f"{heading}:", *lines[:_MOST_LISTED], *more]) if lines else ""


def number(value: float | None) -> str:
    if value is None:
        return "not finite"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"
