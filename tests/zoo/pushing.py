"""Policies for Pusher."""

import numpy as np


def reach(observation, rng):
    """Lowers the arm, and swings it toward the object."""
    sideways = observation[15] - observation[18]
    push = np.array([-8 * sideways - observation[7], 1, 0, -0.5, 0, 0, 0]) + rng.normal(0, 0.5, 7)
    return np.clip(push, -2, 2).astype(np.float32)


def wander(observation, rng):
    """Random, and too weak to get to the object."""
    return rng.uniform(-0.2, 0.2, 7).astype(np.float32)
