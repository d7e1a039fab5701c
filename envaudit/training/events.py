"""Reads TensorBoard files: their records with checksums, what is damaged, and every scalar with its step and time."""

import math
import os
import re
import struct
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError
from google_crc32c import value as crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.types_pb2 import DT_FLOAT, DT_STRING

from envaudit.training.logs import Damage, Log, Series

CUT_OFF = "the last record is cut off; the file may still be being written"
_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_POSSIBLE_HEADER = re.compile(rb"(?=(?!\0{4}).{4}\0{4}.{4})", re.DOTALL)
"""A length from 1 byte to 4 GB."""
_SEARCH_BYTES = 1 << 16
_MOST_KNOWN_HEADERS = 10_000
MOST_DAMAGE = 100
"""Places that are listed for one run; further ones are counted."""


def masked(data: bytes) -> int:
    """The checksum as the format stores it."""
    crc: int = crc32c(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def read_records(path: Path, report: Callable[[Damage], None]) -> Iterator[tuple[int, bytes]]:
    """The offset and payload of each sound record. What is appended to the file meanwhile is left for next time."""
    lengths: dict[bytes, int] = {}  # few headers are distinct, so each is checked once
    with path.open("rb") as file:
        offset, size = 0, os.fstat(file.fileno()).st_size
        read, unpack = file.read, _CHECKSUM.unpack
        while offset < size:
            header = read(_HEADER.size)
            length = lengths.get(header)
            if length is None and (length := _length_in(header)) is not None and len(lengths) < _MOST_KNOWN_HEADERS:
                lengths[header] = length
            if length is not None and (end := offset + length + 16) <= size:
                payload, checksum = read(length), read(4)
                if len(checksum) == 4 and unpack(checksum)[0] == masked(payload):
                    yield offset, payload
                    offset = end
                    continue
            following = _next_header(file, offset + 1, size)
            is_short = size - offset < _HEADER.size or (length is not None and offset + length + 16 > size)
            if is_short and following == size:
                reason = CUT_OFF
            else:
                reason = "a record fails its checksum" if length is not None else "no record starts here"
            report(Damage(path.name, offset, following - offset, reason))
            offset = file.seek(following)


def _length_in(header: bytes) -> int | None:
    if len(header) < _HEADER.size:
        return None
    length, checksum = _HEADER.unpack(header)
    return int(length) if checksum == masked(header[:8]) else None


def _next_header(file: BinaryIO, start: int, size: int) -> int:
    for offset in range(start, size, _SEARCH_BYTES):
        file.seek(offset)
        chunk = file.read(min(_SEARCH_BYTES + _HEADER.size, size - offset))
        for match in _POSSIBLE_HEADER.finditer(chunk):
            if _length_in(chunk[match.start() : match.start() + _HEADER.size]) is not None:
                return offset + match.start()
    return size


@dataclass(slots=True)
class _Points:
    steps: "array[int]" = field(default_factory=lambda: array("q"))
    times: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("d"))

    def drop_from(self, step: int) -> int:
        """Returns how many went."""
        count, kept = len(self.steps), np.asarray(self.steps) < step
        if not kept.all():
            self.steps = array("q", np.asarray(self.steps)[kept].tobytes())
            self.times = array("d", np.asarray(self.times)[kept].tobytes())
            self.values = array("d", np.asarray(self.values)[kept].tobytes())
        return count - len(self.steps)


def read_log(path: Path, files: Sequence[Path]) -> Log:
    """The files are one run, in the order of their first records, which copying them does not change."""
    reader, started = _Reader(), {file: _first_time(file) for file in files}
    ordered = sorted(files, key=lambda file: (started[file], file.name))
    for file in ordered:
        reader.read(file)
    series = {
        tag: Series(tag, np.asarray(points.steps), np.asarray(points.times), np.asarray(points.values))
        for tag, points in reader.tags.items()
        if points.steps
    }
    first, names = min(started.values(), default=math.inf), tuple(file.name for file in ordered)
    lost_its_end = reader.points_at_damage == reader.count_points()
    return Log(path, names, series, tuple(reader.damage), reader.damaged_places, reader.replaced, first, lost_its_end)


def _first_time(file: Path) -> float:
    try:
        times = (Event.FromString(payload).wall_time for _, payload in read_records(file, lambda _: None))
        return next((time for time in times if time > 0), math.inf)
    except (OSError, DecodeError):  # reported when it is read
        return math.inf


class _Reader:
    def __init__(self) -> None:
        self.tags: dict[str, _Points] = {}
        self.damage: list[Damage] = []
        self.damaged_places = self.replaced = 0
        self.points_at_damage = -1
        self._plugins: dict[str, str] = {}

    def count_points(self) -> int:
        return self.replaced + sum(len(points.steps) for points in self.tags.values())

    def _note(self, damage: Damage) -> None:
        self.damaged_places += 1
        if damage.reason != CUT_OFF:
            self.points_at_damage = self.count_points()
        if len(self.damage) < MOST_DAMAGE:
            self.damage.append(damage)

    def read(self, file: Path) -> None:
        seen: dict[str, _Points] = {}
        offset, parse = 0, Event.FromString
        try:
            for offset, payload in read_records(file, self._note):
                try:
                    event = parse(payload)
                except DecodeError:
                    self._note(Damage(file.name, offset, len(payload) + 16, "a record holds no event"))
                    continue
                values = event.summary.value
                if not values and event.session_log.status == SessionLog.START:
                    self.replaced += sum(points.drop_from(event.step) for points in self.tags.values())
                for index in range(len(values)):  # iterating over the container itself takes twice as long
                    value = values[index]
                    number = value.simple_value
                    if not number and not value.HasField("simple_value") and (number := self._tensor(value)) is None:
                        continue
                    if (points := seen.get(value.tag)) is None:
                        # A later file is a restart: it replaces what the earlier ones have from its first step on.
                        points = seen[value.tag] = self.tags.setdefault(value.tag, _Points())
                        self.replaced += points.drop_from(event.step)
                    points.steps.append(event.step)
                    points.times.append(event.wall_time)
                    points.values.append(number)
        except OSError as error:
            self._note(Damage(file.name, offset, 0, f"it cannot be read: {error.strerror}"))

    def _tensor(self, value: Any) -> float | None:
        """Only a tag's first point need say which plugin it is for."""
        plugin, tensor = self._plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name), value.tensor
        if plugin not in ("", "scalars") or not value.HasField("tensor") or tensor.dtype == DT_STRING:
            return None
        if any(dimension.size != 1 for dimension in tensor.tensor_shape.dim):
            return None
        if tensor.dtype == DT_FLOAT and tensor.float_val:
            return float(tensor.float_val[0])
        from tensorboard.util.tensor_util import make_ndarray

        try:
            return float(make_ndarray(tensor).item())
        except (TypeError, ValueError, KeyError):  # such as a complex number
            return None
