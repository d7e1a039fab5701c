"""The APIs whose calls are not Gymnasium's. A *driver* turns them into those, for the audit and for its reproducers."""

from __future__ import annotations

import copy
import functools
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from envaudit.core.seeding import UNSEEDED
from envaudit.core.target import Description, Target
from envaudit.worker.apis.base import Adapter, Choose, Returned, Stopwatch, layers_of, unknown_api
from envaudit.worker.apis.batches import batched, first_member, members_ended, repeated
from envaudit.worker.apis.factories import Factory, seed_calls
from envaudit.worker.apis.spaces import Space

_PLAY = """
def play(env, seed, actions):
    yield dict(zip(("observation", "info"), env.reset(seed=seed)))
    over = False
    for action in actions:
        if over:
            yield dict(zip(("observation", "info"), env.reset()))
        result = dict(zip(FIELDS, env.step(copy.deepcopy(action))))
        over = not env.resets_itself and (result["terminated"] or result["truncated"])
        yield result
"""
_INNER = ("env", "_env", "_environment", "venv")


class Driver:
    """Gives an environment Gymnasium's `reset` and `step`."""

    resets_itself = False

    def __init__(self, env: Any) -> None:
        self.env = env

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        """The observation and the info."""
        raise NotImplementedError

    def step(self, action: Any) -> Returned:
        """The observation, the reward, terminated, truncated and the info."""
        raise NotImplementedError

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()


def plain(value: Any) -> Any:
    """Records become dicts, so that a field is known by its name."""
    if hasattr(value, "_asdict"):
        return {name: plain(part) for name, part in value._asdict().items()}
    if hasattr(type(value), "__dataclass_fields__"):
        return {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}
    return {key: plain(part) for key, part in value.items()} if isinstance(value, dict) else value


class Driven(Adapter):
    """A subclass names its `api` and its `driver`, and has `recognises` and `spaces`."""

    api = library = ""
    driver: ClassVar[type[Driver]] = Driver
    """A reproducer holds its source, so it uses nothing of ours but `Driver` and `plain`."""
    has_own_namespace = True

    @classmethod
    def driver_type(cls) -> type:
        return cls.driver

    @classmethod
    def play_source(cls, description: Description) -> str:
        return _PLAY

    @classmethod
    def names(cls) -> Mapping[str, str]:
        """Each name in its registry, with the module of the environment's code. It imports nothing."""
        return {}

    @classmethod
    def registered(cls) -> Iterable[tuple[str, Any]]:
        return [(f"{cls.library}/{name}", sys.intern(module)) for name, module in cls.names().items()]

    @classmethod
    def target_of(cls, env_id: str, entry: Any, registrar: str) -> Target:
        is_own = entry.partition(".")[0] == cls.library
        imports = cls.registering_modules if is_own else (*cls.registering_modules, registrar)
        return Target(env_id, cls.api, env_id.partition("/")[2], entry, cls.library, imports)

    def __init__(self, env: Any, watch: Stopwatch, is_guessed: bool = False) -> None:
        super().__init__(env, watch, is_guessed)
        self.take(env)

    def take(self, env: Any) -> None:
        self.driving = self.driver(env)
        self.env = self.driving.env

    def twin(self, copier: Callable[[Any], Any]) -> Adapter:
        twin = copy.copy(self)
        twin.driving = copier(self.driving)
        twin.env = twin.driving.env
        return twin

    def seeding_by_method_or_factory(self, factory: Factory) -> str:
        """For an API whose reset takes no seed. With neither, only a new instance can start as the last one did."""
        calls = seed_calls("env", self.env)
        return calls[-1] if calls else factory.seeding(self.layers()[-1]) or UNSEEDED

    def reset(self, seed: int | None) -> Returned:
        if seed is not None and self.on_seed is not None:
            self.on_seed(seed)
        vars(self).pop("_spaces", None)
        observation, info = self._call(self.driving.reset, seed)
        self.over, self.returned = False, (observation, None, None, None, info)
        return self.returned

    def step(self, action: Any) -> Returned:
        observation, reward, terminated, truncated, info = self._call(self.driving.step, action)
        self.over = not self.driving.resets_itself and bool(terminated or truncated)
        self.returned = (observation, reward, terminated, truncated, info)
        return self.returned

    def _call(self, method: Callable[[Any], Any], argument: Any) -> Any:
        """Where the driver itself fails on an object that only looks like its own, that follows another API."""
        try:
            return self.watch.time(method, argument)
        except (TypeError, ValueError, AttributeError, LookupError) as error:
            frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
            if self._is_guessed and frame.f_globals.get("__name__") == self.driver.__module__:
                raise unknown_api(self.env, f"it looks like {self.api}, but: {error}") from error
            raise

    def close(self) -> None:
        self.watch.time(self.driving.close)

    @functools.cached_property
    def _spaces(self) -> tuple[Space, Space]:
        """Read once an episode."""
        return self.spaces()

    def next_action(self, choose: Choose) -> Any:
        return choose(None, self._spaces[1], self.returned[0], self.returned[4])

    def observed(self) -> Iterable[tuple[str, Space, Any]]:
        return [("observation", self._spaces[0], self.returned[0])]

    def episodes_ended(self) -> int:
        return int(bool(self.returned[2] or self.returned[3]))

    def layers(self) -> list[Any]:
        return layers_of(self.env, _INNER)


class DrivenBatch(Driven):
    """Its spaces are declared for one member, and each member resets itself."""

    is_batch = True

    def member_spaces(self) -> tuple[Space, Space]:
        raise NotImplementedError

    def size(self) -> int:
        raise NotImplementedError

    def spaces(self) -> tuple[Space, Space]:
        observation, action = self.member_spaces()
        return batched(observation, self.size()), batched(action, self.size())

    def episodes_ended(self) -> int:
        return members_ended(self.returned)

    def as_single(self) -> Returned:
        observation, reward, terminated, truncated, info = map(first_member, self.returned)
        return observation, reward, terminated, truncated, info

    def single_action_space(self) -> Space:
        return self.member_spaces()[1]

    def from_single(self, action: Any) -> Any:
        return repeated(action, self.size())


def module_of(entry_point: Any, library: str) -> str:
    """Of a registry's entry point, which is a callable or its name."""
    if isinstance(entry_point, str):
        return entry_point.partition(":")[0]
    return getattr(getattr(entry_point, "func", entry_point), "__module__", None) or library
