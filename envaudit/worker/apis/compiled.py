"""What the APIs on JAX share: pure functions of a key and a state, which the caller keeps and compiles."""

from __future__ import annotations

from typing import Any

from envaudit.worker.apis.base import Returned
from envaudit.worker.apis.driven import Driven, Driver, plain


class CompiledDriver(Driver):
    """Each use gets a key that is split off the seed's. A subclass has `begin(key)` and `advance(key, state, action)`,
    and each returns the new state and what Gymnasium's call would."""

    begin: Any
    advance: Any

    def __init__(self, env: Any) -> None:
        import jax

        def with_own_key(function: Any) -> Any:
            def call(key: Any, *arguments: Any) -> Any:
                key, own = jax.random.split(key)
                return (key, *function(own, *arguments))

            return jax.jit(call)

        self.env, self.state = env, None
        self.key = jax.random.PRNGKey(0)
        self._begin, self._advance = with_own_key(self.begin), with_own_key(self.advance)

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        import jax

        self.key, self.state, returned = self._begin(self.key if seed is None else jax.random.PRNGKey(seed))
        observation, info = map(plain, jax.device_get(returned))
        return observation, info

    def step(self, action: Any) -> Returned:
        import jax
        import numpy as np

        action = action if isinstance(action, (dict, tuple)) else np.asarray(action)  # or a Python number recompiles
        self.key, self.state, returned = self._advance(self.key, self.state, action)
        return tuple(map(plain, jax.device_get(returned)))

    def close(self) -> None:
        """It holds nothing."""


class Compiled(Driven):
    """Each instance is compiled anew, as what it holds becomes part of the code."""

    is_compiled = True
    can_be_copied = False  # a compilation hangs in a fork
    framework_modules = ("jax", "jaxlib", "flax", "chex")
    driving: CompiledDriver

    def layers(self) -> list[Any]:
        return [self.driving, *super().layers()]

    def state(self) -> Any:
        import jax

        return plain(jax.device_get(self.driving.state))
