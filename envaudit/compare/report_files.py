"""A comparison's `summary.md` and `junit.xml`, in parts that a history's are made of too."""

from collections.abc import Sequence
from xml.etree import ElementTree

from envaudit.compare.costs.words import bound, describe_cost, reasons_for
from envaudit.compare.report import cause_of, headline, lines, package_lines, scope, sides, title, totals, warnings
from envaudit.compare.results import BEHAVIOUR, COST_NAMES, Change, Comparison, Cost, Pairing, Trend
from envaudit.core.judgement import Judgement
from envaudit.core.text import counted
from envaudit.render.text import amount, escaped, fenced, junit_text
from envaudit.runs.claim import claim
from envaudit.runs.folder import COMPARISON_FILES, JUNIT, MARKDOWN


def write_reports(comparison: Comparison) -> None:
    if comparison.folder is not None:
        with claim(comparison.folder, COMPARISON_FILES) as held:
            held.write(MARKDOWN, _markdown(comparison))
            held.write(JUNIT, junit_text(cases_of(comparison), comparison.meta["started"], comparison.obstacles))


def _markdown(comparison: Comparison) -> str:
    blocks = [
        f"## envaudit compare: {outcome_words(comparison.judgement, [comparison])}",
        bullets([*sides(comparison), *totals(comparison), scope(comparison)]),
    ]
    lists = {"Packages that differ": package_lines(comparison), "Could not judge": comparison.obstacles}
    for heading, items in lists.items():
        if items:
            blocks += [f"### {heading}", bullets(items)]
    blocks += [*news_blocks(comparison, "###"), folded("All environments", table_of_all(comparison))]
    return "\n\n".join(blocks) + "\n"


def outcome_words(judgement: Judgement, comparisons: Sequence[Comparison]) -> str:
    """Never a bare "passed" over what is open or was accepted."""
    remarks = []
    if accepted := sum(len(row.accepted or ()) for comparison in comparisons for row in comparison.rows):
        remarks.append(f"{counted(accepted, 'change')} accepted")
    if left_open := sum(comparison.open_costs for comparison in comparisons):
        remarks.append(f"{counted(left_open, 'cost')} left open")
    return f"{judgement.value}, with {' and '.join(remarks)}" if remarks else judgement.value


def bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {escaped(item)}" for item in items)


def folded(heading: str, markdown: str) -> str:
    return f"<details><summary>{heading}</summary>\n\n{markdown}\n\n</details>"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head = [f"| {' | '.join(headings)} |", "|---" * len(headings) + "|"]
    return "\n".join([*head, *(f"| {' | '.join(map(escaped, cells))} |" for cells in rows)])


def news_blocks(comparison: Comparison, level: str) -> list[str]:
    """A table of what changed, and then the details of each environment under a heading of that level."""
    changes = [cells for row in comparison.news for cells in _changes(row)]
    blocks = [_table(("Environment", "What", "Before", "Change", "Cause", "Result"), changes)] if changes else []
    for row in comparison.news:
        blocks.append(f"{level} {escaped(', '.join(headline(row)))}")
        if details := lines(row):
            blocks.append(fenced(details))
    return blocks


def _changes(row: Pairing) -> list[list[str]]:
    found = {}
    if row.behaviour.verdict not in (Change.SAME, Change.INCONCLUSIVE):
        found[BEHAVIOUR] = [row.behaviour.field or BEHAVIOUR, "", row.behaviour.verdict]
    for name, cost in row.costs.items():
        if cost.verdict.is_change and cost.ratio:
            before = amount(cost.old.value, cost.old.unit) if cost.old and cost.old.value else ""
            found[name] = [COST_NAMES[name], before, f"{cost.verdict}, {cost.ratio - 1:+.0%}"]
    results = {**dict.fromkeys(row.faults, "fails"), **dict.fromkeys(row.accepted or (), "accepted")}
    return [[title(row), *cells, _cause(row, key), results.get(key, "passes")] for key, cells in found.items()]


def _cause(row: Pairing, key: str) -> str:
    """The package, or else the function that gained most."""
    cost = row.costs.get(key)
    reasons = reasons_for(key, cost) if cost and cost.verdict is Trend.SLOWER else []
    return cause_of(row, key) or "".join(reasons[:1])


def table_of_all(comparison: Comparison) -> str:
    rows = []
    for row in comparison.rows:
        costs = [_cost_cell(comparison, name, row.costs.get(name)) for name in COST_NAMES]
        rows.append([title(row), row.behaviour.verdict, *costs, "".join(warnings(row.behaviour))])
    return _table(("Environment", "Behaviour", *COST_NAMES.values(), "Warnings"), rows)


def _cost_cell(comparison: Comparison, name: str, cost: Cost | None) -> str:
    if cost is None or not cost.ratio:
        return "not measured"
    ratio = " by ".join(filter(None, [f"{cost.ratio:.2f}", cost.decided_by]))
    return f"{cost.verdict} ({bound(name, cost, comparison.least_percent) or ratio})"


def cases_of(comparison: Comparison) -> list[ElementTree.Element]:
    return [case for row in comparison.rows for case in (_case(row), *_open_cases(comparison, row))]


def _case(row: Pairing) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname="envaudit.compare", name=title(row))
    message, details = ", ".join(headline(row)[1:]), "\n".join(lines(row))
    if row.fails:
        ElementTree.SubElement(case, "failure", type=row.behaviour.verdict, message=message).text = details
    elif row.behaviour.verdict is Change.INCONCLUSIVE:
        ElementTree.SubElement(case, "error" if row.behaviour.unjudged else "skipped", message=row.behaviour.detail)
    elif details:
        ElementTree.SubElement(case, "system-out").text = f"{message}\n{details}"
    return case


def _open_cases(comparison: Comparison, row: Pairing) -> list[ElementTree.Element]:
    cases = []
    for name, cost in row.costs.items():
        if cost.is_open:
            case = ElementTree.Element(
                "testcase", classname="envaudit.compare", name=f"{title(row)}, {COST_NAMES[name]}"
            )
            tag = "error" if cost.unjudged and not row.behaviour.announced else "skipped"
            ElementTree.SubElement(case, tag, message=describe_cost(name, cost, comparison.least_percent))
            cases.append(case)
    return cases
