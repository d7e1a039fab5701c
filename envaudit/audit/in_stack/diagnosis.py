"""The jobs of a diagnosis: plays under several variations, and the attributes that plays change."""

from __future__ import annotations

import array
import collections
import itertools
import os
import signal
import time
from dataclasses import dataclass, field

from envaudit.audit.in_stack.chance.sites import REPLY, Variation
from envaudit.audit.in_stack.chance.sources import pin_sources
from envaudit.core import frames
from envaudit.core.jobs import Status
from envaudit.trajectory.play import PlayTerms, unpack_plays
from envaudit.trajectory.rollout import Played
from envaudit.worker import state
from envaudit.worker.job import Job, NoFacts, Phase
from envaudit.worker.jobs.rollout import PlayJob
from envaudit.worker.player import Player
from envaudit.worker.process import child, processes
from envaudit.worker.process.journal import Journal
from envaudit.worker.process.supervisor import reply_of

_POLL_SECONDS = 0.003


@dataclass(frozen=True)
class VariationsJob(Job[NoFacts]):
    """Runs the same plays under each variation, in forks of one moment, so that all have the same addresses.

    The journal holds the reply of each.
    """

    plays: PlayJob
    variations: tuple[Variation, ...]
    patience_seconds: float

    def run(self, phase: Phase[NoFacts]) -> None:
        variations = self.variations
        journals = [Journal.create() for _ in variations]
        gates = [os.pipe() for _ in variations]
        pids = array.array("q", [0] * len(variations))
        # Nothing may differ between the forks, so the loop is C's: Python rewrites a loop of its own once that is warm.
        forks = itertools.takewhile(bool, itertools.islice(iter(os.fork, None), len(variations)))
        collections.deque(map(pids.__setitem__, itertools.count(), forks), maxlen=0)
        if 0 in pids:  # this is the fork that left that place empty, and it waits for its turn
            index = pids.index(0)
            os.read(gates[index][0], 1)
            _vary(self.plays, Phase(phase.request, phase.body, journals[index]), variations[index])
        for pid, own, (_, gate) in zip(pids, journals, gates):
            started = time.monotonic()
            os.write(gate, b"!")
            status = _wait(pid, own, phase.journal, self.patience_seconds)
            phase.journal.write(
                frames.pack(REPLY, reply_of(own, status, None, "", time.monotonic() - started).to_message())
            )
        phase.journal.report_status(Status(diagnosis_cpu_seconds=processes.children_cpu_seconds()))


def _wait(pid: int, own: Journal, journal: Journal, patience_seconds: float) -> int:
    """A pin can hang what waits for a clock or a thread, so a variation that makes no progress is ended."""
    size, deadline = 0, time.monotonic() + patience_seconds
    while True:
        done, status = os.waitpid(pid, os.WNOHANG)
        if done:
            return status
        if own.size > size:
            size, deadline = own.size, time.monotonic() + patience_seconds
            journal.beat()
        elif time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
        time.sleep(_POLL_SECONDS)


def _vary(job: PlayJob, phase: Phase[Played], variation: Variation) -> None:
    def work() -> None:
        sites = pin_sources(variation)
        try:
            job.run(phase)
        finally:
            phase.report(Played(sites=sites()))

    child.finish(work, phase.journal)


@dataclass(frozen=True)
class ChangedAttributes:
    own: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AttributesJob(Job[ChangedAttributes]):
    """Says which attributes some plays change: those of the first instance, and those that all instances share."""

    terms: PlayTerms

    def run(self, phase: Phase[ChangedAttributes]) -> None:
        player = Player(self.terms, phase)
        env = player.instance(0)
        own, shared = state.own_state(env), state.shared_state(env)
        for play in unpack_plays(phase.body):
            player.play(play)
        own_now, shared_now = state.own_state(env), state.shared_state(env)
        phase.report(ChangedAttributes(state.changed(own, own_now), state.changed(shared, shared_now)))
