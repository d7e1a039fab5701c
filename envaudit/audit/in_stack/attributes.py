"""Says which attributes some plays change: those of the first instance, and those that all instances share."""

from __future__ import annotations

from envaudit.core.jobs import Job
from envaudit.trajectory.play import unpack_plays
from envaudit.worker import state
from envaudit.worker.player import Player
from envaudit.worker.process.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    player = Player(job, journal)
    env = player.instance(0)
    own, shared = state.own_state(env), state.shared_state(env)
    for play in unpack_plays(body):
        player.play(play)
    journal.report(own=state.changed(own, state.own_state(env)), shared=state.changed(shared, state.shared_state(env)))
