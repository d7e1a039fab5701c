"""The life phase: an instance whose state keeps growing across resets is played for as long as a short training."""

import math
from dataclasses import dataclass, replace

from envaudit.audit.cases import failure_case
from envaudit.audit.checks.base import Check, Context
from envaudit.audit.diagnosis.leaks import settle
from envaudit.audit.in_stack.life import LEAST_REPEATS, LifeJob, Lived, SurvivorObserver
from envaudit.audit.rows import Coverage
from envaudit.core import protocol
from envaudit.core.causes import Cause
from envaudit.core.text import counted, few
from envaudit.trajectory.play import Play, Side

STEPS, EPISODES, SHORT_STEPS = 100_000, 1_000, 5
"""`--budget` scales the first two. A life of many episodes has plays of the third."""


@dataclass(frozen=True)
class Life:
    growing: tuple[str, ...]
    steps: int
    episodes: int


class LongLife(Check):
    observers = (SurvivorObserver(),)

    def run(self, context: Context) -> None:
        evidence, budget = context.evidence, context.runner.session.options.budget
        if any(case.finding.cause in (Cause.STATE_LEAK, Cause.SHARED_STATE) for case in evidence.cases):
            evidence.skip("life", "a short life leaks already")
            return
        lives: list[tuple[Play, Lived]] = []
        known_cases = len(evidence.cases)
        for known in _with_survivors(context):
            ways = [(known.play, math.ceil(budget * STEPS / max(1, known.play.steps)))]
            ways.append((known.play.cut(SHORT_STEPS), math.ceil(budget * EPISODES)))
            for play, repeats in ways:
                lived = _live(context, known, play, max(LEAST_REPEATS, repeats + 1))
                lives += [(play, lived)] if lived.growing else []
                if len(evidence.cases) > known_cases or not lived.growing or lived.episodes > budget * EPISODES:
                    break
            if len(evidence.cases) > known_cases:
                break
        if not lives:
            evidence.find_needless("life", "nothing in it grows across resets")
            return
        growing = tuple(dict.fromkeys(name for _, lived in lives for name in lived.growing))
        steps = max(play.steps * lived.repeats for play, lived in lives)
        evidence.cover_own("life", Life(growing[:20], steps, max(lived.episodes for _, lived in lives)))

    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        life = coverage.of("life", Life)
        if life is None:
            return []
        lengths = f"{counted(life.steps, 'step')} and of {counted(life.episodes, 'episode')}"
        return [f"a life of {lengths}, as these grow across resets: {few(life.growing)}"]


def _with_survivors(context: Context) -> list[Side]:
    """The plays after which a value has outlasted the reset, where no earlier play has shown that value."""
    chosen: list[Side] = []
    names: set[str] = set()
    plays = {Side(rollout).play.actions: rollout for rollout in context.observed}
    for known in (*context.references, *context.explored):
        rollout = plays.get(known.play.actions)
        if rollout is not None and not names >= set(survivors := SurvivorObserver.facts_of(rollout).names):
            chosen.append(known)
            names.update(survivors)
    return chosen


def _live(context: Context, known: Side, play: Play, most_repeats: int) -> Lived:
    """A short play may not show what its repeats have changed, so the whole one follows them."""
    runner, hash_seed = context.runner.varied(closes=False), protocol.PROBE_HASH_SEED
    reply = runner.run(LifeJob(runner.terms, most_repeats), "life", hash_seed, [play])
    lived = reply.facts
    if lived.has_changed or reply.failure is not None or (lived.growing and play.steps < known.play.steps):
        history = [replace(play, repeats=lived.repeats - 1)] if lived.repeats > 1 else []
        rollout = runner.play("life again", hash_seed, [*history, known.play])
        case = settle(context, "life", rollout.last, known) or failure_case(rollout, "life")
        context.evidence.add(case)
        if case is None and (lived.has_changed or reply.failure is not None):
            what = reply.failure.message if reply.failure else "another result"
            context.evidence.skip("life", f"repeat {lived.repeats} of a play gave {what}, which did not come again")
    return lived
