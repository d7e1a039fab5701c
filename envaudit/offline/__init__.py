"""Offline trajectories. The names here are public; the modules beside this one carry out `envaudit data`."""

from envaudit.batches.batch import MultiAgentBatch, SampleBatch
from envaudit.batches.episodes import End, Episode, join_episodes
from envaudit.batches.estimators import Estimate, importance_sampling
from envaudit.batches.mixing import MixedInput
from envaudit.batches.postprocessing import postprocess
from envaudit.batches.reader import JsonReader, Problem
from envaudit.batches.writer import JsonWriter
from envaudit.core.errors import DataError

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
