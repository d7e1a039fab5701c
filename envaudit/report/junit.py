"""`junit.xml`: a test case for each environment."""

import re
from pathlib import Path
from xml.etree import ElementTree

from envaudit.core.results import Row
from envaudit.report import wording
from envaudit.store.run import Run

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_of(run: Run) -> str:
    return junit_text(list(map(_case, run.rows)), run.meta["started"], run.obstacles)


def junit_text(cases: list[ElementTree.Element], started: str, obstacles: list[str]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="envaudit", timestamp=started.rstrip("Z"))
    suite.extend(cases)
    if obstacles and suite.find("testcase/error") is None:
        whole = ElementTree.SubElement(suite, "testcase", classname="envaudit", name="the run")
        ElementTree.SubElement(whole, "error", message="; ".join(obstacles))
    for element in (root, suite):
        element.set("tests", str(len(suite)))
        for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(name, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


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
