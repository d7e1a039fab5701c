"""A packed column: base64 of an LZ4 frame of a pickle, as RLlib writes it."""

from __future__ import annotations

import base64
from pickle import dumps
from typing import Any

from envaudit.core.errors import DataError, UsageError
from envaudit.offline.batches.batch import Column
from envaudit.offline.batches.unpickling import load

try:
    from pybase64 import b64decode  # several times as fast
except ImportError:
    b64decode = base64.b64decode  # type: ignore[assignment]

MAX_UNPACKED_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 20


def _lz4() -> Any:
    try:
        import lz4.frame
    except ImportError as error:
        raise UsageError(
            "packed columns need the extra `offline`: pip install '.[offline]' in envaudit's checkout"
        ) from error
    return lz4.frame


def pack(column: Column) -> str:
    return base64.b64encode(_lz4().compress(dumps(column, 5))).decode()


def unpack(text: str, most_bytes: int = MAX_UNPACKED_BYTES) -> Column:
    frame = _lz4()
    try:
        packed = b64decode(text, validate=True)
        declared = frame.get_frame_info(packed)["content_size"]
        context, parts, size, is_whole = frame.create_decompression_context(), [], 0, False
        rest = memoryview(packed)
        while not is_whole and max(size, declared) <= most_bytes:
            part, used, is_whole = frame.decompress_chunk(
                context, rest, min(declared + 1 if declared else _CHUNK_BYTES, _CHUNK_BYTES)
            )
            if not (part or used or is_whole):
                raise ValueError("it is cut off")
            parts.append(part)
            size, rest = size + len(part), rest[used:]
    except (ValueError, RuntimeError) as error:
        raise DataError("it is not base64 of a whole LZ4 frame") from error
    if max(size, declared) > most_bytes:
        raise DataError(f"it unpacks to more than the limit of {most_bytes:,} bytes")
    data = b"".join(parts)
    if not data.startswith(b"\x80"):
        raise DataError("it holds no pickle; before February 2020 RLlib packed with pyarrow, which is not read")
    return load(data)
