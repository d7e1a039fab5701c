"""Between one member of a batch of environments and the whole batch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from envaudit.worker.apis.base import Returned, layers_of
from envaudit.worker.apis.spaces import Kind, Space, box, choices, compound


def batched(space: Space, count: int) -> Space:
    """The space of so many values of this one, stacked along a new first axis."""
    import numpy as np

    if isinstance(space.parts, dict):
        return compound({key: batched(part, count) for key, part in space.parts.items()})
    if space.parts is not None:
        return compound(tuple(batched(part, count) for part in space.parts))
    if space.kind in (Kind.DISCRETE, Kind.MULTI_DISCRETE):
        return replace(choices(np.stack([space.sizes] * count), space.dtype), starts=space.starts)
    return box(*space.limits(), (count, *space.shape), space.dtype) if space.kind else space


def repeated(action: Any, count: int) -> Any:
    import numpy as np

    if isinstance(action, Mapping):
        return {key: repeated(part, count) for key, part in action.items()}
    return tuple(repeated(part, count) for part in action) if isinstance(action, tuple) else np.stack([action] * count)


def first_member(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: first_member(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(first_member, value))
    return value[0] if isinstance(value, list) or getattr(value, "shape", None) else value


def members_ended(returned: Returned) -> int:
    return sum(bool(ended or cut) for ended, cut in zip(returned[2], returned[3]))


def with_first_member(layers: list[Any]) -> list[Any]:
    """A batch's layers, and those of the first single environment that it holds."""
    members = vars(layers[-1]).get("envs")
    return layers + (layers_of(members[0], ("env",)) if isinstance(members, list) and members else [])
