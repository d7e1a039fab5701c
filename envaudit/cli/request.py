"""What a command is asked to do: its flags, over its own table of the config file, over the keys at the top."""

import fnmatch
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envaudit.cli.config import Config, heading
from envaudit.cli.output import printable, say, show, show_json
from envaudit.commands import Command, CommandOptions
from envaudit.core.judgement import Judgement

CHOOSE_TARGETS, CHOOSE_STACKS = {"targets", "suite"}, {"stack", "venvs"}
_ALTERNATIVES = (CHOOSE_TARGETS, CHOOSE_STACKS, {"episodes", "steps"})


@dataclass(frozen=True)
class Request:
    given: dict[str, Any]
    """By the command line alone."""
    values: dict[str, Any]

    @property
    def own(self) -> CommandOptions:
        return CommandOptions.from_json(self.values)

    @property
    def out(self) -> Path | None:
        return printable(Path(self.own.out).expanduser()) if self.own.out is not None else None

    def report(self, as_json: str | Mapping[str, Any], summary: str) -> None:
        if self.own.json:
            show_json(as_json)
        else:
            show(summary)

    def tell(self, line: str) -> None:
        """Beside the result, and never in the way of its JSON."""
        if self.own.json:
            say(line)
        else:
            show(line)

    def exit_status(self, has_findings: bool, obstacles: Sequence[str]) -> int:
        """`--exit-zero` excuses findings, and never what could not be judged."""
        if obstacles:
            say(f"envaudit: {Judgement.UNJUDGED.value}: " + "\n".join(obstacles[:5]))
        return Judgement.of(has_findings and not self.own.exit_zero, obstacles).exit_status


def flags_of(command: Command, parameters: Mapping[str, Any]) -> dict[str, Any]:
    given = {}
    for name, option in command.options.items():
        value = parameters.get(name)
        if not (value is None or value is False or value in ([], ())):
            given[name] = option.checked(value)
    if parameters.get("target"):
        given["targets"] = [parameters["target"].strip()]
    if parameters.get("command"):
        given["command"] = list(parameters["command"])
    return given


def request_of(command: Command, given: dict[str, Any], config: Config) -> Request:
    """Says which keys the command takes, and is not given from the top of the file."""
    table = config.tables.get(command.name, {})
    own = {**table, **given}
    shared = {}
    passed_over = []
    for key, option in command.keys.items():
        if key not in config.top or option.name in shared or option.name in _replaced(own):
            continue
        if _takes_from_top(command.name, key, own, config.top):
            shared[option.name] = config.top[key] if key == option.name else option.checked(config.top[key])
        else:
            passed_over.append(key)
    if passed_over:
        keys = ", ".join(passed_over)
        say(f"{config.file}: `{command.name}` passes over {keys} at the top; it would read {heading(command.name)}")
    return Request(given, over({**shared, **not_replaced(table, given)}, given))


def over(base: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` wins, also over the other way to choose the same thing."""
    kept = not_replaced(base, given)
    if given.get("executor", base.get("executor")) != "ray":
        kept.pop("address", None)
    return {**kept, **given}


def not_replaced(base: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in base.items() if name not in _replaced(given)}


def _replaced(given: Mapping[str, Any]) -> set[str]:
    return {*given, *(name for names in _ALTERNATIVES if names & set(given) for name in names)}


Condition = Callable[[Any, Mapping[str, Any], Mapping[str, Any]], bool]
"""Takes the value of a key at the top of the config file, the options that the command has without those keys, and
all of those keys."""


def _never(value: Any, own: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
    return False


def _if_one(value: Any, own: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
    return not isinstance(value, list) or len(value) <= 1


def _without_preset(value: Any, own: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
    return "preset" not in own and not _names_a_grid(top.get("preset", ""), own, top)


def _for_its_targets(value: Any, own: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
    """What the file says of its own targets holds for no others."""
    if "targets" not in own and not _without_preset(value, own, top):
        return False
    return "targets" not in top or all(
        any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in top["targets"])
        for name in own.get("targets", ())
    )


def _one_for_its_targets(value: Any, own: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
    return _if_one(value, own, top) and _for_its_targets(value, own, top)


def _names_a_grid(value: Any, own: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
    """Any other is a label for the backends."""
    from envaudit.recorder.library.presets import PRESETS

    return value.lower() in PRESETS


def _for_batches(value: Any, own: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
    asked = {**top, **own}
    if "algorithm" in asked:
        return asked["algorithm"] in ("pg", "bc")
    return bool(asked.get("inputs") or asked.get("output"))


def _for_ppo(value: Any, own: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
    return not own.get("command") and not _for_batches(value, own, top)


_OF_ONE_TARGET = dict.fromkeys(("stack", "kwargs", "policy"), _one_for_its_targets)
FROM_TOP: dict[str, Mapping[str, Condition]] = {
    "train": {
        "timeout": _never,
        "ppo": _for_ppo,
        **dict.fromkeys(("agents", "gamma"), _for_batches),
        **dict.fromkeys(("stack", "kwargs"), _if_one),
    },
    "profile": {"kwargs": _if_one},
    "record": {
        "targets": _without_preset,
        "preset": _names_a_grid,
        "stack": _one_for_its_targets,
        **dict.fromkeys(("kwargs", "policy", "limit"), _for_its_targets),
    },
    "data collect": _OF_ONE_TARGET,
    "data replay": {"stack": _one_for_its_targets, "kwargs": _never, "episodes": _never},
    "data evaluate": {**_OF_ONE_TARGET, "kwargs": _never},
}
"""A key at the top of a config file holds for each command that takes it, unless its condition here fails."""


def _takes_from_top(command: str, key: str, own: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
    if key == "out":  # two commands would each refuse the other's folder
        return command == "audit"
    condition = FROM_TOP.get(command, {}).get(key)
    return condition is None or condition(top[key], own, top)
