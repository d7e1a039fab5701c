import collections
import dataclasses
import datetime
import decimal
import enum
import itertools
import logging
import math
import pathlib
import struct
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from envaudit.trajectory.decoding import decode, node_of
from envaudit.trajectory.encoding import Encoder, action_encoder

Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED BLUE")


class Plain:
    def __init__(self, value):
        self.value = value


@dataclasses.dataclass(slots=True)
class Slotted:
    value: int


def encode(value):
    return Encoder().encode(value)


def loop(value):
    items = [value]
    items.append(items)
    return items


def ring(value):
    first, second = Plain(value), Plain(0)
    first.next, second.next = second, first
    return first


def one_pixel(value):
    image = np.zeros((200, 200), np.uint8)
    image[150, 3] = value
    return image


def distinct_values():
    return [
        *(None, False, True, 0, 1, -1, 255, 2**200, 2**200 + 1, -(2**200), 0.0, -0.0, 1.0, math.nan, math.inf, 1j),
        *(math.nextafter(1.0, 2), "", "1", b"", b"1", "\ud800", [], (), {}, set(), [[]], [(), ()], [[], []]),
        *(["a", "b"], ["ab"], ["ab", ""], [[1], 2], [[1, 2]], {1: 0}, {"1": 0}, {True: 0}, {(1,): 0}, {1}, {"1"}),
        *({"a": {"b": 1}}, {"a": {}, "b": 1}, np.float32(1), np.float64(1), np.int64(1), np.int32(1), np.bool_(True)),
        *(np.array(1.0), np.array([1.0]), np.array([[1.0]]), np.zeros((0, 2)), np.zeros((2, 0)), np.str_("")),
        *(np.array([1.0], object), np.array([1], object), np.array(["a"]), np.longdouble(1), np.longdouble(2)),
        *(np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[0, 0]), one_pixel(1), one_pixel(2)),
        *(np.array([(1, 2.0)], np.dtype("i1,f8", align=True)), np.array([(1, 3.0)], np.dtype("i1,f8", align=True))),
        *(Plain(1), Plain(2), Slotted(1), Slotted(2), Point(1, 2), Point(2, 1), (1, 2), Colour.RED, Colour.BLUE),
        *(loop(1), loop(2), ring(1), ring(2), {Plain(1), Plain(2)}, {Plain(1), Plain(3)}, len, max, Plain),
        *({Plain(0): 1, Plain(0): 2}, {Plain(0): 1, Plain(0): 3}, collections.deque([1]), collections.deque([2])),
        *(datetime.date(2020, 1, 1), datetime.date(2020, 1, 2), decimal.Decimal(1), decimal.Decimal(2)),
        *(pathlib.Path("a"), pathlib.Path("b"), np.random.default_rng(0), np.random.default_rng(1), range(2), range(3)),
    ]


def test_distinct_values_have_distinct_encodings():
    encoded = [(encode(value), value) for value in distinct_values()]
    assert [(a, b) for (x, a), (y, b) in itertools.combinations(encoded, 2) if x == y] == []


def test_equal_values_at_other_addresses_have_equal_encodings():
    encoder = Encoder()
    first, second = distinct_values(), distinct_values()
    assert list(map(encoder.encode, first)) == list(map(encode, second))
    assert encoder.unread == set()


OTHER_NAN = struct.unpack("<d", struct.pack("<Q", 0xFFF8000000000123))[0]
GRID = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({1: 1, "b": 2}, collections.OrderedDict([("b", 2), (1, 1)])),
        ({0, 8, 16}, frozenset([16, 8, 0])),
        (math.nan, OTHER_NAN),
        (np.float64("nan"), np.float64(OTHER_NAN)),
        *((np.full(n, math.nan, t), np.full(n, OTHER_NAN, t)) for t in "efdD" for n in (2, 5000)),
        (GRID.T, np.ascontiguousarray(GRID.T)),
        (GRID.astype(">f8"), GRID),
        (one_pixel(1)[::-1, ::3], one_pixel(1)[::-1, ::3].copy()),
        ([[1]] * 2, [[1], [1]]),
    ],
)
def test_layout_and_order_are_no_part_of_a_value(left, right):
    assert encode(left) == encode(right)


def test_handles_are_named_and_reported_but_not_read():
    encoder = Encoder()
    handles = [[threading.Lock(), threading.Thread(), logging.getLogger(name)] for name in "ab"]
    assert encoder.encode(handles[0]) == encoder.encode(handles[1])
    assert encoder.unread == {"_thread.lock", "threading.Thread", "logging.Logger"}


def test_deep_and_dense_values_end_quickly_and_say_what_was_left():
    deep, dense, nodes = None, [], [Plain(number) for number in range(30)]
    for _ in range(5000):
        deep = Plain(deep)
    for _ in range(60):
        dense = [dense, dense]
    for node in nodes:
        node.neighbours = list(nodes)
    for value, cut in ((deep, True), (dense, True), (nodes, False)):
        encoder = Encoder()
        encoder.encode(value)
        assert bool(encoder.unread) == cut


KEYS = st.none() | st.booleans() | st.integers() | st.text() | st.binary()
ARRAYS = npst.arrays(npst.scalar_dtypes(), npst.array_shapes(min_dims=0, min_side=0, max_side=3))
VALUES = st.recursive(
    KEYS | st.floats() | st.complex_numbers() | ARRAYS | ARRAYS.filter(np.size).map(lambda array: array.flat[0]),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner) | st.frozensets(KEYS),
    max_leaves=8,
)


@given(VALUES)
def test_decoding_gives_back_the_value(value):
    encoded = action_encoder().encode(value)
    again = decode(node_of(encoded))
    assert type(again) is type(value) and action_encoder().encode(again) == encoded


def test_actions_keep_their_order_classes_and_size():
    action = {"z": Point(1, np.float32(2)), "a": Colour.BLUE, "m": Slotted(3), "big": np.ones(9000)}
    again = decode(node_of(action_encoder().encode(action)), revive=True)
    assert list(again) == list(action) and again.pop("big").sum() == 9000
    assert again == {"z": Point(1, 2), "a": Colour.BLUE, "m": Slotted(3)} and type(again["z"].y) is np.float32


def test_the_host_never_rebuilds_a_class():
    assert repr(decode(node_of(encode(Plain(1))))) == "Plain(value=1)"
