"""A run as a person reads it: findings first."""

import json
from collections import Counter

from envaudit.core.results import Finding, Row, Verdict
from envaudit.core.text import counted, one_line
from envaudit.store.run import Run

_MOST_LISTED = 12


def summarise(run: Run) -> str:
    several_stacks = len({row.stack for row in run.rows}) > 1
    blocks = [describe_row(row, several_stacks) for row in run.failing]
    blocks += [
        _section("not_run", [f"{title(row)}: {one_line(row.not_run, 150)}" for row in run.rows if row.not_run]),
        _section(
            "The upstream checker did not pass (this changes no verdict)",
            [
                f"{title(row)}  {row.check.status}: {one_line(row.check.detail, 150)}"
                for row in run.rows
                if row.check.status in ("fail", "timeout")
            ],
        ),
        _section("Notes", [f"{title(row)}: {one_line(note.detail, 200)}" for row in run.rows for note in row.notes]),
        _costs(run),
        f"{_totals(run)}\nResults: {run.folder}",
    ]
    return "\n\n".join(filter(None, blocks))


def title(row: Row) -> str:
    return one_line(f"{row.id} {json.dumps(row.kwargs)}" if row.kwargs else row.id)


def describe_row(row: Row, with_stack: bool = False) -> str:
    first = row.findings[0]
    heading = [title(row), row.verdict.value]
    if first.rate:
        heading.append(f"{first.rate[0]} of {counted(first.rate[1], 'seed')}")
    if with_stack:
        heading.append(f"({row.stack})")
    lines = ["  ".join(heading)]
    for finding in row.findings:
        lines += [f"  {line}" for line in _finding_lines(finding, named=finding is not first)]
    return "\n".join(lines)


def _finding_lines(finding: Finding, named: bool) -> list[str]:
    place = "" if finding.seed is None else f"seed {finding.seed}, step {finding.step}: "
    return [f"{f'also {finding.kind.value}: ' if named else ''}{place}{finding.detail}"]


def _section(heading: str, lines: list[str]) -> str:
    more = [f"and {len(lines) - _MOST_LISTED} more in results.json"] if len(lines) > _MOST_LISTED else []
    return "\n  ".join([f"{heading}:", *lines[:_MOST_LISTED], *more]) if lines else ""


def describe_speed(row: Row) -> str:
    speed, reset = (row.measurements[name] for name in ("steps_per_second", "reset_seconds"))
    if speed.value is None or reset.value is None:
        return f"not measured ({speed.missing or reset.missing})"
    return f"{speed.value:,.{0 if speed.value >= 100 else 1}f} steps/s, reset {reset.value * 1e3:,.3f} ms"


def _costs(run: Run) -> str:
    """A few environments' costs are shown here; those of many are for the table."""
    timed = [row for row in run.rows if "perf" in row.phases]
    return _section("Costs", [f"{title(row)}: {describe_speed(row)}" for row in timed]) if len(timed) <= 5 else ""


def _totals(run: Run) -> str:
    counts, protocol = Counter(row.verdict for row in run.rows), run.meta["protocol"]
    verdicts = ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict if counts[verdict])
    if "replay" in protocol["phases"]:
        seeds = ", ".join(map(str, protocol["seeds"]))
        scope = f"A replay is {protocol['replay_steps']:,} steps for each of the seeds {seeds}."
    else:
        scope = f"Nothing was replayed: the verdicts cover only {', '.join(protocol['phases'])}."
    return f"{counted(len(run.rows), 'environment')}: {verdicts}\n{scope}"
