"""The API of dice.py, described as a user would."""

from envaudit.adapters import Driven, Driver, box, compound, discrete, register


class DiceDriver(Driver):
    def reset(self, seed=None):
        return self.env.begin(seed), {}

    def step(self, action):
        result = self.env.move(action)
        return result["sight"], result["gain"], result["finished"], False, {}

    def close(self):
        self.env.leave()


@register
class Dice(Driven):
    api = "dice"
    driver = DiceDriver

    @classmethod
    def recognises(cls, env):
        return hasattr(env, "rules")

    def spaces(self):
        return _space(self.env.rules["sees"]), _space(self.env.rules["does"])


def _space(rule):
    if isinstance(rule, dict):
        return compound({name: _space(part) for name, part in rule.items()}, native=rule)
    if isinstance(rule, range):
        return discrete(len(rule), rule.start, native=rule)
    return box(*rule, (), "float32", native=rule)
