"""The steps that every reference goes through, on trajectories that are made here."""

from types import SimpleNamespace

import numpy as np
import pytest

from envaudit.audit.cases import CannotJudge
from envaudit.compare.drift import measure_drift
from envaudit.compare.reference import MOST_ROUNDS, DoesNotReplay, Reference, Unsteadiness, compare_with
from envaudit.compare.rounding.plays import ComparedPlay
from envaudit.trajectory.difference import EXACT, Leniency, first_difference
from envaudit.trajectory.numbers import Scale
from envaudit.trajectory.record import Outcome, OutcomeEncoder, Trajectory
from envaudit.trajectory.steadiness import Remainder

SCALE = Scale(1e-12, 1.0)


def trajectory_of(observations, seed=0):
    encode = OutcomeEncoder().encode
    outcomes = [
        Outcome(step, not step, encode([value, 0.0, False, False, {}])) for step, value in enumerate(observations)
    ]
    return Trajectory(seed, (), tuple(outcomes))


def chaos(state, step):
    return 3.99 * state * (1 - state)


def reordered(state, step):
    return 3.99 * (state - state * state)


def kicked(state, step):
    return reordered(state, step) * (0.99 if step == 12 else 1)


def damped(state, step):
    return 0.9 * state + 0.05


def creeping(state, step):
    """Its first gaps are within the last digits, and none is far wider than the one before."""
    return damped(state, step) + 1e-14 * 1.3**step


def with_small(size):
    return lambda state, step: np.array([*damped(state[:2], step), size * state[0]])


class Formulas(Reference):
    """OLD and NEW are each a function from a state to the next."""

    scale = SCALE

    def __init__(self, old, new, disturbance=SCALE.precision):
        super().__init__(SimpleNamespace(leniency=EXACT), {})
        self.old, self.new, self.disturbance = old, new, disturbance

    def probe(self):
        return None

    def replay(self):
        self.plays = [self.compared(seed) for seed in range(3)]
        self.drifts = [play.drift for play in self.plays]

    def played(self, move, seed, nudge=0):
        states, rng = [move(np.random.default_rng(seed).uniform(0.1, 0.9, 3), 0)], np.random.default_rng(nudge)
        for step in range(1, 80):
            states.append(move(states[-1], step) * (1 + rng.uniform(-1, 1, 3) * (self.disturbance if nudge else 0)))
        return trajectory_of(states, seed)

    def compared(self, seed):
        old, new = self.played(self.old, seed), self.played(self.new, seed)
        return ComparedPlay(
            measure_drift(old, new, SCALE, EXACT),
            lambda: (self.table(old), self.table(new)),
            lambda nudge: self.table(self.played(self.new, seed, nudge)),
        )


@pytest.mark.parametrize(
    ("old", "new", "verdict", "words"),
    [
        (chaos, chaos, "same", ""),
        (chaos, reordered, "rounding", "rounding is shown"),
        (chaos, kicked, "changed", "step=12"),
        (damped, creeping, "changed", "the gap outgrows"),
        (with_small(1e-11), with_small(1.01e-11), "changed", "observation[2] is small"),
    ],
)
def test_verdicts(old, new, verdict, words):
    behaviour = compare_with(Formulas(old, new))
    assert behaviour.verdict == verdict and words in repr(behaviour)


def test_a_gap_that_no_control_reaches_is_not_called_rounding():
    behaviour = compare_with(Formulas(chaos, reordered, disturbance=0))
    assert (behaviour.verdict, behaviour.unjudged) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("field", "new", "verdict"),
    [('info["time"]', chaos, "same"), ("reward", chaos, "inconclusive"), ("reward", kicked, "changed")],
)
def test_a_pass_stands_only_if_no_more_than_info_was_left_out(field, new, verdict):
    class Unsteady(Formulas):
        def replay(self):
            self.unsteadiness = Unsteadiness(Remainder((field,)), new="it varies")
            super().replay()

    behaviour = compare_with(Unsteady(chaos, new))
    assert (behaviour.verdict, behaviour.unjudged) == (verdict, verdict == "inconclusive")
    assert behaviour.left_out == (() if behaviour.unjudged else (field,))


@pytest.mark.parametrize(("error", "rounds"), [(DoesNotReplay, MOST_ROUNDS), (CannotJudge, 1)])
def test_what_cannot_be_played_is_no_pass(error, rounds):
    tried = []

    class Failing(Formulas):
        def replay(self):
            tried.append(self)
            self.unsteadiness.new = "it varies"
            raise error

    behaviour = compare_with(Failing(chaos, chaos))
    assert (behaviour.verdict, behaviour.unjudged, len(tried)) == ("inconclusive", True, rounds)


@pytest.mark.parametrize("tolerance", [0, 0.5])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([1.0, np.nan], [1.25, np.nan]),
        ([0.0], [-0.0]),
        ([np.inf], [1.0]),
        ([np.nan], [1.0]),
        ([2**60], [2**60 + 1]),
        ([True], [False]),
    ],
)
def test_a_comparison_and_an_audit_find_the_same_elements(old, new, tolerance):
    sides, leniency = [trajectory_of([np.array(side)]) for side in (old, new)], Leniency(tolerance=tolerance)
    difference = first_difference(*sides, leniency)
    fields = [sized.gap.field for sized in measure_drift(*sides, SCALE, leniency).gaps]
    assert fields == ([difference.gap.field] if difference else [])


@pytest.mark.parametrize(
    ("old", "new", "is_unkept"),
    [
        (np.zeros(50_000), np.ones(50_000), True),
        (np.zeros(50_000, int), np.ones(50_000, int), False),
        ("", "<float", False),
    ],
)
def test_only_a_digest_of_floats_may_hide_rounding(old, new, is_unkept):
    (sized,) = measure_drift(trajectory_of([old]), trajectory_of([new]), SCALE, EXACT).gaps
    assert sized.is_of_unkept_floats is is_unkept


def test_no_control_excuses_a_jump_between_values_that_are_not_finite():
    def with_range(last_digits, value):
        def move(state, step):
            return np.array([0.5 + last_digits * (step > 0), 0.25, value if step == 20 else 1.0])

        return move

    class ControlsLikeOld(Formulas):
        def played(self, move, seed, nudge=0):
            return super().played(with_range(0, np.nan) if nudge else move, seed)

    behaviour = compare_with(ControlsLikeOld(with_range(0, np.inf), with_range(1e-15, np.nan)))
    assert (behaviour.verdict, behaviour.step, behaviour.field) == ("changed", 20, "observation[2]")
