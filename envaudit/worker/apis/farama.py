"""What Gymnasium and PettingZoo share: their calls, wrappers, registry entries and spaces."""

from __future__ import annotations

import contextlib
import copy
import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from envaudit.core.target import Target
from envaudit.worker.apis.base import Adapter, Returned, Stopwatch, is_instance, layers_of, unknown_api
from envaudit.worker.apis.driven import module_of
from envaudit.worker.apis.spaces import Draw, Kind, Space

_OTHER_SIGNATURE = re.compile(
    r"reset\w*\(\) (missing \d+ required|got an unexpected keyword|takes no keyword|takes \d)"
)
_INNER = ("env", "aec_env")
_ELEMENTS = ("feature_space", "node_space", "edge_space")
_ATTRIBUTES = ("shape", "dtype", "spaces", "low", "high", "n", "nvec", "start", "character_set", *_ELEMENTS)


class FaramaAdapter(Adapter):
    base_class: ClassVar[tuple[str, str]]
    """Its module and name."""
    telling_attribute: ClassVar[str]
    """What a look-alike has beside `reset` and `step`."""

    can_render = True
    takes_options = True
    registering_modules: ClassVar[tuple[str, ...]] = (
        *("gymnasium", "pettingzoo", "gymnasium_robotics", "minigrid", "ale_py", "mpe2", "highway_env"),
        *("miniworld", "miniwob", "mo_gymnasium", "metaworld", "vizdoom.gymnasium_wrapper"),
    )

    @classmethod
    def target_of(cls, env_id: str, entry: Any, registrar: str) -> Target:
        module = module_of(entry.entry_point, registrar)
        group = entry.namespace or group_of(module)
        if module == "gymnasium.envs":  # stand-ins that send the caller to another package
            group = "compatibility"
        limit = getattr(entry, "max_episode_steps", None)
        limit = None if limit is None else int(limit)
        return Target(env_id, cls.api, entry.id, module, group, (registrar,), max_episode_steps=limit)

    @classmethod
    def recognises(cls, env: Any) -> bool:
        return is_instance(env, *cls.base_class)

    @classmethod
    def resembles(cls, env: Any) -> bool:
        needed = ("reset", "step", cls.telling_attribute)
        return not isinstance(env, type) and all(hasattr(env, name) for name in needed)

    def __init__(self, env: Any, watch: Stopwatch, is_guessed: bool = False) -> None:
        super().__init__(env, watch, is_guessed)
        self._trees: dict[tuple[str, Any], tuple[Space, Any, Any]] = {}
        self._options: dict[str, Any] = {}

    def take(self, env: Any) -> None:
        super().take(env)
        vars(self).pop("_mask_method", None)

    def layers(self) -> list[Any]:
        return layers_of(self.env, _INNER)

    def render_modes(self) -> tuple[str, ...] | None:
        metadata = getattr(self.env, "metadata", None)
        declared = metadata.get("render_modes") if isinstance(metadata, Mapping) else None
        modes = tuple(mode for mode in declared or () if isinstance(mode, str))
        owner = getattr(getattr(type(self.layers()[-1]), "render", None), "__module__", None)
        return modes if modes or (owner and not owner.startswith(self.framework_modules)) else None

    def frame(self) -> Any:
        try:
            return self.watch.time(getattr(self.env, "render", lambda: None))
        except NotImplementedError:
            return None

    def reset_with(self, seed: int, options: Any) -> Returned:
        self._options = {"options": options}
        try:
            return self.reset(seed)
        finally:
            self._options = {}

    def episode_limit(self) -> Any:
        return self._registered_as("max_episode_steps")

    def reward_threshold(self) -> Any:
        return self._registered_as("reward_threshold")

    def is_declared_nondeterministic(self) -> bool:
        return bool(self._registered_as("nondeterministic"))

    def _registered_as(self, name: str) -> Any:
        return getattr(getattr(self.env, "spec", None), name, None)

    def _tree(self, role: str, agent: Any, native: Any) -> Space:
        """For use at every step: a space is read once an episode, unless it is replaced, or resized in place."""
        size, start = _attribute(native, "n"), _attribute(native, "start")
        known = self._trees.get((role, agent))
        if known is None or known[0].native is not native or known[1] is not size or known[2] is not start:
            known = self._trees[role, agent] = (read_space(native), size, start)
        return known[0]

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
        self._trees.clear()
        if seed is not None and self.on_seed is not None:
            self.on_seed(seed)
        try:
            if seed is None:
                return self.watch.time(self.env.reset)
            return self.watch.time(self.env.reset, seed=seed, **self._options)
        except TypeError as error:
            if self._is_guessed and _OTHER_SIGNATURE.search(str(error)):
                raise unknown_api(self.env, "reset(seed=...) is refused") from error
            raise

    def _breach(self, rule: str) -> Exception:
        """An environment of this API that breaks its rule has a fault. A look-alike follows another API."""
        return unknown_api(self.env, rule) if self._is_guessed else TypeError(rule)


def group_of(module: str) -> str:
    """The subpackage that holds the module (`gymnasium.envs.mujoco.ant_v5` is in `mujoco`), else its package."""
    top, *rest = module.split(".")
    inner = rest[:1] if top == "pettingzoo" else []
    if rest[:1] == ["envs"]:
        inner = rest[:2]
    folders = getattr(sys.modules.get(top), "__path__", ())
    is_package = any(os.path.isdir(os.path.join(folder, *inner)) for folder in folders)
    return inner[-1] if inner and inner != ["envs"] and is_package else top


class _GymnasiumSpace(Space):
    def __str__(self) -> str:
        with contextlib.suppress(Exception):  # a space that cannot be printed has not crashed its environment
            return str(self.native)
        return self.name

    def contains(self, value: Any) -> bool:
        return bool(self.native.contains(value))

    def own_draw(self, new_seed: Callable[[], int], on_foreign_code: Callable[[], None]) -> Draw | None:
        # Discrete and bounded Box are left to the tree: Box.sample costs five times as much as a step of CartPole.
        spaces, exact = sys.modules.get("gymnasium.spaces"), type(self.native)
        if spaces is not None and (exact is spaces.Discrete or (exact is spaces.Box and self.spans() is not None)):
            return None
        if self._is_standard():
            twin = copy.deepcopy(self.native)
        else:
            on_foreign_code()
            twin = copy.copy(self.native)
        twin.seed(new_seed())
        return lambda mask: twin.sample() if mask is None else twin.sample(mask=_fitted(self, mask))

    def _is_standard(self) -> bool:
        if not type(self.native).__module__.startswith("gymnasium."):
            return False
        return all(isinstance(part, _GymnasiumSpace) and part._is_standard() for _, part in self.keyed_parts())


def read_space(native: Any) -> Space:
    """Its class gives the kind. The rest goes by its attributes, so that a custom space is described too."""
    import numpy as np

    found = {}
    for name in _ATTRIBUTES:
        with contextlib.suppress(Exception):
            found[name] = getattr(native, name)
    parts: dict[Any, Space] | tuple[Space, ...] | None = None
    if isinstance(found.get("spaces"), Mapping):
        parts = {key: read_space(part) for key, part in found["spaces"].items()}
    elif isinstance(found.get("spaces"), (tuple, list)):
        parts = tuple(map(read_space, found["spaces"]))
    sizes = text = None
    with contextlib.suppress(Exception):
        sizes = np.asarray(found["nvec" if "nvec" in found else "n"])
    if "character_set" in found:
        text = (_attribute(native, "min_length"), _attribute(native, "max_length"), found["character_set"])
    classes = {base.__name__ for base in type(native).__mro__}
    return _GymnasiumSpace(
        name=type(native).__name__,
        kind=next((kind for kind in Kind if kind.value in classes), None),
        native=native,
        shape=found.get("shape"),
        dtype=found.get("dtype"),
        bounds=(found["low"], found["high"]) if "low" in found and "high" in found else None,
        sizes=sizes,
        starts=found.get("start", 0),
        text=text,
        parts=parts,
        elements={name: read_space(found[name]) for name in _ELEMENTS if found.get(name) is not None},
    )


def _attribute(native: Any, name: str) -> Any:
    """A custom space may raise for what it does not have, which is no fault of its environment."""
    try:
        return getattr(native, name, None)
    except Exception:
        return None


def _fitted(space: Space, mask: Any) -> Any:
    """A mask in the form that `sample` takes: int8, and one for each part of a compound space."""
    import numpy as np

    if isinstance(space.parts, dict):
        if not isinstance(mask, Mapping):
            return None
        return {key: _fitted(part, mask.get(key)) for key, part in space.parts.items()}
    if mask is None or space.name == "Box":
        return None
    if space.parts is not None:
        return tuple(map(_fitted, space.parts, mask)) if len(mask) == len(space.parts) else None
    if hasattr(space.native, "nvec") and space.sizes.ndim == 1:
        flat = np.concatenate([np.ravel(part) for part in mask]).astype(np.int8)
        return tuple(np.split(flat, np.cumsum(space.sizes)[:-1])) if len(flat) == space.sizes.sum() else None
    if space.name == "MultiBinary" and np.size(mask) == 2 * np.prod(space.shape):
        allowed = np.asarray(mask, bool).reshape(*space.shape, 2)  # whether 0 is, and whether 1 is
        return np.where(allowed.all(axis=-1), 2, allowed[..., 1]).astype(np.int8)
    return mask if isinstance(mask, tuple) else np.asarray(mask, np.int8)
