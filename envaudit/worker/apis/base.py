"""What every adapter offers."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from envaudit.worker.failures import Unusable

Returned = tuple[Any, Any, Any, Any, Any]
"""Observation, reward, terminated, truncated and info; for several agents, each is a dict by agent."""
Choose = Callable[[Any, Any, Any, Any], Any]
"""Gives one agent's action from its name (None if it is alone), action space, observation and info."""

_OTHER_SIGNATURE = re.compile(
    r"reset\w*\(\) (missing \d+ required|got an unexpected keyword|takes no keyword|takes \d)"
)
_INNER = ("env", "aec_env")


class Stopwatch:
    """Adds up the time spent in environment code. `beat` hears of each call that has ended."""

    def __init__(self, clock: Callable[[], float], beat: Callable[[], None] = lambda: None) -> None:
        self.clock = clock
        self.beat = beat
        self.seconds = 0.0

    def time(self, call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        started = self.clock()
        try:
            return call(*arguments, **keywords)
        finally:
            self.seconds += self.clock() - started
            self.beat()


class Adapter(ABC):
    api: ClassVar[str]

    def __init__(self, env: Any, watch: Stopwatch, is_guessed: bool = False) -> None:
        """The API `is_guessed` where the object only looks like one of its environments."""
        self.env = env
        self._is_guessed = is_guessed
        self.watch = watch
        self.over = False
        """Whether the episode has ended, so that a reset is due."""
        self.returned: Returned = (None, None, None, None, None)

    @abstractmethod
    def reset(self, seed: int | None) -> Returned: ...

    @abstractmethod
    def step(self, action: Any) -> Returned: ...

    @abstractmethod
    def next_action(self, choose: Choose) -> Any:
        """What to pass to `step` now."""

    @abstractmethod
    def spaces(self) -> tuple[Any, Any]:
        """The observation and action space; of the first agent, where there are several."""

    @abstractmethod
    def checker(self) -> Callable[[], None] | None:
        """The upstream check of this API, imported and ready to call."""

    def has_mask_method(self) -> bool:
        """Whether `next_action` calls on the environment's own code."""
        return False

    def agents(self) -> list[Any] | None:
        return None

    def all_spaces(self) -> dict[Any, tuple[Any, Any]]:
        """By agent."""
        return {None: self.spaces()}

    def tally(self) -> tuple[float, bool, bool]:
        """The last step's reward, summed over the agents, and whether it terminated or truncated the episode."""
        _, reward, terminated, truncated, _ = self.returned
        return reward_number(reward), bool(terminated), bool(truncated)

    def infos(self) -> list[Any]:
        """Of the last call, one for each agent."""
        return [self.returned[4]]

    def episodes_ended(self) -> int:
        """By the last step."""
        return int(self.over)

    def observed(self) -> Iterable[tuple[str, Any, Any]]:
        """The field, space and value of each observation that the last call returned."""
        return [("observation", getattr(self.env, "observation_space", None), self.returned[0])]

    def autoreset_mode(self) -> str | None:
        return None

    def layers(self) -> list[Any]:
        """The wrappers from the outside in, then the environment itself."""
        layers = [self.env]
        while True:
            attributes = getattr(layers[-1], "__dict__", {})
            inner = next((attributes[name] for name in _INNER if hasattr(attributes.get(name), "step")), None)
            if inner is None or any(inner is layer for layer in layers):
                return layers
            layers.append(inner)

    def is_declared_nondeterministic(self) -> bool:
        return bool(getattr(getattr(self.env, "spec", None), "nondeterministic", False))

    def episode_limit(self) -> int | None:
        return getattr(getattr(self.env, "spec", None), "max_episode_steps", None)

    def render(self) -> Any:
        try:
            frame = getattr(self.env, "render", lambda: None)()
        except NotImplementedError:
            frame = None
        if frame is None:
            raise Unusable('it renders no picture; it needs a render() that returns one for render_mode="rgb_array"')
        return frame[-1] if isinstance(frame, list) and frame and hasattr(frame[-1], "shape") else frame

    def close(self) -> None:
        self.watch.time(getattr(self.env, "close", lambda: None))

    def _raw_step(self, action: Any) -> Returned:
        # Written out, not through Stopwatch.time, whose argument packing would show in a 4 µs step.
        step, clock = self.env.step, self.watch.clock
        started = clock()
        returned = step(action)
        self.watch.seconds += clock() - started
        self.watch.beat()
        if not isinstance(returned, (tuple, list)) or len(returned) != 5:
            raise self._breach("step() must return observation, reward, terminated, truncated and info")
        return tuple(returned)

    def _raw_reset(self, seed: int | None) -> Any:
        self.over = False
        try:
            return self.watch.time(self.env.reset) if seed is None else self.watch.time(self.env.reset, seed=seed)
        except TypeError as error:
            if self._is_guessed and _OTHER_SIGNATURE.search(str(error)):
                raise unknown_api(self.env, "reset(seed=...) is refused") from error
            raise

    def _breach(self, rule: str) -> Exception:
        """An environment of this API that breaks its rule has a fault. A look-alike follows another API."""
        return unknown_api(self.env, rule) if self._is_guessed else TypeError(rule)


def unknown_api(env: Any, reason: str) -> Unusable:
    return Unusable(
        f"the target gave a {type(env).__name__}, whose API envaudit does not know: {reason}. Name a factory that wraps"
        " it as a gymnasium.Env or a PettingZoo environment; Shimmy has such wrappers for old Gym, dm_env and others"
    )


def action_mask(observation: Any, info: Any) -> Any:
    for source in (observation, info):
        if isinstance(source, dict) and source.get("action_mask") is not None:
            return source["action_mask"]
    return None


def reward_number(reward: Any) -> float:
    try:
        return float(reward.item() if hasattr(reward, "item") else reward)
    except (TypeError, ValueError) as error:
        raise Unusable("its reward is not one number") from error
