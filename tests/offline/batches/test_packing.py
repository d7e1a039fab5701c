import base64
import collections
import contextlib
import os
import pickle

import lz4.frame
import numpy as np
import pytest
from harness import same
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, boolean_dtypes, floating_dtypes, integer_dtypes

from envaudit.offline import DataError
from envaudit.offline.batches.lines import pack, unpack
from envaudit.offline.batches.unpickling import load

ARRAYS = arrays(boolean_dtypes() | integer_dtypes() | floating_dtypes(), array_shapes(min_side=0, max_side=3))
LAID_OUT = st.builds(
    lambda array, how: how(array),
    ARRAYS,
    st.sampled_from([np.asarray, np.asfortranarray, np.transpose, lambda a: a[::2], lambda a: np.moveaxis(a, 0, -1)]),
)
LEAVES = (
    LAID_OUT | st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.floats(width=32).map(np.float32)
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=5,
)
SAMPLE = {"a": (np.arange(6.0).reshape(2, 3).T, np.array([{"b": np.int8(1)}, None])), "c": np.array(["x"])[::-1]}


@settings(max_examples=60)
@given(VALUES, st.integers(3, 5))
def test_plain_data_comes_back_as_pickle_would_give_it(value, protocol):
    assert same([load(pickle.dumps(value, protocol))], [value])


def test_objects_text_and_ordered_dicts():
    assert same(unpack(pack(collections.OrderedDict(SAMPLE))), SAMPLE)


class Maker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_nothing_is_called(tmp_path):
    with pytest.raises(DataError, match="mkdir, which is not plain data"):
        unpack(pack(Maker(str(tmp_path / "made"))))
    assert not (tmp_path / "made").exists()


def doubling():
    value = [0]
    for _ in range(50):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (pickle.dumps(doubling()), "repeats itself"),
        (b"\x80\x04]q\x00h\x00a.", "nested more"),
        (b"\x80\x04})" + b"\x85" * 200_000 + b"Ns.", "has a key"),
        (pickle.dumps(np.zeros(2, "f8"), 5).replace(b"f8", b"O8"), "not of plain bytes"),
        (pickle.dumps(np.zeros(2, [("a", "f4")])), "dtype that is not plain"),
        (pickle.dumps(np.zeros(2, "f8"), 5).replace(b"f8", b"f4"), "does not fit"),
        (pickle.dumps(np.zeros((2**40, 0))), "does not fit"),
        (b"\x80\x04\x8e" + (2**62).to_bytes(8, "little"), "damaged"),
        (pickle.dumps(np.array(["z"]), 5).replace(b"z\0\0\0", b"z\0\x8f\0"), "not Unicode"),
    ],
    ids=range(9),
)
def test_what_is_refused(data, words):
    with pytest.raises(DataError, match=words):
        load(data)


@pytest.mark.parametrize("declares", [True, False])
def test_the_cap_on_unpacked_size(declares):
    text = base64.b64encode(lz4.frame.compress(pickle.dumps(bytes(3 << 20)), store_size=declares)).decode()
    assert len(unpack(text)) == 3 << 20
    with pytest.raises(DataError, match="more than the limit"):
        unpack(text, 2 << 20)
    with pytest.raises(DataError, match="whole LZ4 frame"):
        unpack(text[:400])


@settings(max_examples=400)
@given(
    st.integers(2, 5), st.lists(st.tuples(st.integers(0, 300), st.binary(max_size=3), st.integers(0, 3)), max_size=3)
)
def test_a_damaged_pickle_is_read_or_refused(protocol, edits):
    data = bytearray(pickle.dumps(SAMPLE, protocol))
    for place, new, length in edits:
        data[place : place + length] = new
    with contextlib.suppress(DataError):
        assert "_Call" not in repr(load(bytes(data)))


@settings(max_examples=60)
@given(LAID_OUT, st.integers(4, 5))
def test_a_second_array_of_the_same_form_gets_its_own_values(array, protocol):
    for packed in (np.zeros_like(array), array, array.T.copy()):
        assert same(load(pickle.dumps(packed, protocol)), packed)
