"""Where two trajectories first part, down to the element; and what a comparison lets pass."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from envaudit.core.errors import UsageError
from envaudit.core.frames import unpack
from envaudit.core.secrets import scrubbed
from envaudit.core.text import one_line, suggestion
from envaudit.trajectory import objects, tags
from envaudit.trajectory.decoding import Node, array_of, decode, pairs_of
from envaudit.trajectory.record import FIELDS, Outcome, Trajectory

_KEY = re.compile(r"""\.?([^\s.\[\]]+)|\[\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\]]*?))\s*\]""")
ABSENT = "absent"
_SHOWN_CHARACTERS = 160


@dataclass(frozen=True)
class Leniency:
    """For environments that are inexact by design."""

    ignored: tuple[str, ...] = ()
    """Fields, such as `info["episode"]` or `info.episode`, with all that is inside them. `*` is any key."""
    tolerance: float = 0.0
    """The largest absolute difference between two numbers that counts as none."""
    spans_versions: bool = False
    """The two sides have different code, in which a class may have moved to another module."""

    def ignores(self, field: str) -> bool:
        if not self.ignored:
            return False
        keys = keys_of(field)
        patterns = (pattern for pattern in map(keys_of, self.ignored) if len(pattern) <= len(keys))
        return any(all(wanted in ("*", key) for wanted, key in zip(pattern, keys)) for pattern in patterns)

    @property
    def whole_fields(self) -> list[str]:
        """The fields that must be looked into, so that a digest cannot stand for them."""
        entered = {keys[0] for keys in map(keys_of, self.ignored) if len(keys) > 1}
        return [field for field in FIELDS if self.tolerance or field in entered]


EXACT = Leniency()


@functools.lru_cache(maxsize=4096)
def keys_of(field: str) -> tuple[str, ...]:
    return tuple("".join(groups) for groups in _KEY.findall(field))


def checked_field(text: str) -> str:
    """A field as a user typed it, with its first word in lower case."""
    first = re.split(r"[.\[]", text)[0]
    if first.lower() not in FIELDS:
        raise UsageError(f"the field {text} must start with one of {', '.join(FIELDS)}.{suggestion(first, FIELDS)}")
    if _KEY.sub("", text):
        raise UsageError(f'the field {text} cannot be read; write it as info["episode"]["t"] or info.episode.t')
    return first.lower() + text[len(first) :]


class Form(str, Enum):
    """What differs at a field."""

    VALUE = "value"
    MEMBERS = "members"
    """Of a set."""
    PRESENCE = "presence"
    COURSE = "course"
    """No value: one side ended its episode, or raised."""
    DIGEST = "digest"
    """Only digests were kept, so the element and the values are not known."""


@dataclass(frozen=True)
class Gap:
    """One place where two values differ."""

    field: str
    left: str
    right: str
    form: Form = Form.VALUE
    array: str | None = None
    """The field of the array that this is an element of."""

    @classmethod
    def of(cls, field: str, sides: Iterable[str], form: Form = Form.VALUE) -> Gap:
        left, right = sides
        return cls(field, left, right, form)


class Leaves(NamedTuple):
    """Two unequal values that have no parts to walk into."""

    path: str
    left: Node
    right: Node


@dataclass(frozen=True)
class Difference:
    step: int
    is_reset: bool
    gap: Gap

    @property
    def steps_needed(self) -> int:
        """A play of this many steps gets past it."""
        return self.step + (self.is_reset and self.step > 0)


def first_difference(left: Trajectory, right: Trajectory, leniency: Leniency = EXACT) -> Difference | None:
    """Compares as far as both sides got. The first gap of an outcome is taken in the order of FIELDS."""
    for ours, theirs in zip(left.outcomes, right.outcomes):
        if ours != theirs:
            gap = next(outcome_gaps(ours, theirs, leniency), None)
            if gap is not None:
                return Difference(min(ours.step, theirs.step), ours.is_reset or theirs.is_reset, gap)
    return None


def outcome_gaps(left: Outcome, right: Outcome, leniency: Leniency = EXACT) -> Iterator[Gap]:
    if left.is_reset != right.is_reset:
        states = ("episode over" if side.is_reset else "episode going on" for side in (left, right))
        yield Gap.of("terminated", states, Form.COURSE)
        return
    for field, ours, theirs in zip(FIELDS, unpack(left.encoded), unpack(right.encoded)):
        yield from value_gaps(field, ours, theirs, leniency)


def value_gaps(path: str, left: Node, right: Node, leniency: Leniency = EXACT) -> Iterator[Gap]:
    for found in differing_leaves(path, left, right, leniency):
        gaps = [found] if isinstance(found, Gap) else _leaf_gaps(found, leniency.tolerance)
        yield from (gap for gap in gaps if not leniency.ignores(gap.field))


def differing_leaves(path: str, left: Node, right: Node, leniency: Leniency) -> Iterator[Leaves | Gap]:
    """Walks down as far as both values are built alike. A Gap stands where they are not."""
    if left == right or leniency.ignores(path):
        return
    tag = left[0] if left[0] == right[0] else None
    if tag == tags.DICT:
        yield from _dict_gaps(path, left[1], right[1], leniency, attributes=False)
    elif tag in (tags.LIST, tags.TUPLE, tags.OBJECTS):
        yield from _item_gaps(path, left, right, leniency)
    elif tag == tags.NAME and leniency.spans_versions and kind_of(left) == kind_of(right):
        return
    elif tag == tags.INSTANCE and _is_one_kind(left, right, leniency):
        ours, theirs = (list(unpack(side[1]))[1][1] for side in (left, right))
        yield from _dict_gaps(path, ours, theirs, leniency, attributes=True)
    else:
        yield Leaves(path, left, right)


def kind_of(node: Node) -> str:
    """Of an instance or a named thing: its name without its module's. Every library's tensors are one kind."""
    if node[0] == tags.NAME:
        module, _, name = node[1].decode().partition(":")
        return name or module
    title, attributes = unpack(node[1])
    pairs = pairs_of(attributes[1])
    if len(pairs) == 1 and decode(pairs[0][0]) == objects.STATE and pairs[0][1][0] in tags.ARRAYS:
        return "tensor"
    return str(decode(title)).partition(":")[2]


def _is_one_kind(left: Node, right: Node, leniency: Leniency) -> bool:
    has_one_name = next(unpack(left[1])) == next(unpack(right[1]))
    return has_one_name or (leniency.spans_versions and kind_of(left) == kind_of(right))


def _leaf_gaps(leaves: Leaves, tolerance: float) -> Iterable[Gap]:
    path, left, right = leaves
    tag = left[0] if left[0] == right[0] else None
    if tag == tags.ARRAY:
        return _array_gaps(path, left, right, tolerance)
    is_number = tag in (tags.INT, tags.FLOAT, tags.SCALAR) and tolerance
    is_close = is_number and _within(np.asarray(decode(left)), np.asarray(decode(right)), tolerance)
    return [] if is_close else [_whole_gap(path, left, right)]


@functools.lru_cache(maxsize=4096)
def child_path(path: str, key: Node, attribute: bool = False) -> str:
    name = decode(key)
    if attribute and isinstance(name, str):
        return path if name == objects.STATE else f"{path}.{one_line(name)}"
    return f"{path}[{one_line(json.dumps(name, ensure_ascii=False) if isinstance(name, str) else _text(name))}]"


def _dict_gaps(path: str, left: bytes, right: bytes, leniency: Leniency, attributes: bool) -> Iterator[Leaves | Gap]:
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
            yield from differing_leaves(place, ours[key], theirs[key], leniency)
        else:
            yield Gap.of(place, (show(side[key]) if key in side else ABSENT for side in (ours, theirs)), Form.PRESENCE)


def _item_gaps(path: str, left: Node, right: Node, leniency: Leniency) -> Iterator[Leaves | Gap]:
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
            yield Gap.of(element_path(path, index, shape), shown, Form.PRESENCE)
        elif ours[index] != theirs[index]:
            yield from differing_leaves(element_path(path, index, shape), ours[index], theirs[index], leniency)


def _array_gaps(path: str, left: Node, right: Node, tolerance: float) -> Iterator[Gap]:
    ours, theirs = array_of(left[1]), array_of(right[1])
    if ours.dtype != theirs.dtype or ours.shape != theirs.shape:
        yield Gap.of(path, (f"{side.dtype} array of shape {side.shape}" for side in (ours, theirs)))
        return
    for index in np.flatnonzero(differing_elements(ours, theirs, tolerance)):
        place = element_path(path, int(index), ours.shape)
        yield Gap(place, _text(ours.flat[index]), _text(theirs.flat[index]), array=path)


def differing_elements(
    ours: np.ndarray[Any, Any], theirs: np.ndarray[Any, Any], tolerance: float
) -> np.ndarray[Any, Any]:
    """For two arrays of one dtype and shape, a flat array of flags: the bits differ, by more than the tolerance."""
    our_bytes, their_bytes = (side.reshape(-1).view(np.uint8).reshape(side.size, -1) for side in (ours, theirs))
    differs = np.asarray((our_bytes != their_bytes).any(axis=1))
    if tolerance:
        differs &= ~_within(ours, theirs, tolerance).reshape(-1)
    return differs


def _within(ours: np.ndarray[Any, Any], theirs: np.ndarray[Any, Any], tolerance: float) -> np.ndarray[Any, Any]:
    if ours.dtype != theirs.dtype or ours.dtype.kind not in "iufc":
        return np.zeros(ours.shape, bool)
    wide = {"f": np.float64, "c": np.complex128}.get(ours.dtype.kind, object)  # integers must not wrap or round
    with np.errstate(all="ignore"):
        return np.asarray(abs(ours.astype(wide) - theirs.astype(wide)) <= tolerance, bool)


def element_path(path: str, index: int, shape: tuple[int, ...]) -> str:
    return path + "".join(f"[{position}]" for position in np.unravel_index(index, shape))


def _whole_gap(path: str, left: Node, right: Node) -> Gap:
    kinds = {left[0], right[0]}
    form = Form.DIGEST if kinds & tags.DIGESTS else Form.MEMBERS if kinds == {tags.SET} else Form.VALUE
    values = [decode(left), decode(right)]
    ours, theirs = map(_text, values)
    if ours == theirs:
        ours, theirs = (f"{_text(value)} ({type(value).__name__})" for value in values)
    ours, theirs = scrubbed(ours), scrubbed(theirs)  # before a cut could leave half of a secret
    # Long values are shown from just before the place where they part.
    common = next((i for i, (a, b) in enumerate(zip(ours, theirs)) if a != b), min(len(ours), len(theirs)))
    if common > _SHOWN_CHARACTERS // 2:
        ours, theirs = ("..." + text[common - 20 :] for text in (ours, theirs))
    return Gap(path, one_line(ours, _SHOWN_CHARACTERS), one_line(theirs, _SHOWN_CHARACTERS), form)


def show(node: Node) -> str:
    return one_line(_text(decode(node)), _SHOWN_CHARACTERS)


def _text(value: Any) -> str:
    if isinstance(value, frozenset):
        return "{" + ", ".join(sorted(map(_text, value))) + "}"
    if isinstance(value, int) and value.bit_length() > 4096:  # past Python's limit on decimal digits
        return hex(value)
    return str(value) if isinstance(value, (np.number, np.bool_)) else repr(value)
