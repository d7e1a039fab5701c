"""One of several parts of a run, which separate machines take and `merge` joins."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from envaudit.core.errors import UsageError
from envaudit.stacks.cache import code_digest, content_key

T = TypeVar("T")


@dataclass(frozen=True)
class Shard:
    index: int = 1
    count: int = 1

    @classmethod
    def of(cls, text: str | None) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", "1/1" if text is None else text)
        if match is None or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError(f"give --shard as I/N, from 1/N to N/N with N below 10,000, not {text}")
        return cls(int(match[1]), int(match[2]))

    def dealt(self, items: Sequence[T]) -> list[T]:
        """Like cards, as slow environments stand side by side."""
        return list(items[self.index - 1 :: self.count])

    def describe(self, names: Sequence[object]) -> dict[str, Any]:
        """`names` are those of the whole run's work. Shards belong together only if they agree on them."""
        plan = content_key(json.dumps(names, sort_keys=True))
        return {**vars(self), "of": len(names), "plan": plan, "envaudit": code_digest()}
