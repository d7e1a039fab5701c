"""The Parquet files of RLlib's new API, whose rows are either single steps or stretches of an episode."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from envaudit.core.errors import DataError, UsageError
from envaudit.core.text import one_line
from envaudit.offline.batches.batch import SampleBatch, length_of, objects, pick, stacked
from envaudit.offline.batches.lines import unpack
from envaudit.offline.batches.unpickling import load

_ROWS_AT_ONCE = 64
_LZ4_IN_BASE64 = "BCJNG"
Report = Callable[[int, "str | None", str], None]
"""Hears a row's number, the column that is left out there or None for the whole row, and why."""


def batches_in(file: Path, report: Report, seen: set[tuple[Any, int]], most_bytes: int) -> Iterator[SampleBatch]:
    """`seen` holds the stretches of this pass. Without `output_max_rows_per_file`, Ray writes earlier ones again."""
    try:
        import msgpack
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise UsageError(
            "Parquet needs the extra `parquet`: pip install '.[parquet]' in envaudit's checkout"
        ) from error
    number = 1
    try:
        for table in pyarrow.parquet.ParquetFile(file).iter_batches(_ROWS_AT_ONCE):
            is_of_episodes = table.schema.names == ["item"]
            for blob in table.column(0).to_pylist() if is_of_episodes else [None]:
                try:
                    if is_of_episodes:
                        yield _stretch(msgpack.unpackb(blob, object_hook=_array, strict_map_key=False), seen)
                    else:
                        yield _steps(table, partial(report, number), most_bytes)
                except DataError as error:
                    report(number, None, str(error))
                except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                    report(number, None, f"it is not what RLlib writes for one agent: {one_line(repr(error), 100)}")
                number += 1 if is_of_episodes else table.num_rows
    except (OSError, pyarrow.ArrowException) as error:
        report(number, None, f"the rest cannot be read: {one_line(error, 200)}")


def _array(packed: dict[Any, Any]) -> Any:
    """As msgpack-numpy packs them. An array of objects is a pickle, of which only data is read."""
    if b"nd" not in packed:
        return packed
    if packed.get(b"kind") == b"O":
        return load(packed[b"data"])
    values = np.frombuffer(packed[b"data"], np.dtype(packed[b"type"]))
    return values.reshape(packed[b"shape"]) if packed[b"nd"] else values[0]


def _stretch(state: dict[str, Any], seen: set[tuple[Any, int]]) -> SampleBatch:
    start, count = int(state["t_started"]), int(state["t"]) - int(state["t_started"])
    observations = _series(state["observations"])
    if count <= 0 or length_of(observations) != count + 1:
        raise DataError("it has no step, or not one observation more than it has steps")
    if (key := (state["id_"], start)) in seen:
        raise DataError("it repeats steps that were written before")
    seen.add(key)
    is_last = np.arange(count) == count - 1
    columns = {name: _series(buffer) for name, buffer in (state.get("extra_model_outputs") or {}).items()}
    columns.update(obs=pick(observations, slice(-1)), new_obs=pick(observations, slice(1, None)))
    columns.update(actions=_series(state["actions"]), rewards=_series(state["rewards"]))
    columns.update(terminateds=is_last & bool(state["is_terminated"]), truncateds=is_last & bool(state["is_truncated"]))
    columns.update(eps_id=objects([state["id_"]] * count), t=start + np.arange(count))
    if len(infos := (state.get("infos") or {}).get("data", ())) > count:
        columns["infos"] = objects(infos[-count:])
    return SampleBatch(columns)


def _series(buffer: dict[str, Any]) -> Any:
    """Without its lookback, which is the end of the stretch before. msgpack has turned tuples into lists."""

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: restored(part) for key, part in value.items()}
        return tuple(restored(part) for part in value) if isinstance(value, list) else value

    data, own = buffer["data"], slice(buffer["lookback"], None)
    if buffer.get("finalized"):
        return pick(restored(data), own)
    return stacked(list(map(restored, data[own])))


def _steps(table: Any, report: Callable[[str, str], None], most_bytes: int) -> SampleBatch:
    columns = {}
    for field, column in zip(table.schema, table.columns):
        if column.null_count == len(column):
            continue
        cells = getattr(column, "storage", column).to_pylist()
        try:
            if isinstance(cells[0], str) and cells[0].startswith(_LZ4_IN_BASE64):
                cells = [unpack(cell, most_bytes // len(cells)) for cell in cells]
            elif isinstance(cells[0], list):
                cells = _tensors(field, cells)
            columns[field.name] = stacked(cells)
        except DataError as error:
            report(field.name, str(error))
    if not {"actions", "rewards"} & columns.keys():
        raise DataError("it has neither episodes nor the columns actions and rewards")
    return SampleBatch(columns)


def _tensors(field: Any, cells: list[Any]) -> list[Any]:
    """Ray Data stores a tensor as a flat list, and its shape beside the column."""
    stored = (field.metadata or {}).get(b"ARROW:extension:metadata")
    shape = json.loads(stored) if stored else getattr(field.type, "shape", None)
    element = getattr(field.type, "storage_type", field.type).value_type
    dtype = {"halffloat": "float16", "float": "float32"}.get(str(element), str(element))
    arrays = [np.array(cell, None if "<" in dtype else dtype) for cell in cells]
    return [array.reshape(shape) for array in arrays] if isinstance(shape, (list, tuple)) else arrays
