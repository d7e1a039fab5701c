"""Hooks for `envaudit compare --copy-state`. Each puts one of Gymnasium's environments in the state of its port."""

import numpy as np


def cartpole(env, port):
    """The observation is the whole state, so this serves any port."""
    env.unwrapped.state = np.array(port.observation, dtype=float)


def acrobot(env, port):
    cos_1, sin_1, cos_2, sin_2, speed_1, speed_2 = np.array(port.observation, dtype=float)
    env.unwrapped.state = np.array([np.arctan2(sin_1, cos_1), np.arctan2(sin_2, cos_2), speed_1, speed_2])


def pendulum(env, port):
    cos, sin, speed = np.array(port.observation, dtype=float)
    env.unwrapped.state = np.array([np.arctan2(sin, cos), speed])
