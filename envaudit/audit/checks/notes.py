"""The notes phase: oddities that leave the verdict alone. Some show in gen's plays; others need calls of their own."""

from dataclasses import replace

from envaudit.audit.checks.base import Check, Context
from envaudit.audit.in_stack.oddities import NotesJob, OddityObserver
from envaudit.core import protocol
from envaudit.core.text import counted
from envaudit.trajectory.play import Side
from envaudit.trajectory.steadiness import is_info


class Notes(Check):
    observers = (OddityObserver(),)
    runs_in_background = True

    def run(self, context: Context) -> None:
        evidence, first = context.evidence, Side(context.drawn[0])
        observed = list(map(OddityObserver.facts_of, context.observed))
        for facts in observed:
            for kind, detail in facts.notes.items():
                evidence.note(kind, detail)
        if not first.trajectory.actions or not (first.trajectory.complete or first.raised):
            evidence.skip("notes", "a play did not come through")
            return
        for name in ("action", "observation"):
            if len({facts.seeded_samples.get(name) for facts in observed} - {None}) > 1:
                detail = f"{name}_space.sample() after seed(0) differs between processes: it follows the hash seed"
                evidence.note(f"{name}-space-sampling-hash-order", detail)
        is_whole = all(Side(rollout).trajectory.complete for rollout in context.drawn)
        _try_resets_and_scalars(context, first, is_whole)
        if is_whole and all(map(is_info, context.runner.remainder.left_out)):
            _try_another_seed(context, first)


def _try_resets_and_scalars(context: Context, first: Side, is_whole: bool) -> None:
    runner, evidence = context.runner.varied(closes=False), context.evidence
    job = NotesJob(first.trajectory.seed, watches_resets=is_whole)
    reply = runner.session.run(runner.subject, job, protocol.PROBE_HASH_SEED, first.trajectory.actions[0])
    evidence.note_lost_worker(reply.worker_lost)
    for kind, detail in reply.facts.notes.items():
        evidence.note(kind, detail)
    if reply.failure is not None:
        detail = f"a run of resets, or a Python scalar as action, gave: {reply.failure.message}"
        evidence.note("notes-cut-short", detail)


def _try_another_seed(context: Context, first: Side) -> None:
    """The same actions with another seed, where all seeds began alike."""
    runner = context.runner.varied(closes=False)
    differences = (runner.part(first, Side(rollout)) for rollout in context.drawn[1:])
    if any(difference is not None and difference.step == 0 for difference in differences):
        return
    seed, steps = protocol.SEEDS[-1], 0
    for known in (first, *map(Side, context.further)):
        other = runner.play("notes seed", known.rollout.hash_seed, [replace(known.play, seed=seed)]).last
        if not other.trajectory.complete or runner.part(known, other) is not None:
            return
        steps += known.play.steps
    seeds = f"the seeds {first.play.seed} and {seed}"
    context.evidence.note("seed-has-no-effect", f"{seeds} give the same {counted(steps, 'step')}")
