"""The notes phase: oddities that leave the verdict alone. Gen has noted those that show in what it was given."""

from collections.abc import Sequence
from dataclasses import replace

from envaudit.audit.cases import Dossier
from envaudit.audit.in_stack.notes import NotesJob
from envaudit.audit.rollouts import AuditRunner
from envaudit.core import protocol
from envaudit.core.text import counted
from envaudit.trajectory.rollout import Rollout, Side
from envaudit.trajectory.steadiness import is_info


def take_notes(runner: AuditRunner, dossier: Dossier, gens: Sequence[Rollout]) -> None:
    first, runner = Side(gens[0]), runner.varied(closes=False)
    if not first.trajectory.actions or not (first.trajectory.complete or first.raised):
        dossier.skip("notes", "a play did not come through")
        return
    is_whole = all(Side(gen).trajectory.complete for gen in gens)
    for name in ("action", "observation"):
        if len({gen.facts.seeded_samples.get(name) for gen in gens} - {None}) > 1:
            detail = f"{name}_space.sample() after seed(0) differs between processes: it follows the hash seed"
            dossier.note(f"{name}-space-sampling-hash-order", detail)
    action, seed = first.trajectory.actions[0], first.trajectory.seed
    reply = runner.session.run(runner.subject, NotesJob(seed, is_whole), protocol.PROBE_HASH_SEED, action)
    dossier.note_lost_worker(reply.worker_lost)
    for kind, detail in reply.facts.oddities.items():
        dossier.note(kind, detail)
    if reply.failure is not None:
        dossier.note("notes-cut-short", f"a run of resets, or a Python scalar as action, gave: {reply.failure.message}")
    partings = [runner.part(first, Side(gen)) for gen in gens[1:]]
    is_seen_whole = is_whole and all(map(is_info, runner.remainder.left_out))
    if is_seen_whole and all(difference is None or difference.step > 0 for difference in partings):
        play = first.play
        other = runner.play("notes seed", gens[0].hash_seed, [replace(play, seed=protocol.SEEDS[-1])]).last
        if other.trajectory.complete and runner.part(first, other) is None:
            seeds = f"the seeds {seed} and {other.trajectory.seed}"
            dossier.note("seed-has-no-effect", f"{seeds} give the same {counted(play.steps, 'step')}")
