"""The grid recorder, for a training loop of your own. The names here are public. It needs numpy and an ffmpeg."""

from envaudit.recorder.grid import GridRecorder
from envaudit.recorder.layout import Layout, fit_layout
from envaudit.recorder.logger import EpisodeLogger, Shaping
from envaudit.recorder.presets import ATARI_64
from envaudit.recorder.scores import Scoring
from envaudit.recorder.tiling import Tiler

__all__ = ["ATARI_64", "EpisodeLogger", "GridRecorder", "Layout", "Scoring", "Shaping", "Tiler", "fit_layout"]
