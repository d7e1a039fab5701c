"""The explore phase: a search finds states that random play does not reach, and their plays are replayed."""

import itertools
from dataclasses import dataclass
from functools import partial

from envaudit.audit.checks.base import Check, Context
from envaudit.audit.replaying import Replayed, add_cases, replayed
from envaudit.audit.rows import Coverage
from envaudit.core import protocol
from envaudit.core.jobs import Ending
from envaudit.core.text import counted, few
from envaudit.core.threads import together
from envaudit.runs.exploring import Exploration, explore, reason_not_to_explore
from envaudit.trajectory.numbers import constant_fields, results_of
from envaudit.trajectory.record import Trajectory
from envaudit.worker.exploring.lines import LineCoverage


@dataclass(frozen=True)
class Explored:
    searched_steps: int
    plays: int
    steps: int
    """Of those plays."""
    reached: tuple[str, ...]
    """What they have and random play had not: a `reward`, `terminated` or `truncated`."""
    lines: LineCoverage | None


class Explore(Check):
    def run(self, context: Context) -> None:
        runner, evidence = context.runner, context.evidence
        if reason := context.lack_of_references:
            evidence.skip("explore", reason)
            return
        if reason := reason_not_to_explore(runner):
            evidence.find_needless("explore", f"no search, as {reason}")
            return
        found = explore(runner, context.references, runner.session.options.budget)
        if found.failure is not None and found.failure.ending in (Ending.UNUSABLE, Ending.INTERNAL):
            evidence.skip("explore", found.failure.message)
            return
        pairs = itertools.cycle(protocol.HASH_SEED_PAIRS.values())
        results = together([partial(replayed, context, "explore", play, next(pairs)) for play in found.plays])
        results = [result for result in results if _is_legal(context, found, result)]
        if results and results[0].is_steady:  # two hash seeds agree by luck too often
            results[0].again(runner, protocol.SPOT_HASH_SEEDS[:-1], results[0].reference.play.steps)
        add_cases(evidence, results, has_rate=False)
        if found.failure is not None and not any(result.failures for result in results):
            ended = (
                f"the search ended after {counted(found.facts.steps, 'step')}"
                if found.facts.steps
                else "the search ended"
            )
            evidence.note(
                "search-cut-short", f"{ended}, in a way that a new instance does not: {found.failure.message}"
            )
        context.further += [result.drawn for result in results]
        context.explored += [result.reference for result in results if result.is_steady]
        _cover(context, found, [result.reference.trajectory for result in results])

    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        explored = coverage.of("explore", Explored)
        if explored is None:
            return []
        words = [f"a search of {counted(explored.searched_steps, 'step')} added {counted(explored.plays, 'play')}"]
        if explored.reached:
            names = {"reward": "another reward", "terminated": "a termination", "truncated": "a truncation"}
            words[0] += f", with {' and '.join(names[name] for name in explored.reached)}"
        if (lines := explored.lines) is not None and lines.lines:
            words.append(f"{lines.lines_run / lines.lines:.0%} of its {counted(lines.lines, 'line')} ran there")
            if lines.unrun_chance:
                words.append(f"not run, and using a global generator or the clock: {few(lines.unrun_chance)}")
        return words


def _is_legal(context: Context, found: Exploration, result: Replayed) -> bool:
    """The search played on a used instance. If that leaks, its actions may be illegal on a new one, and raise."""
    raised = result.reference.raised
    has_rules = context.evidence.is_masked or any(rollout.facts.ran_foreign_code for rollout in context.drawn)
    if raised is None or not (has_rules or context.description.agents):
        return True
    is_last_step = len(result.reference.trajectory.actions) == result.reference.play.steps
    return found.failure is not None and found.failure.place == raised.place and is_last_step


def _cover(context: Context, found: Exploration, added: list[Trajectory]) -> None:
    known = [side.trajectory for side in context.references]
    new = {field: numbers - found.ordinary[field] for field, numbers in results_of(added).items()}
    reached = ["reward"] if len(found.ordinary["reward"]) == 1 and new["reward"] else []
    reached += [flag for flag in ("terminated", "truncated") if any(new[flag])]
    steps = sum(trajectory.steps for trajectory in added)
    explored = Explored(found.facts.steps, len(added), steps, tuple(reached), found.facts.coverage)
    context.evidence.cover_own("explore", explored)
    if added and context.evidence.coverage.constant_fields:
        context.evidence.cover(constant_fields=tuple(constant_fields([*known, *added])))
