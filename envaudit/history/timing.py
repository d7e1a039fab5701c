"""Times one environment in several releases at once, and judges each two neighbours from those same rounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from envaudit.compare.behaviour import examine
from envaudit.compare.costs import CONFIDENCE, Terms, confirmed, is_open, judge_race, measure, short, unmeasured
from envaudit.compare.entering import enter
from envaudit.compare.race import FIRST_PARENTS, TIMES, Entrant, Race, SampleFailed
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


def measurements_of(race: Race, place: int) -> Measurements:
    samples = {name: tuple(short(sample.value) for sample in race.samples[place][name]) for name in (*TIMES, PEAK)}
    return {
        name: Measurement("B" if name == PEAK else "s", samples=values, machine=race.machine)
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
        entries = together([partial(enter, self._session, subject) for subject in subjects])
        while True:
            entrants = {position: entry for position, entry in enumerate(entries) if isinstance(entry, Entrant)}
            places = {position: place for place, position in enumerate(entrants)}
            alike = [(old, new) for old, new in pairs if old in entrants and new in entrants]
            alike = [(old, new) for old, new in alike if entrants[old].play == entrants[new].play]
            try:
                race = self._race(list(entrants.values()), [(places[old], places[new]) for old, new in alike])
                break
            except SampleFailed as error:  # the others race again without it
                entries = [str(error) if entry is error.entrant else entry for entry in entries]
        imports = self._import_times([subjects[position] for position in places])
        measurements = [
            {**measurements_of(race, places[position]), IMPORT: imports[places[position]]}
            if position in places
            else dict.fromkeys(MEASURED, Measurement(missing=str(entry)))
            for position, entry in enumerate(entries)
        ]
        costs = []
        for old, new in pairs:
            if (old, new) in alike:
                judged = self._judged(race, (places[old], places[new]))
                costs.append(confirmed(self._session, entrants[old], entrants[new], judged, self._terms))
            else:
                costs.append(self._apart(subjects[old], subjects[new]))
        return Timed(measurements, costs)

    def _race(self, entrants: Sequence[Entrant], pairs: Sequence[tuple[int, int]]) -> Race:
        race = Race(self._session, entrants, FIRST_PARENTS)

        def still_open() -> list[str]:
            verdicts = [self._judged(race, pair) for pair in pairs]
            return [name for name in TIMES if not race.rounds or any(is_open(costs[name]) for costs in verdicts)]

        if entrants:
            race.run(_LOOKS, self._terms.seconds * max(1, len(entrants) / 3), still_open)
        return race

    def _judged(self, race: Race, places: tuple[int, int]) -> dict[str, Cost]:
        return {name: judge_race(race, places, name, self._terms.least_effect, CONFIDENCE) for name in TIMES}

    def _apart(self, old: Subject, new: Subject) -> dict[str, Cost]:
        """Two neighbours that drew different actions get a race of their own, on the older one's."""
        play = examine(self._session, old, new).play
        if play is None:
            return unmeasured(TIMES, "the two sides cannot play the same actions")
        return measure(self._session, Entrant(old, play), Entrant(new, play), TIMES, self._terms)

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
