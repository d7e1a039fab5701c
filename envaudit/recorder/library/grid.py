"""The recorder: owns a folder, the shared frames, the video and the statistics."""

from __future__ import annotations

import copy
import csv
import json
import os
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from envaudit import __version__
from envaudit.core.codec import to_json
from envaudit.core.errors import UsageError
from envaudit.core.files import write_atomically, writing
from envaudit.core.protocol import RECORDING
from envaudit.core.secrets import concealed, publishable, publishable_text
from envaudit.core.target import without_version
from envaudit.core.text import cell, now, slug
from envaudit.recorder.library.logger import DATA, EPISODES, STEPS, EpisodeLogger, Shaping, share_frames, write_episode
from envaudit.recorder.library.painting import CallersFrames, Labels, Painter, choose_device
from envaudit.recorder.library.summary import GameSummary, Scorer, Scoring, VideoSummary, overall_badness
from envaudit.recorder.library.tiling import Tiler, fit_layout
from envaudit.recorder.library.video import Video

SCHEMA = 1
VIDEO, STATISTICS = "video.mp4", "statistics.csv"
FILES = (RECORDING, VIDEO, STATISTICS, STEPS, EPISODES, DATA)
STATISTICS_SECONDS, MOST_FPS = 15, 240


def require_unused(folder: Path) -> None:
    for name in FILES:
        if os.path.lexists(folder / name):
            raise _taken(folder, name)


def _taken(folder: Path, name: str) -> UsageError:
    return UsageError(f"{folder.name} holds {name} already; each recording needs a folder of its own")


class GridRecorder(AbstractContextManager["GridRecorder"]):
    """Call `capture` for each frame of the video; or, with `realtime`, a thread does so by the clock."""

    def __init__(
        self,
        names: Sequence[str],
        folder: str | os.PathLike[str],
        frame_sizes: Sequence[Sequence[int]] | Sequence[int] | None = None,
        *,
        frames: Any = None,
        lock: AbstractContextManager[Any] | None = None,
        size: tuple[int, int] = (1920, 1080),
        fps: int = 30,
        columns: int = 0,
        realtime: bool = False,
        shaping: Shaping = Shaping(),  # noqa: B008 (frozen)
        scoring: Scoring = Scoring(),  # noqa: B008
        data: bool = False,
        device: str = "auto",
        ffmpeg: Sequence[str] | str = (),
        meta: dict[str, Any] | None = None,
    ) -> None:
        """`frame_sizes` is the height and width of all frames, or of each. `frames` is a batch of your own, an array
        or a tensor on any device, which is read under `lock` in place of what the loggers show.
        """
        about = _fit_to_store(meta or {})
        names = [publishable_text(name) for name in names]
        self.folder, self.names, self.fps = Path(folder).absolute(), _distinct(names), fps
        self.frames = self.late_frames = 0
        self.failures: dict[int, str] = {}
        self.result: dict[str, Any] = {}
        """What `recording.json` holds."""
        sizes = _sizes(frames.shape[1:3] if frame_sizes is None and frames is not None else frame_sizes, len(names))
        aspect = statistics.median(width / height for height, width in sizes or [(1, 1)])
        self.layout = fit_layout(len(names), size, aspect, columns)
        if not (isinstance(fps, int) and 1 <= fps <= MOST_FPS):
            raise UsageError(f"the frames a second must be a whole number from 1 to {MOST_FPS}")
        require_unused(self.folder)
        own = None if frames is None else CallersFrames(frames, sizes, lock)
        if own is None:
            self._device, self._refused_device = choose_device(device)
        else:
            self._device, self._refused_device = str(frames.device) if hasattr(frames, "clone") else "numpy", None
            Tiler(self.layout).tile(frames, sizes)  # refuses a wrong batch here, and not later in a thread
        self._shaping, self._data = shaping, data
        self._meta: dict[str, Any] = {"envaudit": __version__, "started": now(), "finished": None, "realtime": realtime}
        self._meta.update(about, shaping=to_json(shaping), scoring=to_json(scoring))
        self._stems = [f"{tile:02}-{slug(name)}" for tile, name in enumerate(names)]
        self._scorers = [Scorer(self.folder / EPISODES / f"{stem}.jsonl", scoring) for stem in self._stems]
        self._loggers: dict[int, EpisodeLogger] = {}
        self._stopping, self._pacer = threading.Event(), None
        self._frames_at_last_row = -1
        with ExitStack() as cleanup, writing(self.folder):
            room = (1, 1) if own else map(max, zip(*sizes))
            self._shared = cleanup.enter_context(share_frames(len(names), *room))
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                (self.folder / STEPS).mkdir()  # of recorders that start at once, only one can
            except FileExistsError:
                raise _taken(self.folder, STEPS) from None
            try:
                self._video = Video(self.folder / VIDEO, size, fps, [ffmpeg] if isinstance(ffmpeg, str) else ffmpeg)
            except BaseException:
                (self.folder / STEPS).rmdir()  # so that the folder can be tried again
                raise
            cleanup.callback(self._video.close)
            titles = [without_version(name).rpartition("/")[2].rpartition(":")[2] for name in names]
            self._painter = Painter(self._shared, own, Labels(self.layout, titles), self._video, self._device)
            (self.folder / EPISODES).mkdir()
            self._save(self._shared.read())
            self._cleanup: ExitStack | None = cleanup.pop_all()
        if realtime:
            self._pacer = threading.Thread(target=self._pace_in_background, daemon=True)
            self._pacer.start()

    def logger(self, tile: int) -> EpisodeLogger:
        """One that you send to another process must be closed there, before the recorder is."""
        if tile not in range(len(self.names)):
            raise UsageError(f"there is no tile {tile}; they are 0 to {len(self.names) - 1}")
        if tile not in self._loggers:
            shared = copy.copy(self._shared)
            self._loggers[tile] = EpisodeLogger(shared, tile, self.folder, self._stems[tile], self._shaping, self._data)
        return self._loggers[tile]

    def fail(self, tile: int, reason: str) -> None:
        """Notes that an environment has stopped."""
        self.failures.setdefault(tile, publishable_text(reason))
        self._painter.marks[tile] = "failed"

    def capture(self, times: int = 1) -> None:
        """Adds what the environments show now to the video. Tiling and encoding go on in the background."""
        if self._cleanup is None:
            raise UsageError("the recorder is closed")
        counters, period = self._painter.capture(times), STATISTICS_SECONDS * self.fps
        self.frames += times
        if self.frames // period > (self.frames - times) // period:
            self._add_statistics(counters)
            self._save(counters)

    def pace(
        self,
        most_frames: float = float("inf"),
        clock: Callable[[], float] = time.monotonic,
        wait: Callable[[float], object] | None = None,
    ) -> None:
        """Captures by the clock, until the recorder is closed or `wait` returns true. A frame whose time has passed is
        counted as late and repeats the next one, so that the video keeps the clock's length.
        """
        start, wait = clock() - self.frames / self.fps, wait or self._stopping.wait
        while self.frames < most_frames and not wait(max(0, start + (self.frames + 1) / self.fps - clock())):
            times = max(1, int(min(most_frames, (clock() - start) * self.fps)) - self.frames)
            self.late_frames += times - 1
            self.capture(times)

    def _pace_in_background(self) -> None:
        try:
            self.pace()
        except Exception as error:
            self._painter.error = error

    def close(self) -> dict[str, Any]:
        """Returns the result. If ffmpeg died, `result["video"]["failure"]` says so, and the rest is whole."""
        if self._cleanup is not None:
            self._stopping.set()
            if self._pacer is not None:
                self._pacer.join()
            with self._cleanup as cleanup:
                self._cleanup = None
                cleanup.callback(self._conclude)
                cleanup.callback(self._painter.close)
                for logger in self._loggers.values():
                    cleanup.callback(logger.close)
        return self.result

    def _conclude(self) -> None:
        self._meta["finished"] = now()
        counters = self._shared.read()
        for scorer, own in zip(self._scorers, counters):
            if own["episode_length"]:  # its logger died, or was not closed
                write_episode(scorer.path, own)
        if self._frames_at_last_row != self.frames:
            self._add_statistics(counters)
        self._save(counters)

    def _add_statistics(self, counters: Any) -> None:
        path = self.folder / STATISTICS
        self._frames_at_last_row = self.frames
        rates = (repr(float(game["shaped_reward"] / game["steps"])) if game["steps"] else "" for game in counters)
        with writing(path), path.open("a", encoding="utf-8", newline="") as file:
            rows = csv.writer(file, lineterminator="\n")
            if not file.tell():
                rows.writerow(["seconds", "steps", "episodes", "late_frames", *map(cell, self.names)])
            totals = (counters["steps"].sum(), counters["episodes"].sum(), self.late_frames)
            rows.writerow([self.frames / self.fps, *totals, *rates])

    def _save(self, counters: Any) -> None:
        games, video, painter, layout = {}, self._video, self._painter, self.layout
        for tile, (name, stem) in enumerate(zip(self.names, self._stems)):
            figures = self._scorers[tile].figures(counters[tile])
            games[name] = GameSummary(tile, layout.box(tile), stem, self.failures.get(tile), **figures)
        summary = VideoSummary(
            VIDEO,
            layout.width,
            layout.height,
            self.fps,
            video.frames,
            self.late_frames,
            video.failure,
            device=self._device,
            encoder=video.encoder,
            refused_encoders=video.refused,
            refused_device=self._refused_device,
            seconds_a_frame=painter.seconds / painter.painted if painter.painted else None,
        )
        found = {"meta": self._meta, "video": summary, "badness": overall_badness(games.values()), "games": games}
        text = json.dumps({"schema": SCHEMA, **to_json(found)}, indent=1, allow_nan=False)
        self.result = json.loads(text)
        write_atomically(self.folder / RECORDING, text + "\n")

    def __exit__(self, *error: object) -> None:
        self.close()


def _fit_to_store(meta: dict[str, Any]) -> dict[str, Any]:
    """The caller names all of it, but for the packages of a stack."""
    data = json.loads(json.dumps(meta, default=str), parse_constant=str)
    return publishable({**data, **concealed({name: value for name, value in data.items() if name != "stack"})})


def _distinct(names: Sequence[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in names:
        numbered = (f"{name}#{number}" if number > 1 else name for number in range(1, len(names) + 2))
        found[next(candidate for candidate in numbered if candidate not in found)] = None
    return list(found)


def _sizes(given: Any, count: int) -> list[tuple[int, int]]:
    try:
        pairs = given if hasattr(given[0], "__len__") else [given] * count
        sizes = [(int(size[0]), int(size[1])) for size in pairs]
    except (TypeError, ValueError, IndexError):
        sizes = [(0, 0)]
    if len(sizes) != count or min(map(min, sizes), default=1) < 1:
        raise UsageError("give frame_sizes as (height, width), or as one such pair for each name")
    return sizes
