"""A data set's contents, and a policy's estimated value, as a person reads them."""

from typing import Any

from envaudit.core.text import counted, one_line
from envaudit.offline.batches.estimators import WEIGHTED_METHODS
from envaudit.offline.batches.reader import Problem
from envaudit.render.text import number, section

_MOST_PROBLEMS = 8
_NAMES = {"behaviour": "the data's own policy", "return": "undiscounted return"}
FEW_EFFECTIVE_EPISODES = 10


def summarise_contents(found: dict[str, Any]) -> str:
    returns, about = found["returns"], found["about"]
    lines = [
        f"{counted(found['steps'], 'step')} in {counted(found['episodes'], 'episode')} "
        f"({found['unfinished_episodes']:,} unfinished or with gaps, {found['seeded_episodes']:,} with a seed); "
        f"{counted(found['lines'], 'line')} in {counted(found['files'], 'file')}",
        f"reward sum: {number(found['reward_sum'])}",
        f"return: {returns.get('missing') or ', '.join(f'{name} {number(value)}' for name, value in returns.items())}",
        *(
            [f"made from {about['target']}" + (f" in {about['stack']['name']}" if "stack" in about else "")]
            if "target" in about
            else []
        ),
    ]
    agents = [
        f"{name}: {counted(each['steps'], 'step')}, {counted(each['episodes'], 'episode')}, "
        f"reward {number(each['reward_sum'])}"
        for name, each in found["agents"].items()
    ]
    columns = ", ".join(f"{name} {form}" for name, form in found["columns"].items())
    blocks = [
        "\n".join(map(one_line, lines)),
        section("Agents", list(map(one_line, agents))),
        f"Columns: {one_line(columns, 2000)}",
    ]
    return "\n\n".join(filter(None, [*blocks, damage(found)]))


def damage(found: dict[str, Any]) -> str:
    counts = (
        f"{counted(found['skipped_lines'], 'line')} and {counted(found.get('skipped_columns', 0), 'column')} skipped"
    )
    blocks = [section(f"Damage, {counts}", [str(Problem(**problem)) for problem in found["problems"][:_MOST_PROBLEMS]])]
    if split := found.get("split_episodes"):
        blocks.append(f"Steps are missing in {counted(split, 'episode')}, which had to be split at each gap.")
    return "\n\n".join(filter(None, blocks))


def summarise_estimates(found: dict[str, Any]) -> str:
    lines, notes = [], list(found["notes"])
    for name, each in sorted(found["estimates"].items(), key=lambda item: item[0] == "return"):
        if "missing" in each:
            lines.append(f"{_NAMES.get(name, name)}: absent, as {each['missing']}")
            continue
        if each["value"] is None and name in WEIGHTED_METHODS:
            lines.append(f"{name}: no value, from {counted(each['episodes'], 'episode')}")
            if not notes:
                notes.append("the weights are all 0, or too large for a number")
            continue
        interval = "" if each["low"] is None else f" ({number(each['low'])} to {number(each['high'])})"
        effective = f", effectively {each['effective_episodes'] or 0:.1f}" * (name in WEIGHTED_METHODS)
        lines.append(
            f"{_NAMES.get(name, name)}: {number(each['value'])}{interval}, "
            f"{counted(each['episodes'], 'episode')}{effective}"
        )
        if effective and (each["effective_episodes"] or 0) < FEW_EFFECTIVE_EPISODES:
            notes.append(
                "the policy is far from the data's, or the episodes are few: trust neither estimate nor interval"
            )
    heading = f"Value at a discount of {found['gamma']:g}, with its 95% interval"
    return "\n\n".join(filter(None, [section(heading, lines), section("Notes", list(dict.fromkeys(notes)))]))
