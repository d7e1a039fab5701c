"""What the `data` commands find, and how a person reads it. `to_json` of each record is what `--json` prints."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envaudit.core.text import counted, one_line
from envaudit.offline.batches.estimators import WEIGHTED_METHODS, Estimate
from envaudit.offline.batches.reader import Problem
from envaudit.offline.in_stack.convert import Converted
from envaudit.render.text import number, section

SCHEMA = 1
_MOST_PROBLEMS = 8
_NAMES = {"behaviour": "the data's own policy", "return": "undiscounted return"}
FEW_EFFECTIVE_EPISODES = 10
_TOO_FEW = "the policy is far from the data's, or the episodes are few: trust neither estimate nor interval"


class _Versioned:
    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"schema": SCHEMA, **fields}


@dataclass(frozen=True)
class Missing:
    missing: str
    """Why there is no figure."""


@dataclass
class Tally:
    steps: int = 0
    episodes: int = 0
    reward_sum: float | None = 0.0


@dataclass(frozen=True)
class Contents(_Versioned):
    steps: int
    episodes: int
    reward_sum: float | None
    skipped_lines: int
    skipped_columns: int
    files: int
    lines: int
    unfinished_episodes: int
    seeded_episodes: int
    ends: dict[str, int]
    returns: dict[str, float] | Missing
    policies: dict[str, Tally]
    agents: dict[str, Tally]
    columns: dict[str, str]
    problems: list[Problem]
    about: dict[str, Any]


@dataclass(frozen=True)
class Evaluation(_Versioned):
    gamma: float
    estimates: dict[str, Estimate | Missing]
    notes: list[str]


@dataclass(frozen=True)
class Conversion:
    format: str
    path: Path
    counts: Converted

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        counts = {name: value for name, value in fields.pop("counts").items() if name != "about"}
        return {"schema": SCHEMA, **fields, **counts}


def summarise_contents(found: Contents) -> str:
    if isinstance(found.returns, Missing):
        returns = found.returns.missing
    else:
        returns = ", ".join(f"{name} {number(value)}" for name, value in found.returns.items())
    lines = [
        f"{counted(found.steps, 'step')} in {counted(found.episodes, 'episode')} "
        f"({found.unfinished_episodes:,} unfinished or with gaps, {found.seeded_episodes:,} with a seed); "
        f"{counted(found.lines, 'line')} in {counted(found.files, 'file')}",
        f"reward sum: {number(found.reward_sum)}",
        f"return: {returns}",
    ]
    if "target" in found.about:
        stack = f" in {found.about['stack']['name']}" if "stack" in found.about else ""
        lines.append(f"made from {found.about['target']}{stack}")
    agents = [
        f"{name}: {counted(tally.steps, 'step')}, {counted(tally.episodes, 'episode')}, "
        f"reward {number(tally.reward_sum)}"
        for name, tally in found.agents.items()
    ]
    columns = ", ".join(f"{name} {form}" for name, form in found.columns.items())
    blocks = [
        "\n".join(map(one_line, lines)),
        section("Agents", list(map(one_line, agents))),
        f"Columns: {one_line(columns, 2000)}",
        _damage(found.problems, found.skipped_lines, found.skipped_columns),
    ]
    return "\n\n".join(filter(None, blocks))


def summarise_conversion(conversion: Conversion) -> str:
    counts = conversion.counts
    blocks = [_damage(counts.problems, counts.skipped_lines, 0)]
    if split := counts.split_episodes:
        blocks.append(f"Steps are missing in {counted(split, 'episode')}, which had to be split at each gap.")
    size = f"{counted(counts.steps, 'step')} in {counted(counts.episodes, 'episode')}"
    blocks.append(f"Wrote {size} to {conversion.path}")
    return "\n\n".join(filter(None, blocks))


def _damage(problems: Sequence[Problem], lines: int, columns: int) -> str:
    heading = f"Damage, {counted(lines, 'line')} and {counted(columns, 'column')} skipped"
    return section(heading, list(map(str, problems[:_MOST_PROBLEMS])))


def summarise_estimates(found: Evaluation) -> str:
    lines, notes = [], list(found.notes)
    for name, estimate in sorted(found.estimates.items(), key=lambda item: item[0] == "return"):
        title = _NAMES.get(name, name)
        if isinstance(estimate, Missing):
            lines.append(f"{title}: absent, as {estimate.missing}")
            continue
        episodes = counted(estimate.episodes, "episode")
        if name in WEIGHTED_METHODS:
            if estimate.value is None:
                lines.append(f"{title}: no value, from {episodes}")
                notes = notes or ["the weights are all 0, or too large for a number"]
                continue
            effective = estimate.effective_episodes or 0
            episodes += f", effectively {effective:.1f}"
            if effective < FEW_EFFECTIVE_EPISODES:
                notes.append(_TOO_FEW)
        interval = "" if estimate.low is None else f" ({number(estimate.low)} to {number(estimate.high)})"
        lines.append(f"{title}: {number(estimate.value)}{interval}, {episodes}")
    heading = f"Value at a discount of {found.gamma:g}, with its 95% interval"
    return "\n\n".join(filter(None, [section(heading, lines), section("Notes", list(dict.fromkeys(notes)))]))
