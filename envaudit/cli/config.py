"""Options that stand in `envaudit.toml`, or under `[tool.envaudit]` in `pyproject.toml`."""

import json
from pathlib import Path
from typing import Any

from envaudit.audit.waivers import Waiver
from envaudit.core.errors import UsageError
from envaudit.core.text import one_line, suggestion
from envaudit.stacks.textfile import parse_toml, read_text

_WORDS = ("phases", "methods", "evaluate")
"""Lists that may also be written with commas."""
_LISTS = (
    *("targets", "stack", "imports", "path", "ignore", "train", "backend", "whitelist", "packages"),
    *("inputs", "agents", "policies", "record", *_WORDS),
)
_SCALARS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("venvs", "runtime", "base", "suite", "out", "policy", "pin_file"), (str,)),
    **dict.fromkeys(("limit", "memory_mb", "workers", "steps"), (int,)),
    **dict.fromkeys(("framework", "thresholds", "mode", "task", "workflow", "preset", "logs"), (str,)),
    **dict.fromkeys(("reward_tag", "episode_length_tag", "success_rate_tag", "throughput_tag"), (str,)),
    **dict.fromkeys(("seeds", "seed", "total_steps", "least_window", "success_window", "iterations", "top"), (int,)),
    **dict.fromkeys(("reward_threshold", "success_threshold", "cv_limit", "std_limit"), (int, float)),
    **dict.fromkeys(("algorithm", "output"), (str,)),
    **dict.fromkeys(("batch_size", "episodes", "episode_steps"), (int,)),
    **dict.fromkeys(("gamma", "learning_rate"), (int, float)),
    **dict.fromkeys(("size", "device", "executor", "address", "shard"), (str,)),
    **dict.fromkeys(("fps", "columns", "copies", "least_steps", "best"), (int,)),
    **dict.fromkeys(("seconds", "steps_per_second", "action_penalty", "ending_penalty"), (int, float)),
    **dict.fromkeys(("realtime", "clip_rewards", "data"), (bool,)),
    **dict.fromkeys(("postprocess", "greedy", "fresh"), (bool,)),
    **dict.fromkeys(("json", "exit_zero", "check_convergence", "check_success"), (bool,)),
    **dict.fromkeys(("timeout", "tolerance", "budget", "least_effect"), (int, float)),
}
_SPELLINGS = {
    "import": "imports",
    "target": "targets",
    "stacks": "stack",
    "paths": "path",
    "waiver": "waivers",
    "input": "inputs",
}
_KINDS = {str: "a string", int: "a number", bool: "true or false"}
_SHARED = (
    *("runtime", "base", "imports", "path", "ignore", "tolerance"),
    *("timeout", "memory_mb", "workers", "json", "exit_zero"),
)
MAX_KWARGS_DEPTH = 32
CHOOSE_TARGETS, CHOOSE_STACKS = {"targets", "suite"}, {"stack", "venvs"}


def load_config(folder: Path) -> dict[str, Any]:
    path, table = _find(folder)
    config = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        name = _SPELLINGS.get(name, name)
        if name in config:
            raise UsageError(f"{path} sets {key} twice")
        if name == "shard":
            raise UsageError(f"{path} sets {key}, so that each run would check only a part; give it as --shard")
        try:
            config[name] = checked(name, value)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from error
    return config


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


def checked(name: str, value: Any) -> Any:
    """An option's value in the form that `Options` takes, from a file or from the command line."""
    if name == "kwargs":
        return [_kwargs(item) for item in (value if isinstance(value, list) else [value])]
    if name == "ppo":
        return _kwargs(value, name, """such as '{"learning_rate": 0.001}'""")
    if name == "waivers":
        tables = value if isinstance(value, list) else [value]
        if not all(isinstance(table, dict) for table in tables):
            raise UsageError("each waiver must be a table with a target and a reason, under [[waivers]]")
        for table in tables:
            Waiver.of(table)
        return tables
    if name in _LISTS:
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise UsageError(f"{name} must be a string or a list of strings")
        if name in _WORDS:
            return [word for item in items for word in item.lower().replace(",", " ").split()]
        return [item.strip() for item in items]
    if name not in _SCALARS:
        raise UsageError(f"unknown key {name!r}.{suggestion(name, [*_LISTS, *_SCALARS, 'kwargs', 'ppo', 'waivers'])}")
    if type(value) not in _SCALARS[name]:
        raise UsageError(f"{name} must be {_KINDS[_SCALARS[name][0]]}, not {one_line(repr(value), 60)}")
    return value.strip().lower() if name in ("runtime", "suite", "framework", "algorithm", "executor") else value


def _kwargs(value: Any, name: str = "kwargs", example: str = """such as '{"continuous": true}'""") -> dict[str, Any]:
    try:
        value = json.loads(value) if isinstance(value, str) else value
        json.dumps(value, allow_nan=False)
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{name} must be a JSON object, {example}: {error}") from error
    if not isinstance(value, dict):
        raise UsageError(f"{name} must be a JSON object, {example}")
    level: list[Any] = [value]
    for _ in range(MAX_KWARGS_DEPTH):
        nested = [item for item in level if isinstance(item, dict | list)]
        level = [inner for item in nested for inner in (item.values() if isinstance(item, dict) else item)]
    if level:
        raise UsageError(f"{name} are nested more than {MAX_KWARGS_DEPTH} deep")
    return value


def given_of(parameters: dict[str, Any]) -> dict[str, Any]:
    values = {name: list(value) if isinstance(value, tuple) else value for name, value in parameters.items()}
    return {name: checked(name, value) for name, value in values.items() if not (value in (None, []) or value is False)}


def over(base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The command line wins, also over the other way to choose the same thing."""
    replaced = {name for names in (CHOOSE_TARGETS, CHOOSE_STACKS) if names & set(given) for name in names}
    replaced |= set() if given.get("executor", base.get("executor")) == "ray" else {"address"}
    return {**{name: value for name, value in base.items() if name not in replaced}, **given}


def settings_of(parameters: dict[str, Any]) -> dict[str, Any]:
    """The command line over the config file of the current folder."""
    return over(load_config(Path.cwd()), given_of(parameters))


def shared_settings(parameters: dict[str, Any]) -> dict[str, Any]:
    """For a command that chooses its own targets, stack and folder: a config file's are those of its audits."""
    return over(
        {name: value for name, value in load_config(Path.cwd()).items() if name in _SHARED}, given_of(parameters)
    )
