"""Keeps the course of a play that is rendered, and afterwards sees whether it goes the same way without rendering."""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from envaudit.core.frames import HEADER, pack, unpack
from envaudit.trajectory.difference import outcome_gaps
from envaudit.trajectory.encoding import Encoder, action_encoder
from envaudit.trajectory.record import ACTION, RESET, STEP, Outcome
from envaudit.worker.apis import Adapter, Returned
from envaudit.worker.loop import revived, roll_out

_INLINE_BYTES = 256
"""Larger arrays stand as their digests, so an hour of play takes some tens of MB on the disk."""


class Witness:
    """It compares what a data set holds, which is all but the info."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it goes with the process)
        self._encode_action, self._encode = action_encoder().encode, Encoder(_INLINE_BYTES).encode

    def note_action(self, action: Any) -> Any:
        self._file.write(pack(ACTION, self._encode_action(action)))
        return action

    def note_call(self, is_reset: bool, returned: Returned) -> None:
        self._file.write(pack(RESET if is_reset else STEP, self._outcome(is_reset, returned).encoded))

    def difference(self, make: Callable[[], Adapter]) -> str | None:
        """None also for an environment that does not replay, as nothing can then be laid on the rendering."""
        self._file.flush()
        stored = (Outcome(0, tag == RESET, payload) for tag, payload in self._frames() if tag != ACTION)
        step = 0
        for call, (ours, theirs) in enumerate(zip(stored, self._replayed(make))):
            step += not ours.is_reset
            if (gap := next(outcome_gaps(ours, theirs), None) if ours != theirs else None) is not None:
                if next(itertools.islice(self._replayed(make), call, None), None) != theirs:
                    return None
                return f"at step {step}, {gap.field} is {gap.left}, and {gap.right} on an instance that does not render"
        return None

    def _replayed(self, make: Callable[[], Adapter]) -> Iterator[Outcome]:
        actions = (revived(payload) for tag, payload in self._frames() if tag == ACTION)
        return itertools.starmap(self._outcome, roll_out(make(), self._seed, actions))

    def _outcome(self, is_reset: bool, returned: Returned) -> Outcome:
        return Outcome(0, is_reset, b"".join(map(self._encode, returned[:4])))

    def _frames(self) -> Iterator[tuple[bytes, bytes]]:
        offset = 0
        while head := os.pread(self._file.fileno(), HEADER.size, offset):
            size = HEADER.size + HEADER.unpack(head)[1]
            yield from unpack(os.pread(self._file.fileno(), size, offset))
            offset += size
