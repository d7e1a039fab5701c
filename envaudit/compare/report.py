"""A comparison in words, for the terminal, its files and the site: changes only, worst first."""

import json
import math
import shlex
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from envaudit.compare.costs.words import describe_cost, reasons_for
from envaudit.compare.results import BEHAVIOUR, COST_NAMES, Behaviour, Blame, Change, Comparison, Pairing, Spot, Trend
from envaudit.core.text import counted, few, one_line
from envaudit.render.text import FEW_ROWS, section
from envaudit.runs.shards import provenance


def title(row: Pairing) -> str:
    name = f"{row.old_id} -> {row.new_id}" if row.behaviour.announced or row.is_port else row.id
    return one_line(f"{name} {json.dumps(row.kwargs)}" if row.kwargs else name)


def headline(row: Pairing) -> list[str]:
    costs = [f"{COST_NAMES[name]} {cost.verdict}" for name, cost in row.costs.items() if cost.verdict.is_change]
    words = [title(row), row.behaviour.verdict, *costs]
    if row.behaviour.announced:
        words.append("announced")
    if row.accepted:
        words.append("partly accepted" if row.fails else "accepted")
    return words


def behaviour_lines(behaviour: Behaviour) -> list[str]:
    play = f" (the play {behaviour.play})" if behaviour.play else ""
    place = "" if behaviour.seed is None else f"seed {behaviour.seed}{play}, step {behaviour.step}: "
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
    return found + [f"note: {note}" for note in behaviour.notes] + warnings(behaviour)


def lines(row: Pairing) -> list[str]:
    found = behaviour_lines(row.behaviour) + _aftermath(row, BEHAVIOUR, "")
    for name, cost in row.costs.items():
        if cost.verdict.is_change:
            found.append(describe_cost(name, cost))
        if cost.verdict is Trend.SLOWER and not row.is_port:
            found += [one_line(f"{COST_NAMES[name]}: {reason}") for reason in reasons_for(name, cost)]
        found += _aftermath(row, name, f"{COST_NAMES[name]}: ")
    return found


def _aftermath(row: Pairing, key: str, start: str) -> list[str]:
    about = {"cause": cause_of(row, key), "accepted": (row.accepted or {}).get(key)}
    return [one_line(f"{start}{word}: {text}", 2000) for word, text in about.items() if text]


def cause_of(row: Pairing, key: str) -> str:
    """Of the behaviour or of a cost. Empty if none was sought."""
    return " and ".join(map(describe_blame, (row.causes or {}).get(key, ())))


def describe_blame(blame: Blame, with_release: bool = True) -> str:
    if blame.package is None:
        return f"not found, as {blame.detail.rstrip('.')}"
    if blame.detail:
        return blame.detail
    if blame.old is None or blame.new is None:
        return f"adding {blame.package} {blame.new}" if blame.new else f"removing {blame.package} {blame.old}"
    words = f"{blame.package} {blame.old} -> {blame.new}"
    return f"{words} (first in {blame.release})" if blame.release and with_release else words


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


def sides(comparison: Comparison) -> list[str]:
    found = []
    for word in ("old", "new"):
        side = comparison.meta[word]
        found.append(one_line(f"{word.upper()}: {side['name']}{_commit_words(side)}", 110))
        found += [one_line(f"In {word.upper()}, {note}") for note in side.get("notes", ())]
    return found


def _commit_words(side: Mapping[str, Any]) -> str:
    commit = side.get("commit", "")
    words = [commit[:10] if commit[:7] not in side["name"] else "", side.get("date")]
    return f" ({', '.join(filter(None, words))})" if any(words) else ""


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
        if comparison.open_costs:
            words += f". Of the inconclusive, {_bounds(comparison)}"
        found.append(f"{counted(trends.total(), 'cost')}: {words}")
    return found


def _bounds(comparison: Comparison) -> str:
    highs = [cost.high or 0 for row in comparison.rows for cost in row.costs.values() if cost.is_open]
    others = [high for high in highs if high > 1 + comparison.least_percent / 100]
    words = [f"{len(highs) - len(others)} did not grow"] if len(others) < len(highs) else []
    if others:
        words.append(f"{len(others)} grew by at most {math.ceil(100 * (max(others) - 1))}%")
    return " and ".join(words)


def scope(comparison: Comparison) -> str:
    terms, steps = comparison.meta["protocol"], sum(row.behaviour.steps for row in comparison.rows)
    source = f"from the policy {terms['policy']}" if terms["policy"] else "with the same actions"
    sentences = [f"{counted(steps, 'step')} compared, {source}."]
    if terms["costs"]:
        sentences.append(f"Costs within {terms['least_effect_percent']:g}% are the same.")
        sentences += _counting(comparison)
    if terms["ignored"]:
        sentences.append(f"Ignored: {', '.join(terms['ignored'])}.")
    if terms["tolerance"]:
        sentences.append(f"Numbers within a tolerance of {terms['tolerance']:g} count as equal.")
    sentences += provenance(comparison.meta, sum(bool(row.reused) for row in comparison.rows))
    return one_line(" ".join(sentences), 2000)


def _counting(comparison: Comparison) -> list[str]:
    every = [cost.instructions for row in comparison.rows for cost in row.costs.values() if cost.instructions]
    counters = dict.fromkeys(found.counter.partition(" (")[0] for found in every if found.counter)
    sentences = [f"Instructions were counted ({name})." for name in counters]
    for reason, number in Counter(found.reason for found in every if found.ratio is None).most_common(3):
        sentences.append(f"{counted(number, 'cost')} had no count, as {reason}.")
    return sentences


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
    if not slower or slower[0].is_port:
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
            if cost.ratio is not None and (not is_brief or cost.unjudged or (cost.remeasured and cost.reason)):
                found.append(f"{title(row)}: {describe_cost(name, cost, comparison.least_percent)}")
            elif cost.reason:
                reasons[cost.reason.partition(":")[0]] += 1
    return found + [f"{count} inconclusive: {reason}" for reason, count in reasons.most_common()]
