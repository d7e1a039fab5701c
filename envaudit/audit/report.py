"""A run as a person reads it in a terminal: findings first."""

from collections import Counter
from collections.abc import Callable

from envaudit.audit import wording
from envaudit.audit.results import Run
from envaudit.audit.rows import Row
from envaudit.audit.wording import title
from envaudit.core.text import counted, one_line
from envaudit.render.text import FEW_ROWS, section


def summarise(run: Run) -> str:
    several_stacks = len({row.stack for row in run.rows}) > 1
    unchecked = [row for row in run.rows if row.check.status in ("fail", "timeout")]
    blocks = [_findings(run, row, several_stacks) for row in run.with_findings]
    blocks += [
        section("not_run", [f"{title(row)}: {one_line(row.not_run, 150)}" for row in run.rows if row.not_run]),
        section("Stale waivers", run.meta["stale_waivers"]),
        section(
            "The upstream checker did not pass (this changes no verdict)",
            [f"{title(row)}  {row.check.status}: {one_line(row.check.detail, 150)}" for row in unchecked],
        ),
        section("Notes", _notes(run)),
        _for_few(run, "Coverage", wording.describe_coverage),
        _for_few(run, "Costs", lambda row: wording.describe_speed(row) if "perf" in row.phases else ""),
        f"{wording.totals(run)}\n{wording.scope(run)}\nResults: {run.folder}",
    ]
    return "\n\n".join(filter(None, blocks))


def _findings(run: Run, row: Row, with_stack: bool) -> str:
    heading = "  ".join(wording.headline(row))
    if with_stack:
        heading += f"  ({row.stack})"
    return "\n  ".join([heading, *wording.finding_lines(row, run.folder)])


def _notes(run: Run) -> list[str]:
    if len(run.rows) <= FEW_ROWS:
        return [f"{title(row)}: {one_line(note.detail, 200)}" for row in run.rows for note in row.notes]
    counts = Counter(note.kind for row in run.rows for note in row.notes)
    return [f"{kind}: {counted(count, 'environment')}" for kind, count in counts.most_common()]


def _for_few(run: Run, heading: str, describe: Callable[[Row], str]) -> str:
    lines = [f"{title(row)}: {describe(row)}" for row in run.rows if describe(row)]
    return section(heading, lines) if len(run.rows) <= FEW_ROWS else ""
