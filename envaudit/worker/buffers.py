"""A caller that keeps one object for its actions, as training code does. Reproducers hold this function too."""

from __future__ import annotations

from typing import Any

import numpy as np


def refilled(buffer: Any, action: Any) -> Any:
    """The buffer, with the action written into it. Where it does not fit, the action becomes the buffer."""
    if type(buffer) is not type(action):
        return action
    if isinstance(action, np.ndarray) and (buffer.shape, buffer.dtype) == (action.shape, action.dtype):
        if not buffer.flags.writeable:
            return action
        buffer[...] = action
    elif isinstance(action, dict):
        parts = {key: refilled(buffer.get(key), part) for key, part in action.items()}
        buffer.clear()
        buffer.update(parts)
    elif type(action) in (list, tuple) and len(buffer) == len(action):
        items = list(map(refilled, buffer, action))
        if isinstance(action, tuple):
            return tuple(items)
        buffer[:] = items
    else:
        return action
    return buffer
