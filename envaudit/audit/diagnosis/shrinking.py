"""Cuts a failing input down to what matters."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


class Allowance:
    """Bounds the experiments of one search. Past it the input stays as it is: longer, and still failing."""

    def __init__(self, tries: int = 60) -> None:
        self._tries = tries

    def take(self) -> bool:
        self._tries -= 1
        return self._tries >= 0


def shrink(items: Sequence[T], fails: Callable[[list[T]], bool], allowance: Allowance) -> list[T]:
    """A part of the items that still fails, and from which no single one can go. The last items are tried first."""
    kept = list(items)
    for size in (1, 2, 4):
        if size < len(kept) and allowance.take() and fails(kept[-size:]):
            kept = kept[-size:]
    size = max(1, len(kept) // 2)
    while len(kept) > 1:
        before, start = len(kept), 0
        while start < len(kept):
            rest = kept[:start] + kept[start + size :]
            if rest and allowance.take() and fails(rest):
                kept = rest
            else:
                start += size
        if size == 1 and len(kept) == before:
            break
        size = max(1, size // 2)
    return kept


def shortest(most: int, fails: Callable[[int], bool], allowance: Allowance) -> int:
    """The first of the lengths 0, 1, 2, 4, 8 and so on that still fails."""
    length = 0
    while length < most and allowance.take():
        if fails(length):
            return length
        length = 2 * length or 1
    return most
