"""One batch of a history: some releases in a row, whose neighbours are compared and whose timings are interleaved."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from envaudit.compare.behaviour import examine
from envaudit.compare.costs.judging import CONFIDENCE
from envaudit.compare.costs.measuring import (
    COSTS,
    AllCounted,
    Costs,
    Terms,
    concluded,
    judge_pair,
    measure,
    sample_until_settled,
    unmeasured,
)
from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import chosen_targets, pair_chosen, versions_of
from envaudit.compare.results import COMPARISON, Comparison, Pairing, comparison_meta, package_changes
from envaudit.compare.runner import NOT_YET, compare_untimed, counted_of, row_key
from envaudit.core.measurement import IMPORT, INSTRUCTIONS, PEAK, STEP, TIMES, Measurement
from envaudit.core.target import Target
from envaudit.core.text import now, slug
from envaudit.core.threads import together
from envaudit.history.results import History, Release, Timing, series_of
from envaudit.runs.claim import claim
from envaudit.runs.costs.counting import count
from envaudit.runs.costs.timing import FIRST_PARENTS, CostSampler, SampleFailed, Workload, import_times, own_workload
from envaudit.runs.folder import COMPARISON_FILES
from envaudit.runs.plan import Listing, list_targets, warmed
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session, Subject, machines_of
from envaudit.runs.settings import Settings
from envaudit.stacks.spec import parse_stack

_Member = tuple[int, str]
"""The position of a release in the batch, and an id there."""
_MEASURED = (*TIMES, IMPORT, PEAK, *INSTRUCTIONS.values())
LEAST_ROUNDS = 10
"""asv can find no significance in six samples a side, and little in fewer than ten."""
_LOOKS = (LEAST_ROUNDS, 16, 24, 32, 48, 64)

Measurements = dict[str, Measurement]
Opened = tuple[Listing, dict[str, Target]]
"""A release's stack, and the targets that are chosen there."""


def open_release(session: Session[Settings], stack: str) -> Opened:
    """A named environment that the release lacks is followed in the latest version that it has."""
    listing = list_targets(session, session.open(parse_stack(stack)), session.options.targets, tolerant=True)
    targets = chosen_targets(session, listing)
    missing = [versions_of(name) for name in session.options.targets if not listing.found.get(name)]
    if wanted := [name for versions in missing if len(versions) > 1 for name in versions]:
        found = list_targets(session, listing.stack, wanted, tolerant=True).found
        for versions in missing:
            if latest := next((name for name in reversed(versions) if found.get(name)), None):
                targets[latest] = found[latest][0]
    return listing, dict(list(targets.items())[: session.options.limit or None])


def is_too_noisy(row: Pairing) -> bool:
    return not row.behaviour.announced and any(cost.is_open and cost.unjudged for cost in row.costs.values())


def _noted(row: Pairing, moved: dict[str, str | None]) -> Pairing:
    versions = ", ".join(f"{name} {version or 'absent'}" for name, version in moved.items())
    notes = (*row.behaviour.notes, f"it was compared later than the others, with {versions}")
    return replace(row, behaviour=replace(row.behaviour, notes=notes))


@dataclass(frozen=True)
class _Pair:
    """Two positions among the subjects of a series, and what their counts say."""

    old: int
    new: int
    counted: AllCounted


@dataclass
class _Series:
    """The versions of one environment."""

    subjects: dict[_Member, Subject] = field(default_factory=dict)
    rows: list[tuple[int, int, _Member, _Member]] = field(default_factory=list)
    """Those that wait for their times: the positions of the comparison and of the row, and its two sides."""

    def entries(self, comparisons: Sequence[Comparison]) -> tuple[list[Subject], list[_Pair]]:
        """Its subjects in order, and the positions there of each row's sides."""
        members = sorted(self.subjects)
        pairs = [
            _Pair(members.index(old), members.index(new), counted_of(comparisons[position].rows[number]))
            for position, number, old, new in self.rows
        ]
        return [self.subjects[member] for member in members], pairs


class Batch:
    def __init__(self, session: Session[CompareOptions], opened: dict[Release, Opened], progress: Progress) -> None:
        self._session, self._progress = session, progress
        self._releases, self._opened = list(opened), list(opened.values())
        self._series: dict[tuple[str, str], _Series] = defaultdict(_Series)
        self._comparisons: list[Comparison] = []

    def run(self, history: History) -> History:
        with ExitStack() as claims:
            for position, (old, new) in enumerate(itertools.pairwise(self._releases)):
                folder = history.comparison_folder(old, new)
                claims.enter_context(claim(folder, COMPARISON_FILES, continued=[COMPARISON]))
                self._comparisons.append(self._compare(history, position))
            if self._session.options.measures_costs:
                self._add_unpaired()
                history = self._time(history)
            for comparison in self._comparisons:
                replace(comparison, meta={**comparison.meta, "finished": now()}).save()
        return history

    def _compare(self, history: History, position: int) -> Comparison:
        options = self._session.options
        old, new = self._releases[position : position + 2]
        (before, ours), (after, theirs) = self._opened[position : position + 2]
        pairs = pair_chosen(self._session, before, after, [ours, theirs])
        today = {"old": before.describe(), "new": after.describe()}
        meta = comparison_meta(options, today["old"], today["new"], **machines_of(self._session))
        comparison = history.comparison(old, new) or Comparison(history.comparison_folder(old, new), meta, ())
        moves = (package_changes(comparison.meta[side], stack) for side, stack in today.items())
        moved = {name: versions[1] for changes in moves for name, versions in changes.items()}
        # What is not timed yet must not be timed on another day's dependencies. What was too noisy gets another try.
        asked = set(map(row_key, pairs))
        again = [row for row in comparison.rows if is_too_noisy(row) or (moved and row.costs[STEP].reason == NOT_YET)]
        kept = {row_key(row): row for row in comparison.rows if row not in again or row_key(row) not in asked}
        meta = {**comparison.meta, "finished": None} if kept else meta
        if asked <= kept.keys():
            rows = [kept.pop(row_key(pair)) for pair in pairs]
            comparison = Comparison(comparison.folder, meta, (*rows, *kept.values()))
        else:
            self._progress.say(f"Comparing {old.label} with {new.label}")
            start = Comparison(comparison.folder, meta, tuple(kept.values()))
            comparison, _ = compare_untimed(self._session, options, pairs, start, self._progress)
            if kept and moved:
                rows = [row if row_key(row) in kept else _noted(row, moved) for row in comparison.rows]
                comparison = replace(comparison, rows=tuple(rows))
        for number, (pair, row) in enumerate(zip(pairs, comparison.rows, strict=False)):
            if pair.old and pair.new and row.costs[STEP].reason == NOT_YET:
                series = self._series[series_of(pair.id, row.kwargs)]
                sides = (position, pair.old.target.id), (position + 1, pair.new.target.id)
                series.subjects.update(zip(sides, (pair.old, pair.new), strict=True))
                series.rows.append((position, number, *sides))
        return comparison

    def _add_unpaired(self) -> None:
        """An environment is timed in a release even if no neighbour can be held against it."""
        sweep = self._session.options.kwargs or ({},)
        for position, (listing, targets) in enumerate(self._opened):
            subjects = [Subject(listing.stack, target, slug(target.id)) for target in targets.values()]
            for subject, kwargs in itertools.product(warmed(self._session, subjects), sweep):
                series = self._series[series_of(subject.target.id, kwargs)]
                subject = replace(subject, target=replace(subject.target, kwargs=kwargs))
                series.subjects.setdefault((position, subject.target.id), subject)

    def _time(self, history: History) -> History:
        options = self._session.options
        keys = [release.key for release in self._releases]
        known = {(timing.release, timing.id, series_of(timing.id, timing.kwargs)) for timing in history.timings}
        due = {
            name: series
            for name, series in self._series.items()
            if series.rows or any((keys[position], id_, name) not in known for position, id_ in series.subjects)
        }
        terms = Terms.of(options.least_effect, len(self._series), len(COSTS), options.budget)
        steps = history.meta["shard"]["of"] - 1 if "shard" in history.meta else len(history.steps)
        terms = replace(terms, comparisons=terms.comparisons * max(1, steps))
        batch = 1 + max((timing.batch for timing in history.timings), default=0)
        machines = {**history.meta.get("machines", {}), **self._session.machines}
        history = replace(history, meta={**history.meta, "machines": machines})
        names = list(due)
        self._progress.begin("perf", len(due))
        tasks = ((*series.entries(self._comparisons), terms) for series in due.values())
        for index, (measured, judged) in self._session.in_turn(time_series, tasks):
            series = due[names[index]]
            timings = [
                Timing(id_, series.subjects[position, id_].target.kwargs, keys[position], batch, measurements)
                for (position, id_), measurements in zip(sorted(series.subjects), measured, strict=True)
            ]
            history = replace(history, timings=(*history.timings, *timings))
            history.save()
            for (position, number, _, _), timed in zip(series.rows, judged, strict=True):
                rows = list(self._comparisons[position].rows)
                rows[number] = replace(rows[number], costs={**rows[number].costs, **timed})
                self._comparisons[position] = replace(self._comparisons[position], rows=tuple(rows))
                self._comparisons[position].save()
            self._progress.tick(names[index][0], "timed")
        return history


def time_series(
    session: Session[Settings], subjects: list[Subject], pairs: list[_Pair], terms: Terms
) -> tuple[list[Measurements], list[Costs]]:
    """Times all subjects at once, and judges each pair of positions among them from those same rounds."""
    drawn = together([partial(own_workload, session, subject) for subject in subjects])
    entries = [entry if isinstance(entry, Workload) else f"{entry.ending.value}: {entry.message}" for entry in drawn]
    while True:
        workloads = {position: entry for position, entry in enumerate(entries) if isinstance(entry, Workload)}
        places = {position: place for place, position in enumerate(workloads)}
        alike = [
            pair
            for pair in pairs
            if pair.old in workloads and pair.new in workloads and workloads[pair.old].play == workloads[pair.new].play
        ]
        sampler = CostSampler(session, list(workloads.values()), FIRST_PARENTS)
        try:
            judged = _sampled(sampler, places, alike, terms) if workloads else []
            break
        except SampleFailed as error:  # the others are sampled again without it
            entries = [str(error) if entry is error.workload else entry for entry in entries]
    imports = import_times(session, [subjects[position] for position in places], LEAST_ROUNDS)
    counts = together([partial(count, session, workload) for workload in workloads.values()])
    measurements = [dict.fromkeys(_MEASURED, Measurement(missing=str(entry))) for entry in entries]
    for position, place in places.items():
        measurements[position] = {**sampler.measurements(place), IMPORT: imports[place], **counts[place].measurements()}
    verdicts = []
    for pair in pairs:
        old, new = subjects[pair.old], subjects[pair.new]
        if pair in alike:
            first = judged[alike.index(pair)]
            verdicts.append(concluded(session, workloads[pair.old], workloads[pair.new], first, terms))
        elif (play := examine(session, old, new).play) is None:
            verdicts.append(unmeasured(TIMES, "the two sides cannot play the same actions"))
        else:  # two neighbours that drew different actions get rounds of their own, on the older one's
            verdicts.append(measure(session, Workload(old, play), Workload(new, play), pair.counted, terms))
    return measurements, verdicts


def _sampled(sampler: CostSampler, places: dict[int, int], pairs: list[_Pair], terms: Terms) -> list[Costs]:
    def judged() -> list[Costs]:
        return [
            judge_pair(sampler, (places[pair.old], places[pair.new]), pair.counted, terms.least_effect, CONFIDENCE)
            for pair in pairs
        ]

    for_all = replace(terms, seconds=terms.seconds * max(1, len(places) / 3))
    return sample_until_settled(sampler, list(TIMES), _LOOKS, for_all, judged)
