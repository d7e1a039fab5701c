"""Looks a task's reward threshold up in Isaac Lab's `configs.yaml`."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envaudit.core.errors import UsageError, require_one_of
from envaudit.core.text import one_line
from envaudit.stacks.textfile import read_text
from envaudit.training.logs import EXTRA

MAX_BYTES = 1 << 20
MAX_DEPTH = 32


@dataclass(frozen=True)
class Thresholds:
    name: str
    entries: dict[str, Any]

    def reward(self, workflow: str, task: str) -> tuple[float | None, str]:
        """With where it comes from, or why there is none."""
        names = (f"{workflow}:{task}", task)
        keys = [name for name in names if name in self.entries]
        # Patterns are anchored only at the start; Isaac Lab's own files rely on that.
        keys += [key for name in names for key in self.entries if not keys and self._pattern(key).match(name)]
        if not keys:
            return None, f"no key of {self.name} matches {names[0]}"
        source, entry = f"the key {keys[0]} of {self.name}", self.entries[keys[0]]
        lower = _lowered(entry).get("lower_thresholds")
        if (value := _lowered(lower).get("reward")) is None:
            return None, f"{source} has no reward under lower_thresholds"
        try:
            number = math.nan if isinstance(value, bool) else float(value)  # YAML 1.1 takes 1e3 for a string
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise UsageError(f"{source}: the reward must be a number")
        return number, source

    def _pattern(self, key: str) -> re.Pattern[str]:
        try:
            return re.compile(key)
        except (re.error, RecursionError) as error:
            raise UsageError(f"{self.name}: the key {one_line(key, 80)} is no regular expression: {error}") from error


def _lowered(table: Any) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in table.items()} if isinstance(table, dict) else {}


def load_thresholds(path: Path, mode: str) -> Thresholds:
    try:
        import yaml
    except ImportError as error:
        raise UsageError(EXTRA) from error
    text = read_text(path, MAX_BYTES)
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise UsageError(f"{path} is nested more than {MAX_DEPTH} deep")
        modes = _lowered(yaml.safe_load(text))
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{path} is not valid YAML: {one_line(error)}") from error
    if not modes:
        raise UsageError(f"{path} holds no mode, such as `full:`")
    require_one_of("mode", mode.lower(), modes)
    if not isinstance(entries := modes[mode.lower()], dict):
        raise UsageError(f"{path}: the mode {mode} holds no tasks")
    return Thresholds(f"{path.name} [{mode}]", {str(key): entry for key, entry in entries.items()})
