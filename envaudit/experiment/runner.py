"""Runs the arms of an experiment on the same seeds, or what is left of that."""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path

from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.files import writing
from envaudit.core.text import counted
from envaudit.core.threads import in_threads
from envaudit.experiment.arms import ReadyArm, remove_worktrees
from envaudit.experiment.evidence import read_evidence
from envaudit.experiment.plan import Plan
from envaudit.experiment.results import CUT, DONE, EVIDENCE, EXPERIMENT_FILES, PLAN, REPORT, load_plan
from envaudit.experiment.spec import Spec
from envaudit.runs.folder.claim import Claim, claim
from envaudit.runs.folder.kinds import LOG, MARKDOWN
from envaudit.runs.machine import usable_cores
from envaudit.runs.progress import Progress
from envaudit.runs.settings import Settings
from envaudit.runs.shadowing import require_own_code


def run_experiment(spec: Spec, shared: Settings, folder: Path, progress: Progress) -> None:
    folder = folder.absolute()
    with ExitStack() as cleanup:
        held = cleanup.enter_context(claim(folder, EXPERIMENT_FILES, continued=[EVIDENCE, PLAN, DONE, CUT]))
        cleanup.enter_context(chdir(spec.folder))
        if not (folder / PLAN).exists() and (folder / EVIDENCE).exists():
            raise UsageError(f"{folder} holds evidence that is not of `experiment run`; give a different --out")
        held.require(PLAN, EVIDENCE, DONE, CUT, LOG)
        remove_worktrees(held, folder)
        cleanup.callback(remove_worktrees, held, folder)
        arms = [ReadyArm(spec, number, shared, held, folder, cleanup, progress.say) for number in range(len(spec.arms))]
        for one, other in itertools.combinations([arm for arm in arms if not arm.arm.command], 2):
            require_own_code(one.side, other.side)
        plan, earlier, recorded = (
            Plan(spec, arms, held),
            load_plan(folder),
            _recorded(held, folder, spec.terms.phase, progress),
        )
        written: set[Path] = set()
        for arm in arms:
            arm.share_outputs(written)
            arm.find_stopped_commands({seed for name, seed in recorded if name == arm.arm.name})
        if earlier is not None and recorded:
            plan.carry_on(earlier, recorded)
        plan.save()
        with writing(folder):
            held.reserve(EVIDENCE).touch()
            if not os.getuid() and any(arm.command for arm in spec.arms):  # a container's user is never root
                (folder / EVIDENCE).chmod(0o666)
            resumed_at, units = (folder / EVIDENCE).stat().st_size, list(_units(spec, arms, recorded, folder))
        if units:
            held.remove(REPORT, MARKDOWN)
        if recorded:
            progress.say(f"Resuming {folder}: {counted(len(units), 'run')} left")
        run_id, task = plan.head["run"], plan.head["task"]

        def run(arm: ReadyArm, seeds: list[int]) -> str | None:
            if not arm.arm.command:
                return arm.play(run_id, task, spec.terms.phase, seeds[0], plan.save)
            arm.command(run_id, task, seeds, resumed_at, plan.save)
            with writing(folder), held.reserve(DONE).open("a") as done:
                done.write(_line(arm, seeds))
            return None

        # Commands take turns unless told otherwise, as each may want the whole GPU.
        at_once = shared.workers or (1 if any(arm.command for arm in spec.arms) else usable_cores())
        progress.begin("experiment", len(units))
        for position, error in in_threads([partial(run, *unit) for unit in units], at_once):
            arm, seeds = units[position]
            title = f"{arm.arm.name}, seed {seeds[0]}" if len(seeds) == 1 else arm.arm.name
            progress.tick(title, error or "done", bool(error))


def _recorded(held: Claim, folder: Path, phase: str | None, progress: Progress) -> set[tuple[str, int]]:
    """The arm and seed of each row. A last line that a kill has cut is set aside, and its episode is played again."""
    path = folder / EVIDENCE
    if not path.exists():
        return set()
    with writing(path):
        whole, newline, rest = path.read_bytes().rpartition(b"\n")
        if rest:
            with held.reserve(CUT).open("ab") as kept:
                kept.write(rest + b"\n")
            os.truncate(held.reserve(EVIDENCE), len(whole + newline))
            progress.say(f"The last line of {EVIDENCE} was cut; it is now in {CUT}")
    found = set()
    for episode in read_evidence(path, phase):
        if isinstance(episode, str):
            raise EnvauditError(f"{folder} cannot be resumed: {episode}. Take that line out, or give a different --out")
        found.add((episode.arm, episode.key.seed))
    return found


def _units(
    spec: Spec, arms: list[ReadyArm], recorded: set[tuple[str, int]], folder: Path
) -> Iterator[tuple[ReadyArm, list[int]]]:
    """Seed by seed, so that an interrupted run has whole pairs. A command may record several rows for a seed, so it
    is done only once it has exited well.
    """
    done = set((folder / DONE).read_text().splitlines(keepends=True)) if (folder / DONE).exists() else set()
    singles = [(arm, [seed]) for seed in spec.seeds for arm in arms if arm.arm.runs_each_seed]
    for arm, seeds in (*singles, *((arm, list(spec.seeds)) for arm in arms if not arm.arm.runs_each_seed)):
        has_rows = all((arm.arm.name, seed) in recorded for seed in seeds)
        if not has_rows or (arm.arm.command and _line(arm, seeds) not in done):
            yield arm, seeds


def _line(arm: ReadyArm, seeds: list[int]) -> str:
    return json.dumps([arm.arm.name, seeds]) + "\n"
