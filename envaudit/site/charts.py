"""The site's charts, as the data from which Plotly draws them in the browser.

Plotly reads a little HTML in its texts, so each of them is escaped here.
"""

import html
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from envaudit.compare import report as changes
from envaudit.compare.costs.words import bound
from envaudit.compare.results import BEHAVIOUR, COST_NAMES, Change, Comparison
from envaudit.core.measurement import INSTRUCTIONS, MAKE, RATE, RESET, STEP, Measurement, short
from envaudit.history.results import Release
from envaudit.render.text import amount, number
from envaudit.site.links import release_link
from envaudit.site.model import Model, Timeline
from envaudit.site.sources import HistorySource, TrainingSource
from envaudit.training.results import RETURN, STEPS_TO

Chart = dict[str, Any]
"""A title, Plotly's traces and axes, and for a chart over releases their `times` and `labels`."""
_BLUE, _ORANGE, _GREY = "#0b5fa5", "#b4490b", "#aab2bb"
_COLOURS = (_BLUE, _ORANGE, "#007a5a", "#8a3ffc", "#b0307a", "#6a737d")
_MOST_LINES, _MOST_CURVES = 40, 6
_LEAST_REACH = 0.1
"""An axis goes at least so far from 1, in logarithms, or noise would look like news."""
_TICKS = (
    (0.5, (0.01, 0.03, 0.1, 0.2, 0.33, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 30, 100)),
    (_LEAST_REACH, (0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5)),
    (0, (0.9, 0.95, 1, 1.05, 1.1)),
)
"""For lines that go at least so far from 1, in logarithms."""
_TRAINED = {RETURN: "Return", RATE: "Training steps a second", STEPS_TO: "Steps to the threshold"}


@dataclass(frozen=True)
class Dot:
    release: Release
    value: float | None
    """None breaks the line."""
    lines: Sequence[str] = ()
    spread: Sequence[float] = ()
    link: str = ""
    is_joined: bool = False
    has_changed: bool = False


def _text(*lines: str) -> str:
    return "<br>".join(
        html.escape(line if len(line) <= 64 else f"{line[:61]}...", quote=False) for line in lines if line
    )


def _heading(release: Release) -> list[str]:
    return [f"{release.label}, {release.date}", release.subject]


class Charts:
    def __init__(self, model: Model) -> None:
        self._model = model

    def _over_releases(self, followed: HistorySource, title: str, traces: list[Chart], **axis: Any) -> Chart:
        """Releases are in the order of their versions, so a late one of an old line must not turn time back."""
        times: list[int] = []
        for release in followed.history.installed:
            day = datetime.fromisoformat(release.date or "2000-01-01").replace(tzinfo=UTC)
            times.append(max([release.seconds or int(day.timestamp()), *(time + 1 for time in times[-1:])]))
        labels = [_text(release.label) for release in followed.history.installed]
        return {"title": title, "traces": traces, "times": times, "labels": labels, "yaxis": axis}

    def _trace(self, followed: HistorySource, name: str, dots: Sequence[Dot], colour: str, width: float = 2) -> Chart:
        places = {release.key: place for place, release in enumerate(followed.history.installed)}
        trace: Chart = {
            "name": _text(name),
            "x": [places[dot.release.key] for dot in dots],
            "y": [dot.value and short(dot.value) for dot in dots],
            "hovertext": [_text(*_heading(dot.release), *dot.lines) for dot in dots],
            "customdata": [dot.link for dot in dots],
            "line": {"color": colour, "width": width},
            "marker": {
                "size": [9 if dot.has_changed or dot.is_joined else 2 + 2 * width for dot in dots],
                "symbol": ["diamond" if dot.is_joined else "circle" for dot in dots],
                "color": [_ORANGE if dot.has_changed else colour for dot in dots],
                "opacity": 1,
            },
        }
        if any(dot.spread for dot in dots):
            gaps = [[short(abs(end - (dot.value or 0))) for end in dot.spread] or [0, 0] for dot in dots]
            below, above = zip(*gaps, strict=True)
            trace["error_y"] = {"array": above, "arrayminus": below, "color": _GREY, "thickness": 1.5, "width": 0}
        return trace

    def _link(self, followed: HistorySource, release: Release) -> str:
        """To a commit, or else to the step that led to it."""
        if release.commit and (address := release_link(followed.history.meta, release)):
            return address
        step = followed.step_to.get(release.key)
        return self._model.page_of(step) if step else self._model.page_of(followed)

    def speed(self, followed: HistorySource) -> Chart | None:
        """Each environment's steps a second, as a multiple of its first release's, and their geometric mean."""
        lines, gains = [], defaultdict(list)
        for environment, timeline in self._model.timelines_of(followed):
            dots: list[Dot] = []
            relative = previous = 1.0
            for release, _, level in timeline.line(STEP):
                seconds = level.measurement.value or 0
                if dots and not level.is_start:
                    relative *= previous / seconds
                    gains[release.key].append(math.log(previous / seconds))
                words = [environment.title, f"{relative:.2f} times the first release's speed"]
                dots.append(Dot(release, relative, words, link=environment.page))
                previous = seconds
            if len(dots) > 1:
                lines.append((environment.title, dots))
        if not lines:
            return None
        lines.sort(key=lambda line: -max(abs(math.log(dot.value or 1)) for dot in line[1]))
        traces = [self._trace(followed, *line, _GREY, 1) for line in lines[:_MOST_LINES]]
        mean, dots = 0.0, []
        for release in followed.history.installed:
            if release.key in gains or not dots:
                mean += statistics.fmean(gains.get(release.key, [0]))
                words = [f"All environments: {math.exp(mean):.2f} times the first release's speed"]
                dots.append(Dot(release, math.exp(mean), words, link=self._link(followed, release)))
        traces.append(self._trace(followed, "geometric mean", dots, _BLUE, 3))
        reach = max(abs(math.log(dot.value or 1)) for dot in lines[0][1])
        ticks = next(ticks for least, ticks in _TICKS if reach >= least)
        labels = [f"{tick:g}\N{MULTIPLICATION SIGN}" for tick in ticks]
        axis: Chart = {"type": "log", "tickvals": ticks, "ticktext": labels}
        if reach < _LEAST_REACH:
            axis["range"] = [math.log10(0.89), math.log10(1.12)]
        return self._over_releases(followed, "Steps a second, against the first release", traces, **axis)

    def costs(self, timeline: Timeline) -> list[Chart]:
        charts = [
            self._cost(timeline, STEP, "Steps a second", lambda seconds: 1 / seconds, ""),
            self._cost(timeline, INSTRUCTIONS[STEP], "Instructions of a step", float, ""),
            self._cost(timeline, RESET, "Time of a reset", float, "s"),
            self._cost(timeline, MAKE, "Time to make", float, "s"),
        ]
        return [chart for chart in charts if chart]

    def _cost(
        self, timeline: Timeline, name: str, title: str, convert: Callable[[float], float], unit: str
    ) -> Chart | None:
        followed = timeline.followed
        dots: list[Dot] = []
        key = next((time for time, count in INSTRUCTIONS.items() if count == name), name)
        for release, target_id, level in timeline.line(name):
            low, middle, high = np.percentile(list(map(convert, level.measurement.samples)), [25, 50, 75]).tolist()
            lines = [f"{target_id}: {amount(middle, unit) if unit else f'{middle:,.0f}'}"]
            compared, row = timeline.steps.get(release.key, (None, None))
            has_changed = row is not None and row.behaviour.verdict in (Change.CHANGED, Change.FIXED)
            if compared and row and (cost := row.costs[key]).ratio:
                known = bound(key, cost, compared.comparison.least_percent)
                lines.append(f"{COST_NAMES[key]} {known or cost.verdict}, {cost.ratio:.2f} times")
                lines.append(changes.cause_of(row, key))
            if row and has_changed:
                lines.append(" by ".join(filter(None, ["behaviour changed", changes.cause_of(row, BEHAVIOUR)])))
            if level.is_joined:
                lines.append("joined: measured in a later run, beside the point before")
            if release.same_as:
                lines.append(f"builds the same as {release.same_as}")
            if level.is_start and dots:
                dots.append(Dot(release, None))
            link = self._link(followed, release)
            dots.append(Dot(release, middle, lines, (low, high), link, level.is_joined, has_changed))
        if not dots:
            return None
        traces = [self._trace(followed, title, dots, _BLUE)]
        return self._over_releases(followed, title, traces, rangemode="tozero", tickformat="~s", ticksuffix=unit)

    def trainings(self, trained: TrainingSource) -> list[Chart]:
        """Over the releases of its history, if it has one, and then the curve of each seed."""
        charts = []
        for name, title in _TRAINED.items():
            if (followed := self._model.history_of(trained)) is None:
                break
            releases = {release.label: release for release in followed.history.installed}
            found = [(releases[label], training.measurement(name)) for label, training in trained.runs]
            dots = [self._trained(followed, *pair) for pair in found]
            if any(dot.value is not None for dot in dots):
                traces = [self._trace(followed, title, dots, _BLUE)]
                charts.append(self._over_releases(followed, title, traces, rangemode="tozero", tickformat="~s"))
        traces = []
        for turn, (label, training) in enumerate(trained.runs[-_MOST_CURVES:]):
            for trial in filter(lambda trial: trial.curve, training.trials):
                curve = _curve(f"{label}, seed {trial.seed}", trial.curve, _COLOURS[turn])
                is_first = all(trace["legendgroup"] != turn + 1 for trace in traces)
                traces.append({**curve, "name": _text(label), "legendgroup": turn + 1, "showlegend": is_first})
        if traces:
            charts.append(
                {
                    "title": "Return during the training",
                    "traces": traces,
                    "xaxis": {"title": {"text": "training step"}},
                    "showlegend": True,
                }
            )
        return charts

    def _trained(self, followed: HistorySource, release: Release, found: Measurement) -> Dot:
        if found.value is None:
            return Dot(release, None)
        spread = (min(found.samples), max(found.samples))
        return Dot(release, found.value, [number(found.value)], spread, self._link(followed, release))

    def gaps(self, comparison: Comparison) -> list[Chart]:
        rows = [row for row in comparison.news if row.behaviour.curve]
        charts = []
        for start in range(0, len(rows), _MOST_CURVES):
            names = [f"{changes.title(row)} ({row.behaviour.verdict})" for row in rows[start:]]
            traces = list(map(_curve, names, (row.behaviour.curve for row in rows[start:]), _COLOURS))
            axes = {"xaxis": {"title": {"text": "step"}}, "yaxis": {"type": "log", "exponentformat": "e"}}
            charts.append({"title": "Largest absolute gap", "traces": traces, "showlegend": True, **axes})
        return charts


def _curve(name: str, points: Sequence[tuple[int, float]], colour: str) -> Chart:
    steps, values = zip(*points, strict=True)
    hover = [_text(name, f"step {step:,}: {value:.4g}") for step, value in points]
    style = {"line": {"color": colour, "width": 1.5}, "mode": "lines" if len(points) > 1 else "markers"}
    return {"name": _text(name), "x": steps, "y": values, "hovertext": hover, **style}
