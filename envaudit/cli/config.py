"""Options that stand in `envaudit.toml`, or under `[tool.envaudit]` in `pyproject.toml`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envaudit.commands import COMMANDS, GROUPS
from envaudit.core.errors import UsageError
from envaudit.core.text import one_line, suggestion
from envaudit.runs.settings import Option
from envaudit.stacks.textfile import parse_toml, read_text

_SPELLINGS = {"target": "targets", "stacks": "stack", "paths": "path", "waiver": "waivers"}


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
