"""The API of tests/zoo/dice.py. test_adding.py puts this module into a copy of envaudit/worker/apis."""

import sys

from envaudit.worker.apis.base import Adapter, MakeCall
from envaudit.worker.apis.spaces import box, compound, discrete

_PLAY = """
def play(env, seed, actions):
    yield {"observation": env.begin(seed)}
    over = False
    for action in actions:
        if over:
            yield {"observation": env.begin()}
        result = env.move(copy.deepcopy(action))
        over = result["finished"]
        yield dict(zip(FIELDS, (result["sight"], result["gain"], over, False, {})))
"""


class Dice(Adapter):
    api = "dice"
    library = "dice"
    registering_modules = ("dice",)
    reset_line = "{env}.begin()"
    close_line = "{env}.leave()"

    @classmethod
    def registered(cls):
        return getattr(sys.modules.get("dice"), "GAMES", {}).items()

    @classmethod
    def make_call(cls, target):
        return MakeCall("dice", "sit_down", (target.name,))

    @classmethod
    def play_source(cls, description):
        return _PLAY

    @classmethod
    def recognises(cls, env):
        return isinstance(env, getattr(sys.modules.get("dice"), "Fair", ()))

    def reset(self, seed):
        self.over = False
        self.returned = (self.watch.time(self.env.begin, seed), None, None, None, {})
        return self.returned

    def step(self, action):
        result = self.watch.time(self.env.move, action)
        self.over = result["finished"]
        self.returned = (result["sight"], result["gain"], self.over, False, {})
        return self.returned

    def spaces(self):
        return _space(self.env.rules["sees"]), _space(self.env.rules["does"])

    def close(self):
        self.watch.time(self.env.leave)


def _space(rule):
    if isinstance(rule, dict):
        return compound({name: _space(part) for name, part in rule.items()}, native=rule)
    if isinstance(rule, range):
        return discrete(len(rule), rule.start, native=rule)
    return box(*rule, (), "float32", native=rule)
