"""The numbers of a history as asv needs them: one list for each entry and environment of each release."""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from envaudit.core.secrets import publishable
from envaudit.history.asv.catalogue import ENTRIES, FAILURES, OF_TRAINING, failures_of
from envaudit.history.results import History, Timing, series_of

Values = dict[tuple[str, str], Sequence[float]]
"""By entry and environment."""


def parameter(target_id: str, kwargs: dict[str, Any]) -> str:
    shown = publishable({"id": target_id, "kwargs": kwargs})
    return f"{shown['id']} {json.dumps(shown['kwargs'], sort_keys=True)}" if kwargs else str(shown["id"])


def values_of(history: History) -> dict[str, Values]:
    """By the release's key."""
    values: dict[str, Values] = defaultdict(dict)
    for release in history.installed:
        for row in audit.rows if (audit := history.audit(release)) else ():
            for entry in ENTRIES.values():
                if entry.unit == FAILURES and (count := failures_of(row, entry.name)) is not None:
                    values[release.key][entry.name, parameter(row.id, row.kwargs)] = [count]
        for training in history.trainings(release):
            for name in OF_TRAINING:
                if samples := training.measurement(name).samples:
                    values[release.key][name, parameter(training.id, training.kwargs)] = samples
    batches: dict[tuple[int, tuple[str, str]], list[Timing]] = defaultdict(list)
    for timing in history.timings:
        batches[timing.batch, series_of(timing.id, timing.kwargs)].append(timing)
    for _, timings in sorted(batches.items()):
        for name in timings[0].measurements:
            _add_batch(values, name, [timing for timing in timings if timing.measurements[name].samples])
    return values


def _add_batch(values: dict[str, Values], name: str, timings: Sequence[Timing]) -> None:
    """asv knows nothing of batches, and would take the machine's drift between two for a change.

    So times are scaled until the release that is in both batches reads as it did in the earlier one.
    """
    found = [
        (values[timing.release], (name, parameter(timing.id, timing.kwargs)), timing.measurements[name].samples)
        for timing in timings
    ]
    ratios = [
        statistics.median(known[key]) / statistics.median(samples) for known, key, samples in found if key in known
    ]
    scale = statistics.geometric_mean(ratios) if ratios and ENTRIES[name].unit == "seconds" else 1
    for known, key, samples in found:
        known.setdefault(key, [sample * scale for sample in samples])
