"""The start of each trajectory of an audit, kept in its folder so that two stored runs can be compared."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envaudit.core.files import parse_json, reading
from envaudit.core.frames import BODY, pack, pack_json, unpack
from envaudit.runs.folder import SUFFIX, TRACES
from envaudit.trajectory.record import Trajectory, journal_of, read_trajectories
from envaudit.trajectory.scrubbing import without_private_text

SCHEMA = 1
BYTES_A_SEED = 256 << 10
_MOST_BYTES = 256 << 20


@dataclass(frozen=True)
class Trace:
    declared: dict[str, str]
    trajectories: Sequence[Trajectory]


def trace_file(slug: str, trace: Trace) -> dict[str, bytes]:
    """Its content, by its path in a run's folder."""
    trajectories = map(without_private_text, trace.trajectories)
    journals = [pack(BODY, journal_of(trajectory, BYTES_A_SEED)) for trajectory in trajectories]
    head = pack_json({"schema": SCHEMA, "declared": trace.declared})
    return {f"{TRACES}/{slug}{SUFFIX}": zlib.compress(b"".join([head, *journals]), 1)}


def load_trace(folder: Path, slug: str) -> Trace | None:
    path = folder / TRACES / (Path(slug).name + SUFFIX)
    if not path.is_file():
        return None
    with reading(path):
        unpacker = zlib.decompressobj()
        try:
            data = unpacker.decompress(path.read_bytes(), _MOST_BYTES)
        except zlib.error as error:
            raise ValueError(error) from error
        if not unpacker.eof:
            raise ValueError(f"it is cut off, or holds over {_MOST_BYTES >> 20} MB")
        head, *journals = (payload for _, payload in unpack(data))
        declared = parse_json(path, head, SCHEMA)["declared"]
        return Trace(declared, [read_trajectories(journal)[0] for journal in journals])
