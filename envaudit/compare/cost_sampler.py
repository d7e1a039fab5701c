"""Takes samples from several stacks in turn, one a process, so that the machine's drift reaches all alike."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from envaudit.compare.playing import Unjudged, draw
from envaudit.core import protocol
from envaudit.core.jobs import Failure
from envaudit.core.text import one_line
from envaudit.core.threads import together
from envaudit.runs.playing import PlayRunner
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.trajectory.play import Play, pack_plays
from envaudit.worker.jobs.sample import Sample, SampleJob

STEP, RESET, MAKE, GROWTH = "step_seconds", "reset_seconds", "make_seconds", "memory_growth_bytes"
TIMES = (STEP, RESET, MAKE)
COSTS = (*TIMES, GROWTH)

FIRST_PARENTS, SECOND_PARENTS = (1, 3, 5, 7), (9, 11, 13, 15)
"""Hash seeds. An interpreter's layout in memory can favour it in all its forks, so a side has several, and a second
measurement has others."""

_TIMED = {STEP: (0.015, 10, 20_000), RESET: (0.008, 1, 2000), MAKE: (0.008, 1, 40)}
"""For each cost: the seconds of a sample on the slowest side, and its least and most calls."""
_WATCHED = SampleJob(steps=256, resets=32, watches_memory=True)
"""One batch over which memory is watched. These are counts, so that a slow machine finds the same leaks."""
_SUSPECT_BYTES, _CLEAR_BYTES, _MOST_BATCHES = 8 << 10, 4 << 20, 32
"""Where such a batch grows by the first, batches are made long enough to grow by the second, up to so many times."""
_PILOT = SampleJob(steps=8, resets=2, makes=1)


class SampleFailed(Exception):
    def __init__(self, workload: "Workload", failure: Failure) -> None:
        super().__init__(f"a sample in {one_line(workload.subject.stack.spec.name, 60)} failed: {failure.message}")
        self.workload = workload


@dataclass(frozen=True)
class Workload:
    """A subject, and the actions on which it is timed."""

    subject: Subject
    play: Play


class CostSampler:
    """Rounds go through the workloads forward and backward in turn."""

    def __init__(self, session: Session[Settings], workloads: Sequence[Workload], parents: tuple[int, ...]) -> None:
        self._session, self._workloads, self._parents = session, workloads, parents
        self.samples: list[dict[str, list[Sample]]] = [defaultdict(list) for _ in workloads]
        self.rounds = 0

    @property
    def machine(self) -> str:
        return self._session.machine

    def run(self, looks: Sequence[int], seconds: float, still_open: Callable[[], Collection[str]]) -> None:
        """After each number of rounds in `looks`, goes on with the costs that are still open, while time is left."""
        names = still_open()
        paces = {} if GROWTH in names else self.paces()
        watched = self._watched_work() if GROWTH in names else None
        deadline = math.inf if watched else time.monotonic() + seconds
        for look in looks:
            while self.rounds < look:
                if self.rounds >= looks[0] and self.rounds % 2 == 0 and time.monotonic() > deadline:
                    return
                self._round(watched or _work(names, paces), names)
            if not (names := [name for name in still_open() if name in names]):
                return

    def control(self, name: str) -> tuple[list[Sample], list[Sample]]:
        """Pairs of one stack against itself: the last sample of a round and the first of the next, by two parents."""
        ends = [self.samples[-1][name], self.samples[0][name]]
        turns = range(len(ends[0]) - 1)
        return [ends[turn % 2][turn] for turn in turns], [ends[turn % 2][turn + 1] for turn in turns]

    def _watched_work(self) -> SampleJob:
        samples = together(
            [partial(self._sample, workload, self._parents[-1], _WATCHED) for workload in self._workloads]
        )
        growth = int(max(sample[GROWTH].value for sample in samples))
        batches = max(1, min(_MOST_BATCHES, _CLEAR_BYTES // growth)) if growth >= _SUSPECT_BYTES else 1
        return replace(_WATCHED, steps=batches * _WATCHED.steps, resets=batches * _WATCHED.resets)

    def paces(self) -> dict[str, float]:
        """Seconds a call on the slowest side. This also starts the parents, side by side."""
        first, *others = self._parents
        later = [(workload, parent) for parent in others for workload in self._workloads]
        cold = [(workload, parent) for workload, parent in later if not self._session.is_warm(workload.subject, parent)]
        work, paces = _PILOT, {}
        for _ in range(2):  # a process's first calls are slow, and would make the samples short
            jobs = [*((workload, first) for workload in self._workloads), *cold]
            sides = together([partial(self._sample, *job, work) for job in jobs])[: len(self._workloads)]
            timed = [name for name in TIMES if all(name in side for side in sides)]
            paces = {name: max(side[name].value for side in sides) for name in timed}
            work, cold = _work(TIMES, paces), []
        return paces

    def _round(self, work: SampleJob, names: Collection[str]) -> None:
        order = list(enumerate(self._workloads))[:: -1 if self.rounds % 2 else 1]
        for index, workload in order:
            facts = self._sample(workload, self._parents[self.rounds % len(self._parents)], work)
            for name in (*names, "peak_memory_bytes"):
                if name in facts:
                    self.samples[index][name].append(facts[name])
        self.rounds += 1

    def _sample(self, workload: Workload, parent: int, work: SampleJob) -> dict[str, Sample]:
        body = pack_plays([workload.play.cut(max(1, work.steps))])
        reply = self._session.run(workload.subject, work, parent, body, "perf")
        if reply.failure is not None:
            raise SampleFailed(workload, reply.failure)
        return reply.facts.by_cost


def _work(names: Collection[str], paces: dict[str, float]) -> SampleJob:
    """The numbers of calls, which are the same for every side."""

    def calls(name: str) -> int:
        if name not in names or name not in paces:
            return 0
        seconds, least, most = _TIMED[name]
        return max(least, min(most, round(seconds / max(paces[name], 1e-9))))

    return SampleJob(calls(STEP), calls(RESET), calls(MAKE))


def own_workload(session: Session[Settings], subject: Subject) -> Workload | str:
    """With actions of its own, which are those of any release that has the same spaces; or why it cannot be timed."""
    try:
        side = draw(PlayRunner(session, replace(subject, closes=False)), 1, Play(0, protocol.REPLAY_STEPS))
    except Unjudged as error:
        return str(error)
    failure = side.rollout.failure
    return Workload(subject, side.play) if failure is None else f"{failure.ending.value}: {failure.message}"
