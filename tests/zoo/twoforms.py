"""A module whose two forms are written apart, and may differ in their rewards."""

from faultzoo import Flock
from pettingzoo.utils.conversions import parallel_to_aec_wrapper


class Birds(Flock):
    render_mode = None

    def __init__(self, bonus=0.0):
        super().__init__()
        self.bonus = bonus

    def reward(self, agent, action):
        return float(action) + self.bonus


def parallel_env(bonus=0.0):
    return Birds(bonus)


def env(bonus=0.0):
    return parallel_to_aec_wrapper(Birds())
