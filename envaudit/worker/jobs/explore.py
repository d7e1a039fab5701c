"""Searches for states that random play does not reach. The journal holds the actions that lead there."""

from __future__ import annotations

import time
from dataclasses import dataclass

from envaudit.core.frames import pack, pack_json
from envaudit.trajectory import record
from envaudit.trajectory.play import unpack_plays
from envaudit.worker.exploring.lines import LineCoverage, Tracer
from envaudit.worker.exploring.search import Search
from envaudit.worker.job import Job, Phase
from envaudit.worker.making import EnvBuilder


@dataclass(frozen=True)
class Searched:
    steps: int = 0
    coverage: LineCoverage | None = None
    """Of the start of the random play, and of the plays that were kept."""


@dataclass(frozen=True)
class ExploreJob(Job[Searched]):
    """The body holds the start of a random play. If the process fails, the unfinished last play is what it was at."""

    budget: float
    has_reward_varied: bool
    endings: tuple[str, ...]
    """Which of the two flags random play has seen raised."""
    levels: int | None = None

    def run(self, phase: Phase[Searched]) -> None:
        builder = EnvBuilder(phase, time.process_time, beats=False)
        tracer = Tracer({phase.subject.package})
        env, _ = tracer.follow(builder.make)
        tracer.adopt(env.own_objects())
        tracer.events = 0
        (ordinary,) = unpack_plays(phase.body)
        search = Search(env, tracer, phase.journal.write, self.levels)
        try:
            search.warm_up(ordinary, self.endings)
            search.run(ordinary.seed, self.budget, self.has_reward_varied)
            plays = search.kept_plays()
        finally:
            phase.report(Searched(search.steps))
        for play in plays:
            actions = b"".join(pack(record.ACTION, action) for action in play.actions or ())
            phase.journal.write(pack_json(play.seed, record.BEGIN) + actions + pack_json([], record.END))
        if not env.is_compiled:  # there the lines run once, whichever branch a step takes
            phase.report(Searched(coverage=tracer.coverage(env.own_objects())))
        builder.report_seconds()
