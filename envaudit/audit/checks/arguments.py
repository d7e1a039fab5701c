"""The arguments phase: the caller's actions and options stay the caller's."""

from dataclasses import dataclass, replace

from envaudit.audit.cases import Case
from envaudit.audit.checks.base import Check, Context
from envaudit.audit.diagnosis.effects import effect_of
from envaudit.audit.in_stack.arguments import Altered, ArgumentObserver
from envaudit.audit.rows import Coverage, Finding, Verdict
from envaudit.core import protocol
from envaudit.core.causes import Cause
from envaudit.core.text import counted
from envaudit.trajectory.play import Play, Side
from envaudit.worker.buffers import refilled
from envaudit.worker.embedding import source_of_code

STEPS = 200
_CHANGED = """
def remembering(call, given):
    def remember(*arguments, **keywords):
        for value in (*arguments, *keywords.values()):
            given.append((value, pickle.dumps(value), repr(value)))
        return call(*arguments, **keywords)

    return remember


if __name__ == "__main__":
    env, given = make(), []
    env.reset, env.step = remembering(env.reset, given), remembering(env.step, given)
    list(play_again(env))
    for value, packed, shown in given:
        if pickle.dumps(value) != packed:
            fail(f"the caller's {shown} has become {value!r}")
    print("Its arguments are as they were.")
"""
_KEPT = """
def with_one_buffer(env):
    step, buffers = env.step, {}

    def step_from_buffer(action):
        agent = getattr(env, "agent_selection", None)
        buffers[agent] = refilled(buffers.get(agent), action)
        return step(buffers[agent])

    env.step = step_from_buffer
    return env


if __name__ == "__main__":
    compare(record(play_again(make())), record(play_again(with_one_buffer(make()))))
    print("Both plays agree.")
"""


@dataclass(frozen=True)
class Reused:
    steps: int


class Arguments(Check):
    observers = (ArgumentObserver(),)

    def run(self, context: Context) -> None:
        for rollout in context.observed:
            if (altered := ArgumentObserver.facts_of(rollout).altered) is not None:
                case = _of_altered(Side(rollout), altered)
                if all(known.finding.fix != case.finding.fix for known in context.evidence.cases):
                    context.evidence.add(case)
        if not any(ArgumentObserver.facts_of(rollout).has_objects for rollout in context.drawn):
            return
        if reason := context.lack_of_references:
            context.evidence.skip("arguments", reason)
        else:
            _try_one_buffer(context)

    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        reused = coverage.of("arguments", Reused)
        return [f"{counted(reused.steps, 'step')} from one action buffer"] if reused else []


def _of_altered(side: Side, altered: Altered) -> Case:
    gap, play = altered.gap, side.play.cut(altered.by_step)
    call = "step" if altered.step else "reset"
    when = f"the {call}" if altered.by_step == altered.step else "a later call"
    detail = f"{when} changed the caller's {gap.field} from {gap.left} to {gap.right}"
    finding = Finding(Verdict.ALIASED, detail, "arguments", Cause.BUFFER_REUSE, seed=play.seed, step=altered.step)
    fix = f"Let {call} work on a copy of {'the action' if altered.step else 'its options'}."
    return Case(replace(finding, fix=fix), (play,), (side.rollout.hash_seed,), script=_CHANGED)


def _try_one_buffer(context: Context) -> None:
    def from_one_buffer(play: Play) -> Side:
        runner = context.runner.varied(closes=False)
        return runner.play("arguments", protocol.CHECK_HASH_SEED, [replace(play, reuses_buffer=True)]).last

    known = context.references[0]
    varied = from_one_buffer(known.play.cut(STEPS))
    if (effect := effect_of(context, "arguments", known, varied, from_one_buffer)) is not None:
        sides = ("when each action is a new object", "when the caller writes each into the same one")
        case = effect.case(context, Verdict.ALIASED, "arguments", Cause.BUFFER_REUSE, sides)
        case = case.with_finding(fix="Keep a copy of the action, and not the caller's object.")
        context.evidence.add(replace(case, script=source_of_code(refilled) + _KEPT))
    elif varied.rollout.failure is not None:
        context.evidence.skip("arguments", f"its play failed: {varied.rollout.failure.message}")
        return
    context.evidence.cover_own("arguments", Reused(varied.trajectory.steps))
