"""Records a grid of environments, which step in processes of their own, into a folder."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from typing import Any

from envaudit.core.jobs import Ending
from envaudit.core.protocol import STOP_FILE
from envaudit.recorder import GridRecorder, Scoring, Shaping
from envaudit.recorder.in_stack.crew import Crew
from envaudit.recorder.in_stack.hand import Games
from envaudit.recorder.library.video import find_programs
from envaudit.worker.failures import Unusable
from envaudit.worker.job import Job, Phase


@dataclass(frozen=True)
class Recorded:
    obstacles: tuple[str, ...] = ()
    """Failures through the user's mistake or our own."""


@dataclass(frozen=True)
class RecordJob(Job[Recorded]):
    games: Games
    workers: int
    patience_seconds: float
    folder: str
    frames: int
    fps: int
    steps_per_second: float
    is_realtime: bool
    size: tuple[int, int]
    columns: int
    shaping: Shaping
    scoring: Scoring
    device: str
    programs: list[str]
    """The ffmpeg programs to try; with none, those of the stack."""
    meta: dict[str, Any]

    def run(self, phase: Phase[Recorded]) -> None:
        crew = Crew(self.games, phase.request, self.workers, self.patience_seconds)
        names, fps, rate = [target.id for target in self.games.targets], self.fps, self.steps_per_second
        sizes = {tile: size for answer in crew.ask("make") for tile, size in answer.items()}
        for tile, failure in sorted(crew.failures.items()):
            raise Unusable(f"{names[tile]} cannot be recorded: {failure.message}")
        recorder = GridRecorder(
            names,
            self.folder,
            [sizes[tile] for tile in range(len(names))],
            size=self.size,
            fps=fps,
            columns=self.columns,
            shaping=self.shaping,
            scoring=self.scoring,
            data=self.games.saves_data,
            device=self.device,
            ffmpeg=self.programs or find_programs(),
            meta=self.meta,
        )

        def is_over(pause_seconds: float = 0) -> bool:
            time.sleep(pause_seconds)
            crew.answers(waits=False)
            for tile, failure in crew.failures.items():
                recorder.fail(tile, failure.message)
            return len(crew.failures) == len(names) or os.path.exists(os.path.join(self.folder, STOP_FILE))

        with recorder:
            crew.ask("begin", [recorder.logger(tile) for tile in range(len(names))])
            if self.is_realtime:
                crew.order("run_free", rate, fps, self.frames / fps)
                recorder.pace(self.frames, wait=is_over)
            else:
                while recorder.frames < self.frames and not is_over():
                    crew.ask("advance", int((recorder.frames + 1) * rate / fps) - int(recorder.frames * rate / fps))
                    recorder.capture()
            crew.ask("end")
            is_over()
        ours = [tile for tile, failure in crew.failures.items() if failure.ending in (Ending.UNUSABLE, Ending.INTERNAL)]
        phase.report(Recorded(tuple(f"{names[tile]}: {crew.failures[tile].message}" for tile in ours)))
