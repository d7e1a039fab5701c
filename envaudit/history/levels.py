"""Joins the measurements of a history into one line for each environment, whatever machines and days made them.

Only ratios carry over from one batch to the next. So a line starts at what its first release measured, and goes on
by the ratio of each release to the one before, with which it was measured side by side.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from envaudit.compare.results import Comparison
from envaudit.core.measurement import TIMES, Measurement
from envaudit.core.target import split_version
from envaudit.history.results import History, Release, series_of

Series = tuple[str, str]
Member = tuple[str, str]
"""The key of a release, and an id there."""
_Batches = dict[int, Measurement]


@dataclass(frozen=True)
class Level:
    measurement: Measurement
    """Its samples are scaled so that their median lies on the line."""
    batch: int
    """That of the ratio which leads to it."""
    is_joined: bool = False
    """That ratio is of another run than the one before it."""
    is_start: bool = False
    """No ratio leads to it."""


Levels = dict[Series, dict[str, dict[Member, Level]]]
"""By the name of the measurement, within each series."""


def levels_of(history: History, comparisons: Mapping[str, Comparison]) -> Levels:
    """`comparisons` are by the key of their NEW."""
    found: dict[tuple[Series, str], dict[str, dict[str, _Batches]]] = defaultdict(lambda: defaultdict(dict))
    for timing in history.timings:
        series = series_of(timing.id, timing.kwargs)
        for name, measurement in timing.measurements.items():
            if measurement.value:
                found[series, name][timing.release].setdefault(timing.id, {})[timing.batch] = measurement
    ratios: dict[tuple[Series, str], dict[Member, tuple[str, float]]] = defaultdict(dict)
    for key, comparison in comparisons.items():
        for row in sorted(comparison.rows, key=lambda row: not row.behaviour.announced):  # an id's own step counts
            for name in TIMES:
                if row.old_id and row.new_id and (figures := row.costs[name].of_samples):
                    ratios[series_of(row.id, row.kwargs), name][key, row.new_id] = row.old_id, figures[0]
    levels: Levels = defaultdict(dict)
    for (series, name), by_release in found.items():
        levels[series][name] = _line(history.installed, by_release, ratios[series, name])
    return levels


def _line(
    releases: list[Release], found: dict[str, dict[str, _Batches]], ratios: dict[Member, tuple[str, float]]
) -> dict[Member, Level]:
    line: dict[Member, Level] = {}
    before = ""
    for release in releases:
        if release.same_as is not None:
            for name in found.get(release.same_as, ()):
                line[release.key, name] = replace(line[release.same_as, name], is_joined=False, is_start=False)
            continue
        for name, batches in found[release.key].items():
            old, ratio = ratios.get((release.key, name), (name, 0.0))
            if old not in found[before]:
                old, ratio = max(found[before], key=lambda other: split_version(other)[1], default=""), 0.0
            shared = sorted(batches.keys() & found[before].get(old, {}).keys())
            if not shared:
                line[release.key, name] = Level(batches[min(batches)], min(batches), is_start=True)
                continue
            earlier, own = line[before, old], batches[shared[-1]]
            ratio = ratio or _value(own) / _value(found[before][old][shared[-1]])
            scale = _value(earlier.measurement) * ratio / _value(own)
            scaled = replace(own, samples=tuple(sample * scale for sample in own.samples))
            line[release.key, name] = Level(scaled, shared[-1], is_joined=shared[-1] != earlier.batch)
        before = release.key if found[release.key] else before
    return line


def _value(measurement: Measurement) -> float:
    return measurement.value or 0.0
