"""Audit reinforcement-learning environments. This file enters every stack, so it imports nothing."""

__version__ = "0.2.0.dev0"
