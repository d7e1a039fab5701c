"""Turns results into the plots and videos that the pages ask for, and draws them all at the end."""

import multiprocessing
import operator
import shutil
import statistics
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from envaudit.compare import report as changes
from envaudit.compare.results import Change, Comparison
from envaudit.core.measurement import RESET, STEP
from envaudit.core.target import split_version
from envaudit.experiment.results import Experiment
from envaudit.history.results import Timing
from envaudit.render import plots
from envaudit.runs.machine import usable_cores
from envaudit.site.model import Timeline
from envaudit.site.sources import TrainingSource

_PLOTS_A_PROCESS = 30
_MOST_DOTS = 1000


class Figures:
    def __init__(self) -> None:
        self._plots: list[Callable[[], str]] = []
        self._videos: dict[Path, str] = {}

    def video(self, folder: Path, name: str) -> str | None:
        """Its path in the site, if the result's folder has it."""
        path = (folder / name).resolve()
        if not (path.is_relative_to(folder.resolve()) and path.suffix == ".mp4" and path.is_file()):
            return None
        return self._videos.setdefault(path, f"videos/{len(self._videos) + 1}.mp4")

    def timeline(self, timeline: Timeline) -> str | None:
        """The path of the plot, where there is anything to draw."""
        releases = timeline.followed.history.releases
        places = {release.key: place for place, release in enumerate(releases)}
        batches: dict[int, dict[int, Timing]] = defaultdict(dict)
        for timing in sorted(timeline.timings, key=lambda timing: split_version(timing.id)[1]):  # the latest id stays
            if timing.measurements[STEP].samples and timing.measurements[RESET].samples:
                batches[timing.batch][places[timing.release]] = timing
        if not batches:
            return None
        resets = [timing.measurements[RESET].samples[0] for batch in batches.values() for timing in batch.values()]
        factor, unit = (1e3, "ms") if statistics.median(resets) >= 1e-3 else (1e6, "µs")

        def points(name: str, convert: Callable[[float], float]) -> list[plots.Points]:
            return [
                [(place, list(map(convert, batch[place].measurements[name].samples))) for place in sorted(batch)]
                for _, batch in sorted(batches.items())
            ]

        panels = [
            ("steps a second", points(STEP, lambda seconds: 1 / seconds)),
            (f"reset, {unit}", points(RESET, lambda seconds: seconds * factor)),
        ]
        marks = {}
        for compared, pairing in sorted(timeline.pairings, key=lambda found: -found[1].behaviour.verdict.rank):
            behaviour = pairing.behaviour
            if compared.step and (behaviour.announced or behaviour.verdict not in (Change.SAME, Change.INCONCLUSIVE)):
                word = "new id" if behaviour.announced else behaviour.verdict.value
                marks[places[compared.step[1].key] - 0.5] = (word, word != Change.ROUNDING)
        return self._add(partial(plots.timeline, [release.name for release in releases], panels, marks))

    def gaps(self, comparison: Comparison) -> list[str]:
        rows = [row for row in comparison.news if row.behaviour.curve]
        curves = [(f"{changes.title(row)} ({row.behaviour.verdict})", row.behaviour.curve) for row in rows]
        size = plots.CURVES_A_PLOT
        groups = [curves[start : start + size] for start in range(0, len(curves), size)]
        return [self._add(partial(plots.log_curves, group, "largest absolute gap")) for group in groups]

    def curves(self, trained: TrainingSource) -> str | None:
        curves = [(name, trial.curve) for name, training in trained.runs for trial in training.trials if trial.curve]
        if not curves:
            return None
        threshold = trained.runs[-1][1].threshold
        return self._add(partial(plots.curves, [("mean return", curves)], "training step", threshold))

    def intervals(self, experiment: Experiment, metric: str, are_differences: bool) -> str | None:
        scale, axis = (100, "success rate, %") if metric == "success" else (1, "return")
        rows = []
        for arm in experiment.arms[1:] if are_differences else experiment.arms:
            found = arm.contrasts[metric].difference if are_differences else arm.figures[metric]
            if found.value is not None and found.low is not None and found.high is not None:
                pairs = arm.differences[:_MOST_DOTS] if are_differences and metric == "return" else []
                rows.append((arm.name, (found.value * scale, found.low * scale, found.high * scale), pairs))
        if not rows:
            return None
        if not are_differences:
            return self._add(partial(plots.intervals, rows, axis))
        margin = (experiment.meta.margin_of(metric) or 0) * scale
        return self._add(partial(plots.intervals, rows, f"{axis}, minus that of {experiment.meta.baseline}", margin))

    def _add(self, plot: Callable[[], str]) -> str:
        self._plots.append(plot)
        return f"plots/{len(self._plots)}.svg"

    def draw(self, folder: Path) -> None:
        for source, name in self._videos.items():
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(source, folder / name)
        (folder / "plots").mkdir()
        processes = min(usable_cores(), len(self._plots) // _PLOTS_A_PROCESS)
        if processes < 2:
            drawn = list(map(operator.call, self._plots))
        else:
            with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
                drawn = list(pool.map(operator.call, self._plots, chunksize=8))
        for number, text in enumerate(drawn, 1):
            (folder / "plots" / f"{number}.svg").write_text(text, "utf-8", "replace")
