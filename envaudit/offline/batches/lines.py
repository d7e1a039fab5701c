"""A batch as one line of RLlib's JSON. A packed column is base64 of an LZ4 frame of a pickle, as RLlib writes it."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Collection, Iterator
from pickle import dumps
from typing import Any

import numpy as np

from envaudit.core.errors import DataError, UsageError
from envaudit.core.text import one_line
from envaudit.offline.batches.batch import Batch, Column, MultiAgentBatch, SampleBatch, length_of, size_of
from envaudit.offline.batches.files import MAX_LINE_BYTES
from envaudit.offline.batches.unpickling import load

try:
    from pybase64 import b64decode  # several times as fast
except ImportError:
    b64decode = base64.b64decode  # type: ignore[assignment]
try:
    from orjson import loads as _loads_fast
except ImportError:
    _loads_fast = json.loads  # type: ignore[assignment]

MAX_UNPACKED_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 20
_PART_BYTES = 16 << 20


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
        chunk_bytes = min(declared + 1, _CHUNK_BYTES) if declared else _CHUNK_BYTES
        while not is_whole and max(size, declared) <= most_bytes:
            part, used, is_whole = frame.decompress_chunk(context, rest, chunk_bytes)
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


def to_line(batch: Batch, packed: Collection[str]) -> str:
    """Columns that JSON's lists cannot give back, as those of a Dict space, are always packed."""

    def written(columns: SampleBatch) -> dict[str, Any]:
        return {
            name: column.tolist() if name not in packed and _fits_json(column) else pack(column)
            for name, column in columns.items()
        }

    if isinstance(batch, SampleBatch):
        return json.dumps({"type": "SampleBatch", **written(batch)})
    parts = {policy: written(columns) for policy, columns in batch.policy_batches.items()}
    return json.dumps({"type": "MultiAgentBatch", "count": int(batch.count), "policy_batches": parts})


def fitting_lines(batch: Batch, packed: Collection[str]) -> Iterator[bytes]:
    """One line if a reader can take that. Else several, each with a stretch of the steps, which readers join again."""
    size = sum(map(size_of, batch.policy_batches.values()))
    if size <= MAX_UNPACKED_BYTES // 2:  # the rest is room for what a pickle adds
        line = (to_line(batch, packed) + "\n").encode()
        if len(line) <= MAX_LINE_BYTES:
            yield line
            return
    for part in _divided(batch, max(2, size // _PART_BYTES)):
        yield from fitting_lines(part, packed)


def _divided(batch: Batch, parts: int) -> Iterator[Batch]:
    """Each agent's rows stay in their order."""
    by_policy = batch.policy_batches
    most_parts = min(batch.count, max(rows.count for rows in by_policy.values()))
    is_by_step = all(length_of(column) == rows.count for rows in by_policy.values() for column in rows.values())
    if most_parts < 2 or not is_by_step:
        raise UsageError(
            f"a batch takes more than the {MAX_LINE_BYTES >> 20} MB that a line may, and cannot be divided by steps"
        )
    parts = min(parts, most_parts)
    for number in range(parts):
        shares = {name: rows.take(_share(rows.count, number, parts)) for name, rows in by_policy.items()}
        if isinstance(batch, SampleBatch):
            yield from shares.values()
        else:
            steps = _share(batch.count, number, parts)
            yield MultiAgentBatch({name: rows for name, rows in shares.items() if rows.count}, steps.stop - steps.start)


def _share(count: int, number: int, parts: int) -> slice:
    """Rounded up, so that the first shares are never the empty ones."""
    return slice(-(-count * number // parts), -(-count * (number + 1) // parts))


def _fits_json(column: Any) -> bool:
    if not isinstance(column, np.ndarray):
        return False
    return column.dtype.kind in "biufU" or (column.ndim == 1 and all(map(_is_json, column.tolist())))


def _is_json(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_json(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_is_json, value))
    return value is None or type(value) in (str, int, float, bool)


def from_line(line: bytes, report: Callable[[str, str], None], most_bytes: int = MAX_UNPACKED_BYTES) -> Batch:
    """`report` hears the name of each column that is left out, and why."""
    data = _parsed(line)
    if data.keys() == {"value"} and isinstance(data["value"], dict):  # as Ray Data wrote them in early 2023
        data = data["value"]
    kind = str(data.pop("type", "")).strip().lower()

    def batch_of(columns: Any) -> SampleBatch:
        if not isinstance(columns, dict):
            raise DataError("a policy's batch is not an object")
        for name, value in list(columns.items()):
            if isinstance(value, str):
                try:
                    columns[name] = unpack(value, most_bytes)
                except DataError as error:
                    del columns[name]
                    report(name, str(error))
        try:
            return SampleBatch(columns)
        except RecursionError as error:
            raise DataError("it is nested too deeply") from error

    if kind == "samplebatch":
        return batch_of(data)
    if not kind and "obs" in data and isinstance(data.get("rewards"), (int, float)):  # one step a line
        return batch_of({name: [value] for name, value in data.items()})
    if kind != "multiagentbatch":
        raise DataError("its type is neither SampleBatch nor MultiAgentBatch")
    count, parts = data.get("count"), data.get("policy_batches")
    if not (type(count) is int and count >= 0 and isinstance(parts, dict)):
        raise DataError("a MultiAgentBatch needs a count and policy_batches")
    return MultiAgentBatch({policy: batch_of(columns) for policy, columns in parts.items() if columns != {}}, count)


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        try:
            data = _loads_fast(line)
        except ValueError:  # RLlib writes bare NaN, which only Python's own parser takes
            data = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise DataError(f"it is not JSON: {one_line(getattr(error, 'msg', error), 100)}") from error
    if not isinstance(data, dict):
        raise DataError("it is not a JSON object")
    return data
