"""A profile: the times of functions, and which of them are shown."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from envaudit.compare.pairing import matches
from envaudit.core.codec import to_json
from envaudit.runs.machine import describe_machine
from envaudit.runs.session import Subject

SCHEMA = 1
STAGES = ("import", "make", "reset", "step")


@dataclass(frozen=True)
class Time:
    """For one import, make, reset or step."""

    calls: float = 0.0
    own_seconds: float = 0.0
    cumulative_seconds: float = 0.0
    outside: bool = False
    """Not of the environment's packages. Only their own calls of it count."""

    @property
    def charged_seconds(self) -> float:
        """What an outside function calls is not listed, so its whole time is its share."""
        return self.cumulative_seconds if self.outside else self.own_seconds


@dataclass(frozen=True)
class Function:
    label: str
    times: tuple[Time | None, ...]
    """For each stack; None where it did not run. With none at all, the label is a pattern that matched nothing."""

    @property
    def is_placeholder(self) -> bool:
        return not any(self.times)

    @property
    def gain_seconds(self) -> float:
        return (self.times[-1] or Time()).charged_seconds - (self.times[0] or Time()).charged_seconds

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {**fields, "placeholder": self.is_placeholder}


@dataclass(frozen=True)
class Stage:
    count: int
    """Of its calls in a round; 0 where it could not be profiled."""
    total_seconds: tuple[float, ...]
    """For each stack."""
    functions: list[Function]


@dataclass(frozen=True)
class Profile:
    sides: list[Subject]
    stages: dict[str, Stage]

    def to_json(self) -> dict[str, Any]:
        stacks = [
            {"name": side.stack.spec.name, "runtime": side.stack.runtime, "id": side.target.id} for side in self.sides
        ]
        meta = {"machine": describe_machine(), "stacks": stacks}
        return {"schema": SCHEMA, "meta": meta, "stages": to_json(self.stages)}


def chosen(sides: Sequence[dict[str, Time]], top: int, whitelist: Sequence[str]) -> list[Function]:
    """Of one stack, those with most own time come first; of two, those that gained most."""
    sides = _with_moves(*sides) if len(sides) == 2 else sides
    labels = sorted({label for side in sides for label in side})
    functions = [Function(label, tuple(side.get(label) for side in sides)) for label in labels]
    if len(sides) > 1:
        functions.sort(key=lambda function: -function.gain_seconds)
    else:
        functions.sort(key=lambda function: -(function.times[0] or Time()).own_seconds)
    if not whitelist:
        return functions[:top]
    unmatched = [
        pattern for pattern in dict.fromkeys(whitelist) if not any(matches(label, pattern) for label in labels)
    ]
    listed = [function for function in functions if any(matches(function.label, pattern) for pattern in whitelist)]
    return listed + [Function(pattern, (None,) * len(sides)) for pattern in unmatched]


def _with_moves(old: dict[str, Time], new: dict[str, Time]) -> list[dict[str, Time]]:
    """A function that only moved, within its module or its package, has its new label on both sides."""
    for key_of in (_in_module, _in_package):
        gone, come = (_grouped(side.keys() - other.keys(), key_of) for side, other in ((old, new), (new, old)))
        moves = {gone[key][0]: come[key][0] for key in gone if len(gone[key]) == len(come.get(key, ())) == 1}
        old = {moves.get(label, label): time for label, time in old.items()}
    return [old, new]


def _grouped(labels: set[str], key_of: Callable[[str, str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for label in labels:
        module, _, name = label.partition(":")
        if name and not name.startswith("<module>"):
            groups[key_of(module, name)].append(label)
    return groups


def _in_module(module: str, name: str) -> str:
    """Before Python 3.11 a label has a line number, and no class."""
    return f"{module}:{name.partition(':')[0].rpartition('.')[2]}"


def _in_package(module: str, name: str) -> str:
    return f"{module.partition('.')[0]}:{name.partition(':')[0]}"
