"""Times one environment in several releases at once, and judges each two neighbours from those same rounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from envaudit.compare.behaviour import examine
from envaudit.compare.cost_sampler import FIRST_PARENTS, TIMES, CostSampler, SampleFailed, Workload, own_workload
from envaudit.compare.costs import CONFIDENCE, Terms, confirmed, is_open, judge_pair, measure, short, unmeasured
from envaudit.compare.results import Cost
from envaudit.core.measurement import Measurement
from envaudit.core.threads import together
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.worker.jobs.import_time import ImportTimeJob

IMPORT, PEAK = "import_seconds", "peak_memory_bytes"
MEASURED = (*TIMES, IMPORT, PEAK)
LEAST_ROUNDS = 10
"""asv can find no significance in six samples a side, and little in fewer than ten."""
_LOOKS = (LEAST_ROUNDS, 16, 24, 32, 48, 64)

Measurements = dict[str, Measurement]


@dataclass(frozen=True)
class Timed:
    measurements: list[Measurements]
    """For each subject."""
    costs: list[dict[str, Cost]]
    """For each pair."""


def measurements_of(sampler: CostSampler, place: int) -> Measurements:
    samples = {name: tuple(short(sample.value) for sample in sampler.samples[place][name]) for name in (*TIMES, PEAK)}
    return {
        name: Measurement("B" if name == PEAK else "s", samples=values, machine=sampler.machine)
        if values
        else Measurement(missing="a process can make only one")
        for name, values in samples.items()
    }


def import_sample(session: Session[Settings], subject: Subject) -> float | None:
    seconds = session.run(replace(subject, preload=()), ImportTimeJob(), 1).facts.import_seconds
    return seconds and short(seconds)


def time_series(
    session: Session[Settings], subjects: list[Subject], pairs: list[tuple[int, int]], terms: Terms
) -> Timed:
    """`pairs` holds positions in `subjects`."""
    return _Timer(session, terms).time(subjects, pairs)


class _Timer:
    def __init__(self, session: Session[Settings], terms: Terms) -> None:
        self._session, self._terms, self._imports = session, terms, session.import_samples

    def time(self, subjects: Sequence[Subject], pairs: Sequence[tuple[int, int]]) -> Timed:
        entries = together([partial(own_workload, self._session, subject) for subject in subjects])
        while True:
            workloads = {position: entry for position, entry in enumerate(entries) if isinstance(entry, Workload)}
            places = {position: place for place, position in enumerate(workloads)}
            alike = [(old, new) for old, new in pairs if old in workloads and new in workloads]
            alike = [(old, new) for old, new in alike if workloads[old].play == workloads[new].play]
            try:
                sampler = self._sampled(list(workloads.values()), [(places[old], places[new]) for old, new in alike])
                break
            except SampleFailed as error:  # the others are sampled again without it
                entries = [str(error) if entry is error.workload else entry for entry in entries]
        imports = self._import_times([subjects[position] for position in places])
        measurements = [
            {**measurements_of(sampler, places[position]), IMPORT: imports[places[position]]}
            if position in places
            else dict.fromkeys(MEASURED, Measurement(missing=str(entry)))
            for position, entry in enumerate(entries)
        ]
        costs = []
        for old, new in pairs:
            if (old, new) in alike:
                judged = self._judged(sampler, (places[old], places[new]))
                costs.append(confirmed(self._session, workloads[old], workloads[new], judged, self._terms))
            else:
                costs.append(self._apart(subjects[old], subjects[new]))
        return Timed(measurements, costs)

    def _sampled(self, workloads: Sequence[Workload], pairs: Sequence[tuple[int, int]]) -> CostSampler:
        sampler = CostSampler(self._session, workloads, FIRST_PARENTS)

        def still_open() -> list[str]:
            verdicts = [self._judged(sampler, pair) for pair in pairs]
            return [name for name in TIMES if not sampler.rounds or any(is_open(costs[name]) for costs in verdicts)]

        if workloads:
            sampler.run(_LOOKS, self._terms.seconds * max(1, len(workloads) / 3), still_open)
        return sampler

    def _judged(self, sampler: CostSampler, places: tuple[int, int]) -> dict[str, Cost]:
        return {name: judge_pair(sampler, places, name, self._terms.least_effect, CONFIDENCE) for name in TIMES}

    def _apart(self, old: Subject, new: Subject) -> dict[str, Cost]:
        """Two neighbours that drew different actions get rounds of their own, on the older one's."""
        play = examine(self._session, old, new).play
        if play is None:
            return unmeasured(TIMES, "the two sides cannot play the same actions")
        return measure(self._session, Workload(old, play), Workload(new, play), TIMES, self._terms)

    def _import_times(self, subjects: Sequence[Subject]) -> list[Measurement]:
        """Once for each package of each release."""
        keys = [(subject.stack, subject.target.package) for subject in subjects]
        due = {key: subject for key, subject in zip(keys, subjects, strict=True) if key not in self._imports}
        for number in range(LEAST_ROUNDS):
            for key, subject in list(due.items())[:: -1 if number % 2 else 1]:
                self._imports.setdefault(key, []).append(import_sample(self._session, subject))
        return [
            Measurement(missing="the import failed")
            if None in self._imports[key]
            else Measurement("s", samples=tuple(filter(None, self._imports[key])), machine=self._session.machine)
            for key in keys
        ]
