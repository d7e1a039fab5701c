"""The arithmetic of timing, on a clock that the environment moves."""

import itertools

import pytest

from envaudit.worker.apis import Stopwatch
from envaudit.worker.apis.gymnasium import Gymnasium
from envaudit.worker.jobs import costs
from envaudit.worker.loop import roll_out


class Ticking:
    now, steps = 0.0, 0

    def reset(self, seed=None):
        self.now += 0.004
        return 0, {}

    def step(self, action):
        self.now += 0.001
        self.steps += 1
        return 0, 0.0, self.steps % 10 == 0, False, {}


def test_resets_count_toward_speed_and_drawing_actions_does_not():
    env = Ticking()
    watch = Stopwatch(lambda: env.now)

    def slow_actions():
        for action in itertools.count():
            env.now += 5
            yield action

    tally = costs.play_until(roll_out(Gymnasium(env, watch), 0, slow_actions()), watch, lambda t: t.steps == 100)
    assert (tally.step_seconds, tally.seconds) == pytest.approx((0.1, 0.14))
