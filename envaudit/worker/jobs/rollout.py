"""Runs plays and records their trajectories. Generating, replaying and reusing are all this."""

from __future__ import annotations

from dataclasses import dataclass

from envaudit.trajectory.play import PlayTerms, unpack_plays
from envaudit.trajectory.rollout import Played
from envaudit.worker.job import Job, Phase
from envaudit.worker.observer import observers_of
from envaudit.worker.player import Player


@dataclass(frozen=True)
class PlayJob(Job[Played]):
    """The body holds the plays."""

    terms: PlayTerms

    def __post_init__(self) -> None:
        observers_of(self.terms)  # so the parent that makes the job imports them, once for all its children

    def run(self, phase: Phase[Played]) -> None:
        player = Player(self.terms, phase)
        for play in unpack_plays(phase.body):
            player.play(play)
        player.finish()
