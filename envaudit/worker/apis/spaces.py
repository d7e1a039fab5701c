"""Spaces as a small tree of our own. Sampling, declarations, policy layouts and data sets read nothing else."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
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
        if self.native is not None and " at 0x" not in (own := str(self.native)):
            return own
        if self.kind is None:
            return self.name
        if self.parts is not None:
            return f"{self.name}({', '.join(f'{key}: {part}' for key, part in self.keyed_parts())})"
        return f"{self.name}({self.sizes.tolist() if self.bounds is None else f'{self.shape}, {self.dtype}'})"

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


def choices(sizes: Any, dtype: Any = "int64", native: Any = None) -> Space:
    """An array of them, each with its number of values."""
    import numpy as np

    sizes = np.asarray(sizes)
    return Space("MultiDiscrete", Kind.MULTI_DISCRETE, native, sizes.shape, np.dtype(dtype), sizes=sizes)


def box(low: Any, high: Any, shape: tuple[int, ...], dtype: Any, native: Any = None) -> Space:
    import numpy as np

    bounds = (np.full(shape, low, dtype), np.full(shape, high, dtype))
    return Space("Box", Kind.BOX, native, tuple(shape), np.dtype(dtype), bounds)


def compound(parts: dict[Any, Space] | tuple[Space, ...], native: Any = None) -> Space:
    kind = Kind.DICT if isinstance(parts, dict) else Kind.TUPLE
    return Space(kind.value, kind, native, parts=parts)


class _Texts(Space):
    def own_draw(self, new_seed: Callable[[], int], on_foreign_code: Callable[[], None]) -> Draw:
        generator = random.Random(new_seed())
        return lambda mask: generator.choice(self.native)


def texts(offered: Sequence[str]) -> Space:
    """A choice among these."""
    return _Texts("Text", native=offered)


def space_of(native: Any) -> Space:
    """By its attributes, which follow either Gym's spaces or dm_env's specs in nearly every library."""
    import numpy as np

    def attribute(*names: str) -> Any:
        return next((value for name in names if (value := getattr(native, name, None)) is not None), None)

    parts = attribute("spaces", "_specs") or native
    size, dtype, shape = attribute("n", "num_values", "nvec"), attribute("dtype"), attribute("shape")
    if size is None and isinstance(parts, Mapping):
        return compound({key: space_of(part) for key, part in parts.items()}, native)
    if size is None and shape is None and isinstance(parts, (tuple, list)):
        if hasattr(parts, "_asdict"):
            return compound({key: space_of(part) for key, part in parts._asdict().items()}, native)
        return compound(tuple(map(space_of, parts)), native)
    if type(native).__name__ == "MultiBinary":
        return box(0, 1, shape, dtype, native)
    if size is not None and np.ndim(size) == 0:
        return discrete(int(size), int(attribute("start") or 0), dtype or "int64", native)
    if size is not None:
        return choices(np.asarray(size), dtype or "int64", native)
    if shape is None or dtype is None or np.dtype(dtype).kind not in "biuf":
        return Space(type(native).__name__, native=native)
    low, high = attribute("low", "minimum"), attribute("high", "maximum")
    least, most = _range_of(np.dtype(dtype))
    shape = tuple(np.atleast_1d(shape).astype(int).tolist())
    return box(least if low is None else low, most if high is None else high, shape, dtype, native)


def _range_of(dtype: Any) -> tuple[Any, Any]:
    import numpy as np

    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
