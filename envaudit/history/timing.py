"""Times one environment in several releases at once, and judges each two neighbours from those same rounds."""

from dataclasses import replace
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
) -> tuple[list[Measurements], list[dict[str, Cost]]]:
    """The measurements of each subject, and the costs of each pair. `pairs` holds positions in `subjects`."""
    entries = together([partial(own_workload, session, subject) for subject in subjects])
    while True:
        workloads = {position: entry for position, entry in enumerate(entries) if isinstance(entry, Workload)}
        places = {position: place for place, position in enumerate(workloads)}
        alike = {
            (old, new): (places[old], places[new])
            for old, new in pairs
            if old in workloads and new in workloads and workloads[old].play == workloads[new].play
        }
        try:
            sampler = _sampled(session, list(workloads.values()), list(alike.values()), terms)
            break
        except SampleFailed as error:  # the others are sampled again without it
            entries = [str(error) if entry is error.workload else entry for entry in entries]
    imports = _import_times(session, [subjects[position] for position in places])
    measurements = [
        {**measurements_of(sampler, places[position]), IMPORT: imports[places[position]]}
        if position in places
        else dict.fromkeys(MEASURED, Measurement(missing=str(entry)))
        for position, entry in enumerate(entries)
    ]
    costs = []
    for old, new in pairs:
        if (old, new) in alike:
            judged = _judged(sampler, alike[old, new], terms)
            costs.append(confirmed(session, workloads[old], workloads[new], judged, terms))
        elif (play := examine(session, subjects[old], subjects[new]).play) is None:
            costs.append(unmeasured(TIMES, "the two sides cannot play the same actions"))
        else:  # two neighbours that drew different actions get rounds of their own, on the older one's
            costs.append(measure(session, Workload(subjects[old], play), Workload(subjects[new], play), TIMES, terms))
    return measurements, costs


def _sampled(
    session: Session[Settings], workloads: list[Workload], pairs: list[tuple[int, int]], terms: Terms
) -> CostSampler:
    sampler = CostSampler(session, workloads, FIRST_PARENTS)

    def still_open() -> list[str]:
        verdicts = [_judged(sampler, pair, terms) for pair in pairs]
        return [name for name in TIMES if not sampler.rounds or any(is_open(costs[name]) for costs in verdicts)]

    if workloads:
        sampler.run(_LOOKS, terms.seconds * max(1, len(workloads) / 3), still_open)
    return sampler


def _judged(sampler: CostSampler, places: tuple[int, int], terms: Terms) -> dict[str, Cost]:
    return {name: judge_pair(sampler, places, name, terms.least_effect, CONFIDENCE) for name in TIMES}


def _import_times(session: Session[Settings], subjects: list[Subject]) -> list[Measurement]:
    """Once for each package of each release."""
    samples = session.import_samples
    keys = [(subject.stack, subject.target.package) for subject in subjects]
    due = {key: subject for key, subject in zip(keys, subjects, strict=True) if key not in samples}
    for number in range(LEAST_ROUNDS):
        for key, subject in list(due.items())[:: -1 if number % 2 else 1]:
            samples.setdefault(key, []).append(import_sample(session, subject))
    return [
        Measurement(missing="the import failed")
        if None in samples[key]
        else Measurement("s", samples=tuple(filter(None, samples[key])), machine=session.machine)
        for key in keys
    ]
