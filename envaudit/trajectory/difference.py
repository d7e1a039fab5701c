"""The one trajectory difference: where two trajectories first part, down to the element."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from envaudit.core.frames import unpack
from envaudit.core.text import one_line
from envaudit.trajectory import objects, tags
from envaudit.trajectory.decoding import Node, array_of, decode, pairs_of
from envaudit.trajectory.record import FIELDS, Outcome, Trajectory

ABSENT = "absent"
_SHOWN_CHARACTERS = 160


@dataclass(frozen=True)
class Gap:
    """One place where two values differ."""

    field: str
    left: str
    right: str
    by_digest: bool = False
    """Only digests were kept of it, so the element and the values are not known."""

    @classmethod
    def of(cls, field: str, sides: Iterable[str]) -> Gap:
        left, right = sides
        return cls(field, left, right)


@dataclass(frozen=True)
class Difference:
    step: int
    is_reset: bool
    gap: Gap


def first_difference(left: Trajectory, right: Trajectory) -> Difference | None:
    """Compares as far as both sides got. The first gap of an outcome is taken in the order of FIELDS."""
    for ours, theirs in zip(left.outcomes, right.outcomes):
        if ours != theirs:
            gap = next(outcome_gaps(ours, theirs), None)
            if gap is not None:
                return Difference(min(ours.step, theirs.step), ours.is_reset or theirs.is_reset, gap)
    return None


def outcome_gaps(left: Outcome, right: Outcome) -> Iterator[Gap]:
    if left.is_reset != right.is_reset:
        yield Gap.of("terminated", ("episode over" if side.is_reset else "episode going on" for side in (left, right)))
        return
    for field, ours, theirs in zip(FIELDS, unpack(left.encoded), unpack(right.encoded)):
        yield from value_gaps(field, ours, theirs)


def value_gaps(path: str, left: Node, right: Node) -> Iterator[Gap]:
    if left == right:
        return
    tag = left[0] if left[0] == right[0] else None
    if tag == tags.DICT:
        yield from _dict_gaps(path, left[1], right[1], attributes=False)
    elif tag in (tags.LIST, tags.TUPLE, tags.OBJECTS):
        yield from _item_gaps(path, left, right)
    elif tag == tags.ARRAY:
        yield from _array_gaps(path, left, right)
    elif tag == tags.INSTANCE and next(unpack(left[1])) == next(unpack(right[1])):
        ours, theirs = (list(unpack(side[1]))[1][1] for side in (left, right))
        yield from _dict_gaps(path, ours, theirs, attributes=True)
    else:
        yield _whole_gap(path, left, right)


def child_path(path: str, key: Node, attribute: bool = False) -> str:
    name = decode(key)
    if attribute and isinstance(name, str):
        return path if name == objects.STATE else f"{path}.{one_line(name)}"
    return f"{path}[{one_line(json.dumps(name, ensure_ascii=False) if isinstance(name, str) else _text(name))}]"


def _dict_gaps(path: str, left: bytes, right: bytes, attributes: bool) -> Iterator[Gap]:
    our_pairs, their_pairs = pairs_of(left), pairs_of(right)
    ours, theirs = dict(our_pairs), dict(their_pairs)
    if len(ours) < len(our_pairs) or len(theirs) < len(their_pairs):  # keys that differ only by identity
        yield _whole_gap(path, (tags.LIST, left), (tags.LIST, right))
        return
    for key in {**ours, **theirs}:
        if ours.get(key) == theirs.get(key):
            continue
        place = child_path(path, key, attributes)
        if key in ours and key in theirs:
            yield from value_gaps(place, ours[key], theirs[key])
        else:
            yield Gap.of(place, (show(side[key]) if key in side else ABSENT for side in (ours, theirs)))


def _item_gaps(path: str, left: Node, right: Node) -> Iterator[Gap]:
    ours, theirs = list(unpack(left[1])), list(unpack(right[1]))
    shape = (max(len(ours), len(theirs)),)
    if left[0] == tags.OBJECTS:
        if ours[0] != theirs[0]:
            yield _whole_gap(path, left, right)
            return
        shape, ours, theirs = decode(ours[0]), ours[1:], theirs[1:]
    for index in range(max(len(ours), len(theirs))):
        if index >= min(len(ours), len(theirs)):
            shown = (show(side[index]) if index < len(side) else ABSENT for side in (ours, theirs))
            yield Gap.of(_element_path(path, index, shape), shown)
        elif ours[index] != theirs[index]:
            yield from value_gaps(_element_path(path, index, shape), ours[index], theirs[index])


def _array_gaps(path: str, left: Node, right: Node) -> Iterator[Gap]:
    ours, theirs = array_of(left[1]), array_of(right[1])
    if ours.dtype != theirs.dtype or ours.shape != theirs.shape:
        yield Gap.of(path, (f"{side.dtype} array of shape {side.shape}" for side in (ours, theirs)))
        return
    our_bytes, their_bytes = (side.reshape(-1).view(np.uint8).reshape(side.size, -1) for side in (ours, theirs))
    for index in np.flatnonzero((our_bytes != their_bytes).any(axis=1)):
        yield Gap(_element_path(path, int(index), ours.shape), _text(ours.flat[index]), _text(theirs.flat[index]))


def _element_path(path: str, index: int, shape: tuple[int, ...]) -> str:
    return path + "".join(f"[{position}]" for position in np.unravel_index(index, shape))


def _whole_gap(path: str, left: Node, right: Node) -> Gap:
    by_digest = bool({left[0], right[0]} & {tags.LARGE, tags.LARGE_ARRAY})
    values = [decode(left), decode(right)]
    ours, theirs = map(_text, values)
    if ours == theirs:
        ours, theirs = (f"{_text(value)} ({type(value).__name__})" for value in values)
    # Long values are shown from just before the place where they part.
    common = next((i for i, (a, b) in enumerate(zip(ours, theirs)) if a != b), min(len(ours), len(theirs)))
    if common > _SHOWN_CHARACTERS // 2:
        ours, theirs = ("..." + text[common - 20 :] for text in (ours, theirs))
    return Gap(path, one_line(ours, _SHOWN_CHARACTERS), one_line(theirs, _SHOWN_CHARACTERS), by_digest)


def show(node: Node) -> str:
    return one_line(_text(decode(node)), _SHOWN_CHARACTERS)


def _text(value: Any) -> str:
    if isinstance(value, frozenset):
        return "{" + ", ".join(sorted(map(_text, value))) + "}"
    if isinstance(value, int) and value.bit_length() > 4096:  # past Python's limit on decimal digits
        return hex(value)
    return str(value) if isinstance(value, (np.number, np.bool_)) else repr(value)
