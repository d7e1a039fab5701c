"""What `record` is asked to do."""

import re
from dataclasses import dataclass, replace
from typing import Self

from envaudit.core.errors import UsageError, require_all, require_one_of
from envaudit.recorder import ATARI_64, Scoring, Shaping
from envaudit.recorder.library.grid import MOST_FPS
from envaudit.recorder.library.tiling import require_size
from envaudit.runs.declaring import option
from envaudit.runs.settings import Settings

MOST_SECONDS = 24 * 3600
PRESETS = {
    # One step is one frame of the console, so the games run at their own speed.
    "atari64": (ATARI_64, {"frameskip": 1, "repeat_action_probability": 0.0, "full_action_space": True}, 60)
}
"""The targets of each, their arguments, and the steps a second."""


@dataclass(frozen=True)
class RecordOptions(Settings):
    seconds: float = option(10.0, "N", "The video's length.")
    preset: str | None = option(None, "|".join(PRESETS), "64 Atari games, 12 by 6, at their own speed.")
    size: str = option("1920x1080", "WxH", "In pixels.")
    fps: int = option(30, "N", "Frames a second.")
    steps_per_second: float | None = option(None, "N", "Of each environment. Default: one step a frame.")
    columns: int = option(0, "N", "Of the grid. Default: what fits best.")
    copies: int = option(1, "N", "Tiles for each target.")
    realtime: bool = option(False, "", "Pace by the clock, and count late frames.")
    seed: int = option(0, "N", "That of the first tile; the next has N + 1. Default: 0.")
    clip_rewards: bool = option(False, "", "Shaped rewards lie from -1 to 1.")
    action_penalty: float = option(0.0, "COST", "Off the shaped reward, for a change of action. Default: 0.")
    least_steps: int = option(Scoring.least_steps, "N", "A badness needs more.")
    ending_penalty: float = option(Scoring.ending_penalty, "COST", "In the badness, for each episode's end.")
    best: int = option(Scoring.best, "E", "Total the best E episodes.")
    data: bool = option(False, "", "Keep observations too, as a data set.")
    device: str = option("auto", "auto|numpy|cpu|cuda", "What tiles the frames. Default: the best there is.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_size(*self.pixels)
        _ = self.shaping, self.scoring
        has_tiles = 1 <= self.copies <= 1024 and self.columns >= 0
        require_all(
            (1 <= self.fps <= MOST_FPS, f"--fps must be from 1 to {MOST_FPS}"),
            (0 < self.seconds <= MOST_SECONDS, f"--seconds must be above 0 and at most {MOST_SECONDS}"),
            (self.steps_per_second is None or 0 < self.steps_per_second <= 1e6, "--steps-per-second must be above 0"),
            (len(self.stack) <= 1, "a grid is recorded in one --stack"),
            (has_tiles, "--copies must be from 1 to 1024, and --columns from 1 up"),
            (0 <= self.seed < 2**31, "--seed must be from 0 to 2147483647"),
        )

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
        targets, arguments, steps_per_second = PRESETS[self.preset.lower()]
        return replace(
            self,
            targets=self.targets or targets,
            kwargs=tuple({**arguments, **kwargs} for kwargs in self.kwargs or ({},)),
            steps_per_second=self.steps_per_second or steps_per_second,
        )
