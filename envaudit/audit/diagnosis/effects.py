"""Proves that one condition, such as rendering, changes a play."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from envaudit.audit.cases import Case, difference_finding, divergence_case
from envaudit.audit.checks.base import Context
from envaudit.audit.rows import Verdict
from envaudit.core.causes import Cause
from envaudit.core.threads import together
from envaudit.trajectory.difference import Difference, Form
from envaudit.trajectory.play import Play, Side

_REPEATS, _MARGIN_STEPS = 3, 20


@dataclass(frozen=True)
class Effect:
    difference: Difference
    play: Play
    """Just long enough."""
    hash_seed: int

    def case(self, context: Context, kind: Verdict, phase: str, cause: Cause, sides: tuple[str, str]) -> Case:
        finding = replace(difference_finding(kind, phase, self.play.seed, self.difference, sides), cause=cause)
        return Case(finding, (self.play,), (self.hash_seed,), self.difference.gap, remainder=context.runner.remainder)


def effect_of(context: Context, phase: str, known: Side, varied: Side, vary: Callable[[Play], Side]) -> Effect | None:
    """`varied` is what `vary` made of the known play. A difference counts if it comes again, while the plain play keeps
    to itself. Any other is added as a divergence."""
    runner, hash_seed = context.runner.varied(closes=False), varied.rollout.hash_seed
    difference = runner.part(known, varied)
    if difference is None:
        return None
    play = known.play.bare.cut(difference.steps_needed + _MARGIN_STEPS)
    if difference.gap.form is Form.DIGEST:
        play = replace(play, whole_step=difference.step)
    plain = [
        rollout.last for rollout in together([partial(runner.play, f"{phase} plain", hash_seed, [play])] * _REPEATS)
    ]
    for other in plain[1:]:
        if (unsteady := runner.part(plain[0], other)) is not None:
            context.evidence.add(divergence_case(runner, phase, unsteady, plain[0], other))
            return None
    for _ in range(_REPEATS):
        if (again := runner.part(plain[0], vary(play))) is not None:
            return Effect(again, play.bare.reaching(again.steps_needed), hash_seed)
    context.evidence.add(divergence_case(runner, phase, difference, known, varied))
    return None
