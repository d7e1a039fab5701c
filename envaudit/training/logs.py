"""TensorBoard logs: the runs in a folder, the scalars of each, and the figures that sum a series up."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from envaudit.core.errors import UsageError
from envaudit.core.measurement import finite

TAIL_PARTS = 5
LEAST_TREND = 0.05
"""Of the tail's mean. A line that moves less across the tail, or by less than thrice its standard error, is flat."""
EXTRA = "reading TensorBoard logs needs the extra `training`: pip install '.[training]' in envaudit's checkout"


@dataclass(frozen=True, eq=False)
class Series:
    tag: str
    steps: NDArray[np.int64]
    times: NDArray[np.float64]
    """By the writer's wall clock, in seconds."""
    values: NDArray[np.float64]

    @property
    def tail(self) -> NDArray[np.float64]:
        """The last fifth, rounded down, and at least one."""
        return self.values[-max(1, len(self.values) // TAIL_PARTS) :]


@dataclass(frozen=True)
class Damage:
    file: str
    offset: int
    lost_bytes: int
    reason: str


@dataclass(frozen=True)
class Log:
    path: Path
    files: tuple[str, ...]
    series: dict[str, Series]
    damage: tuple[Damage, ...] = ()
    damaged_places: int = 0
    replaced_points: int = 0
    """By a restart."""
    started: float = math.inf
    """When its first record was written."""
    lost_its_end: bool = False
    """No scalar follows its last damage, and that is more than a record that is still being written."""


@dataclass(frozen=True)
class Figures:
    """None stands for what is not a finite number. `min`, `mean` and `max` leave such points out."""

    tag: str
    points: int
    first_step: int
    last_step: int
    min: float | None
    mean: float | None
    max: float | None
    last: float | None
    tail_points: int
    tail_mean: float | None
    tail_std: float | None
    cv_percent: float | None
    non_finite: int

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, series: Series) -> "Figures":
        sound, tail = series.values[np.isfinite(series.values)], series.tail
        low, mean, high = (finite(summary(sound)) if sound.size else None for summary in (np.min, np.mean, np.max))
        tail_mean = finite(tail.mean())
        std = finite((tail - tail[0]).std(ddof=1)) if tail.size > 1 else None
        cv = finite(100 * std / abs(tail_mean)) if std is not None and tail_mean else None
        ends, count = (int(series.steps[0]), int(series.steps[-1])), len(series.values)
        last = finite(series.values[-1])
        return cls(series.tag, count, *ends, low, mean, high, last, tail.size, tail_mean, std, cv, count - sound.size)


@dataclass(frozen=True)
class Trend:
    word: str
    slope: float
    """Of the least-squares line through the tail, for each point."""


@np.errstate(all="ignore")
def trend_of(series: Series) -> Trend | None:
    count = len(series.tail)
    if count < 3:
        return None
    xs, ys = np.arange(count) - (count - 1) / 2, series.tail - series.tail.mean()
    if (slope := finite(xs @ ys / (xs @ xs))) is None:
        return None
    error = np.sqrt(((ys - slope * xs) ** 2).sum() / (count - 2) / (xs @ xs))
    moves = abs(slope) > 3 * error and abs(slope) * (count - 1) > LEAST_TREND * abs(series.tail.mean())
    if not moves:
        return Trend("flat", slope)
    return Trend("rising" if slope > 0 else "falling", slope)


def overall_rate(rates: Series) -> float | None:
    """Total steps over total time, where each point is the rate since the one before."""
    gaps = np.diff(rates.steps).astype(float)
    work = np.concatenate([gaps[:1], gaps]) if gaps.size and (gaps > 0).all() else np.ones(len(rates.values))
    usable = np.isfinite(rates.values) & (rates.values > 0)
    return finite(work[usable].sum() / (work[usable] / rates.values[usable]).sum()) if usable.any() else None


def thinned(series: Series, most: int = 200) -> tuple[tuple[int, float], ...]:
    """The finite points; where they are too many, the means of runs of them."""
    sound = np.isfinite(series.values)
    if not (parts := min(most, int(sound.sum()))):
        return ()
    runs = zip(np.array_split(series.steps[sound], parts), np.array_split(series.values[sound], parts), strict=True)
    return tuple((int(steps[-1]), float(f"{(values / len(values)).sum():.6g}")) for steps, values in runs)


def read_logs(places: Sequence[str | os.PathLike[str]]) -> Iterator[Log]:
    """Each folder that holds event files is a run, at any depth. A file that is named is a run of its own."""
    require_reader()
    from envaudit.training.events import read_log

    runs: dict[Path, tuple[Path, list[Path]]] = {}
    for place in (Path(given).expanduser() for given in places):
        if not os.path.exists(place):
            raise UsageError(f"there is no folder or file {place}")
        found = {place: [place]} if place.is_file() else find_runs(place)
        if not found:
            raise UsageError(f"{place} holds no TensorBoard log: no file below it has `tfevents` in its name")
        for folder, files in found.items():
            runs.setdefault(folder.resolve(), (folder, files))
    return (read_log(*run) for run in runs.values())


def require_reader() -> None:
    try:
        import envaudit.training.events  # noqa: F401
    except ImportError as error:
        raise UsageError(f"{EXTRA} ({error})") from error


def find_runs(root: Path) -> dict[Path, list[Path]]:
    runs, visited = {}, set()
    for parent, folders, names in os.walk(root, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if os.path.realpath(Path(parent, name)) not in visited)
        if files := [Path(parent, name) for name in names if _is_log(name) and Path(parent, name).is_file()]:
            runs[Path(parent)] = files
    return runs


def _is_log(name: str) -> bool:
    """macOS leaves `._` companions in archives, and TensorFlow's profiler an empty marker."""
    return "tfevents" in name.lower() and not (name.startswith("._") or name.endswith("profile-empty"))
