"""The text of reports: tables for a terminal, Markdown in which a user's text stays text, and JUnit's frame."""

import re
from xml.etree import ElementTree

from envaudit.core.text import one_line

_MOST_LISTED = 12
FEW_ROWS = 5
"""Up to this many environments get their notes, coverage and costs shown; those of more are for the files."""
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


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


def fenced(lines: list[str]) -> str:
    text = "\n".join(lines)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def escaped(text: str) -> str:
    """For Markdown: markup, HTML and mentions stay text."""
    text = re.sub(r"([\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])|^[-+]|:(?=//))", r"\\\1", one_line(text, 2000))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8203;")


def amount(value: float, unit: str) -> str:
    steps = {"s": ((1, "s"), (1e-3, "ms"), (1e-6, "µs")), "B": ((2**30, "GB"), (2**20, "MB"), (2**10, "kB"))}
    size, word = next((step for step in steps.get(unit, ()) if value >= step[0]), steps.get(unit, ((1, unit),))[-1])
    return f"{value / size:,.0f} {word}" if value >= 100 * size else f"{value / size:.3g} {word}"


def junit_text(cases: list[ElementTree.Element], started: str, obstacles: list[str]) -> str:
    """A `junit.xml`, around the test cases of any command."""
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
