"""What the signatures of an environment and of its factory say about where a seed can go."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from envaudit.core.seeding import making_with

_SEED_NAMES = ("seed", "random_seed", "random_state", "rng_seed")
_MOST_SEED_ARGUMENTS = 3


def parameters_of(function: Any) -> Mapping[str, inspect.Parameter]:
    """Empty for native code that does not tell."""
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def takes_any_keyword(function: Any) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters_of(function).values())


@dataclass(frozen=True)
class Factory:
    create: Callable[..., Any]
    kwargs: Mapping[str, Any]
    """The user's."""

    def takes(self, name: str) -> bool:
        return name in parameters_of(self.create)

    def missing_seed(self) -> dict[str, int]:
        """The argument without which it makes nothing."""
        parameter = parameters_of(self.create).get("seed")
        is_required = (
            parameter is not None and parameter.default is parameter.empty and "VAR" not in parameter.kind.name
        )
        return {"seed": 0} if is_required and "seed" not in self.kwargs else {}

    def seeding(self, env: Any) -> str | None:
        """By an argument that it declares, that the user has given, or that it passes on to the class of `env`."""
        passed_on = parameters_of(type(env)) if takes_any_keyword(self.create) else {}
        for name in _SEED_NAMES:
            if self.takes(name) or name in self.kwargs or name in passed_on:
                return making_with(name)
        for argument, value in self.kwargs.items():
            for name in _SEED_NAMES:
                if isinstance(value, dict) and name in value and argument.isidentifier():
                    return making_with(argument, name)
        return None


def seed_calls(path: str, env: Any) -> list[str]:
    """The ways to call its `seed` method: with the seed once, and for each further generator that it names."""
    method = getattr(env, "seed", None)
    if not callable(method):
        return []
    count = 0
    for parameter in list(parameters_of(method).values())[:_MOST_SEED_ARGUMENTS]:
        is_open = parameter.default is None or parameter.default is parameter.empty
        if not is_open or parameter.kind is not parameter.POSITIONAL_OR_KEYWORD:
            break
        count += 1
    return [f"{path}.seed({', '.join(['SEED'] * number)})" for number in range(max(1, count), 0, -1)]
