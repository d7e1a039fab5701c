"""Runs plays and records their trajectories. Generating actions and replaying them are both this."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from envaudit.core.frames import pack, pack_json
from envaudit.core.jobs import Job
from envaudit.trajectory import record
from envaudit.trajectory.decoding import decode, node_of
from envaudit.trajectory.encoding import Encoder, action_encoder
from envaudit.trajectory.play import Play, unpack_plays
from envaudit.worker.adapters import Adapter
from envaudit.worker.failures import Unusable, describe
from envaudit.worker.journal import Journal
from envaudit.worker.loop import chosen_actions, roll_out
from envaudit.worker.making import Workshop
from envaudit.worker.sampling import Sampler

WHOLE_ARRAY_BYTES = 16 << 20


def run(job: Job, body: bytes, journal: Journal) -> None:
    workshop = Workshop(job, journal, time.process_time)
    env = workshop.make()
    made_seconds = workshop.watch.seconds
    for play in unpack_plays(body):
        _record(env, play, journal)
    journal.report(play_seconds=workshop.watch.seconds - made_seconds)
    workshop.close(env)
    journal.report(environment_seconds=workshop.watch.seconds)


def _record(env: Adapter, play: Play, journal: Journal) -> None:
    encoder, whole = Encoder(), Encoder(WHOLE_ARRAY_BYTES)
    journal.write(pack_json(play.seed, record.BEGIN))
    step = 0
    for is_reset, returned in roll_out(env, play.seed, _actions(env, play, journal)):
        step += not is_reset
        encoded = record.encode_outcome(whole if step == play.whole_step else encoder, returned)
        # One write a step: an outcome waits for the next action, unless a reset comes first.
        (journal.write if env.over else journal.hold)(pack(record.RESET if is_reset else record.STEP, encoded))
    journal.write(pack(record.END, b""))
    if encoder.unread:
        journal.report(unread=sorted(encoder.unread))


def _actions(env: Adapter, play: Play, journal: Journal) -> Iterator[Any]:
    for encoded, action in _drawn(env, play, journal) if play.actions is None else list(map(_both, play.actions)):
        journal.write(pack(record.ACTION, encoded))
        yield action


def _drawn(env: Adapter, play: Play, journal: Journal) -> Iterator[tuple[bytes, Any]]:
    """A drawn action is stored and read back before use, so the first play gets just what a replay will."""
    sampler = Sampler(play.seed, on_foreign_code=lambda: journal.report(ran_foreign_code=True))
    return map(_both, map(action_encoder().encode, islice(chosen_actions(env, sampler), play.steps)))


def _both(encoded: bytes) -> tuple[bytes, Any]:
    try:
        return encoded, decode(node_of(encoded), revive=True)
    except Exception as error:
        raise Unusable(f"its actions cannot be stored for a replay: {describe(error)}") from error
