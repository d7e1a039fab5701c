"""Makes the pins of a stack's targets."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from envaudit.compare.behaviour import draw, unsteadiness
from envaudit.compare.failures import Unjudged, require_judgeable
from envaudit.compare.pins.file import Pin
from envaudit.compare.pins.sketch import sketch_of
from envaudit.core import protocol
from envaudit.core.threads import in_threads, together
from envaudit.running.plan import make_plan
from envaudit.running.progress import Progress
from envaudit.running.rolling import BaseRoller
from envaudit.running.session import Session, Subject
from envaudit.running.settings import Settings
from envaudit.running.warming import warmed
from envaudit.stacks.families import shipped_families
from envaudit.trajectory.numbers import scale_of
from envaudit.trajectory.play import Play

DEFAULT_STEPS = 300
_LEVELS = 16
_MAIN_PACKAGES = ("python", "numpy", "gymnasium", "pettingzoo", "mujoco", "box2d", "pymunk", "ale-py")


@dataclass(frozen=True)
class Refusal:
    id: str
    reason: str
    is_fault: bool
    """Of the environment, and not of how it was asked for."""


def make_pins(settings: Settings, steps: int, progress: Progress) -> list[Pin | Refusal]:
    with closing(Session(settings, progress.say)) as session:
        plan = make_plan(session)
        subjects = warmed(session, plan.subjects)
        progress.begin("pin", len(subjects))
        made: list[Pin | Refusal] = [Refusal("a stack", problem, False) for problem in plan.problems]
        for _, result in in_threads([partial(_pin, session, s, steps) for s in subjects], session.workers + 1):
            made.append(result)
            progress.tick(result.id, "pinned" if isinstance(result, Pin) else "refused")
        return made


def _pin(session: Session[Settings], subject: Subject, steps: int) -> Pin | Refusal:
    target, roller = subject.target, BaseRoller(session, replace(subject, closes=False, keeps_floats=True))
    pairs = protocol.HASH_SEED_PAIRS
    try:
        probe = session.run(roller.subject, "probe", 1)
        require_judgeable(probe.failure)
        if probe.failure is not None:
            return Refusal(target.id, f"it does not run: {probe.failure.message}", True)
        sides = together([partial(draw, roller, pairs[seed][0], Play(seed, steps), levels=_LEVELS) for seed in pairs])
    except Unjudged as error:
        return Refusal(target.id, str(error), False)
    for number, side in enumerate(sides):
        if side.rollout.failure is not None:
            return Refusal(target.id, f"it fails with seed {side.play.seed}: {side.rollout.failure.message}", True)
        others = (pairs[side.play.seed][1], *(protocol.SPOT_HASH_SEEDS[-2:] if number == 0 else ()))
        if found := unsteadiness(roller, side, others, steps):
            return Refusal(target.id, f"it does not replay: {found}. `envaudit audit` names the cause", True)
    scale, versions = scale_of(side.trajectory for side in sides), session.packages[subject.stack]
    family = subject.stack.spec.family
    names = (probe.facts["description"].get("package"), *_MAIN_PACKAGES)
    return Pin(
        target.id,
        target.kwargs,
        family.name if family and family.name in shipped_families() else None,
        session.options.imports,
        session.options.policy,
        roller.leniency.ignored,
        {name: versions[name] for name in names if name in versions},
        probe.facts.get("declared", {}),
        scale,
        tuple((side.play.bare, sketch_of(side.trajectory, scale, roller.leniency)) for side in sides),
    )
