"""A linear-quadratic regulator for CartPole that plans 25 pushes ahead, on a linear model with a pole 20% too long."""

import numpy as np

HORIZON = 25
GRAVITY, CART_KG, POLE_KG, HALF_LENGTH, FORCE, TICK = 9.8, 1.0, 0.1, 0.6, 10.0, 0.02


def linear_model():
    """The next state is A @ state + B * force, near the upright pole."""
    mass = CART_KG + POLE_KG
    reach = HALF_LENGTH * (4 / 3 - POLE_KG / mass)
    lever = POLE_KG * HALF_LENGTH / mass
    drift = np.array([[0, 1, 0, 0], [0, 0, -lever * GRAVITY / reach, 0], [0, 0, 0, 1], [0, 0, GRAVITY / reach, 0]])
    push = np.array([0, (1 + lever / reach) / mass, 0, -1 / (mass * reach)])
    return np.eye(4) + TICK * drift, TICK * push


def gain(a, b, weights, effort):
    cost = weights
    for _ in range(500):
        feedback = b @ cost @ a / (effort + b @ cost @ b)
        cost = weights + a.T @ cost @ (a - np.outer(b, feedback))
    return feedback


A, B = linear_model()
GAIN = gain(A, B, np.diag([1.0, 1.0, 10.0, 1.0]), 0.1)


def plan(observation):
    state, actions = np.array(observation, float), []
    for _ in range(HORIZON):
        actions.append(int(GAIN @ state < 0))
        state = A @ state + B * (FORCE if actions[-1] else -FORCE)
    return actions
