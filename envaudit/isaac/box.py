"""The `summary` backend's box for a console."""

import textwrap
from collections import defaultdict
from typing import Any

from envaudit.core.publishing import publishable
from envaudit.core.text import one_line
from envaudit.isaac.benchmark import Benchmark, Phase

WIDTH = 86
_RULE = f"|{'-' * (WIDTH - 2)}|"
_GROUPS = {"Collection": "Collection", "Learning": "Learning", "Step Times": "Time", "Throughput": "FPS", "Other": ""}
"""A runtime figure goes to the first group whose word its name holds."""


def summary_box(benchmark: Benchmark) -> str:
    phases = {phase.name: phase for phase in publishable(benchmark).phases}
    sections = [["Summary Report".center(WIDTH - 4)], _facts(phases["benchmark_info"])]
    sections.append(["Phase: runtime", *_runtime(phases["runtime"])])
    for name in ("startup", "train", "audit"):
        if name in phases:
            sections.append([f"Phase: {name}", *(_line(**each) for each in _singles(phases[name]))])
    if "hardware_info" in phases:
        sections.append(["System:", *(f"  {line}" for line in _facts(phases["hardware_info"]))])
    lines = [_RULE]
    for section in sections:
        parts = (part for line in section for part in textwrap.wrap(line, WIDTH - 4, subsequent_indent="    "))
        lines += [*(f"| {part:{WIDTH - 4}} |" for part in parts), _RULE]
    return "\n".join(lines)


def _text(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float) else one_line(value)


def _facts(phase: Phase) -> list[str]:
    return [f"{name}: {_text(value)}" for name, value in phase.metadata.items()]


def _singles(phase: Phase) -> list[dict[str, Any]]:
    return [each for each in phase.measurements if each["type"] == "single"]


def _line(name: str, value: Any, unit: str, type: str = "") -> str:
    return f"  {name}: {_text(value)} {unit}".rstrip()


def _runtime(phase: Phase) -> list[str]:
    singles, groups = {each["name"]: each for each in _singles(phase)}, defaultdict(list)
    for name, each in singles.items():
        word, _, rest = name.partition(" ")
        three = [singles.get(f"{part} {rest}") for part in ("Min", "Mean", "Max")]
        group = next(title for title, mark in _GROUPS.items() if mark in name)
        if each not in three or None in three:
            groups[group].append(_line(**each))
        elif word == "Min":
            values = " / ".join(_text(part["value"]) for part in three if part)
            groups[group].append(_line(f"{rest} (min/mean/max)", values, each["unit"]))
    return [line for title in _GROUPS if title in groups for line in (f"{title}:", *groups[title])]
