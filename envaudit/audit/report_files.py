"""Keeps the files that are derived from a run current in its folder: `results.csv`, JUnit XML and Markdown."""

import csv
import io
from collections.abc import Iterable
from json import dumps
from pathlib import Path
from xml.etree import ElementTree

from envaudit.audit.checks.copies import Fidelities
from envaudit.audit.report import describe_coverage, finding_lines, headline, scope, title, totals
from envaudit.audit.results import Run
from envaudit.audit.rows import Row, Verdict
from envaudit.audit.writer import Listener
from envaudit.core.measurement import INSTRUCTIONS
from envaudit.core.text import cell
from envaudit.render.text import escaped, fenced, junit_text
from envaudit.runs.claim import claim
from envaudit.runs.folder import AUDIT_FILES, CSV, JUNIT, MARKDOWN, Kind

_REPORTS = Kind(AUDIT_FILES.command)

COLUMNS = (
    *("id", "slug", "venv", "family", "package", "package_version", "licence", "observation_space", "action_space"),
    *("max_episode_steps", "check", "check_detail", "replay", "first_diverging_step", "diverged_seeds"),
    *("reset_restore", "steps_per_second", "reset_latency_ms", "status", "error"),
    *("verdict", "cause", "field", "seed", "step", "finding", "kwargs", "api", "agents", "runtime", "image_id"),
    *("step_latency_ms", "make_latency_ms", "import_ms", "peak_memory_mb", "licence_sha256"),
    *("reproducer", "waived", "notes"),
    *INSTRUCTIONS.values(),
    "copies",
)
_MEASURED = {
    "steps_per_second": ("steps_per_second", 1, 1),
    "reset_latency_ms": ("reset_seconds", 1e3, 4),
    "step_latency_ms": ("step_seconds", 1e3, 5),
    "make_latency_ms": ("make_seconds", 1e3, 3),
    "import_ms": ("import_seconds", 1e3, 1),
    "peak_memory_mb": ("peak_memory_bytes", 2**-20, 1),
    **{name: (name, 1, 0) for name in INSTRUCTIONS.values()},
}


def csv_line(row: Row) -> str:
    return _line(map(_cells(row).get, COLUMNS))


def _line(cells: Iterable[object]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerow(map(cell, cells))
    return buffer.getvalue()


def _cells(row: Row) -> dict[str, object]:
    cells: dict[str, object] = {
        **vars(row.description),
        "id": row.id,
        "slug": row.slug,
        "venv": row.stack,
        "family": row.group,
        "check": "" if row.check.status == "skipped" else row.check.status,
        "check_detail": row.check.detail,
        "replay": row.replay.status,
        "first_diverging_step": row.replay.first_diverging_step,
        "diverged_seeds": " ".join(map(str, row.replay.diverged_seeds)),
        "reset_restore": row.replay.reset_restore,
        "status": _status(row),
        "error": row.failure,
        "verdict": row.verdict.value,
        "kwargs": dumps(row.kwargs) if row.kwargs else "",
        "runtime": row.runtime,
        "image_id": row.image_id,
        "notes": " ".join(note.kind for note in row.notes),
        "copies": str(row.coverage.of("copies", Fidelities) or ""),
    }
    if row.findings:
        first = row.findings[0]
        cells.update(cause=first.cause.value, field=first.field, seed=first.seed, step=first.step, finding=first.detail)
        cells.update(reproducer=first.reproducer, waived=None if row.fails else first.waived)
    for column, (name, scale, digits) in _MEASURED.items():
        value = row.measurements[name].value if name in row.measurements else None
        cells[column] = "not measured" if value is None else round(value * scale, digits or None) or value * scale
    return cells


def _status(row: Row) -> str:
    """The verdict and the upstream check in one word."""
    verdict = row.verdict
    if verdict is Verdict.NOT_RUN:
        return "not run: needs arguments" if row.needs_arguments else f"not run: {row.not_run}"
    if verdict is Verdict.CRASHED:
        return "check_failed" if row.description.api else f"not run: make failed ({row.failure})"
    if verdict is Verdict.IDENTICAL:
        return {"fail": "check_failed", "timeout": "timeout"}.get(row.check.status, "identical")
    return str(verdict.value)


class ReportFiles(Listener):
    def __init__(self) -> None:
        self._lines: dict[str, tuple[tuple[str, ...], str]] = {}
        """The order and the line of each row, as a run is written again and again while it grows."""

    def stored(self, row: Row) -> None:
        self._lines[row.slug] = ((row.stack, row.group, row.id.lower()), csv_line(row))

    def saved(self, run: Run) -> None:
        with claim(run.folder, _REPORTS) as held:
            held.write(CSV, [_line(COLUMNS), *(line for _, line in sorted(self._lines.values()))])
            held.remove(JUNIT, MARKDOWN)  # an earlier run's must not pass for those of an unfinished one

    def finished(self, run: Run) -> None:
        with claim(run.folder, _REPORTS) as held:
            self.saved(run)
            held.write(JUNIT, junit_of(run))
            held.write(MARKDOWN, markdown_of(run))


def markdown_of(run: Run) -> str:
    blocks = [f"## envaudit: {run.judgement.value}", escaped(f"{totals(run)}. {scope(run)}")]
    for row in run.with_findings:
        blocks += [f"### {escaped(', '.join(headline(row)))}", fenced(finding_lines(row, Path()))]
    for heading, items in (("Could not judge", run.obstacles), ("Stale waivers", run.meta["stale_waivers"])):
        if items:
            blocks += [f"### {heading}", "\n".join(f"- {escaped(item)}" for item in items)]
    table = ["| Environment | Verdict | Upstream check | Coverage | Notes |", "|---|---|---|---|---|"]
    for row in run.rows:
        notes = "; ".join([*filter(None, [row.not_run]), *(note.detail for note in row.notes)])
        cells = (title(row), row.verdict.value, row.check.status, describe_coverage(row), notes)
        table.append(f"| {' | '.join(map(escaped, cells))} |")
    blocks += ["<details><summary>All environments</summary>", "\n".join(table), "</details>"]
    return "\n\n".join(blocks) + "\n"


def junit_of(run: Run) -> str:
    return junit_text(list(map(_case, run.rows)), run.meta["started"], run.obstacles)


def _case(row: Row) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname=f"envaudit.{row.stack}", name=title(row))
    details = "\n".join(finding_lines(row, Path()))
    if row.fails:
        failing = [(finding.kind.value, finding.detail) for finding in row.findings if finding.waived is None]
        kind, detail = [*failing, *((note.kind, note.detail) for note in row.notes if note.fails)][0]
        ElementTree.SubElement(case, "failure", type=kind, message=f"{kind}: {detail}").text = details
    elif row.findings:
        message = f"{row.verdict.value}, waived: {row.findings[0].waived}"
        ElementTree.SubElement(case, "skipped", message=message).text = details
    elif row.not_run:
        ElementTree.SubElement(case, "error" if row.unjudged else "skipped", message=row.not_run)
    if said := "\n".join(filter(None, [describe_coverage(row), *(note.detail for note in row.notes)])):
        ElementTree.SubElement(case, "system-out").text = said
    return case
