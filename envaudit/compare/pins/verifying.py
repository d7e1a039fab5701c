"""Holds a stack against pins."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from envaudit.compare.behaviour import draw, unsteadiness
from envaudit.compare.failures import Unjudged, not_replaying, of_probes, require_judgeable
from envaudit.compare.judging import judge
from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import versions_of
from envaudit.compare.pins.file import Pin
from envaudit.compare.pins.sketch import sketch_drift, sketch_of
from envaudit.compare.provenance import comparison_meta
from envaudit.core import protocol
from envaudit.core.text import now, slug
from envaudit.core.threads import in_threads, together
from envaudit.running.listing import Listing, list_targets
from envaudit.running.progress import Progress
from envaudit.running.rolling import BaseRoller
from envaudit.running.session import Session, Subject
from envaudit.running.settings import Settings
from envaudit.running.warming import warmed
from envaudit.stacks.spec import own_interpreter, parse_stack
from envaudit.store.comparison import Behaviour, Change, Comparison, Pairing
from envaudit.trajectory.play import Play


def verify_pins(settings: Settings, path: Path, pins: Sequence[Pin], progress: Progress) -> Comparison:
    ids = list(dict.fromkeys(pin.id for pin in pins))
    imports = tuple(dict.fromkeys((*settings.imports, *(name for pin in pins for name in pin.imports))))
    # What is compared, and how, was settled when the pins were made.
    fixed = {"targets": ids, "imports": imports, "suite": "all", "phases": ["replay"], "policy": None, "ignore": []}
    options = CompareOptions.from_json({**vars(settings), **fixed, "tolerance": 0.0})
    with closing(Session(options, progress.say)) as session:
        found, listings = {}, []
        for stack in dict.fromkeys(stack_of(settings, pin) for pin in pins):
            names = list(dict.fromkeys(pin.id for pin in pins if stack_of(settings, pin) == stack))
            listings.append(
                list_targets(session, session.open(parse_stack(stack[0]) if stack else own_interpreter()), names)
            )
            found.update(_subjects(session, listings[-1], names))
        meta = _meta(options, path, pins, listings[0])
        rows: dict[int, Pairing] = {}
        progress.begin("verify", len(pins))
        calls = [partial(_row, session, pin, found.get(pin.id)) for pin in pins]
        for position, rows[position] in in_threads(calls, session.workers + 1):
            progress.tick(rows[position].id, rows[position].behaviour.verdict, rows[position].fails)
    return Comparison(None, {**meta, "finished": now()}, tuple(row for _, row in sorted(rows.items())))


def _meta(options: CompareOptions, path: Path, pins: Sequence[Pin], listing: Listing) -> dict[str, object]:
    pinned = {name: version for pin in pins for name, version in pin.packages.items()}
    old = {"name": path.name, "runtime": None, "python": pinned.pop("python", None), "packages": pinned}
    new = {**listing.describe(), "packages": {name: v for name, v in listing.packages.items() if name in pinned}}
    ignored = tuple(dict.fromkeys(field for pin in pins for field in pin.ignored))
    return comparison_meta(replace(options, ignore=ignored), old, new, source="pins")


def stack_of(settings: Settings, pin: Pin) -> tuple[str, ...]:
    """Empty for our own interpreter. No family stands in for what that lacks, as the user's code may have lost it."""
    return settings.stack or ((pin.family,) if pin.family else ())


def _subjects(session: Session[Settings], listing: Listing, ids: list[str]) -> dict[str, Subject]:
    """For each id its own target, or else that of the nearest later version."""
    found = {name: Subject(listing.stack, each[0], slug(name)) for name, each in listing.found.items() if each}
    later = {name: versions_of(name)[versions_of(name).index(name) + 1 :] for name in ids if name not in found}
    if wanted := [version for versions in later.values() for version in versions]:
        listing = list_targets(session, listing.stack, wanted)
        for name, versions in later.items():
            for target in [target for version in versions for target in listing.found[version]][:1]:
                found[name] = Subject(listing.stack, target, slug(name))
    return dict(zip(found, warmed(session, list(found.values())), strict=True))


def _row(session: Session[Settings], pin: Pin, subject: Subject | None) -> Pairing:
    if subject is None:
        return Pairing(pin.id, pin.id, None, Behaviour(Change.REMOVED, "the stack does not have it"), pin.kwargs)
    target = replace(subject.target, kwargs=pin.kwargs)
    subject = replace(subject, target=target, closes=False, keeps_floats=True, waived_fields=pin.ignored)
    try:
        behaviour = _behaviour(BaseRoller(session, subject), pin)
    except Unjudged as error:
        behaviour = Behaviour(Change.INCONCLUSIVE, str(error), unjudged=True)
    return Pairing(pin.id, pin.id, target.id, replace(behaviour, announced=target.id != pin.id), pin.kwargs)


def _behaviour(roller: BaseRoller[Settings], pin: Pin) -> Behaviour:
    probe = roller.session.run(roller.subject, "probe", 2)
    if (settled := of_probes(None, probe.failure)) is not None:
        return settled
    rolls = (
        partial(roller.roll, f"replay seed={play.seed}", 2 * n, [play]) for n, (play, _) in enumerate(pin.plays, 1)
    )
    sides = [rollout.last for rollout in together(list(rolls))]
    drifts, inexact = [], []
    for side, (_, pinned) in zip(sides, pin.plays, strict=True):
        require_judgeable(side.rollout.failure)
        sketch = sketch_of(side.trajectory, pin.scale, roller.leniency)
        drifts.append(sketch_drift(pinned, sketch, side.trajectory, pin.scale))
        inexact += [side] * (sketch.digest != pinned.digest)
    for side in inexact:
        if found := unsteadiness(roller, side, protocol.SPOT_HASH_SEEDS[-2:], side.play.steps):
            return not_replaying(None, found)
    behaviour = judge(drifts, pin.declared, probe.facts.get("declared", {}), roller.leniency)
    for side, drift in zip(sides, drifts, strict=True):
        if side.raised and (behaviour.declared or drift.calls):  # the pinned actions need not fit any more
            side = draw(roller, side.rollout.hash_seed, Play(drift.seed, side.play.steps))
        if side.rollout.failure is not None:
            step = len(side.trajectory.actions)
            return Behaviour(Change.BROKEN, side.rollout.failure.message, seed=drift.seed, step=step)
    if behaviour.verdict is Change.SAME and inexact:
        return replace(behaviour, verdict=Change.ROUNDING, detail="it differs by less than the pin keeps")
    return behaviour
