"""Says which attributes some plays change: those of the first instance, and those that all instances share."""

from __future__ import annotations

from dataclasses import dataclass, field

from envaudit.trajectory.play import PlayTerms, unpack_plays
from envaudit.worker import state
from envaudit.worker.job import Job, Phase
from envaudit.worker.player import Player


@dataclass(frozen=True)
class ChangedAttributes:
    own: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AttributesJob(Job[ChangedAttributes]):
    terms: PlayTerms

    def run(self, phase: Phase[ChangedAttributes]) -> None:
        player = Player(self.terms, phase)
        env = player.instance(0)
        own, shared = state.own_state(env), state.shared_state(env)
        for play in unpack_plays(phase.body):
            player.play(play)
        own_now, shared_now = state.own_state(env), state.shared_state(env)
        phase.report(ChangedAttributes(state.changed(own, own_now), state.changed(shared, shared_now)))
