"""The videos and still plots that the pages ask for, which are put into the site at the end."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from envaudit.experiment.results import Experiment
from envaudit.render import plots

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
        for number, plot in enumerate(self._plots, 1):
            (folder / "plots" / f"{number}.svg").write_text(plot(), "utf-8", "replace")
