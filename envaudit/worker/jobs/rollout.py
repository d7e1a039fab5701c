"""Runs plays and records their trajectories. Generating, replaying and reusing are all this."""

from __future__ import annotations

from envaudit.core.jobs import Job
from envaudit.trajectory.play import unpack_plays
from envaudit.worker.player import Player
from envaudit.worker.process.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    player, plays = Player(job, journal), unpack_plays(body)
    for play in plays:
        player.play(play)
    player.finish(sample_spaces=any(play.inspected for play in plays))
