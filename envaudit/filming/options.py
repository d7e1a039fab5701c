"""What `record` is asked to do."""

import re
from dataclasses import dataclass, replace
from typing import Self

from envaudit.core.errors import UsageError, require_one_of
from envaudit.recorder.grid import MOST_FPS
from envaudit.recorder.layout import require_size
from envaudit.recorder.logger import Shaping
from envaudit.recorder.presets import PRESETS
from envaudit.recorder.scores import Scoring
from envaudit.running.settings import Settings

MOST_SECONDS = 24 * 3600


@dataclass(frozen=True)
class RecordOptions(Settings):
    seconds: float = 10.0
    preset: str | None = None
    size: str = "1920x1080"
    fps: int = 30
    steps_per_second: float | None = None
    """By default one step a frame."""
    columns: int = 0
    copies: int = 1
    realtime: bool = False
    seed: int = 0
    clip_rewards: bool = False
    action_penalty: float = 0.0
    least_steps: int = Scoring.least_steps
    ending_penalty: float = Scoring.ending_penalty
    best: int = Scoring.best
    data: bool = False
    device: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_size(*self.pixels)
        _ = self.shaping, self.scoring
        for holds, problem in (
            (1 <= self.fps <= MOST_FPS, f"--fps must be from 1 to {MOST_FPS}"),
            (0 < self.seconds <= MOST_SECONDS, f"--seconds must be above 0 and at most {MOST_SECONDS}"),
            (self.steps_per_second is None or 0 < self.steps_per_second <= 1e6, "--steps-per-second must be above 0"),
            (len(self.stack) <= 1, "a grid is recorded in one --stack"),
            (
                1 <= self.copies <= 1024 and self.columns >= 0,
                "--copies must be from 1 to 1024, and --columns from 1 up",
            ),
            (0 <= self.seed < 2**31, "--seed must be from 0 to 2147483647"),
        ):
            if not holds:
                raise UsageError(problem)

    @property
    def pixels(self) -> tuple[int, int]:
        if not (match := re.fullmatch(r"\s*(\d{1,6})\s*[xX\N{MULTIPLICATION SIGN}]\s*(\d{1,6})\s*", self.size)):
            raise UsageError("give --size as WIDTHxHEIGHT, such as 1280x720")
        return int(match[1]), int(match[2])

    @property
    def frames(self) -> int:
        return max(1, round(self.seconds * self.fps))

    @property
    def shaping(self) -> Shaping:
        return Shaping(self.clip_rewards, self.action_penalty)

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.least_steps, self.ending_penalty, self.best)

    def with_preset(self) -> Self:
        """The user's own targets, arguments and pace come first."""
        if self.preset is None:
            return self
        require_one_of("preset", self.preset.lower(), PRESETS)
        preset = PRESETS[self.preset.lower()]
        return replace(
            self,
            targets=self.targets or preset.targets,
            kwargs=tuple({**preset.kwargs, **each} for each in self.kwargs or ({},)),
            steps_per_second=self.steps_per_second or preset.steps_per_second,
        )
