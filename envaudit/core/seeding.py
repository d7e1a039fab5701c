"""A way to seed an environment, as `--seed-with` spells it: one call in Python, whose arguments are plain values.

`make(seed=SEED)` makes a new instance with these further arguments. `env.seed(SEED)` calls a method of the instance.
The API's own seeded reset follows either, and `reset(seed=SEED)` asks for that alone.
"""

from __future__ import annotations

import ast
from typing import Any

from envaudit.core.errors import UsageError

BY_RESET, UNSEEDED = "reset(seed=SEED)", "make()"
_MOST_CHARACTERS = 300
_VALUES = (ast.Constant, ast.Dict, ast.List, ast.Tuple, ast.UnaryOp, ast.USub, ast.Load, ast.keyword)


def checked_seeding(text: Any) -> str:
    """In its standard spelling. What passes here is safe to evaluate, and to put into a script."""
    try:
        call = ast.parse(text.strip(), mode="eval").body if len(text) <= _MOST_CHARACTERS else None
    except (SyntaxError, ValueError, TypeError, AttributeError, MemoryError):
        call = None
    if isinstance(call, ast.Call) and _is_seeding(call):
        return ast.unparse(call)
    raise UsageError(
        "give --seed-with as one call whose arguments are SEED or plain values, such as 'make(seed=SEED)', "
        f"""'make(config={{"seed": SEED}})' or 'env.unwrapped.seed(SEED)', of up to {_MOST_CHARACTERS} characters"""
    )


def _is_seeding(call: ast.Call) -> bool:
    spelled = ast.unparse(call)
    nodes = [node for argument in (*call.args, *call.keywords) for node in ast.walk(argument)]
    others = {ast.unparse(node) for node in nodes if not isinstance(node, _VALUES)}
    if others != {"SEED"} or not all(keyword.arg for keyword in call.keywords):
        return spelled == UNSEEDED
    root, *path = ast.unparse(call.func).split(".")
    if root == "env":
        return bool(path) and all(name.isidentifier() and not name.startswith("__") for name in path)
    return spelled == BY_RESET or (root == "make" and not path and not call.args)


def remakes(seeding: str) -> bool:
    return seeding.startswith("make(")


def arguments_of(seeding: str, seed: int) -> dict[str, Any]:
    """Of a seeding that remakes."""
    return dict(eval(seeding, {"make": dict, "SEED": seed}))


def making_with(*path: str) -> str:
    """The seeding that gives the seed to this argument, or to this key of it."""
    value = "SEED"
    for key in reversed(path[1:]):
        value = f"{{{key!r}: {value}}}"
    return f"make({path[0]}={value})"


def merged(arguments: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    joined = dict(arguments)
    for name, value in more.items():
        are_dicts = isinstance(value, dict) and isinstance(joined.get(name), dict)
        joined[name] = merged(joined[name], value) if are_dicts else value
    return joined
