"""The times of functions, and which of them are shown."""

import fnmatch
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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


def chosen(sides: Sequence[dict[str, Time]], top: int, whitelist: Sequence[str]) -> list[Function]:
    """Of one stack, those with most own time come first; of two, those that gained most."""
    sides = _with_moves(*sides) if len(sides) == 2 else sides
    labels = sorted({label for side in sides for label in side})
    functions = [Function(label, tuple(side.get(label) for side in sides)) for label in labels]
    functions.sort(key=lambda each: -(each.gain_seconds if len(sides) > 1 else (each.times[0] or Time()).own_seconds))
    if not whitelist:
        return functions[:top]

    def matches(label: str, pattern: str) -> bool:
        return label == pattern or fnmatch.fnmatchcase(label, pattern)

    unmatched = [
        pattern for pattern in dict.fromkeys(whitelist) if not any(matches(label, pattern) for label in labels)
    ]
    listed = [each for each in functions if any(matches(each.label, pattern) for pattern in whitelist)]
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
