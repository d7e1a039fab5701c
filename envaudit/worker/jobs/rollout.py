"""Runs plays and records their trajectories. Generating, replaying and reusing are all this."""

from __future__ import annotations

from dataclasses import dataclass

from envaudit.trajectory.play import PlayTerms, unpack_plays
from envaudit.trajectory.rollout import Played
from envaudit.worker.job import Job, Phase
from envaudit.worker.player import Player


@dataclass(frozen=True)
class PlayJob(Job[Played]):
    """The body holds the plays."""

    terms: PlayTerms

    def run(self, phase: Phase[Played]) -> None:
        player = Player(self.terms, phase)
        plays = unpack_plays(phase.body)
        for play in plays:
            player.play(play)
        player.finish(sample_spaces=any(play.inspected for play in plays))
