import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envaudit.core import frames

FRAMES = st.lists(st.tuples(st.binary(min_size=1, max_size=1), st.binary(max_size=20)))


@given(FRAMES, st.integers(0, 200))
def test_a_cut_stream_gives_exactly_its_whole_frames(items, cut):
    packed = [frames.pack(*item) for item in items]
    whole = sum(len(b"".join(packed[: count + 1])) <= cut for count in range(len(items)))
    assert list(frames.unpack(b"".join(packed)[:cut])) == items[:whole]
    tags = {tag for tag, _ in items[::2]}
    assert list(frames.unpack(b"".join(packed)[:cut], tags)) == [item for item in items[:whole] if item[0] in tags]


def test_a_message_survives_being_read_a_byte_at_a_time():
    stream = io.BytesIO(frames.pack_message({"text": "\ud800é"}, b"\0body"))
    assert frames.read_message(lambda size: stream.read(1)) == ({"text": "\ud800é"}, b"\0body")


@pytest.mark.parametrize("data", [b"", b"Welcome to this interpreter\n", frames.pack_message({}, b"body")[:-1]])
def test_anything_else_ends_the_stream(data):
    with pytest.raises(EOFError):
        frames.read_message(io.BytesIO(data).read)
