"""Spaces as a small tree of our own. Sampling, declarations, policy layouts and data sets read nothing else."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

Draw = Callable[[Any], Any]
"""Gives an action from the mask of the legal ones, which may be None."""


class Kind(Enum):
    """The spaces whose values we can draw, learn from and store. They are named as in Gymnasium and Minari."""

    DICT = "Dict"
    TUPLE = "Tuple"
    DISCRETE = "Discrete"
    MULTI_DISCRETE = "MultiDiscrete"
    BOX = "Box"
    MULTI_BINARY = "MultiBinary"


@dataclass(frozen=True, eq=False)
class Space:
    """An API builds one with `discrete`, `box` and `compound`. A space of no `kind` says as much as is known."""

    name: str
    kind: Kind | None = None
    native: Any = None
    """The API's own object, which is what a user's policy gets."""
    shape: Any = None
    dtype: Any = None
    bounds: tuple[Any, Any] | None = None
    """The lowest and the highest value of each number."""
    sizes: Any = None
    """An array: the number of values of each choice, or that of the flags."""
    starts: Any = 0
    """The first value of each choice."""
    text: tuple[Any, Any, Any] | None = None
    """The least and the greatest length, and the characters."""
    parts: dict[Any, Space] | tuple[Space, ...] | None = None
    elements: dict[str, Space] = field(default_factory=dict)
    """What a sequence or a graph is made of, by its role."""

    def __str__(self) -> str:
        return self.name if self.native is None else str(self.native)

    def keyed_parts(self) -> list[tuple[Any, Space]]:
        return list(self.parts.items() if isinstance(self.parts, dict) else enumerate(self.parts or ()))

    def spans(self) -> Any:
        """The width of each interval, for a box of floats that are all bounded. Otherwise None."""
        import numpy as np

        if self.kind is not Kind.BOX or self.bounds is None or self.dtype.kind != "f":
            return None
        spans = self.bounds[1] - self.bounds[0].astype(np.float64)
        return spans if np.isfinite(spans).all() else None

    def contains(self, value: Any) -> bool:
        import numpy as np

        if self.parts is not None:
            if not isinstance(value, Mapping if isinstance(self.parts, dict) else (tuple, list)):
                return False
            given = value if isinstance(value, Mapping) else dict(enumerate(value))
            parts = dict(self.keyed_parts())
            return set(given) == set(parts) and all(part.contains(given[key]) for key, part in parts.items())
        if self.kind is None:
            return True
        numbers = np.asarray(value)
        if numbers.shape != self.shape or numbers.dtype.kind not in ("biuf" if self.dtype.kind == "f" else "biu"):
            return False
        low, high = self.limits()
        return bool(np.all((low <= numbers) & (numbers <= high)))

    def limits(self) -> tuple[Any, Any]:
        """The lowest and the highest values of numbers, choices or flags."""
        if self.kind is Kind.MULTI_BINARY:
            return 0, 1
        return self.bounds or (self.starts, self.starts + self.sizes - 1)

    def own_draw(self, new_seed: Callable[[], int], on_foreign_code: Callable[[], None]) -> Draw | None:
        """For an API whose library draws better than we can from the tree. See `Sampler`."""
        return None


def discrete(size: int, start: int = 0, dtype: Any = "int64", native: Any = None) -> Space:
    import numpy as np

    return Space("Discrete", Kind.DISCRETE, native, (), np.dtype(dtype), sizes=np.asarray(size), starts=start)


def box(low: Any, high: Any, shape: tuple[int, ...], dtype: Any, native: Any = None) -> Space:
    import numpy as np

    bounds = (np.full(shape, low, dtype), np.full(shape, high, dtype))
    return Space("Box", Kind.BOX, native, tuple(shape), np.dtype(dtype), bounds)


def compound(parts: dict[Any, Space] | tuple[Space, ...], native: Any = None) -> Space:
    kind = Kind.DICT if isinstance(parts, dict) else Kind.TUPLE
    return Space(kind.value, kind, native, parts=parts)
