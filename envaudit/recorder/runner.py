"""Has a stack record its targets into a folder."""

import contextlib
import csv
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from pathlib import Path

from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.files import writing
from envaudit.core.jobs import Limits, Reply
from envaudit.core.protocol import RECORDING, STOP_FILE
from envaudit.core.text import counted
from envaudit.core.threads import aside
from envaudit.recorder.in_stack import Recorded, RecordJob
from envaudit.recorder.library.grid import FILES, STATISTICS, require_unused
from envaudit.recorder.library.tiling import fit_layout
from envaudit.recorder.library.video import find_programs, require_programs
from envaudit.recorder.options import RecordOptions
from envaudit.recorder.results import Recording, load_recording
from envaudit.runs.claim import claim
from envaudit.runs.folder import RECORDING_FILES
from envaudit.runs.machine import describe_machine
from envaudit.runs.plan import make_plan
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import MAX_TIMEOUT_SECONDS
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import StackSpec

_MOST_WORKERS = 128
_STOP_SECONDS = 30
SPOILED = "data-warning.txt"
_LZ4 = "lz4==4.4.5"


def record_grid(options: RecordOptions, folder: Path, say: Say) -> tuple[Recording, Recorded]:
    """Also returns why it cannot count as a success."""
    options, folder = options.with_preset(), folder.absolute()
    if not (options.targets or options.stack):
        raise UsageError("name the environments to record, or give --preset atari64")

    def equipped(spec: StackSpec) -> StackSpec:
        lacks_lz4 = options.data and not (spec.family and "lz4" in spec.family.requirements)
        return spec if spec.interpreter else replace(spec, with_video=True, added=(_LZ4,) if lacks_lz4 else ())

    with contextlib.ExitStack() as cleanup:
        held = cleanup.enter_context(claim(folder, RECORDING_FILES))
        require_unused(folder)
        held.remove(STOP_FILE)
        for name in (*FILES, STOP_FILE):
            held.reserve(name)
        session = cleanup.enter_context(Session(options, say, output=folder, equipped=equipped))
        cleanup.callback(held.remove, STOP_FILE)
        held.keep_log(session.log)
        plan = make_plan(session)
        subjects = _in_order(options, plan.subjects)
        if len(stacks := plan.describe_stacks()) > 1:
            names = " and ".join(stack["name"] for stack in stacks)
            raise UsageError(f"the targets are in {names}; give one --stack that has them all")
        fit_layout(len(subjects), options.pixels, columns=options.columns)
        say(f"Recording {counted(len(subjects), 'environment')} for {options.frames / options.fps:g} s of video")
        reply = _await(aside(partial(_run, session, subjects, folder, stacks[0])), folder, say)
        if reply.facts.spoiled:
            held.write(SPOILED, "".join(f"{line}\n" for line in reply.facts.spoiled))
    if reply.failure is not None:
        kept = f". What was recorded is in {folder}" if (folder / RECORDING).exists() else ""
        raise EnvauditError(reply.failure.message + kept)
    recording = load_recording(folder)
    return recording, reply.facts


def _in_order(options: RecordOptions, subjects: list[Subject]) -> list[Subject]:
    """A target that is named twice gets two tiles."""
    if options.targets and not options.limit and {subject.target.id for subject in subjects} == set(options.targets):
        subjects = [subject for name in options.targets for subject in subjects if subject.target.id == name]
    return [subject for subject in subjects for _ in range(options.copies)]


def _run(
    session: Session[RecordOptions], subjects: list[Subject], folder: Path, about: dict[str, object]
) -> Reply[Recorded]:
    options, stack = session.options, subjects[0].stack
    workers = min(session.workers, len(subjects), _MOST_WORKERS)
    policy, rate = session.policy(stack), options.steps_per_second or options.fps
    meta = {"realtime": options.realtime, "seed": options.seed, "steps_per_second": rate, "policy": options.policy}
    meta |= {"planned_frames": options.frames, "runtime": stack.runtime}
    # --timeout holds for each answer of an environment's process, and --memory-mb for each worker.
    limits = Limits(MAX_TIMEOUT_SECONDS, options.memory_mb * workers + 2048)
    programs = [] if stack.runtime == "docker" else find_programs()
    if stack.runtime != "docker" and stack.spec.interpreter is None:
        require_programs(programs)
    silent_seconds = 1 + 1 / rate if options.realtime else 0  # by the clock, a worker gives word once a second
    job = RecordJob(
        targets=tuple(subject.target for subject in subjects),
        seed=options.seed,
        policy=policy,
        saves_data=options.data,
        workers=workers,
        patience_seconds=options.timeout + silent_seconds,
        folder=str(stack.path_of(folder)),
        frames=options.frames,
        fps=options.fps,
        steps_per_second=rate,
        is_realtime=options.realtime,
        size=options.pixels,
        columns=options.columns,
        shaping=options.shaping,
        scoring=options.scoring,
        device=options.device,
        programs=programs,
        meta={**meta, "kwargs": options.kwargs, "stack": about, "machine": describe_machine()},
    )
    return session.run(replace(subjects[0], limits=limits, preload=("numpy",)), job, 1)


def _await(future: Future[Reply[Recorded]], folder: Path, say: Say) -> Reply[Recorded]:
    """Passes on each row of statistics. On Ctrl-C the recorder gets the time to close its logs and its video."""
    told = 1
    try:
        while not wait([future], 1).done:
            with contextlib.suppress(OSError), (folder / STATISTICS).open(encoding="utf-8", newline="") as file:
                for seconds, steps, episodes, *_ in list(csv.reader(line for line in file if line[-1] == "\n"))[told:]:
                    say(f"{float(seconds):g} s: {counted(int(steps), 'step')}, {counted(int(episodes), 'episode')}")
                    told += 1
    except BaseException:
        if (folder / RECORDING).exists():
            with writing(folder):
                (folder / STOP_FILE).touch()
            wait([future], _STOP_SECONDS)
            say(f"Stopped. What was recorded is in {folder}")
        raise
    return future.result()
