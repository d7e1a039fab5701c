"""What a command is asked to do: its flags, over its own table of the config file, over the keys at the top.

The config file is `envaudit.toml`, or the table `[tool.envaudit]` of `pyproject.toml`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envaudit.cli.output import printable, say, show, show_json
from envaudit.commands import COMMANDS, GROUPS, Command, CommandOptions
from envaudit.core.errors import UsageError
from envaudit.core.judgement import Judgement
from envaudit.core.target import matches
from envaudit.core.text import one_line, suggestion
from envaudit.runs.declaring import Option
from envaudit.stacks.textfile import parse_toml, read_text

_SPELLINGS = {"target": "targets", "stacks": "stack", "paths": "path", "waiver": "waivers"}
CHOOSE_TARGETS, CHOOSE_STACKS = {"targets", "suite"}, {"stack", "venvs"}
_ALTERNATIVES = (CHOOSE_TARGETS, CHOOSE_STACKS, {"episodes", "steps"})


@dataclass(frozen=True)
class Config:
    file: str = ""
    top: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By the name of the command whose own they are."""


def load_config(folder: Path) -> Config:
    """The whole file is checked, whichever command runs."""
    file, data = _find(folder)
    try:
        top, tables = _split(data, "")
        own = {name: _checked_table(table, COMMANDS[name].keys, name) for name, table in tables.items()}
        return Config(file, _checked_table(top, _all_keys(), "") if top else {}, own)
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from error


def checked(key: str, value: Any) -> Any:
    """The value of a key, as if it stood at the top of a config file."""
    (result,) = _checked_table({key: value}, _all_keys(), "").values()
    return result


def heading(command: str) -> str:
    return f"[{command.replace(' ', '.')}]"


def _find(folder: Path) -> tuple[str, dict[str, Any]]:
    for name in ("envaudit.toml", "pyproject.toml"):
        if not (folder / name).is_file():
            continue
        text = read_text(folder / name)
        if name == "pyproject.toml" and "envaudit" not in text:
            break
        data = parse_toml(text, name)
        tool = data.get("tool")
        if isinstance(tool, dict) and "envaudit" in tool and (name == "pyproject.toml" or len(data) == 1):
            data = tool["envaudit"]
        elif name == "pyproject.toml":
            data = {}
        if not isinstance(data, dict):
            raise UsageError(f"{name}: tool.envaudit must be a table")
        return name, data
    return "", {}


def _split(data: Mapping[str, Any], group: str) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The plain keys, and the table of each command. `train`, `record` and `data` can be either."""
    keys: dict[str, Any] = {}
    tables: dict[str, dict[str, Any]] = {}
    for key, value in data.items():
        name = f"{group} {key.lower().replace('_', '-')}".strip()
        if isinstance(value, dict) and name in COMMANDS:
            found = {name: value}
        elif isinstance(value, dict) and name in GROUPS:
            found = _split(value, name)[1]
        elif group:
            known = [heading(command) for command in COMMANDS if command.startswith(f"{group} ")]
            raise UsageError(f"[{group}] holds {one_line(key, 60)!r}, and can hold only the tables {', '.join(known)}")
        else:
            keys[key], found = value, {}
        if twice := found.keys() & tables.keys():
            raise UsageError(f"{heading(min(twice))} is there twice")
        tables.update(found)
    return keys, tables


def _all_keys() -> dict[str, Option]:
    """`policy` is the name of one option, and the flag of another."""
    known = [(key, option) for command in COMMANDS.values() for key, option in command.keys.items()]
    return {**dict(known), **{key: option for key, option in known if key == option.name}}


def _checked_table(table: Mapping[str, Any], known: Mapping[str, Option], command: str) -> dict[str, Any]:
    values = {}
    where = f" in {heading(command)}" if command else ""
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        key = _SPELLINGS.get(key, key)
        if key not in known:
            raise UsageError(_why_not(key, known, command))
        if known[key].name in values:
            raise UsageError(f"{written} is set twice{where}")
        values[known[key].name] = known[key].checked(value)
    return values


def _why_not(key: str, known: Mapping[str, Option], command: str) -> str:
    if key == "shard":
        return "with the key shard, each run would check only a part; give it as --shard"
    commands = [COMMANDS[command]] if command else COMMANDS.values()
    if any(key in option.keys for taker in commands for option in taker.options.values()):
        return f"{key} is for one call; give it on the command line"
    if command:
        return f"`envaudit {command}` has no option {one_line(key, 60)!r}.{suggestion(key, known)}"
    return f"unknown key {one_line(key, 60)!r}.{suggestion(key, [*known, *COMMANDS])}"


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
        condition = FROM_TOP.get(command.name, {}).get(key)
        if key == "out" and command.name != "audit":  # two commands would each refuse the other's folder
            condition = _never
        if condition is None or condition(config.top[key], own, config.top):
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
        any(matches(name, pattern) for pattern in top["targets"]) for name in own.get("targets", ())
    )


def _one_for_its_targets(value: Any, own: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
    return _if_one(value, own, top) and _for_its_targets(value, own, top)


def _names_a_grid(value: Any, own: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
    """Any other is a label for the backends."""
    from envaudit.recorder.options import PRESETS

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
