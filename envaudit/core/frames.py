"""The one binary framing, of messages, journals and encoded values: a tag byte, a length, a payload."""

from __future__ import annotations

import json
import struct
from collections.abc import Callable, Container, Iterator
from typing import Any

HEADER = struct.Struct(">cI")
JSON = b"j"
BODY = b"b"


def pack(tag: bytes, payload: bytes) -> bytes:
    return HEADER.pack(tag, len(payload)) + payload


def pack_json(value: Any, tag: bytes = JSON) -> bytes:
    return pack(tag, json.dumps(value).encode())


def unpack(data: bytes, only: Container[bytes] | None = None) -> Iterator[tuple[bytes, bytes]]:
    """Yields the tag and payload of each whole frame, or `only` of those with these tags.

    A killed writer's last, cut frame is left out.
    """
    offset, size = 0, len(data)
    while offset + HEADER.size <= size:
        tag, length = HEADER.unpack_from(data, offset)
        start = offset + HEADER.size
        offset = start + length
        if offset > size:
            return
        if only is None or tag in only:
            yield tag, data[start:offset]


def pack_message(head: dict[str, Any], body: bytes = b"") -> bytes:
    return pack_json(head) + pack(BODY, body)


def read_message(read: Callable[[int], bytes]) -> tuple[dict[str, Any], bytes]:
    """Reads one message through `read(at_most)`. Raises EOFError when the stream ends or is not ours."""
    head = _read_frame(read, JSON)
    return json.loads(head), _read_frame(read, BODY)


def _read_frame(read: Callable[[int], bytes], expected: bytes) -> bytes:
    tag, length = HEADER.unpack(_read_exactly(read, HEADER.size))
    if tag != expected:
        raise EOFError("the stream does not hold a message")
    return _read_exactly(read, length)


def _read_exactly(read: Callable[[int], bytes], size: int) -> bytes:
    chunks = []
    while size:
        chunk = read(min(size, 1 << 20))
        if not chunk:
            raise EOFError("the stream ended")
        chunks.append(chunk)
        size -= len(chunk)
    return b"".join(chunks)
