"""What an environment declares: its API, spaces, agents and episode limit, in words that no release respells."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from envaudit.core.text import one_line
from envaudit.worker.apis import Adapter, Space

_MOST_NUMBERS = 64
_GUESSED_LIMITS = ("max_cycles", "max_steps")
"""Where PettingZoo's games and Minigrid keep theirs. No API promises these names."""


def declared_by(env: Adapter) -> dict[str, str]:
    found = {"api": env.api, "episode limit": str(_least(env, "_max_episode_steps") or env.episode_limit())}
    found.update({f"attribute {name}": str(limit) for name in _GUESSED_LIMITS if (limit := _least(env, name))})
    agents = env.agents()
    if agents is not None:
        found["agents"] = _listed([one_line(agent) for agent in agents])
    for index, name in enumerate(("observation_space", "action_space")):
        by_agent = {agent: dict(_parts("", spaces[index])) for agent, spaces in env.all_spaces().items()}
        first = next(iter(by_agent.values()))
        if all(parts == first for parts in by_agent.values()):
            found.update({name + path: text for path, text in first.items()})
        else:
            for agent, parts in by_agent.items():
                found.update({f"{name}[{json.dumps(str(agent))}]{path}": text for path, text in parts.items()})
    return found


def _least(env: Adapter, attribute: str) -> int | None:
    limits = [getattr(layer, "__dict__", {}).get(attribute) for layer in env.layers()]
    return min((int(limit) for limit in limits if isinstance(limit, (int, np.integer))), default=None)


def _parts(path: str, space: Space) -> Iterator[tuple[str, str]]:
    if isinstance(space.parts, dict):
        yield path, space.name
        for key in sorted(space.parts, key=str):
            yield from _parts(f"{path}[{json.dumps(str(key))}]", space.parts[key])
    elif space.parts is not None:
        yield path, space.name
        for index, part in enumerate(space.parts):
            yield from _parts(f"{path}[{index}]", part)
    elif space.bounds is not None:
        low, high = space.bounds
        yield path, f"{space.name} of {space.dtype}, shape {np.shape(low)}"
        yield f"{path}.low", _numbers(low)
        yield f"{path}.high", _numbers(high)
    elif space.sizes is not None:
        sizes = _listed(list(map(str, np.ravel(space.sizes))))
        yield path, f"{space.name}({sizes})" + (f" from {_numbers(space.starts)}" if np.any(space.starts) else "")
    elif space.text is not None:
        shortest, longest, characters = space.text
        yield path, f"{space.name} of {shortest} to {longest} of {_listed(sorted(characters))}"
    else:
        yield path, space.name
        for role, element in space.elements.items():
            yield from _parts(f"{path}.{role}", element)


def _numbers(values: Any) -> str:
    """To six digits. The largest number of a float type, which often stands for no bound, is `max`."""
    array = np.ravel(values)
    distinct, places = np.unique(array, return_inverse=True)
    if array.dtype.kind == "f":
        most = np.finfo(array.dtype).max
        words = [{most: "max", -most: "-max"}.get(number, f"{float(number) + 0.0:.6g}") for number in distinct]
    else:
        words = list(map(str, distinct))
    return words[0] if len(set(words)) == 1 else _listed([words[place] for place in places])


def _listed(words: list[str]) -> str:
    text = " ".join(words)
    if len(words) <= _MOST_NUMBERS:
        return text
    return f"{len(words)} values, digest {hashlib.sha256(text.replace('max', 'inf').encode()).hexdigest()[:12]}"
