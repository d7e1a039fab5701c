"""A library of games with an API of its own, for which dice_api.py is written."""

import random

from release import NEW


class Fair:
    """Guess the next throw."""

    def __init__(self):
        self.rules = {"sees": {"last": range(1, 7)}, "does": {"guess": range(1, 7), "stake": (0.0, 1.0)}}
        self.luck = random.Random()

    def begin(self, luck=None):
        if luck is not None:
            self.luck.seed(luck)
        self.throws = 0
        return {"last": self.throw()}

    def move(self, bet):
        self.throws += 1
        last = self.throw()
        return {"sight": {"last": last}, "gain": self.gain(bet, last), "finished": self.throws == 8}

    def leave(self):
        pass

    def throw(self):
        return self.luck.randint(1, 6)

    def gain(self, bet, last):
        return float(bet["stake"]) * (5 if bet["guess"] == last else -1)


class Shaky(Fair):
    def throw(self):
        return random.randint(1, 6) if self.throws >= 3 else super().throw()


class Taxed(Fair):
    def gain(self, bet, last):
        return super().gain(bet, last) - (1 if NEW and self.throws == 5 else 0)
