"""One small task behind each further API, healthy or with a planted fault. The libraries themselves are stand-ins."""

import os
import random
import sys
import types
from collections import namedtuple
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import gymnasium
import numpy as np


def module(name, **members):
    made = sys.modules[name] = types.ModuleType(name)
    vars(made).update(members, __spec__=ModuleSpec(name, None))
    return made


class Walk:
    """`fault` is one of chance, leak and tax."""

    def __init__(self, seed=None, fault=None):
        self.rng, self.fault, self.steps_ever = np.random.default_rng(seed), fault, 0

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def begin(self):
        self.place, self.steps = self.rng.uniform(-1, 1), 0
        return np.array([self.place], np.float32)

    def move(self, action):
        self.steps, self.steps_ever = self.steps + 1, self.steps_ever + 1
        self.place = 0.9 * self.place + 0.1 * (int(action) - 1)
        if self.steps == 4:
            self.place += {"chance": random.random(), "leak": self.steps_ever / 1000, "tax": 1e-3}.get(self.fault, 0)
        return np.array([self.place], np.float32), -abs(self.place), self.steps == 10


Choice = namedtuple("Choice", "n")
Numbers = namedtuple("Numbers", "low high shape dtype")
ACTIONS, PLACES = Choice(3), Numbers(-5, 5, (1,), np.float32)


class Original(gymnasium.Env):
    action_space, observation_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Box(-5, 5, (1,))

    def __init__(self, fault=None):
        self.walk = Walk(fault=fault)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.walk.seed(seed)
        return self.walk.begin(), {}

    def step(self, action):
        observation, reward, is_over = self.walk.move(action)
        return observation, reward, False, is_over, {}


def copy_place(env, port):
    env.walk.place = float(port.observation[0])


def copy_nothing(env, port):
    pass


class Deaf(Original):
    """As NetHack: two generators that only its own method seeds."""

    def reset(self, *, seed=None, options=None):
        self.walk.rng = np.random.default_rng(getattr(self, "seeds", None) if seed is not None else self.walk.rng)
        return self.walk.begin(), {}

    def seed(self, core=None, display=None, reseed=False):
        self.seeds = None if display is None else [core, display]


class OldGym:
    """As Crafter: only its constructor takes a seed."""

    action_space, observation_space = ACTIONS, PLACES

    def __init__(self, seed=None, fault=None):
        self.walk = Walk(seed, fault)

    def reset(self):
        return self.walk.begin()

    def step(self, action):
        observation, reward, done = self.walk.move(action)
        return observation, reward, done, {"TimeLimit.truncated": done}


class OldGymWithMethod(OldGym):
    def seed(self, seed=None):
        self.walk.seed(seed)


def unseedable():
    return OldGym()


def seeded_inside():
    return OldGym(seed=3)


class TimeStep(namedtuple("TimeStep", "step_type reward discount observation")):
    def last(self):
        return self.step_type == 2


class DmEnv:
    def __init__(self, task_kwargs, fault=None):
        self.walk = Walk(task_kwargs.get("random"), fault)
        assert task_kwargs["gravity"] == 1  # the user's other keys stay

    def action_spec(self):
        return SimpleNamespace(num_values=3, dtype=np.int32, shape=())

    def observation_spec(self):
        return {"place": SimpleNamespace(shape=(1,), dtype=np.float32)}

    def reset(self):
        return TimeStep(0, None, None, {"place": self.walk.begin()})

    def step(self, action):
        observation, reward, is_over = self.walk.move(action)
        return TimeStep(1 + is_over, reward, 1.0, {"place": observation})


# JAX's keys and functions, without the compiler.
module(
    "jax",
    jit=lambda function: function,
    device_get=lambda value: value,
    eval_shape=lambda function, key: function(key),
    random=SimpleNamespace(PRNGKey=int, split=lambda key: np.random.default_rng(key).integers(2**31, size=2).tolist()),
)
JumanjiEnvironment = module("jumanji.env", Environment=type("Environment", (), {})).Environment
PgxEnv = module("pgx", Env=type("Env", (), {})).Env


class Pure:
    def __init__(self, fault=None):
        self.fault = fault

    def begin(self, key):
        return self.after(Walk(key), Walk.begin)

    def move(self, state, action):
        walk = Walk(0, self.fault)
        walk.place, walk.steps = state
        return self.after(walk, Walk.move, action)

    def after(self, walk, call, *arguments):
        returned = call(walk, *arguments)
        return (walk.place, walk.steps), returned


class Gymnax(Pure):
    default_params = None

    def action_space(self, params):
        return ACTIONS

    def observation_space(self, params):
        return PLACES

    def reset(self, key, params):
        return self.begin(key)[::-1]

    def step(self, key, state, action, params):
        state, (last, reward, is_over) = self.move(state, action)
        observation, state = self.reset(key, params) if is_over else (last, state)
        return observation, state, np.float32(reward), False, is_over, {"final_observation": last}


def gymnax(fault=None):
    return Gymnax(fault), None


Seen = namedtuple("Seen", "place action_mask")


class Jumanji(Pure, JumanjiEnvironment):
    """Its action is a cell of a grid, of which only some are free."""

    FREE = np.array([[True, False], [False, True], [True, False]])
    action_spec = SimpleNamespace(num_values=np.array([3, 2]), dtype=np.int32, shape=(2,))
    observation_spec = SimpleNamespace(
        _specs={"place": PLACES, "action_mask": SimpleNamespace(shape=(3, 2), dtype=bool)}
    )

    def reset(self, key):
        state, observation = self.begin(key)
        return state, SimpleNamespace(observation=Seen(observation, self.FREE), extras=None)

    def step(self, state, action):
        assert self.FREE[tuple(action)]
        state, (observation, reward, is_over) = self.move(state, action[0])
        flags = {"last": lambda: np.bool_(is_over), "discount": np.float32(not is_over), "extras": {}}
        return state, SimpleNamespace(observation=Seen(observation, self.FREE), reward=reward, **flags)


class Pgx(Pure, PgxEnv):
    num_players = 1

    def init(self, key):
        return self.state(*self.begin(key), 0.0, False)

    def step(self, state, action, key):
        assert state.legal_action_mask[action]
        inner, returned = self.move(state.inner, action)
        return self.state(inner, *returned)

    def state(self, inner, observation, reward, is_over):
        legal = np.array([True, False, True])
        flags = {"terminated": is_over, "truncated": False, "legal_action_mask": legal, "current_player": 0}
        return SimpleNamespace(inner=inner, observation=observation, rewards=np.array([reward]), **flags)


class EnvPool(module("envpool.python.envpool", EnvPoolMixin=type("EnvPoolMixin", (), {})).EnvPoolMixin):
    spec = SimpleNamespace(action_space=ACTIONS, observation_space=PLACES)

    def __init__(self, fault=None, **config):
        self.config = {"num_envs": 2, "batch_size": 2, "seed": 42, **config}
        self.walks = [Walk(self.config["seed"] + member, fault) for member in range(2)]

    def reset(self):
        return np.stack([walk.begin() for walk in self.walks]), {}

    def step(self, actions):
        assert actions.shape == (2,)
        pairs = zip(self.walks, actions, strict=True)
        results = [(walk.begin(), 0.0, False) if walk.steps == 10 else walk.move(action) for walk, action in pairs]
        observations, rewards, ends = map(np.array, zip(*results, strict=True))
        return observations, rewards, np.zeros(2, bool), ends, {}


class VecEnv:
    action_space, observation_space, num_envs = ACTIONS, PLACES, 2
    step_wait = env_method = staticmethod(print)

    def __init__(self, fault=None):
        self.walks = [Walk(fault=fault), Walk(fault=fault)]

    def seed(self, seed):
        for member, walk in enumerate(self.walks):
            walk.seed(seed + member)

    def reset(self):
        return np.stack([walk.begin() for walk in self.walks])

    def step(self, actions):
        last, rewards, dones = map(np.array, zip(*map(Walk.move, self.walks, actions), strict=True))
        infos = [{"terminal_observation": one, "TimeLimit.truncated": True} if dones[0] else {} for one in last]
        return self.reset() if dones[0] else last, rewards, dones, infos


module("open_spiel")
_rl = module("open_spiel.python.rl_environment", Environment=type("Environment", (), {}), registered_games=tuple)
module("open_spiel.python", rl_environment=_rl)


class OpenSpiel(_rl.Environment):
    is_turn_based, num_players = True, 2

    def __init__(self, fault=None):
        self.walk = Walk(fault=fault)

    def seed(self, seed):
        self.walk.seed(seed)

    def action_spec(self):
        return {"num_actions": 3}

    def reset(self):
        return self.time_step(self.walk.begin(), None, False)

    def step(self, actions):
        (action,) = actions
        assert action in (self.walk.steps % 2, 2)
        return self.time_step(*self.walk.move(action))

    def time_step(self, observation, reward, is_over):
        player = self.walk.steps % 2
        seen = {"info_state": [observation.tolist()] * 2, "legal_actions": [[0, 2], [1, 2]], "current_player": player}
        return SimpleNamespace(observations=seen, rewards=[reward, 0.0], last=lambda: is_over)


class NativeSpiel(OpenSpiel):
    """Its second game has other legal moves, and it dies of an illegal one."""

    def seed(self, seed):
        super().seed(seed)
        self.barred = int(self.walk.steps_ever > 0)

    def step(self, actions):
        if actions == [self.barred]:
            os.abort()
        return self.time_step(*self.walk.move(actions[0]))

    def time_step(self, *returned):
        step = super().time_step(*returned)
        step.observations["legal_actions"] = [[1 - self.barred, 2]] * 2
        return step


class TextArena:
    MOVES = ("[left]", "[stay]", "[right]")

    def __init__(self, fault=None, offers=True):
        self.walk, self.offers = Walk(fault=fault), offers

    def reset(self, num_players, seed=None):
        assert num_players == 2, "The number of players has to be 2"
        if seed is not None:
            self.walk.seed(seed)
        self.state = SimpleNamespace(game_info={player: {"turn_count": 0} for player in range(2)})
        self.seen = self.walk.begin()

    def get_observation(self):
        offer = f"\nValid moves: {', '.join(self.MOVES)}" if self.offers else ""
        return self.walk.steps % 2, f"[GAME] You are at {self.seen[0]}.{offer}\n[Player 0] [nonsense]"

    def step(self, action):
        if action not in self.MOVES:
            return True, {}
        self.state.game_info[self.walk.steps % 2]["turn_count"] += 1
        self.seen, _, is_over = self.walk.move(self.MOVES.index(action))
        return is_over, {}

    def close(self):
        return {0: 1, 1: -1}, {}
