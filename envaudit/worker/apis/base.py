"""What an API's module must say, and what it may leave as it is."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Union

from envaudit.core.seeding import remakes
from envaudit.core.target import Description, Target
from envaudit.worker.apis.factories import Factory
from envaudit.worker.apis.spaces import Space
from envaudit.worker.failures import Unusable

Returned = tuple[Any, Any, Any, Any, Any]
"""Observation, reward, terminated, truncated and info; for several agents, each is a dict by agent."""
Choose = Callable[[Any, Space, Any, Any], Any]
"""Gives one agent's action from its name (None if it is alone), action space, observation and info."""
Form = Callable[..., Union[str, None]]
"""A test that a reproducer holds too, so it uses nothing of ours. It takes a seed, the actions of a play, and the
functions that make the target and its other form, and returns how the forms differ. It raises NotImplementedError where
they promise nothing."""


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


@dataclass(frozen=True)
class MakeCall:
    """The call that makes a registered environment, in a worker and in a reproducer. The user's arguments follow."""

    module: str
    function: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any] = field(default_factory=dict)


class Adapter(ABC):
    """The class is an API, and an instance drives one of its environments.

    Each call on the environment goes through `watch`. `reset` and `step` set `returned` and `over`.
    """

    api: ClassVar[str]
    """As results store it."""
    library: ClassVar[str]
    """The top-level package that defines the API."""
    warm_imports: ClassVar[tuple[str, ...]] = ()
    """What a warm interpreter imports ahead of its forks."""
    framework_modules: ClassVar[tuple[str, ...]] = ()
    """These, with all below them, are the library's plumbing and no environment's own code."""

    # What it can do.
    has_agents: ClassVar[bool] = False
    """Each returned value is a dict by agent. So is an action, unless they take turns."""
    takes_turns: ClassVar[bool] = False
    is_batch: ClassVar[bool] = False
    """One object steps several environments."""
    can_render: ClassVar[bool] = False
    """Its registry takes `render_mode`."""
    can_be_copied: ClassVar[bool] = True
    """An instance may go on in a forked process."""
    is_compiled: ClassVar[bool] = False
    """Its reset and step are pure functions, compiled in their first calls, and its state is an immutable value."""
    takes_options: ClassVar[bool] = False
    """It has `reset_with`, and the `play` of its reproducers takes `options=`."""

    # Its registry. An API without one is reached through factories.
    registering_modules: ClassVar[tuple[str, ...]] = ()
    """Those that are installed are imported for a listing."""
    plugin_group: ClassVar[str | None] = None
    """The entry points that name more such modules."""
    has_own_namespace: ClassVar[bool] = False
    """Its ids are spelled `library/name`, as other libraries have the same names. They are listed only on demand."""

    @classmethod
    def registered(cls) -> Iterable[tuple[str, Any]]:
        """The id and the entry of all that is registered by now. It imports nothing."""
        return ()

    @classmethod
    def target_of(cls, env_id: str, entry: Any, registrar: str) -> Target:
        """`registrar` is the module whose import brought the entry."""
        return Target(env_id, cls.api, env_id, registrar, cls.library, (registrar,))

    @classmethod
    def unregistered(cls, module: str) -> Iterable[Target]:
        """The factories that a module, just imported, has in place of entries."""
        return ()

    @classmethod
    def make_call(cls, target: Target) -> MakeCall:
        return MakeCall(cls.library, "make", (target.name,))

    # A reproducer, which runs without envaudit.
    reset_line: ClassVar[str] = "{env}.reset()"
    close_line: ClassVar[str] = "{env}.close()"

    @classmethod
    def driver_type(cls) -> type | None:
        """The class through which the reproducer's `play` reaches the environment."""
        return None

    @classmethod
    @abstractmethod
    def play_source(cls, description: Description) -> str:
        """The generator `play(env, seed, actions)`. For each reset and step it yields what the adapter returns, as a
        dict by the names in `FIELDS`. The script imports the standard modules that it uses."""

    # Its environments.
    @classmethod
    @abstractmethod
    def recognises(cls, env: Any) -> bool:
        """Whether the object surely follows this API."""

    @classmethod
    def resembles(cls, env: Any) -> bool:
        """Asked only where no API recognises the object."""
        return False

    def __init__(self, env: Any, watch: Stopwatch, is_guessed: bool = False) -> None:
        """The API `is_guessed` where the object only resembles one of its environments."""
        self.env = env
        self.watch = watch
        self._is_guessed = is_guessed
        self.over = False
        """Whether the episode has ended, so that a reset is due."""
        self.returned: Returned = (None, None, None, None, None)
        self.seeding = ""
        self.on_seed: Callable[[int], None] | None = None
        """Carries out that seeding. A seeded `reset` calls it first."""
        self.listed_actions: tuple[str, ...] = ()
        """The user's, for an environment that takes text."""

    def take(self, env: Any) -> None:
        """Goes on with a new instance of the same target."""
        self.env = env

    def twin(self, copier: Callable[[Any], Any]) -> Adapter:
        """Drives a copy."""
        return type(self)(copier(self.env), self.watch, self._is_guessed)

    @property
    def is_remade(self) -> bool:
        return remakes(self.seeding)

    @property
    def declared_api(self) -> str:
        """Two environments that declare the same are called alike."""
        return self.api

    def usual_seeding(self, factory: Factory) -> str:
        """Where the API's reset does not take the seed. See `core.seeding`."""
        return ""

    @abstractmethod
    def reset(self, seed: int | None) -> Returned:
        """Without a seed, the environment's generator goes on from where it is."""

    def reset_with(self, seed: int, options: Any) -> Returned:
        raise Unusable("its reset takes no options")

    @abstractmethod
    def step(self, action: Any) -> Returned: ...

    @abstractmethod
    def spaces(self) -> tuple[Space, Space]:
        """The observation and action space; of the first agent, where there are several."""

    def close(self) -> None:
        self.watch.time(getattr(self.env, "close", lambda: None))

    def next_action(self, choose: Choose) -> Any:
        """What to pass to `step` now. The legal moves reach `choose` as `action_mask`, in the observation or info."""
        return choose(None, self.spaces()[1], self.returned[0], self.returned[4])

    def mover(self) -> Any:
        """The agent whose turn it is, where they take turns."""
        return None

    def has_mask_method(self) -> bool:
        """Whether `next_action` calls on the environment's own code."""
        return False

    def agents(self) -> list[Any] | None:
        return None

    def all_spaces(self) -> dict[Any, tuple[Space, Space]]:
        """By agent."""
        return {None: self.spaces()}

    def observed(self) -> Iterable[tuple[str, Space, Any]]:
        """The field, space and value of each observation that the last call returned."""
        return [("observation", self.spaces()[0], self.returned[0])]

    def tally(self) -> tuple[float, bool, bool]:
        """The last step's reward, summed over the agents, and whether it terminated or truncated the episode."""
        self.require_one_environment()
        _, reward, terminated, truncated, _ = self.returned
        return reward_number(reward), bool(terminated), bool(truncated)

    def require_one_environment(self) -> None:
        if self.is_batch:
            raise Unusable("it is a vector environment; name a single one")

    def infos(self) -> list[Any]:
        """Of the last call, one for each agent."""
        return [self.returned[4]]

    def was_accepted(self) -> bool | None:
        """Whether the last action was a valid move, where actions are free text and the API tells."""
        return None

    def as_single(self) -> Returned:
        """What the last call returned, as one environment gives it that does not reset itself. Of a batch, that is its
        first member. An observation that the API has dropped is None."""
        if self.has_agents:
            raise Unusable("it has several agents")
        return self.returned

    def single_action_space(self) -> Space:
        return self.spaces()[1]

    def from_single(self, action: Any) -> Any:
        """What `step` takes, for an action of that space."""
        return action

    def state(self) -> Any:
        """As plain values, where the API hands it to the caller."""
        return None

    def episodes_ended(self) -> int:
        """By the last step."""
        return int(self.over)

    def layers(self) -> list[Any]:
        """The wrappers from the outside in, then the environment itself."""
        return [self.env]

    def own_objects(self) -> list[Any]:
        """Its layers, and those of the first member that it holds, if it is a batch of single environments."""
        return self.layers()

    def checker(self) -> Callable[[], None] | None:
        """The upstream check of this API, imported and ready to call."""
        return None

    def render_modes(self) -> tuple[str, ...] | None:
        """Those that it declares. None if it has no `render` of its own."""
        return None

    def frame(self) -> Any:
        """What its own `render` returns."""
        return None

    def render(self) -> Any:
        """A picture."""
        frame = self.frame()
        if frame is None:
            raise Unusable('it renders no picture; it needs a render() that returns one for render_mode="rgb_array"')
        return frame[-1] if isinstance(frame, list) and frame and hasattr(frame[-1], "shape") else frame

    def rebuilder(self) -> Callable[[Any], Any] | None:
        """A function that makes a new environment from what this one says of itself. A reproducer holds it."""
        return None

    def spec_text(self) -> str | None:
        """The JSON from which its library makes it again."""
        return None

    def forms(self) -> list[Form]:
        """The tests of its other forms that apply. It is asked after the first reset, and when an episode ends."""
        return []

    @classmethod
    def in_other_form(cls, target: Target) -> Target | None:
        """The same environment under another API, if its package may offer that."""
        return None

    @classmethod
    def advice(cls, wrapper: str) -> str | None:
        """For a stock wrapper, as `module:Name`, that is meant to keep statistics or time."""
        return None

    def autoreset_mode(self) -> str | None:
        return None

    def episode_limit(self) -> int | None:
        return None

    def reward_threshold(self) -> float | None:
        return None

    def is_declared_nondeterministic(self) -> bool:
        return False


def unknown_api(env: Any, reason: str) -> Unusable:
    return Unusable(
        f"the target gave a {type(env).__name__}, whose API envaudit does not know: {reason}. Describe the API in a"
        " small module, and name that with --import; docs/apis.md shows one"
    )


def is_instance(env: Any, module: str, name: str) -> bool:
    """Without an import: a class whose module is not loaded has no instance."""
    return isinstance(env, getattr(sys.modules.get(module), name, ()))


def has_methods(env: Any, *names: str) -> bool:
    return not isinstance(env, type) and all(callable(getattr(env, name, None)) for name in names)


def layers_of(env: Any, inner_names: Iterable[str]) -> list[Any]:
    """The wrappers from the outside in, then the environment. Each holds the next in one of these attributes."""
    layers = [env]
    while True:
        attributes = getattr(layers[-1], "__dict__", {})
        inner = next((attributes[name] for name in inner_names if hasattr(attributes.get(name), "step")), None)
        if inner is None or any(inner is layer for layer in layers):
            return layers
        layers.append(inner)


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
