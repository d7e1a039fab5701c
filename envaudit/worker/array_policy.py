"""A trained policy as plain arrays, which run with numpy alone in any stack."""

from __future__ import annotations

import json
from typing import IO, Any

import numpy as np

SCHEMA = 1
ACTIVATIONS: dict[str, Any] = {"Tanh": np.tanh, "ReLU": lambda values: np.maximum(values, 0)}
Layout = dict[str, Any]


def layout_of(space: Any) -> Layout | None:
    """How a space's values become a row of numbers. None for one that has no such form, as text has not."""
    kinds = {each.__name__ for each in type(space).__mro__}
    if kinds & {"Dict", "Tuple"}:
        items = space.spaces.items() if "Dict" in kinds else enumerate(space.spaces)
        parts = [[key, layout] for key, inner in items if (layout := layout_of(inner))]
        return {"kind": "parts", "parts": parts} if parts else None
    if kinds & {"Discrete", "MultiDiscrete"}:
        sizes = np.asarray(space.n if "Discrete" in kinds else space.nvec)
        starts = np.broadcast_to(getattr(space, "start", 0), sizes.shape)
        return {"kind": "choices", "sizes": sizes.ravel().tolist(), "starts": starts.ravel().tolist(), **_form(space)}
    if kinds & {"Box", "MultiBinary"}:
        return {"kind": "numbers" if "Box" in kinds else "flags", **_form(space)}
    return None


def _form(space: Any) -> Layout:
    return {"shape": [int(size) for size in space.shape], "dtype": str(space.dtype)}


def flatten(layout: Layout, value: Any) -> Any:
    if layout["kind"] == "parts":
        return np.concatenate([flatten(inner, value[key]) for key, inner in layout["parts"]])
    if layout["kind"] == "choices":
        chosen = zip(np.ravel(value) - layout["starts"], layout["sizes"])
        return np.concatenate([np.arange(size) == index for index, size in chosen]).astype(np.float32)
    numbers = np.asarray(value, np.float32).ravel()
    return numbers / np.float32(255) if layout["dtype"] == "uint8" else numbers


def as_action(layout: Layout, numbers: Any) -> Any:
    """From a row of numbers, or of indices that start at 0."""
    row = np.ravel(numbers) + layout["starts"] if layout["kind"] == "choices" else np.asarray(numbers)
    return row.astype(layout["dtype"]).reshape(layout["shape"])[()]


def save_policy(path: str, about: dict[str, Any], layers: list[tuple[Any, Any]], **more: Any) -> None:
    """`about` holds the layouts `observation` and `action`, and the `activation` between the layers."""
    arrays = {
        f"{name}_{number}": each for number, layer in enumerate(layers) for name, each in zip(("weight", "bias"), layer)
    }
    np.savez(path, about=np.array(json.dumps({"schema": SCHEMA, **about})), **arrays, **more)


class ArrayPolicy:
    """Takes the likeliest action."""

    def __init__(self, file: str | IO[bytes]) -> None:
        try:
            with np.load(file, allow_pickle=False) as stored:
                arrays = dict(stored)
            about = json.loads(str(arrays["about"]))
            schema = about["schema"]
        except Exception as error:
            raise ValueError("it is not a file that `envaudit train` wrote, or it is damaged") from error
        if schema != SCHEMA:
            raise ValueError(f"it has schema {schema}; this envaudit reads schema {SCHEMA}")
        count = sum(name.startswith("weight_") for name in arrays)
        self._layers = [(arrays[f"weight_{number}"], arrays[f"bias_{number}"]) for number in range(count)]
        self._observation, self._action = about["observation"], about["action"]
        self._activation, self._bounds = ACTIVATIONS[about["activation"]], (arrays.get("low"), arrays.get("high"))

    def __call__(self, observation: Any, action_space: Any) -> Any:
        values, wanted = flatten(self._observation, observation), self._layers[0][0].shape[1]
        if len(values) != wanted or {**(layout_of(action_space) or {}), "dtype": ""} != {**self._action, "dtype": ""}:
            raise ValueError(f"it was trained on other spaces, with {wanted} observed numbers")
        for number, (weight, bias) in enumerate(self._layers):
            values = weight @ (self._activation(values) if number else values) + bias
        if self._action["kind"] == "choices":
            values = [part.argmax() for part in np.split(values, np.cumsum(self._action["sizes"])[:-1])]
        else:
            values = values > 0 if self._action["kind"] == "flags" else np.clip(values, *self._bounds)
        return as_action(self._action, values)
