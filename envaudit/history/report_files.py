"""The `summary.md` and `junit.xml` of a history's last call."""

from xml.etree import ElementTree

from envaudit.audit import report as findings
from envaudit.compare import report as changes
from envaudit.compare.report_files import bullets, cases_of, folded, news_blocks, outcome_words, table_of_all
from envaudit.history.outcome import Outcome, Step
from envaudit.history.report import heading, not_installed, remarks, totals
from envaudit.render.text import escaped, fenced, junit_text
from envaudit.runs.folder import JUNIT, MARKDOWN


def write_reports(outcome: Outcome) -> None:
    cases = [case for step in _shown(outcome) for case in _cases(step)]
    for release in outcome.installed:
        if release.same_as:
            cases.append(ElementTree.Element("testcase", classname="envaudit.history", name=release.label))
            ElementTree.SubElement(cases[-1], "system-out").text = f"It builds and uses the same as {release.same_as}."
    with outcome.history.claimed() as held:
        held.write(MARKDOWN, "\n\n".join(markdown_blocks(outcome)) + "\n")
        held.write(JUNIT, junit_text(cases, outcome.history.meta["started"], outcome.obstacles))


def _shown(outcome: Outcome) -> list[Step]:
    return [*outcome.steps, *(step for step in outcome.failing_steps if step is outcome.whole_step)]


def markdown_blocks(outcome: Outcome) -> list[str]:
    """What matters most comes first, so that the list can be cut short."""
    first, last = outcome.releases[0], outcome.releases[-1]
    words = outcome_words(outcome.judgement, [step.comparison for step in outcome.steps])
    span = f"From {first.label} ({first.date}) to {last.label} ({last.date})"
    blocks = [f"## envaudit history: {words}", bullets([span, *totals(outcome)])]
    for name, items in (("Could not judge", outcome.obstacles), ("Cannot be installed", not_installed(outcome))):
        if items:
            blocks += [f"### {name}", bullets(items)]
    for step in sorted(_shown(outcome), key=lambda step: not step.fails):
        blocks += [f"### {escaped(heading(step))}", bullets([*changes.totals(step.comparison), *remarks(step)])]
        blocks += news_blocks(step.comparison, "####")
        blocks += [fenced([findings.title(row), *_finding_lines(step, row.id)]) for row in step.faults]
    tables = [
        f"{escaped(heading(step))}: {escaped(changes.scope(step.comparison))}\n\n{table_of_all(step.comparison)}"
        for step in outcome.steps
    ]
    return [*blocks, folded("All environments", "\n\n".join(tables) or bullets(last.ids) or "None.")]


def _finding_lines(step: Step, target_id: str) -> list[str]:
    found = (finding for row in step.faults if row.id == target_id for finding in row.findings if not finding.waived)
    return [line for finding in found for line in findings.lines_of(finding)]


def _cases(step: Step) -> list[ElementTree.Element]:
    cases = cases_of(step.comparison)
    for row in step.faults:
        cases.append(ElementTree.Element("testcase", name=f"{findings.title(row)}, audit"))
        verdict = row.verdict.value
        failure = ElementTree.SubElement(cases[-1], "failure", type=verdict, message=f"newly found {verdict}")
        failure.text = "\n".join(_finding_lines(step, row.id))
    for case in cases:
        case.attrib.update(
            classname="envaudit.history", name=f"{step.old.label} -> {step.new.label}: {case.get('name')}"
        )
    return cases
