"""What a module needs to describe an API of its own. `--import` names that module, and docs/apis.md shows one."""

from envaudit.worker.apis import register
from envaudit.worker.apis.driven import Driven, Driver
from envaudit.worker.apis.spaces import box, choices, compound, discrete, space_of, texts

__all__ = ["Driven", "Driver", "box", "choices", "compound", "discrete", "register", "space_of", "texts"]
