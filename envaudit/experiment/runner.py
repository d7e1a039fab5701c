"""Runs the arms of an experiment on the same seeds, or what is left of that."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path
from typing import Any

from envaudit import __version__
from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.files import reading, write_atomically, writing
from envaudit.core.target import without_version
from envaudit.core.text import counted, now
from envaudit.core.threads import in_threads
from envaudit.experiment.arms import ReadyArm, remove_worktrees
from envaudit.experiment.evidence import read_evidence
from envaudit.experiment.spec import Spec
from envaudit.running.progress import Progress
from envaudit.running.settings import Settings
from envaudit.store.experiment import EVIDENCE, PLAN, REPORT, SCHEMA, load_plan
from envaudit.store.machine import describe_machine, usable_cores
from envaudit.store.run import claim_folder

_DONE, _CUT = "commands-done.txt", "cut-lines.txt"


def run_experiment(spec: Spec, shared: Settings, folder: Path, progress: Progress) -> None:
    folder = folder.absolute()
    with ExitStack() as cleanup:
        cleanup.enter_context(claim_folder(folder))
        cleanup.enter_context(chdir(spec.folder))
        remove_worktrees(folder)
        cleanup.callback(remove_worktrees, folder)
        if (earlier := load_plan(folder)) is None and (folder / EVIDENCE).exists():
            raise UsageError(f"{folder} holds evidence that is not of `experiment run`; give a different --out")
        arms = [ReadyArm(arm, number, shared, folder, cleanup, progress.say) for number, arm in enumerate(spec.arms, 1)]
        recorded = _recorded(folder, spec.terms.phase, progress)
        plan = _plan(spec, arms, earlier, recorded, folder)
        write_atomically(folder / PLAN, json.dumps(plan, indent=1) + "\n")
        with writing(folder):
            (folder / EVIDENCE).touch()
            if not os.getuid() and any(arm.command for arm in spec.arms):  # a container's user is never root
                (folder / EVIDENCE).chmod(0o666)
            resumed_at, units = (folder / EVIDENCE).stat().st_size, list(_units(spec, arms, recorded, folder))
            if units:
                (folder / REPORT).unlink(missing_ok=True)
        if recorded:
            progress.say(f"Resuming {folder}: {counted(len(units), 'run')} left")
        task = plan["task"]

        def run(arm: ReadyArm, seeds: list[int]) -> str | None:
            if not arm.arm.command:
                return arm.play(plan["run"], task, spec.terms.phase, seeds[0])
            arm.command(plan["run"], task, seeds, resumed_at)
            with writing(folder), (folder / _DONE).open("a") as done:
                done.write(_line(arm, seeds))
            return None

        # Commands take turns unless told otherwise, as each may want the whole GPU.
        at_once = shared.workers or (1 if any(arm.command for arm in spec.arms) else usable_cores())
        progress.begin("experiment", len(units))
        for position, error in in_threads([partial(run, *unit) for unit in units], at_once):
            arm, seeds = units[position]
            title = f"{arm.arm.name}, seed {seeds[0]}" if len(seeds) == 1 else arm.arm.name
            progress.tick(title, error or "done", bool(error))


def _recorded(folder: Path, phase: str | None, progress: Progress) -> set[tuple[str, int]]:
    """The arm and seed of each row. A last line that a kill has cut is set aside, and its episode is played again."""
    path = folder / EVIDENCE
    if not path.exists():
        return set()
    with writing(path):
        whole, newline, rest = path.read_bytes().rpartition(b"\n")
        if rest:
            with (folder / _CUT).open("ab") as kept:
                kept.write(rest + b"\n")
            os.truncate(path, len(whole + newline))
            progress.say(f"The last line of {EVIDENCE} was cut; it is now in {_CUT}")
    found = set()
    for episode in read_evidence(path, phase):
        if isinstance(episode, str):
            raise EnvauditError(f"{folder} cannot be resumed: {episode}. Take that line out, or give a different --out")
        found.add((episode.arm, episode.key.seed))
    return found


def _plan(
    spec: Spec, arms: list[ReadyArm], earlier: dict[str, Any] | None, recorded: set[tuple[str, int]], folder: Path
) -> dict[str, Any]:
    """Seeds and arms can be added, and an arm without rows can be changed."""
    plan: dict[str, Any] = {
        "schema": SCHEMA,
        "envaudit": __version__,
        "name": spec.name,
        "run": secrets.token_hex(6),
        "started": now(),
    }
    plan.update(
        machine=describe_machine(),
        seeds=spec.seeds,
        terms=vars(spec.terms),
        arms=[a.describe(spec.seeds) for a in arms],
    )
    # Arms that differ in their target are still paired seed by seed.
    targets = [arm.target or "" for arm in spec.arms]
    plan["task"] = targets[0] if len(set(targets)) == 1 else " or ".join(dict.fromkeys(map(without_version, targets)))
    plan = dict(json.loads(json.dumps(plan)))
    if earlier is None or not recorded:
        return plan
    with reading(folder / PLAN):
        names = {name for name, _ in recorded}
        files = {arm["name"]: arm["files"] for arm in earlier["arms"] if arm["name"] in names}
        for arm in (each for each in plan["arms"] if each["name"] in files):  # a file that came later is an output
            arm["files"] = {name: digest for name, digest in arm["files"].items() if name in files[arm["name"]]}
        before, after = (_conditions(each, names) for each in (earlier, plan))
        changed = [name for name in {**before, **after} if before.get(name) != after.get(name)]
        changed += [
            f"seed {seed}" for seed in sorted({seed for _, seed in recorded} & set(earlier["seeds"]) - set(spec.seeds))
        ]
        if changed:
            raise UsageError(
                f"{folder} cannot be resumed, as these changed: {'; '.join(changed[:4])}. Give a different --out"
            )
        return {**plan, **{key: earlier[key] for key in ("run", "started", "task") if key in earlier}}


def _conditions(plan: dict[str, Any], names: set[str]) -> dict[str, Any]:
    found = {"the CPU": plan["machine"]["cpu"]}
    for arm in (each for each in plan["arms"] if each["name"] in names):
        stack = {"runtime": arm["stack"]["runtime"], "Python": arm["stack"]["python"], **arm["stack"]["packages"]}
        for part in (arm["asked"], arm["files"], stack):
            found.update({f"{key} of the arm {arm['name']}": value for key, value in part.items()})
        found[f"the commit or diff of the arm {arm['name']}"] = arm["source"]
    return found


def _units(
    spec: Spec, arms: list[ReadyArm], recorded: set[tuple[str, int]], folder: Path
) -> Iterator[tuple[ReadyArm, list[int]]]:
    """Seed by seed, so that an interrupted run has whole pairs. A command may record several rows for a seed, so it
    is done only once it has exited well.
    """
    done = set((folder / _DONE).read_text().splitlines(keepends=True)) if (folder / _DONE).exists() else set()
    singles = [(arm, [seed]) for seed in spec.seeds for arm in arms if arm.arm.runs_each_seed]
    for arm, seeds in (*singles, *((arm, list(spec.seeds)) for arm in arms if not arm.arm.runs_each_seed)):
        has_rows = all((arm.arm.name, seed) in recorded for seed in seeds)
        if not has_rows or (arm.arm.command and _line(arm, seeds) not in done):
            yield arm, seeds


def _line(arm: ReadyArm, seeds: list[int]) -> str:
    return json.dumps([arm.arm.name, seeds]) + "\n"
