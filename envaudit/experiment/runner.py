"""Runs the arms of an experiment on the same seeds, or what is left of that if nothing has changed since."""

import itertools
import json
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from envaudit import __version__
from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.files import reading, writing
from envaudit.core.target import without_version
from envaudit.core.text import counted, now
from envaudit.core.threads import in_threads
from envaudit.experiment.arms import ArmRunner, remove_worktrees
from envaudit.experiment.evidence import read_evidence
from envaudit.experiment.options import Spec, without_values
from envaudit.experiment.results import CUT, DONE, EVIDENCE, EXPERIMENT_FILES, PLAN, REPORT, Plan, load_plan
from envaudit.runs.claim import Claim, claim
from envaudit.runs.conditions.checking import require_own_code, terms_of_stack
from envaudit.runs.conditions.inputs import differing
from envaudit.runs.folder import LOG, MARKDOWN
from envaudit.runs.machine import describe_machine, usable_cores
from envaudit.runs.progress import Progress
from envaudit.runs.settings import Settings


def run_experiment(spec: Spec, shared: Settings, folder: Path, progress: Progress) -> None:
    folder = folder.absolute()
    with ExitStack() as cleanup:
        held = cleanup.enter_context(claim(folder, EXPERIMENT_FILES, continued=[EVIDENCE, PLAN, DONE, CUT]))
        cleanup.enter_context(chdir(spec.file.parent))
        if not (folder / PLAN).exists() and (folder / EVIDENCE).exists():
            raise UsageError(f"{folder} holds evidence that is not of `experiment run`; give a different --out")
        held.require(PLAN, EVIDENCE, DONE, CUT, LOG)
        remove_worktrees(held, folder)
        cleanup.callback(remove_worktrees, held, folder)
        runners = [ArmRunner(spec, arm, shared, held, folder, cleanup, progress.say) for arm in spec.arms]
        for one, other in itertools.combinations([runner for runner in runners if not runner.arm.command], 2):
            require_own_code((one.session, [one.subject]), (other.session, [other.subject]))
        plan, earlier = _new_plan(spec), load_plan(folder)
        recorded = _recorded(held, folder, spec.terms.phase, progress)
        written: set[Path] = set()  # arms may keep one table or database, and what another adds to it is no edit
        for runner in runners:
            runner.session.tracker.written = written
            runner.find_stopped_commands({seed for name, seed in recorded if name == runner.arm.name})
        if earlier is not None and recorded:
            _resume(earlier, plan, runners, recorded, held.folder)
            task = plan.task if earlier.task is None else earlier.task
            plan = replace(plan, run=earlier.run, started=earlier.started, task=task)
        saved, lock = plan, threading.Lock()

        def save_plan() -> None:
            """Call it before a row is recorded, so that no row is on the disk without the files that it rests on."""
            nonlocal saved
            with lock:
                if (current := replace(plan, arms=tuple(runner.describe() for runner in runners))) != saved:
                    held.write(PLAN, current.to_text())
                    saved = current

        save_plan()
        with writing(folder):
            held.reserve(EVIDENCE).touch()
            if not os.getuid() and any(arm.command for arm in spec.arms):  # a container's user is never root
                (folder / EVIDENCE).chmod(0o666)
            resumed_at = (folder / EVIDENCE).stat().st_size
            units = list(_units(spec, runners, recorded, folder))
        if units:
            held.remove(REPORT, MARKDOWN)
        if recorded:
            progress.say(f"Resuming {folder}: {counted(len(units), 'run')} left")

        def run(runner: ArmRunner, seeds: list[int]) -> str | None:
            if not runner.arm.command:
                return runner.play(plan, seeds[0], save_plan)
            runner.run_command(plan, seeds, resumed_at, save_plan)
            with writing(folder), held.reserve(DONE).open("a") as done:
                done.write(_line(runner, seeds))
            return None

        # Commands take turns unless told otherwise, as each may want the whole GPU.
        at_once = shared.workers or (1 if any(arm.command for arm in spec.arms) else usable_cores())
        progress.begin("experiment", len(units))
        for position, error in in_threads([partial(run, *unit) for unit in units], at_once):
            runner, seeds = units[position]
            title = f"{runner.arm.name}, seed {seeds[0]}" if len(seeds) == 1 else runner.arm.name
            progress.tick(title, error or "done", bool(error))


def _new_plan(spec: Spec) -> Plan:
    """Without its arms. Those that differ in their target are still paired seed by seed."""
    targets = [arm.target or "" for arm in spec.arms]
    task = targets[0] if len(set(targets)) == 1 else " or ".join(dict.fromkeys(map(without_version, targets)))
    return Plan(__version__, spec.name, secrets.token_hex(6), now(), describe_machine(), spec.seeds, spec.terms, task)


def _resume(earlier: Plan, plan: Plan, runners: list[ArmRunner], recorded: set[tuple[str, int]], folder: Path) -> None:
    """Refuses if what the rows rest on has changed. Seeds and arms can be added, and an arm without rows changed."""
    names, seeds = {name for name, _ in recorded}, {seed for _, seed in recorded}
    codes = {arm.name: arm.code for arm in earlier.arms if arm.name in names}
    plan = replace(plan, arms=tuple(runner.describe() for runner in runners))
    with reading(folder / PLAN):
        changed = differing(_conditions(earlier, names), _conditions(plan, names))
        changed += [f"seed {seed}" for seed in sorted(seeds & set(earlier.seeds) - set(plan.seeds))]
        for runner in runners:
            if (name := runner.arm.name) in codes:
                changed += [f"{edited} of the arm {name}" for edited in runner.resume(codes[name])]
    if changed:
        listed = "; ".join(changed[:4])
        raise UsageError(f"{folder} cannot be resumed, as these changed: {listed}. Give a different --out")


def _conditions(plan: Plan, names: set[str]) -> dict[str, Any]:
    """Of the arms with these names."""
    found = {"the CPU": plan.machine["cpu"]}
    for arm in plan.arms:
        if arm.name in names:
            for part in (without_values(arm.asked), terms_of_stack(arm.stack), {"the commit or diff": arm.source}):
                found.update({f"{key} of the arm {arm.name}": value for key, value in part.items()})
    return found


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
    spec: Spec, runners: list[ArmRunner], recorded: set[tuple[str, int]], folder: Path
) -> Iterator[tuple[ArmRunner, list[int]]]:
    """Seed by seed, so that an interrupted run has whole pairs. A command may record several rows for a seed, so it
    is done only once it has exited well.
    """
    done = set((folder / DONE).read_text().splitlines(keepends=True)) if (folder / DONE).exists() else set()
    units = [(runner, [seed]) for seed in spec.seeds for runner in runners if runner.arm.runs_each_seed]
    units += [(runner, list(spec.seeds)) for runner in runners if not runner.arm.runs_each_seed]
    for runner, seeds in units:
        has_rows = all((runner.arm.name, seed) in recorded for seed in seeds)
        if not has_rows or (runner.arm.command and _line(runner, seeds) not in done):
            yield runner, seeds


def _line(runner: ArmRunner, seeds: list[int]) -> str:
    return json.dumps([runner.arm.name, seeds]) + "\n"
