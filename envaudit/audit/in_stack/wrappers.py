"""Finds the wrapper that keeps the seed from the environment inside it, and passes the seed on in its place."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from envaudit.core.text import clean
from envaudit.trajectory.play import Play
from envaudit.worker.apis import Adapter
from envaudit.worker.observer import Observer


@dataclass(frozen=True)
class DroppedSeed:
    wrapper: str = ""
    place: str = ""


class SeedPasser(Observer[DroppedSeed]):
    """It changes the plays that it watches."""

    def start(self) -> None:
        self._seeds: dict[int, int | None] = {}
        """That of the running reset of each layer."""
        self._watched: list[Any] = []

    def before_play(self, env: Adapter, play: Play) -> None:
        layers = env.layers()
        if not any(layers[0] is known for known in self._watched):
            self._watched.append(layers[0])
            for outer, layer in zip([None, *layers], layers):
                vars(layer)["reset"] = functools.partial(self._reset, outer, layer, layer.reset)

    def _reset(self, outer: Any, layer: Any, reset: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        given = arguments[0] if arguments else keywords.get("seed")
        if given is None and not arguments and self._seeds.get(id(outer)) is not None:
            given = keywords["seed"] = self._seeds[id(outer)]
            code = getattr(type(outer).reset, "__code__", None)
            self.report(
                DroppedSeed(type(outer).__name__, f"{clean(code.co_filename)}:{code.co_firstlineno}" if code else "")
            )
        if given is not None:
            self._seeds[id(outer)] = None  # a further reset of the same call goes on from this one
        self._seeds[id(layer)] = given
        try:
            return reset(*arguments, **keywords)
        finally:
            self._seeds[id(layer)] = None
