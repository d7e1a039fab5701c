"""Keeps the files that are derived from a run current in its folder."""

from pathlib import Path
from xml.etree import ElementTree

from envaudit.audit import wording
from envaudit.audit.results import Run
from envaudit.audit.rows import Row
from envaudit.audit.runner import Listener
from envaudit.audit.table import Table
from envaudit.render.junit import junit_text
from envaudit.render.markdown import escaped, fenced
from envaudit.runs.folder.claim import claim
from envaudit.runs.folder.kinds import AUDIT_FILES, CSV, JUNIT, MARKDOWN, Kind

_REPORTS = Kind(AUDIT_FILES.command)


class ReportFiles(Listener):
    def __init__(self) -> None:
        self._table = Table()

    def stored(self, row: Row) -> None:
        self._table.put(row)

    def saved(self, run: Run) -> None:
        with claim(run.folder, _REPORTS) as held:
            held.write(CSV, self._table.lines())
            held.remove(JUNIT, MARKDOWN)  # an earlier run's must not pass for those of an unfinished one

    def finished(self, run: Run) -> None:
        with claim(run.folder, _REPORTS) as held:
            held.write(CSV, self._table.lines())
            held.write(JUNIT, junit_of(run))
            held.write(MARKDOWN, markdown_of(run))


def markdown_of(run: Run) -> str:
    blocks = [f"## envaudit: {run.judgement.value}", escaped(f"{wording.totals(run)}. {wording.scope(run)}")]
    for row in run.with_findings:
        blocks += [f"### {escaped(', '.join(wording.headline(row)))}", fenced(wording.finding_lines(row, Path()))]
    for heading, items in (("Could not judge", run.obstacles), ("Stale waivers", run.meta["stale_waivers"])):
        if items:
            blocks += [f"### {heading}", "\n".join(f"- {escaped(item)}" for item in items)]
    table = ["| Environment | Verdict | Upstream check | Coverage | Notes |", "|---|---|---|---|---|"]
    for row in run.rows:
        notes = "; ".join([*filter(None, [row.not_run]), *(note.detail for note in row.notes)])
        cells = (wording.title(row), row.verdict.value, row.check.status, wording.describe_coverage(row), notes)
        table.append(f"| {' | '.join(map(escaped, cells))} |")
    blocks += ["<details><summary>All environments</summary>", "\n".join(table), "</details>"]
    return "\n\n".join(blocks) + "\n"


def junit_of(run: Run) -> str:
    return junit_text(list(map(_case, run.rows)), run.meta["started"], run.obstacles)


def _case(row: Row) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname=f"envaudit.{row.stack}", name=wording.title(row))
    details = "\n".join(wording.finding_lines(row, Path()))
    if row.fails:
        finding = next(finding for finding in row.findings if finding.waived is None)
        message = f"{finding.kind.value}: {finding.detail}"
        ElementTree.SubElement(case, "failure", type=finding.kind.value, message=message).text = details
    elif row.findings:
        ElementTree.SubElement(
            case, "skipped", message=f"{row.verdict.value}, waived: {row.findings[0].waived}"
        ).text = details
    elif row.not_run:
        ElementTree.SubElement(case, "error" if row.unjudged else "skipped", message=row.not_run)
    if said := "\n".join(filter(None, [wording.describe_coverage(row), *(note.detail for note in row.notes)])):
        ElementTree.SubElement(case, "system-out").text = said
    return case
