"""What patched code calls. The names in `__all__` are public, and need only the standard library.

`record_episode` leaves one durable JSON line for each episode, in the file that ENVAUDIT_EVIDENCE names.
`first_actions` and `first_tokens` are for a policy that predicts K actions, of which only the first k are executed.
"""

from __future__ import annotations

import fcntl
import functools
import json
import math
import operator
import os
import re
import sys
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

__all__ = ["first_actions", "first_tokens", "is_recorded", "record_episode"]

SCHEMA = 1
MARK = ".envaudit-instrument.json"
"""At the top of an instrumented worktree. It holds the commit and the hash of the diff."""
MOST_LINE_BYTES = 1 << 20
HIDDEN_VARIABLE = "ENVAUDIT_HIDDEN"
"""Set by `experiment run`: the secrets and the home path, each with what stands for it in a row."""


def record_episode(
    *,
    phase: str,
    seed: int | None,
    success: Any = None,
    episode_return: Any = None,
    actions: int | None = None,
    task: str | None = None,
    trial: int = 0,
    chunk_length: int | None = None,
    action_width: int | None = None,
    error: object = None,
    **extra: Any,
) -> None:
    """`actions` counts those that were executed. What is not known stays None: no report guesses it.

    An episode that was recorded before the run was resumed is not recorded again.
    """
    path = os.environ.get("ENVAUDIT_EVIDENCE")
    if not path:
        raise RuntimeError("set ENVAUDIT_EVIDENCE to the file for the episodes, and ENVAUDIT_ARM to the arm's name")
    if is_recorded(phase=phase, seed=seed, task=task, trial=trial):
        return
    mark = _mark(os.path.dirname(os.path.abspath(sys._getframe(1).f_code.co_filename)))
    source = {name: os.environ.get(f"ENVAUDIT_{name.upper()}") or None for name in ("run", "arm", "commit", "patch")}
    if mark:
        source.update(commit=mark["commit"], patch=mark["diff_sha256"])
    counts = {"actions": actions, "chunk_length": chunk_length, "action_width": action_width}
    names = {"phase": str(phase), **source, "task": _task(task)}
    row = row_of(names, {"trial": trial, "seed": seed, **counts}, success, episode_return, error, extra)
    hidden = json.loads(os.environ.get(HIDDEN_VARIABLE, "[]"))
    sys.audit("envaudit.episode")
    append_row(path, {**row, "error": without(hidden, row["error"]), "extra": without(hidden, row["extra"])})


def without(hidden: Sequence[Sequence[str]], value: Any) -> Any:
    """JSON data, with each of the `hidden` texts replaced by its stand-in. A short one must be a word of its own."""
    if isinstance(value, dict):
        return {key: without(hidden, item) for key, item in value.items()}
    if isinstance(value, list):
        return [without(hidden, item) for item in value]
    if not isinstance(value, str):
        return value
    for text, stand_in in hidden:
        if len(text) >= 8:
            value = value.replace(text, stand_in)
        elif len(text) >= 4:
            value = re.sub(rf"(?<![\w.]){re.escape(text)}(?!\w)", stand_in, value)
    return value


def is_recorded(*, phase: str, seed: int | None, task: str | None = None, trial: int = 0) -> bool:
    """Whether this episode was there when the run was resumed, so that it need not be played."""
    earlier = _keys(os.environ.get("ENVAUDIT_EVIDENCE", ""), int(os.environ.get("ENVAUDIT_RESUMED_AT") or 0))
    return (os.environ.get("ENVAUDIT_ARM"), phase, _task(task), _whole(trial), _whole(seed)) in earlier


def row_of(
    names: dict[str, Any], integers: dict[str, Any], success: Any, total: Any, error: object, extra: Any
) -> dict[str, Any]:
    success = _plain(success)
    total = None if total is None else float(total)
    if isinstance(error, BaseException):
        error = f"{type(error).__name__}: {error}"
    if success not in (None, False, True):  # such as NaN, which bool() would call a success
        success, error = None, error or f"success is {success!r}"
    if total is not None and not math.isfinite(total):
        total, error = None, error or f"the return is {total}"
    row = {"schema": SCHEMA, "time": datetime.now(timezone.utc).isoformat(), **names}
    row.update({name: _whole(number) for name, number in integers.items()})
    row.update({"success": None if success is None else bool(success), "return": total})
    return {**row, "error": str(error) if error else None, "extra": _plain(extra)}


def append_row(path: str, row: dict[str, Any]) -> None:
    """Returns once the line is on the disk. Threads and processes take turns by a lock on the file."""
    line = json.dumps(row, allow_nan=False).encode() + b"\n"
    if len(line) > MOST_LINE_BYTES:
        raise ValueError(f"an episode's row may take {MOST_LINE_BYTES >> 20} MB; keep large values in other files")
    folder = os.path.dirname(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    with open(path, "a+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = os.fstat(file.fileno()).st_size
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            line = b"\n" + line  # a killed writer's cut line must not take this one with it
        try:
            while line:
                line = line[file.write(line) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # a fork in another thread would keep it
    if not size:
        entry = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(entry)
        finally:
            os.close(entry)


def _task(task: str | None) -> str:
    return os.environ.get("ENVAUDIT_TASK", "") if task is None else str(task)


def _whole(number: Any) -> int | None:
    return None if number is None else operator.index(number.item() if hasattr(number, "item") else number)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    is_json = value is None or isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else str(value)


@functools.cache
def _mark(folder: str) -> dict[str, Any]:
    if os.path.isfile(os.path.join(folder, MARK)):
        with open(os.path.join(folder, MARK), "rb") as file:
            return dict(json.load(file))
    return _mark(os.path.dirname(folder)) if os.path.dirname(folder) != folder else {}


@functools.cache
def _keys(path: str, size: int) -> set[tuple[Any, ...]]:
    if not size:
        return set()
    with open(path, "rb") as file:
        rows = map(json.loads, filter(bytes.strip, file.read(size).splitlines()))
        return {tuple(row[key] for key in ("arm", "phase", "task", "trial", "seed")) for row in rows}


def first_actions(actions: Any, length: int, width: int) -> Any:
    """From (K, width) or (batch, K, width), the first `length` actions. It takes arrays and tensors alike."""
    shape = tuple(actions.shape)
    if len(shape) not in (2, 3) or shape[-1] != width:
        raise ValueError(f"the actions have the shape {shape}, not (K, {width}) or (batch, K, {width})")
    require_length(length, shape[-2])
    return actions[..., :length, :]


def first_tokens(tokens: Any, actions: Any, length: int, width: int) -> Any:
    """The tokens of the first `length` of these predicted actions: `width` for each, one action after another."""
    first_actions(actions, length, width)
    shape, wanted = tuple(tokens.shape), (*actions.shape[:-2], actions.shape[-2] * width)
    if shape != wanted:
        raise ValueError(f"the tokens have the shape {shape}, but actions of {tuple(actions.shape)} need {wanted}")
    return tokens[..., : length * width]


def require_length(length: int, predicted: int) -> None:
    if isinstance(length, bool) or not 1 <= operator.index(length) <= predicted:
        allowed = f"from 1 to the {predicted} actions that were predicted"
        raise ValueError(f"the chunk length must be {allowed}, not {length}")
