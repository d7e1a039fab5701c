"""Makes the pins of a stack's targets."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from envaudit.audit.cases import CannotJudge, require_judgeable
from envaudit.audit.reset_options import plays_with_options
from envaudit.compare.pins.file import MAX_STEPS, PROFILED_FIELDS, Pin, PinnedPlay, packed_values
from envaudit.compare.pins.sketch import sketch_of
from envaudit.compare.playing import FURTHER_HASH_SEEDS, draw, explored_plays, nudged, repeats, runner_of, states_of
from envaudit.compare.reference import MOST_ROUNDS
from envaudit.compare.rounding.controls import grown_at, is_observed, small_levels
from envaudit.compare.rounding.leaning import Profile, profile_of
from envaudit.compare.rounding.settling import MANY_SEEDS
from envaudit.compare.rounding.tables import rows_of, table_of
from envaudit.core import protocol
from envaudit.core.secrets import from_home
from envaudit.core.target import Description
from envaudit.core.threads import in_threads, side_by_side, together
from envaudit.runs.plan import make_plan, warmed
from envaudit.runs.playing import PlayRunner
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stacks.spec import StackSpec, own_interpreter, shipped_families, split_extras
from envaudit.trajectory.encoding import weights
from envaudit.trajectory.numbers import Scale, scale_of
from envaudit.trajectory.play import Play, Side
from envaudit.trajectory.record import Trajectory
from envaudit.trajectory.steadiness import is_info, survey
from envaudit.worker.apis import LIBRARIES
from envaudit.worker.jobs.probe import ProbeJob

DEFAULT_STEPS = 300
_LEVELS = 16
_RANDOM_NUDGE = 3
_MOST_STATE_BYTES = 128 << 10
"""In the file."""
_MAIN_PACKAGES = ("python", "numpy", *LIBRARIES, "mujoco", "box2d", "pymunk", "ale-py")


@dataclass(frozen=True)
class Refusal:
    id: str
    reason: str
    is_fault: bool
    """Of the environment, and not of how it was asked for."""


class _Unpinnable(Exception):
    """Through a fault of the environment."""


def make_pins(settings: Settings, steps: int, progress: Progress) -> list[Pin | Refusal]:
    with Session(settings, progress.say) as session:
        plan = make_plan(session)
        subjects = warmed(session, plan.subjects)
        progress.begin("pin", len(subjects))
        made: list[Pin | Refusal] = [Refusal("a stack", problem, False) for problem in plan.problems]
        calls = [partial(_pin, session, subject, steps) for subject in subjects]
        for _, result in in_threads(calls, session.workers + 1):
            made.append(result)
            progress.tick(result.id, "pinned" if isinstance(result, Pin) else "refused")
        return made


def _pin(session: Session[Settings], subject: Subject, steps: int) -> Pin | Refusal:
    target, runner = subject.target, runner_of(session, subject)
    try:
        probe = session.run(runner.subject, ProbeJob(), 1)
        require_judgeable(probe.failure)
        if probe.failure is not None:
            raise _Unpinnable(f"it does not run: {probe.failure.message}")
        runner, sides, is_chaos = _steady_plays(runner, steps, probe.facts.declared.get("api", ""))
    except CannotJudge as error:
        return Refusal(target.id, str(error), False)
    except _Unpinnable as error:
        return Refusal(target.id, str(error), True)
    scale, versions = scale_of(side.trajectory for side in sides), session.packages[subject.stack]
    family = subject.stack.spec.family
    names = ((probe.facts.description or Description()).package, *_MAIN_PACKAGES)
    plays = []
    for side in sides:
        play, sketch = side.play, sketch_of(side.trajectory, scale, runner.leniency)
        pinned = PinnedPlay(play.seed, play.steps, sketch.digest, play.actions or (), sketch.columns)
        plays.append(replace(pinned, options=tuple(filter(None, [play.options])), is_primed=play.is_primed))
    return Pin(
        target.id,
        target.kwargs,
        family.name if family and family.name in shipped_families() else None,
        session.options.imports,
        session.options.policy,
        runner.leniency.ignored,
        {name: versions[name] for name in names if name in versions},
        probe.facts.declared,
        scale,
        tuple(plays),
        steps,
        profile_seeds(runner, plays[0].play, scale)[0] if is_chaos else {},  # the actions need not fit every seed
        _small_states(runner, sides) if is_chaos else (),
        tuple(small_levels(table_of(side.trajectory, runner.leniency), scale) for side in sides),
        stack=_spelling(subject.stack.spec),
        reset_options=session.options.reset_options,
        seed_with=session.options.seed_with,
        actions=session.options.actions,
    )


def _spelling(spec: StackSpec) -> str | None:
    """As `--stack` takes it, in any copy of the current folder."""
    if spec == own_interpreter():
        return None
    if spec.family is None or spec.interpreter:
        stem, extras = split_extras(str(spec.interpreter) if spec.family else spec.name)
        place = os.path.abspath(os.path.expanduser(stem))
        is_inside = os.path.exists(place) and os.path.commonpath([place, os.getcwd()]) == os.getcwd()
        if is_inside and os.path.isabs(stem):
            stem = _from_here(place)
        return from_home(stem) + extras
    if spec.family in shipped_families().values():
        return spec.name if spec.release else None
    folder = _from_here(str(spec.family.folder))
    return f"{folder}@{spec.release}" if spec.release else folder


def _small_states(runner: PlayRunner[Settings], sides: list[Side]) -> tuple[tuple[bytes, ...], ...]:
    """Empty where they would fill the file."""
    states = together([partial(states_of, runner, side) for side in sides])
    if sum(len(state) for of_play in states for state in of_play) > 64 * _MOST_STATE_BYTES:
        return ()  # not worth packing
    if sum(len(line) for of_play in states for line in packed_values(of_play)) > _MOST_STATE_BYTES:
        return ()
    return tuple(states)


def _steady_plays(runner: PlayRunner[Settings], steps: int, api: str) -> tuple[PlayRunner[Settings], list[Side], bool]:
    """Info that does not replay is left out, and the runner that is returned ignores it. Says if they are chaotic."""
    asked = runner.leniency
    for _ in range(MOST_ROUNDS):
        sides = _plays(runner, steps)
        is_chaos = _is_chaotic(runner, sides, scale_of(side.trajectory for side in sides))
        # In chaos a long way leads elsewhere once a last digit differs, so it would only fill the file.
        sides += [*_plays_with_options(runner, api), *([] if is_chaos else _found_plays(runner, sides))]
        pairs = repeats(runner, sides[0], FURTHER_HASH_SEEDS)
        for side in sides:
            pairs += repeats(runner, side, [side.rollout.hash_seed + 1])
        surveyed = survey(pairs, asked, runner.remainder)
        if not surveyed.found:
            return runner, sides, is_chaos
        if surveyed.remainder is None or not surveyed.remainder.lacks_only_info:
            break
        runner = replace(runner, remainder=surveyed.remainder)
    worst = next((found for found in surveyed.found if not is_info(found.difference.gap.field)), surveyed.found[0])
    raise _Unpinnable(f"it does not replay: {worst.describe()}. `envaudit audit` names the cause")


def _plays(runner: PlayRunner[Settings], steps: int) -> list[Side]:
    """Each goes on to the end of an episode; where the first finds none, the others do not look for one."""

    def drawn(seed: int, most_steps: int) -> Side:
        play = Play(seed, steps, most_steps=most_steps)
        side = draw(runner, protocol.HASH_SEED_PAIRS[seed][0], play, levels=_LEVELS)
        if side.rollout.failure is not None:
            raise _Unpinnable(f"it fails with seed {seed}: {side.rollout.failure.message}")
        return side

    first = drawn(protocol.SEEDS[0], MAX_STEPS)
    most_steps = MAX_STEPS if first.trajectory.endings else 0
    return [first, *together([partial(drawn, seed, most_steps) for seed in protocol.SEEDS[1:]])]


def _plays_with_options(runner: PlayRunner[Settings], api: str) -> list[Side]:
    plays = plays_with_options(runner, api, protocol.SEEDS[:1])
    sides = together([partial(draw, runner, 1, play, _LEVELS) for play in plays])
    for side in sides:
        if side.rollout.failure is not None:
            raise _Unpinnable(f"it fails with reset options: {side.rollout.failure.message}")
    return sides


def _found_plays(runner: PlayRunner[Settings], known: list[Side]) -> list[Side]:
    """The search plays on a used instance, so its actions may be illegal on a new one."""
    sides = together([partial(draw, runner, 1, play) for play in explored_plays(runner, known, _LEVELS)])
    return [side for side in sides if side.rollout.failure is None]


def _is_chaotic(runner: PlayRunner[Settings], sides: Sequence[Side], scale: Scale) -> bool:
    """Whether a disturbance of its last digits grows fully within a play."""
    for side in sides:
        table = table_of(side.trajectory, runner.leniency)
        if not any(is_observed(field) and (column % 1 > 0).any() for field, column in table.items()):
            return False
        control = table_of(nudged(runner, side.play, _RANDOM_NUDGE, scale), runner.leniency)
        if grown_at(table, control, scale) < rows_of(table):
            return True
    return False


def profile_seeds(
    runner: PlayRunner[Settings], first: Play, scale: Scale, seeds: Sequence[int] = MANY_SEEDS
) -> tuple[dict[int, Profile], list[Side]]:
    """Plays the actions of the pin's first play with other seeds. Gives the profiles, and the plays that failed."""

    def profiled(seed: int) -> Profile | Side:
        side = runner.play(f"sample seed={seed}", 2, [replace(first, seed=seed)]).last
        return side if side.rollout.failure else brief_profile(runner, side.trajectory, first.steps, scale)

    results = side_by_side([partial(profiled, seed) for seed in seeds])
    profiles = {seed: result for seed, result in zip(seeds, results, strict=True) if not isinstance(result, Side)}
    return profiles, [result for result in results if isinstance(result, Side)]


def brief_profile(runner: PlayRunner[Settings], trajectory: Trajectory, span: int, scale: Scale) -> Profile:
    """Of one number a step for each field, as exact as the pin keeps it. To change it takes a new form of pin."""
    table, brief = table_of(trajectory, runner.leniency), {}
    for root in PROFILED_FIELDS:
        columns = [column for field, column in sorted(table.items()) if field.startswith(root)]
        numbers = np.nan_to_num(np.hstack(columns or [np.zeros((trajectory.steps + 1, 1))]))
        if root == "observation":  # unlike weights, so that elements do not cancel; of one sign, so that levels add up
            size = numbers.shape[1]
            numbers = scale.floor * np.arcsinh(numbers / scale.floor) * abs(weights(0, size)) / math.sqrt(max(1, size))
        brief[root] = numbers.sum(axis=1, keepdims=True)
    return {field: figures.astype("<f4").astype(float) for field, figures in profile_of(brief, span).items()}


def _from_here(path: str) -> str:
    """With a dot, or a folder named `core` would be the family."""
    relative = os.path.relpath(path)
    return relative if relative == os.curdir else os.path.join(os.curdir, relative)
