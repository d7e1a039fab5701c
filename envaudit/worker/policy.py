"""Policies: a user's own, and a trained one as plain arrays, which run with numpy alone in any stack."""

from __future__ import annotations

import copy
import inspect
import json
import math
from typing import IO, Any

import numpy as np

from envaudit.core.target import Target, is_saved_policy
from envaudit.trajectory.objects import tensor_maker, tensor_numbers
from envaudit.worker.apis.spaces import Kind, Space
from envaudit.worker.failures import Unusable, describe
from envaudit.worker.making import named_callable

OFFERED = ("info", "agent", "action_space", "rng")
"""What a policy gets by name, after the observation, if it asks for it."""
SCHEMA = 1
ACTIVATIONS: dict[str, Any] = {"Tanh": np.tanh, "ReLU": lambda values: np.maximum(values, 0)}
Layout = dict[str, Any]


class Policy:
    """The one that the user named, as a way to choose actions."""

    def __init__(self, source: Target, seed: int) -> None:
        self._name, self._rng = source.id, np.random.default_rng(seed)
        try:
            self._call = ArrayPolicy(source.name) if is_saved_policy(source.id) else named_callable(source)
            if isinstance(self._call, type):  # a policy with a memory starts each play anew
                self._call = self._call()
            parameters = list(inspect.signature(self._call).parameters.values())[1:]
        except Exception as error:
            reason = error if isinstance(error, Unusable) else describe(error)
            raise Unusable(f"the policy {self._name} cannot be loaded: {reason}") from error
        self._wanted = [parameter.name for parameter in parameters if parameter.name in OFFERED]
        for parameter in parameters:
            is_optional = parameter.default is not parameter.empty or "VAR" in parameter.kind.name
            if not is_optional and parameter.name not in OFFERED:
                raise Unusable(
                    f"the policy {self._name} asks for {parameter.name}; after the observation it can ask for "
                    + ", ".join(OFFERED)
                )

    def __call__(self, agent: Any, space: Space, observation: Any, info: Any) -> Any:
        action_space = space if isinstance(self._call, ArrayPolicy) else space.native
        info = _copied(info) if "info" in self._wanted else None
        offered = {"info": info, "agent": agent, "action_space": action_space, "rng": self._rng}
        try:
            action = self._call(_copied(observation), **{name: offered[name] for name in self._wanted})
            return _without_tensors(action, space, type(observation))
        except Exception as error:
            raise Unusable(f"the policy {self._name} raised {describe(error)}") from error

    def log_probability(self, observation: Any, action: Any) -> float | None:
        """None unless the callable has a `probability(observation, action)`."""
        probability = getattr(self._call, "probability", None)
        try:
            chance = None if probability is None else float(probability(_copied(observation), action))
            if chance is None:
                return None
            return math.log(chance) if chance else -math.inf
        except Exception as error:
            raise Unusable(f"the probability of the policy {self._name} raised {describe(error)}") from error


def _without_tensors(action: Any, space: Space | None, native: type) -> Any:
    """Another library's tensors become numpy's, unless the environment itself returns that kind."""
    parts = space.parts if space else None
    if isinstance(action, dict) and isinstance(parts, dict):
        return {key: _without_tensors(part, parts.get(key), native) for key, part in action.items()}
    if type(action) in (tuple, list):
        spaces = parts if isinstance(parts, tuple) and len(parts) == len(action) else [None] * len(action)
        return type(action)(_without_tensors(part, inner, native) for part, inner in zip(action, spaces))
    array = tensor_numbers(action)
    if array is None or (isinstance(action, native) and tensor_maker(type(action).__module__)):
        return action
    shape = space.shape if space else None
    if shape is not None and math.prod(shape) == array.size:  # such as a batch of one
        array = array.reshape(shape)
    return array.copy()[()]


def _copied(value: Any) -> Any:
    """What a policy changes in place must not be held against the environment."""
    try:
        return copy.deepcopy(value)
    except Exception:
        return copy.copy(value)


def layout_of(space: Space) -> Layout | None:
    """How a space's values become a row of numbers. None for one that has no such form, as text has not."""
    if space.kind in (Kind.DICT, Kind.TUPLE):
        parts = [[key, layout] for key, part in space.keyed_parts() if (layout := layout_of(part))]
        return {"kind": "parts", "parts": parts} if parts else None
    if space.kind in (Kind.DISCRETE, Kind.MULTI_DISCRETE):
        starts = np.broadcast_to(space.starts, space.sizes.shape).ravel().tolist()
        return {"kind": "choices", "sizes": space.sizes.ravel().tolist(), "starts": starts, **_form(space)}
    if space.kind in (Kind.BOX, Kind.MULTI_BINARY):
        return {"kind": "numbers" if space.kind is Kind.BOX else "flags", **_form(space)}
    return None


def width_of(layout: Layout) -> int:
    """The length of its row."""
    if layout["kind"] == "parts":
        return sum(width_of(inner) for _, inner in layout["parts"])
    return int(sum(layout["sizes"]) if layout["kind"] == "choices" else math.prod(layout["shape"]))


def _form(space: Space) -> Layout:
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


def arrays_of(about: dict[str, Any], layers: list[tuple[Any, Any]], **more: Any) -> dict[str, Any]:
    """`about` holds the layouts `observation` and `action`, and the `activation` between the layers."""
    arrays = {}
    for number, (weight, bias) in enumerate(layers):
        arrays.update({f"weight_{number}": weight, f"bias_{number}": bias})
    return {"about": np.array(json.dumps({"schema": SCHEMA, **about})), **arrays, **more}


def save_policy(path: str, about: dict[str, Any], layers: list[tuple[Any, Any]], **more: Any) -> None:
    np.savez(path, **arrays_of(about, layers, **more))


class ArrayPolicy:
    """Called, it takes the likeliest action. Actions that a mask in the observation forbids are never taken."""

    def __init__(self, source: str | IO[bytes] | dict[str, Any]) -> None:
        try:
            arrays = source if isinstance(source, dict) else dict(np.load(source, allow_pickle=False))
            about = json.loads(str(arrays["about"]))
            schema = about["schema"]
        except Exception as error:
            raise ValueError("it is not a file that `envaudit train` wrote, or it is damaged") from error
        if schema != SCHEMA:
            raise ValueError(f"it has schema {schema}; this envaudit reads schema {SCHEMA}")
        count = sum(name.startswith("weight_") for name in arrays)
        self._layers = [(arrays[f"weight_{number}"], arrays[f"bias_{number}"]) for number in range(count)]
        self._observation, self._action, self._arrays = about["observation"], about["action"], arrays
        self._activation = ACTIVATIONS[about["activation"]]

    def __call__(self, observation: Any, action_space: Space | None = None) -> Any:
        return self.sample(observation, action_space, None)

    def sample(self, observation: Any, action_space: Space | None, rng: np.random.Generator | None) -> Any:
        """Draws from the policy's distribution; with no `rng`, takes its mode."""
        values, kind = self._outputs(observation, action_space), self._action["kind"]
        if kind == "numbers":
            noise = np.exp(self._arrays["log_std"]) * rng.normal(size=len(values)) if rng else 0
            return as_action(self._action, np.clip(values + noise, self._arrays["low"], self._arrays["high"]))
        if kind == "flags":
            return as_action(self._action, values + (rng.logistic(size=len(values)) if rng else 0) > 0)
        parts = self._choices(values + (rng.gumbel(size=len(values)) if rng else 0))
        return as_action(self._action, [part.argmax() for part in parts])

    def log_probability(self, observation: Any, action: Any) -> float:
        """Of continuous actions it is a density; at a bound, the mass that is clipped to it."""
        values, kind, action = self._outputs(observation, None).astype(float), self._action["kind"], np.ravel(action)
        if kind == "flags":
            return float(-np.logaddexp(0, np.where(action, -values, values)).sum())
        if kind == "choices":
            chosen = zip(self._choices(values), (action - self._action["starts"]).astype(int))
            return float(sum(part[index] - np.logaddexp.reduce(part) for part, index in chosen))
        log_std, total = self._arrays["log_std"].astype(float), 0.0
        sides = (action >= self._arrays["high"]).astype(int) - (action <= self._arrays["low"])
        for score, side, log in zip((action - values) / np.exp(log_std), sides, log_std):
            tail = math.log(max(math.erfc(side * score / math.sqrt(2)) / 2, 1e-300))
            total += tail if side else -(score**2 + math.log(2 * math.pi)) / 2 - log
        return float(total)

    def _choices(self, values: Any) -> list[Any]:
        sizes = self._action["sizes"]
        return [values] if len(sizes) == 1 else list(np.split(values, np.cumsum(sizes)[:-1]))

    def _outputs(self, observation: Any, action_space: Space | None) -> Any:
        values, wanted = flatten(self._observation, observation), self._layers[0][0].shape[1]
        given = self._action if action_space is None else layout_of(action_space) or {}
        if len(values) != wanted or {**given, "dtype": ""} != {**self._action, "dtype": ""}:
            raise ValueError(f"it was trained on other spaces, with {wanted} observed numbers")
        for number, (weight, bias) in enumerate(self._layers):
            values = weight @ (self._activation(values) if number else values) + bias
        mask: Any = observation.get("action_mask") if isinstance(observation, dict) else None
        is_masked = self._action["kind"] == "choices" and np.shape(mask) == values.shape and np.any(mask)
        return np.where(mask, values, -np.inf) if is_masked else values
