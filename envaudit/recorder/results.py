"""A recording of a grid, and the side-by-side clips in a run's folder."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envaudit.core.codec import from_json, to_json
from envaudit.core.files import read_json, reading, records_text
from envaudit.core.protocol import RECORDING
from envaudit.recorder.library.summary import GameSummary, Score, VideoSummary
from envaudit.runs.claim import Claim
from envaudit.runs.folder import Kind

SCHEMA = 1
CLIPS = "clips"
_INDEX = f"{CLIPS}/clips.json"


@dataclass(frozen=True)
class Recording:
    folder: Path
    meta: dict[str, Any]
    video: VideoSummary
    badness: Score
    games: dict[str, GameSummary]

    @property
    def failures(self) -> dict[str, str]:
        return {name: game.failure for name, game in self.games.items() if game.failure}


def load_recording(folder: Path) -> Recording:
    with reading(folder / RECORDING):
        return from_json(Recording, {**read_json(folder / RECORDING, SCHEMA), "folder": folder})


@dataclass(frozen=True)
class Clip:
    id: str
    stack: str
    """Of an audit's row; empty in a comparison."""
    verdict: str
    file: str
    sides: list[str]
    seed: int
    step: int
    field: str
    marked_frame: int
    """The first frame that shows the differing step."""
    frames: int
    fps: int
    encoder: str
    run_started: str
    """A folder can be used again, and the clips of its earlier run must not pass for those of the later."""
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)


def load_clips(folder: Path, started: str) -> list[Clip]:
    """Those of the run in the folder, which has this start."""
    path = folder / _INDEX
    with reading(path):
        clips = from_json(list[Clip], read_json(path, SCHEMA)["clips"]) if path.is_file() else []
    return [clip for clip in clips if clip.run_started == started]


def _listed_clips(folder: Path) -> list[str]:
    with reading(folder / _INDEX):
        return [f"{CLIPS}/{Path(clip['file']).name}" for clip in read_json(folder / _INDEX, SCHEMA)["clips"]]


CLIP_FILES = Kind("record", (_INDEX,), _listed_clips)


def add_clip(held: Claim, clip: Clip) -> None:
    clips = [*(other for other in load_clips(held.folder, clip.run_started) if other.file != clip.file), clip]
    held.write(_INDEX, records_text({"schema": SCHEMA}, "clips", to_json(clips)))
