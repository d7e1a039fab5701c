"""The factories of the public bug reports in data/reported-bugs.json."""

import gymnasium as gym
import numpy as np


def cartpole_native_vector():
    return gym.make_vec("CartPole-v1", 2, vectorization_mode="vector_entry_point")


def vector_sync_cartpole():
    return gym.make_vec("CartPole-v1", 2, vectorization_mode="sync")


def same_step_statistics():
    mode = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
    envs = gym.make_vec("CartPole-v1", 2, vectorization_mode="sync", vector_kwargs=mode)
    return gym.wrappers.vector.RecordEpisodeStatistics(envs)


def direction_wrapper():
    from minigrid.wrappers import DirectionObsWrapper

    return DirectionObsWrapper(gym.make("MiniGrid-MultiRoom-N2-S4-v0"), type="angle")


def normalize_reward():
    return gym.wrappers.NormalizeReward(gym.make("Pendulum-v1"))


def own_state(env):
    return {"initial_state_dict": env.unwrapped.get_env_state()}


def parallel_to_aec_float():
    """A Parallel environment with one float action, turned into AEC by PettingZoo's converter."""
    import pettingzoo
    from pettingzoo.utils.conversions import parallel_to_aec

    class Slide(pettingzoo.ParallelEnv):
        render_mode = None

        def __init__(self):
            self.metadata, self.possible_agents = {"name": "slide", "render_modes": []}, ["a", "b"]
            self.seen, self.push = gym.spaces.Box(-99, 99, (1,), np.float32), gym.spaces.Box(-1, 1, (1,), np.float32)

        def observation_space(self, agent):
            return self.seen

        def action_space(self, agent):
            return self.push

        def look(self):
            return {agent: np.array([place], np.float32) for agent, place in self.places.items()}

        def reset(self, seed=None, return_info=False, options=None):
            if seed is not None:
                self.rng = np.random.default_rng(seed)
            self.agents, self.steps = self.possible_agents[:], 0
            self.places = {agent: self.rng.uniform(-1, 1) for agent in self.agents}
            infos = {agent: {} for agent in self.agents}
            return self.look() if pettingzoo.__version__ < "1.23" else (self.look(), infos)

        def step(self, actions):
            for agent, push in actions.items():
                self.places[agent] += float(np.ravel(push)[0])
            self.steps += 1
            agents, over = self.agents, self.steps >= 20
            self.agents = [] if over else agents
            rewards = {agent: -abs(self.places[agent]) for agent in agents}
            flags = dict.fromkeys(agents, False), dict.fromkeys(agents, over)
            return self.look(), rewards, *flags, {agent: {} for agent in agents}

        def close(self):
            pass

    return parallel_to_aec(Slide())
