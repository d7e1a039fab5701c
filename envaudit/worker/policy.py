"""A user's policy, as a way to choose actions."""

from __future__ import annotations

import copy
import inspect
import math
from typing import Any

import numpy as np

from envaudit.core.target import Target, is_saved_policy
from envaudit.trajectory.objects import tensor_maker, tensor_numbers
from envaudit.worker.apis import Space
from envaudit.worker.array_policy import ArrayPolicy
from envaudit.worker.failures import Unusable, describe
from envaudit.worker.making import named_callable

OFFERED = ("info", "agent", "action_space", "rng")
"""What a policy gets by name, after the observation, if it asks for it."""


class Policy:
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
        offered = {"info": _copied(info) if "info" in self._wanted else None}
        offered.update(
            agent=agent, action_space=space if isinstance(self._call, ArrayPolicy) else space.native, rng=self._rng
        )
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
