"""A gallop for HalfCheetah: a sine wave on each joint, tuned by the cross-entropy method. It ignores what it sees."""

import numpy as np

RADIANS_A_STEP = 1.21
AMPLITUDES = np.array([0.43, 0.37, 0.63, 0.53, 0.75, 0.7])
PHASES = np.array([0.43, -3.45, -1.22, 0.11, -0.48, -0.01])


class Gait:
    def __init__(self):
        self.step = 0

    def __call__(self, observation):
        action = AMPLITUDES * np.sin(RADIANS_A_STEP * self.step + PHASES)
        self.step += 1
        return action.astype(np.float32)
