"""The grid recorder, for a training loop of your own. The names here are public. It needs numpy and an ffmpeg."""

from envaudit.recorder.library.grid import GridRecorder
from envaudit.recorder.library.layout import Layout, fit_layout
from envaudit.recorder.library.logger import EpisodeLogger, Shaping
from envaudit.recorder.library.presets import ATARI_64
from envaudit.recorder.library.summary import Scoring
from envaudit.recorder.library.tiling import Tiler

__all__ = ["ATARI_64", "EpisodeLogger", "GridRecorder", "Layout", "Scoring", "Shaping", "Tiler", "fit_layout"]
