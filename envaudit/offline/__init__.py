"""Offline trajectories. The names here are public; the modules beside this one carry out `envaudit data`."""

from envaudit.core.errors import DataError
from envaudit.offline.batches.batch import MultiAgentBatch, SampleBatch
from envaudit.offline.batches.episodes import End, Episode, join_episodes
from envaudit.offline.batches.estimators import Estimate, importance_sampling
from envaudit.offline.batches.postprocessing import postprocess
from envaudit.offline.batches.reader import JsonReader, MixedInput, Problem
from envaudit.offline.batches.writer import JsonWriter

__all__ = [
    "DataError",
    "End",
    "Episode",
    "Estimate",
    "JsonReader",
    "JsonWriter",
    "MixedInput",
    "MultiAgentBatch",
    "Problem",
    "SampleBatch",
    "importance_sampling",
    "join_episodes",
    "postprocess",
]
