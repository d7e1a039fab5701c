"""The framing of a TensorBoard file: its records with their checksums, and what is damaged."""

import os
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from google_crc32c import value as crc32c

CUT_OFF = "the last record is cut off; the file may still be being written"
_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_POSSIBLE_HEADER = re.compile(rb"(?=(?!\0{4}).{4}\0{4}.{4})", re.DOTALL)
"""A length from 1 byte to 4 GB."""
_SEARCH_BYTES = 1 << 16
_MOST_KNOWN_HEADERS = 10_000


@dataclass(frozen=True)
class Damage:
    file: str
    offset: int
    lost_bytes: int
    reason: str


def masked(data: bytes) -> int:
    """The checksum as the format stores it."""
    crc: int = crc32c(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def read_records(path: Path, report: Callable[[Damage], None]) -> Iterator[tuple[int, bytes]]:
    """The offset and payload of each sound record. What is appended to the file meanwhile is left for next time."""
    lengths: dict[bytes, int] = {}  # few headers are distinct, so each is checked once
    with path.open("rb") as file:
        offset, size, read, unpack = 0, os.fstat(file.fileno()).st_size, file.read, _CHECKSUM.unpack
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
