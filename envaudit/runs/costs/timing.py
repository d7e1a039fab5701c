"""Samples the times of one or several stacks in turn. Audits, comparisons and histories all measure them so."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from envaudit.core import protocol
from envaudit.core.jobs import Failure
from envaudit.core.measurement import COMPILE, GROWTH, PEAK, RESET, STEP, TIMES, Measurement, short
from envaudit.core.text import one_line
from envaudit.core.threads import together
from envaudit.runs.playing import PlayRunner
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.trajectory.play import Play, pack_plays
from envaudit.worker.jobs.costs import PILOT_CALLS, GrowthJob, Sample, TimingJob, calls_for
from envaudit.worker.jobs.import_time import ImportTimeJob

FIRST_PARENTS, SECOND_PARENTS = (1, 3, 5, 7), (9, 11, 13, 15)
"""Hash seeds. An interpreter's layout in memory can favour it in all its forks, so a side has several, and a second
measurement has others."""
ONLY_ONE = "a process can make only one"

_WATCHED_CALLS = {STEP: 256, RESET: 32}
"""One batch over which memory is watched. These are counts, so that a slow machine finds the same leaks."""
_SUSPECT_BYTES, _CLEAR_BYTES, _MOST_BATCHES = 8 << 10, 4 << 20, 32
"""Where such a batch grows by the first, batches are made long enough to grow by the second, up to so many times."""
_TRIAL_BATCHES = 4
_FORK_SECONDS = 0.01
_BRIEF_STEPS, _BRIEF_SECONDS = 64, 0.25

Samples = list[Sample]


@dataclass(frozen=True)
class Workload:
    """A subject, and the actions on which it is measured."""

    subject: Subject
    play: Play


class SampleFailed(Exception):
    def __init__(self, workload: Workload, failure: Failure) -> None:
        super().__init__(f"a sample in {one_line(workload.subject.stack.spec.name, 60)} failed: {failure.message}")
        self.workload, self.failure = workload, failure


def own_workload(session: Session[Settings], subject: Subject, may_be_brief: bool = False) -> Workload | Failure:
    """With actions of its own, which are those of any release that has the same spaces.

    With `may_be_brief`, an environment so slow that no measurement gets beyond its first steps gets only those.
    """
    runner = PlayRunner(session, replace(subject, closes=False))
    if may_be_brief:
        side = runner.draw(1, Play(0, _BRIEF_STEPS))
    if not may_be_brief or (side.rollout.failure is None and side.rollout.environment_seconds < _BRIEF_SECONDS):
        side = runner.draw(1, Play(0, protocol.REPLAY_STEPS))
    return side.rollout.failure or Workload(subject, side.play)


class CostSampler:
    """One sample a process. Rounds go forward and backward in turn, so that the machine's drift reaches all alike."""

    def __init__(
        self,
        session: Session[Settings],
        workloads: Sequence[Workload],
        parents: tuple[int, ...],
        paces: dict[str, float] | None = None,
    ) -> None:
        self.session, self._workloads, self._parents = session, workloads, parents
        self.samples: list[dict[str, Samples]] = [defaultdict(list) for _ in workloads]
        self.rounds = 0
        self.spent_seconds = 0.0
        """On the rounds. The time that other jobs took does not count, so a busy machine gets as many."""
        self._paces = paces
        self._watched: GrowthJob | None = None

    def add_rounds(self, names: Collection[str], count: int) -> None:
        """`names` are times, which need the machine to themselves, or else memory growth."""
        job: GrowthJob | TimingJob
        if GROWTH in names:
            job = self._watched = self._watched or self._growth_job()
        else:
            job = TimingJob(calls_for(names, self.paces()), self.session.core)
        for _ in range(count):
            for index, workload in list(enumerate(self._workloads))[:: -1 if self.rounds % 2 else 1]:
                found, seconds = self._sample(workload, self._parents[self.rounds % len(self._parents)], job)
                self.spent_seconds += seconds + _FORK_SECONDS
                for name, sample in found.items():
                    self.samples[index][name].append(sample)
            self.rounds += 1

    def control(self, name: str) -> tuple[Samples, Samples]:
        """Pairs of one stack against itself: the last sample of a round and the first of the next, by two parents."""
        ends = [self.samples[-1][name], self.samples[0][name]]
        turns = range(len(ends[0]) - 1)
        return [ends[turn % 2][turn] for turn in turns], [ends[turn % 2][turn + 1] for turn in turns]

    def measurements(self, place: int) -> dict[str, Measurement]:
        """Of the workload at that place."""
        found = dict.fromkeys((*TIMES, PEAK), Measurement(missing=ONLY_ONE))
        for name in (*found, COMPILE):
            if samples := tuple(short(sample.value) for sample in self.samples[place][name]):
                found[name] = Measurement("B" if name == PEAK else "s", samples=samples, machine=self.session.machine)
        return found

    def _growth_job(self) -> GrowthJob:
        growth = self._growth_over(1)
        if _SUSPECT_BYTES <= growth < _CLEAR_BYTES / _TRIAL_BATCHES:
            # A leak grows with the batches. A page or two that an allocator took do not.
            growth = growth if self._growth_over(_TRIAL_BATCHES) >= 3 * _SUSPECT_BYTES else 0
        return _in_batches(max(1, min(_MOST_BATCHES, _CLEAR_BYTES // growth)) if growth >= _SUSPECT_BYTES else 1)

    def _growth_over(self, batches: int) -> int:
        parent, job = self._parents[-1], _in_batches(batches)
        sides = together([partial(self._sample, workload, parent, job) for workload in self._workloads])
        return int(max(samples[GROWTH].value for samples, _ in sides))

    def paces(self) -> dict[str, float]:
        """Seconds a call on the slowest side. This also starts the parents, side by side."""
        if self._paces is None:
            first, *others = self._parents
            later = [(workload, parent) for parent in others for workload in self._workloads]
            cold = [
                (workload, parent) for workload, parent in later if not self.session.is_warm(workload.subject, parent)
            ]
            pilots = [(workload, first) for workload in self._workloads]
            # A process's first calls are slow, and would make the samples short.
            rough = self._slowest([*pilots, *cold], PILOT_CALLS)
            self._paces = self._slowest(pilots, calls_for(TIMES, rough))
        return self._paces

    def _slowest(self, places: list[tuple[Workload, int]], calls: dict[str, int]) -> dict[str, float]:
        sides = together([partial(self._sample, *place, TimingJob(calls)) for place in places])
        samples = [found for found, _ in sides[: len(self._workloads)]]
        timed = [name for name in TIMES if all(name in side for side in samples)]
        return {name: max(side[name].value for side in samples) for name in timed}

    def _sample(self, workload: Workload, parent: int, job: GrowthJob | TimingJob) -> tuple[dict[str, Sample], float]:
        body = pack_plays([workload.play.cut(max(1, job.calls.get(STEP, 0)))])
        reply = self.session.run(workload.subject, job, parent, body, "perf")
        if reply.failure is not None:
            raise SampleFailed(workload, reply.failure)
        return reply.facts.by_cost, reply.facts.spent_seconds


def _in_batches(batches: int) -> GrowthJob:
    return GrowthJob({name: batches * calls for name, calls in _WATCHED_CALLS.items()})


def import_sample(session: Session[Settings], subject: Subject) -> float | None:
    seconds = session.run(replace(subject, preload=()), ImportTimeJob(session.core), 1).facts.import_seconds
    return seconds and short(seconds)


def import_times(session: Session[Settings], subjects: Sequence[Subject], rounds: int) -> list[Measurement]:
    """In turn, and once for each package of each stack."""
    samples = session.import_samples
    keys = [(subject.stack, subject.target.package, subject.target.folder) for subject in subjects]
    due = {key: subject for key, subject in zip(keys, subjects, strict=True) if key not in samples}
    for number in range(rounds):
        for key, subject in list(due.items())[:: -1 if number % 2 else 1]:
            if None not in samples.setdefault(key, []):
                samples[key].append(import_sample(session, subject))
    return [
        Measurement(missing="the import failed")
        if None in samples[key]
        else Measurement("s", samples=tuple(filter(None, samples[key])), machine=session.machine)
        for key in keys
    ]
