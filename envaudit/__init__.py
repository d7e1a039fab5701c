"""Audit reinforcement-learning environments. This file enters every stack, so it imports nothing."""

__version__ = "0.1.0"
