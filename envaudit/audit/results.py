"""A run as it lies in its folder: its rows, its options and its traces."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from envaudit.audit.checks import PHASE_OF_NOTE
from envaudit.audit.rows import Row, Verdict
from envaudit.core.codec import from_json
from envaudit.core.errors import StoreError
from envaudit.core.files import parse_json, read_json, reading
from envaudit.core.frames import BODY, pack, pack_json, unpack
from envaudit.core.judgement import Judgement
from envaudit.core.secrets import may_be_private, scrubbed
from envaudit.runs.folder import JOURNAL, REQUEST, RESULTS, SUFFIX, TRACES
from envaudit.trajectory import tags
from envaudit.trajectory.record import Trajectory, frames_of, read_trajectories

SCHEMA = 1
_TRACE_SCHEMA = 1
BYTES_A_SEED = 256 << 10
_MOST_BYTES = 256 << 20
_WITH_PARTS = (tags.LIST, tags.TUPLE, tags.SET, tags.DICT, tags.OBJECTS, tags.INSTANCE)


@dataclass(frozen=True)
class Run:
    folder: Path
    meta: dict[str, Any]
    rows: Sequence[Row]

    @property
    def failing(self) -> list[Row]:
        """The rows with a finding that is not waived or a note that fails, worst first."""
        return [row for row in self.with_findings if row.fails]

    @property
    def with_findings(self) -> list[Row]:
        """The failing rows first, each kind worst first."""
        found = (row for row in self.rows if row.findings or row.fails)
        return sorted(found, key=lambda row: (not row.fails, row.verdict.rank))

    @property
    def obstacles(self) -> list[str]:
        """Why the run cannot count as a pass, whatever it found."""
        reasons = [*self.meta["problems"], *(f"{row.id}: {row.not_run}" for row in self.rows if row.unjudged)]
        for kind in self.meta.get("fail_on", ()):
            phase = PHASE_OF_NOTE.get(kind, "")
            unseen = (row for row in self.rows if phase in row.coverage.skipped and not row.fails)
            reasons += [f"{row.id}: {kind} was not looked for, as {row.coverage.skipped[phase]}" for row in unseen]
        if not self.rows and self.meta.get("shard"):
            return [*reasons, "this shard has no environment"]
        if not reasons and all(row.verdict is Verdict.NOT_RUN for row in self.rows):
            return ["no environment could be run"]
        return reasons

    @property
    def judgement(self) -> Judgement:
        return Judgement.of(bool(self.failing), self.obstacles)


def load_run(folder: Path) -> Run:
    data = read_json(folder / RESULTS, SCHEMA)
    with reading(folder / RESULTS):
        rows = None if data["meta"].get("finished") else _read_journal(folder)
        return Run(folder, data["meta"], from_json(tuple[Row, ...], data["environments"]) if rows is None else rows)


def _read_journal(folder: Path) -> tuple[Row, ...] | None:
    """A later line replaces an earlier one of its position. A last line that a kill has cut was never finished."""
    with reading(folder / JOURNAL):
        try:
            lines = (folder / JOURNAL).read_bytes().split(b"\n")[:-1]
        except FileNotFoundError:
            return None
        return tuple(from_json(Row, row) for _, row in sorted(dict(map(json.loads, lines)).items()))


def stored_options(folder: Path) -> dict[str, Any]:
    options = read_json(folder / REQUEST, SCHEMA).get("options")
    if not isinstance(options, dict):
        raise StoreError(f"{folder / REQUEST} is damaged: it has no options")
    return options


@dataclass(frozen=True)
class Trace:
    """The start of each trajectory of a row, kept so that two stored runs can be compared."""

    declared: dict[str, str]
    trajectories: Sequence[Trajectory]


def trace_path(slug: str) -> str:
    """In a run's folder."""
    return f"{TRACES}/{Path(slug).name}{SUFFIX}"


def trace_content(trace: Trace) -> bytes:
    parts = [pack_json({"schema": _TRACE_SCHEMA, "declared": trace.declared})]
    for trajectory in trace.trajectories:
        outcomes = tuple(outcome._replace(encoded=_scrubbed(outcome.encoded)) for outcome in trajectory.outcomes)
        parts.append(pack(BODY, b"".join(frames_of(replace(trajectory, outcomes=outcomes), BYTES_A_SEED))))
    return zlib.compress(b"".join(parts), 1)


def load_trace(folder: Path, slug: str) -> Trace | None:
    path = folder / trace_path(slug)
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
        declared = parse_json(path, head, _TRACE_SCHEMA)["declared"]
        return Trace(declared, [read_trajectories(journal)[0] for journal in journals])


def _scrubbed(encoded: bytes) -> bytes:
    """Without secrets and the home path in its text."""
    if not may_be_private(encoded):
        return encoded
    parts = []
    for tag, payload in unpack(encoded):
        if tag in _WITH_PARTS:
            payload = _scrubbed(payload)
        elif tag in (tags.TEXT, tags.BYTES):
            payload = scrubbed(payload.decode("utf-8", "surrogateescape")).encode("utf-8", "surrogateescape")
        parts.append(pack(tag, payload))
    return b"".join(parts)
