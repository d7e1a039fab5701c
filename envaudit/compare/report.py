"""A comparison for the terminal, and as `summary.md` and `junit.xml`: changes only, worst first."""

import json
import shlex
from collections import Counter
from collections.abc import Callable
from xml.etree import ElementTree

from envaudit.compare import wording as changes
from envaudit.compare.results import Behaviour, Change, Comparison, Pairing, Trend
from envaudit.core.text import counted, few
from envaudit.render.text import FEW_ROWS, escaped, fenced, junit_text, section
from envaudit.runs.claim import claim
from envaudit.runs.folder import COMPARISON_FILES, JUNIT, MARKDOWN

_REPEATED = (("--import", "imports"), ("--path", "path"))


def summarise_comparison(comparison: Comparison) -> str:
    packages = changes.package_lines(comparison)
    differing = "\n  ".join(["Packages that differ:", *packages]) if packages else "Packages that differ: none"
    blocks = ["\n".join([*changes.sides(comparison), differing])]
    blocks += ["\n  ".join(["  ".join(changes.headline(row)), *changes.lines(row)]) for row in comparison.news]
    blocks += [section("Notes", _notes(comparison)), section("Costs", _other_costs(comparison)), _pointer(comparison)]
    ending = [*changes.totals(comparison), changes.scope(comparison)]
    if comparison.folder:
        ending.append(f"Results: {comparison.folder}")
    return "\n\n".join(filter(None, [*blocks, "\n".join(ending)]))


def _pointer(comparison: Comparison) -> str:
    slower = [row for row in comparison.news if any(cost.verdict is Trend.SLOWER for cost in row.costs.values())]
    if not slower:
        return ""
    row, protocol = slower[0], comparison.meta["protocol"]
    words = [row.id, *(word for side in ("old", "new") for word in ("--stack", str(comparison.meta[side]["name"])))]
    words += [word for flag, key in _REPEATED for value in protocol.get(key, ()) for word in (flag, value)]
    if row.kwargs:
        words += ["--kwargs", json.dumps(row.kwargs)]
    if protocol.get("policy"):
        words += ["--policy", protocol["policy"]]
    return f"To see where the time went: envaudit profile {shlex.join(words)}"


def _notes(comparison: Comparison) -> list[str]:
    quiet = [row for row in comparison.rows if not row.is_news]
    if len(comparison.rows) <= FEW_ROWS:
        return [f"{changes.title(row)}: {line.removeprefix('note: ')}" for row in quiet for line in changes.lines(row)]
    kinds: dict[str, Callable[[Behaviour], object]] = {
        "the reward never varied": lambda behaviour: "reward" in behaviour.constant,
        "the actions never moved part of the observation": lambda behaviour: behaviour.unmoved,
        "no episode ended": lambda behaviour: behaviour.episodes_ended == 0,
        "info that does not replay was left out": lambda behaviour: behaviour.left_out,
    }
    notes = []
    for words, holds in kinds.items():
        if names := [changes.title(row) for row in quiet if holds(row.behaviour)]:
            notes.append(f"{words} in {counted(len(names), 'unchanged environment')}: {few(names)}")
    return notes


def _other_costs(comparison: Comparison) -> list[str]:
    """Of a few environments, all that did not change. Of many, why some have no verdict."""
    if not comparison.meta["protocol"]["costs"]:
        return []
    is_brief = len(comparison.rows) > FEW_ROWS or comparison.meta["source"] == "runs"
    lines, reasons = [], Counter[str]()
    for row in comparison.rows:
        for name, cost in row.costs.items():
            if cost.verdict.is_change:
                continue
            if cost.ratio is not None and (not is_brief or (cost.remeasured and cost.reason)):
                lines.append(f"{changes.title(row)}: {changes.describe_cost(name, cost)}")
            elif cost.reason:
                reasons[cost.reason.partition(":")[0]] += 1
    return lines + [f"{count} inconclusive: {reason}" for reason, count in reasons.most_common()]


def write_reports(comparison: Comparison) -> None:
    if comparison.folder is not None:
        cases = list(map(_case, comparison.rows))
        with claim(comparison.folder, COMPARISON_FILES) as held:
            held.write(MARKDOWN, _markdown(comparison))
            held.write(JUNIT, junit_text(cases, comparison.meta["started"], comparison.obstacles))


def _markdown(comparison: Comparison) -> str:
    outcome = comparison.judgement.value
    facts = [*changes.sides(comparison), *changes.totals(comparison), changes.scope(comparison)]
    blocks = [f"## envaudit compare: {outcome}", "\n".join(f"- {escaped(line)}" for line in facts)]
    for heading, items in (
        ("Packages that differ", changes.package_lines(comparison)),
        ("Could not judge", comparison.obstacles),
    ):
        if items:
            blocks += [f"### {heading}", "\n".join(f"- {escaped(item)}" for item in items)]
    for row in comparison.news:
        blocks.append(f"### {escaped(', '.join(changes.headline(row)))}")
        if lines := changes.lines(row):
            blocks.append(fenced(lines))
    table = [f"| Environment | Behaviour | {' | '.join(changes.COST_NAMES.values())} | Warnings |", "|---" * 7 + "|"]
    for row in comparison.rows:
        costs = (row.costs.get(name) for name in changes.COST_NAMES)
        words = [f"{cost.verdict} ({cost.ratio:.2f})" if cost and cost.ratio else "not measured" for cost in costs]
        cells = [changes.title(row), row.behaviour.verdict, *words, "".join(changes.warnings(row.behaviour))]
        table.append(f"| {' | '.join(map(escaped, cells))} |")
    return "\n\n".join([*blocks, "<details><summary>All environments</summary>", "\n".join(table), "</details>"]) + "\n"


def _case(row: Pairing) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname="envaudit.compare", name=changes.title(row))
    message, details = ", ".join(changes.headline(row)[1:]), "\n".join(changes.lines(row))
    if row.fails:
        ElementTree.SubElement(case, "failure", type=row.behaviour.verdict, message=message).text = details
    elif row.behaviour.verdict is Change.INCONCLUSIVE:
        ElementTree.SubElement(case, "error" if row.behaviour.unjudged else "skipped", message=row.behaviour.detail)
    elif details:
        ElementTree.SubElement(case, "system-out").text = f"{message}\n{details}"
    return case
