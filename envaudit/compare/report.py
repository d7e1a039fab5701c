"""A comparison in words, for the terminal, `summary.md`, `junit.xml` and the site: changes only, worst first."""

import json
import shlex
from collections import Counter
from collections.abc import Callable
from xml.etree import ElementTree

from envaudit.compare.results import Behaviour, Change, Comparison, Cost, Pairing, Spot, Trend
from envaudit.core.text import counted, few, one_line
from envaudit.render.text import FEW_ROWS, escaped, fenced, junit_text, section
from envaudit.runs.claim import claim
from envaudit.runs.folder import COMPARISON_FILES, JUNIT, MARKDOWN
from envaudit.runs.shards import provenance

COST_NAMES = {
    "step_seconds": "step",
    "reset_seconds": "reset",
    "make_seconds": "make",
    "memory_growth_bytes": "memory growth",
}


def title(row: Pairing) -> str:
    name = f"{row.old_id} -> {row.new_id}" if row.behaviour.announced else row.id
    return one_line(f"{name} {json.dumps(row.kwargs)}" if row.kwargs else name)


def headline(row: Pairing) -> list[str]:
    costs = [f"{COST_NAMES[name]} {cost.verdict}" for name, cost in row.costs.items() if cost.verdict.is_change]
    words = [title(row), row.behaviour.verdict, *costs]
    return [*words, "announced"] if row.behaviour.announced else words


def lines(row: Pairing) -> list[str]:
    behaviour = row.behaviour
    place = "" if behaviour.seed is None else f"seed {behaviour.seed}, step {behaviour.step}: "
    found = [place + behaviour.detail] if behaviour.detail else []
    first, largest = behaviour.first, behaviour.largest
    if first is not None and (first.step, first.field) != (behaviour.step, behaviour.field):
        found.append(f"first gap: {_spot(first)}")
    if largest is not None:
        found.append(f"largest gap: {_spot(largest)}")
    if behaviour.others and behaviour.verdict is Change.CHANGED:
        found.append("also differs: " + ", ".join(f"{spot.field} from step {spot.step}" for spot in behaviour.others))
    found += [text for text in behaviour.declared if text != behaviour.detail]
    if behaviour.became_constant:
        found.append(f"became constant: {few(behaviour.became_constant)}")
    found += [f"note: {note}" for note in behaviour.notes] + warnings(behaviour)
    return found + [describe_cost(name, cost) for name, cost in row.costs.items() if cost.verdict.is_change]


def warnings(behaviour: Behaviour) -> list[str]:
    """What the plays did not reach."""
    found = []
    if behaviour.constant:
        found.append(f"never varied: {few(behaviour.constant)}")
    if unmoved := [field for field in behaviour.unmoved if field not in behaviour.constant]:
        found.append(f"the actions never moved {few(unmoved)}")
    if behaviour.episodes_ended == 0:
        found.append("no episode ended")
    return [f"warning: {'; '.join(found)}; a --policy may reach more"] if found else []


def _spot(spot: Spot) -> str:
    size = f"{spot.old} against {spot.new}" if spot.gap is None else f"{spot.gap:.3g}"
    return f"{size} in {spot.field}, at seed {spot.seed}, step {spot.step}"


def describe_cost(name: str, cost: Cost) -> str:
    words = f"{COST_NAMES[name]}: {cost.verdict}"
    if cost.ratio is not None and cost.old and cost.new:
        # Not NEW's median too: where the machine's speed moves, the ratio of the two medians is not that of the pairs.
        before = amount(cost.old.value or 0, cost.old.unit)
        words += f", {cost.ratio:.2f} times ({cost.low:.3g} to {cost.high:.3g}) OLD's {before}"
    return f"{words}; {cost.reason}" if cost.reason else words


def amount(value: float, unit: str) -> str:
    steps = {"s": ((1, "s"), (1e-3, "ms"), (1e-6, "µs")), "B": ((2**30, "GB"), (2**20, "MB"), (2**10, "kB"))}
    size, word = next((step for step in steps.get(unit, ()) if value >= step[0]), steps.get(unit, ((1, unit),))[-1])
    return f"{value / size:,.0f} {word}" if value >= 100 * size else f"{value / size:.3g} {word}"


def sides(comparison: Comparison) -> list[str]:
    found = []
    for word in ("old", "new"):
        side = comparison.meta[word]
        commit = f" ({side['commit'][:10]})" if "commit" in side and side["commit"][:7] not in side["name"] else ""
        found.append(one_line(f"{word.upper()}: {side['name']}{commit}", 110))
        found += [one_line(f"In {word.upper()}, {note}") for note in side.get("notes", ())]
    return found


def package_lines(comparison: Comparison) -> list[str]:
    """Packages that moved come before those that only came or went."""
    changes = sorted(comparison.meta["packages"].items(), key=lambda change: None in change[1])
    return [one_line(f"{name} {old or 'absent'} -> {new or 'absent'}") for name, (old, new) in changes]


def totals(comparison: Comparison) -> list[str]:
    rows = comparison.rows
    verdicts = Counter(row.behaviour.verdict for row in rows)
    announced = sum(row.behaviour.announced for row in rows)
    words = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in Change if verdicts[verdict])
    if announced:
        words += f" ({announced} announced)"
    found = [f"{counted(len(rows), 'environment')}: {words}"]
    trends = Counter(cost.verdict for row in rows for cost in row.costs.values() if cost.ratio is not None)
    if trends:
        words = ", ".join(f"{trends[trend]} {trend}" for trend in Trend if trends[trend])
        found.append(f"{counted(trends.total(), 'cost')}: {words}")
    return found


def scope(comparison: Comparison) -> str:
    terms, steps = comparison.meta["protocol"], sum(row.behaviour.steps for row in comparison.rows)
    source = f"from the policy {terms['policy']}" if terms["policy"] else "with the same actions"
    sentences = [f"{counted(steps, 'step')} compared, {source}."]
    if terms["costs"]:
        sentences.append(f"Costs within {terms['least_effect_percent']:g}% are the same.")
    if terms["ignored"]:
        sentences.append(f"Ignored: {', '.join(terms['ignored'])}.")
    if terms["tolerance"]:
        sentences.append(f"Numbers within a tolerance of {terms['tolerance']:g} count as equal.")
    sentences += provenance(comparison.meta, sum(bool(row.reused) for row in comparison.rows))
    return one_line(" ".join(sentences), 2000)


def summarise_comparison(comparison: Comparison) -> str:
    packages = package_lines(comparison)
    differing = "\n  ".join(["Packages that differ:", *packages]) if packages else "Packages that differ: none"
    blocks = ["\n".join([*sides(comparison), differing])]
    blocks += ["\n  ".join(["  ".join(headline(row)), *lines(row)]) for row in comparison.news]
    blocks += [section("Notes", _notes(comparison)), section("Costs", _other_costs(comparison)), _pointer(comparison)]
    ending = [*totals(comparison), scope(comparison)]
    if comparison.folder:
        ending.append(f"Results: {comparison.folder}")
    return "\n\n".join(filter(None, [*blocks, "\n".join(ending)]))


def _pointer(comparison: Comparison) -> str:
    slower = [row for row in comparison.news if any(cost.verdict is Trend.SLOWER for cost in row.costs.values())]
    if not slower:
        return ""
    row, protocol = slower[0], comparison.meta["protocol"]
    words = [row.id, *(word for side in ("old", "new") for word in ("--stack", str(comparison.meta[side]["name"])))]
    for flag, key in (("--import", "imports"), ("--path", "path")):
        words += [word for value in protocol.get(key, ()) for word in (flag, value)]
    if row.kwargs:
        words += ["--kwargs", json.dumps(row.kwargs)]
    if protocol.get("policy"):
        words += ["--policy", protocol["policy"]]
    return f"To see where the time went: envaudit profile {shlex.join(words)}"


def _notes(comparison: Comparison) -> list[str]:
    quiet = [row for row in comparison.rows if not row.is_news]
    if len(comparison.rows) <= FEW_ROWS:
        return [f"{title(row)}: {line.removeprefix('note: ')}" for row in quiet for line in lines(row)]
    kinds: dict[str, Callable[[Behaviour], object]] = {
        "the reward never varied": lambda behaviour: "reward" in behaviour.constant,
        "the actions never moved part of the observation": lambda behaviour: behaviour.unmoved,
        "no episode ended": lambda behaviour: behaviour.episodes_ended == 0,
        "info that does not replay was left out": lambda behaviour: behaviour.left_out,
    }
    notes = []
    for words, holds in kinds.items():
        if names := [title(row) for row in quiet if holds(row.behaviour)]:
            notes.append(f"{words} in {counted(len(names), 'unchanged environment')}: {few(names)}")
    return notes


def _other_costs(comparison: Comparison) -> list[str]:
    """Of a few environments, all that did not change. Of many, why some have no verdict."""
    if not comparison.meta["protocol"]["costs"]:
        return []
    is_brief = len(comparison.rows) > FEW_ROWS or comparison.meta["source"] == "runs"
    found, reasons = [], Counter[str]()
    for row in comparison.rows:
        for name, cost in row.costs.items():
            if cost.verdict.is_change:
                continue
            if cost.ratio is not None and (not is_brief or (cost.remeasured and cost.reason)):
                found.append(f"{title(row)}: {describe_cost(name, cost)}")
            elif cost.reason:
                reasons[cost.reason.partition(":")[0]] += 1
    return found + [f"{count} inconclusive: {reason}" for reason, count in reasons.most_common()]


def write_reports(comparison: Comparison) -> None:
    if comparison.folder is not None:
        cases = list(map(_case, comparison.rows))
        with claim(comparison.folder, COMPARISON_FILES) as held:
            held.write(MARKDOWN, _markdown(comparison))
            held.write(JUNIT, junit_text(cases, comparison.meta["started"], comparison.obstacles))


def _markdown(comparison: Comparison) -> str:
    outcome = comparison.judgement.value
    facts = [*sides(comparison), *totals(comparison), scope(comparison)]
    blocks = [f"## envaudit compare: {outcome}", "\n".join(f"- {escaped(line)}" for line in facts)]
    lists = {"Packages that differ": package_lines(comparison), "Could not judge": comparison.obstacles}
    for heading, items in lists.items():
        if items:
            blocks += [f"### {heading}", "\n".join(f"- {escaped(item)}" for item in items)]
    for row in comparison.news:
        blocks.append(f"### {escaped(', '.join(headline(row)))}")
        if details := lines(row):
            blocks.append(fenced(details))
    table = [f"| Environment | Behaviour | {' | '.join(COST_NAMES.values())} | Warnings |", "|---" * 7 + "|"]
    for row in comparison.rows:
        costs = (row.costs.get(name) for name in COST_NAMES)
        words = [f"{cost.verdict} ({cost.ratio:.2f})" if cost and cost.ratio else "not measured" for cost in costs]
        cells = [title(row), row.behaviour.verdict, *words, "".join(warnings(row.behaviour))]
        table.append(f"| {' | '.join(map(escaped, cells))} |")
    return "\n\n".join([*blocks, "<details><summary>All environments</summary>", "\n".join(table), "</details>"]) + "\n"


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
