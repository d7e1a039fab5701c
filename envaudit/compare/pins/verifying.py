"""Holds a stack against pins, each of which is the reference of one target."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from envaudit.audit.cases import require_judgeable
from envaudit.compare.judging import with_coverage
from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import versions_of
from envaudit.compare.pins.file import Pin, PinnedPlay
from envaudit.compare.pins.making import brief_profile, profile_seeds
from envaudit.compare.pins.sketch import Sketch, sketch_drift, sketch_of, sketch_table
from envaudit.compare.playing import draw, following, nudged, runner_of
from envaudit.compare.reference import Reference, compare_with, failed
from envaudit.compare.results import Behaviour, Change, Comparison, Pairing, comparison_meta
from envaudit.compare.rounding.controls import small_change
from envaudit.compare.rounding.leaning import Profile
from envaudit.compare.rounding.plays import ComparedPlay, ProfiledPlay
from envaudit.compare.rounding.tables import Table
from envaudit.core import protocol
from envaudit.core.text import now, slug
from envaudit.core.threads import in_threads, together
from envaudit.runs.plan import Listing, list_targets, warmed
from envaudit.runs.playing import PlayRunner
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stacks.spec import own_interpreter, parse_stack
from envaudit.trajectory.difference import keys_of
from envaudit.trajectory.play import Side
from envaudit.trajectory.record import FIELDS, Trajectory
from envaudit.trajectory.steadiness import WHOLE


def verify_pins(settings: Settings, path: Path, pins: Sequence[Pin], progress: Progress) -> Comparison:
    ids = list(dict.fromkeys(pin.id for pin in pins))
    imports = tuple(dict.fromkeys((*settings.imports, *(name for pin in pins for name in pin.imports))))
    # What is compared, and how, was settled when the pins were made.
    fixed = {"targets": ids, "imports": imports, "suite": "all", "phases": ["replay"], "policy": None, "ignore": []}
    options = CompareOptions.from_json({**vars(settings), **fixed, "tolerance": 0.0, "reset_options": []})
    with Session(options, progress.say) as session:
        found, listings = {}, []
        for stack in dict.fromkeys(stack_of(settings, pin) for pin in pins):
            names = list(dict.fromkeys(pin.id for pin in pins if stack_of(settings, pin) == stack))
            if stack and not settings.stack:
                progress.say(f"Using {stack[0]}, the stack that was pinned; --stack names another")
            spec = parse_stack(stack[0]) if stack else own_interpreter()
            listings.append(list_targets(session, session.open(spec), names))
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
    packages = {name: version for name, version in listing.packages.items() if name in pinned}
    new = {**listing.describe(), "packages": packages}
    ignored = tuple(dict.fromkeys(field for pin in pins for field in pin.ignored))
    return comparison_meta(replace(options, ignore=ignored), old, new, source="pins")


def stack_of(settings: Settings, pin: Pin) -> tuple[str, ...]:
    """Empty for our own interpreter. No family stands in for what that lacks, as the user's code may have lost it."""
    own = pin.stack or pin.family
    return settings.stack or ((own,) if own else ())


def _subjects(session: Session[Settings], listing: Listing, ids: list[str]) -> dict[str, Subject]:
    """For each id its own target, or else that of the nearest later version."""
    found = {name: Subject(listing.stack, targets[0], slug(name)) for name, targets in listing.found.items() if targets}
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
    target = replace(subject.target, kwargs=pin.kwargs, seed_with=pin.seed_with or "", actions=pin.actions)
    runner = runner_of(session, replace(subject, target=target, waived_fields=pin.ignored))
    if pin.form == 1:
        runner = replace(runner, sums_floats=False, spans_versions=False)
    behaviour = compare_with(_PinReference(runner, pin))
    return Pairing(pin.id, pin.id, target.id, replace(behaviour, announced=target.id != pin.id), pin.kwargs)


class _PinReference(Reference):
    probe_hash_seed = 2

    def __init__(self, runner: PlayRunner[Settings], pin: Pin) -> None:
        super().__init__(runner, pin.declared)
        self.scale = pin.scale
        self._pin = pin
        self._roots = set(FIELDS)
        """Those of the five fields that are compared."""
        self._failed_profiles: list[Side] = []

    def replay(self) -> None:
        def played(pinned: PinnedPlay, hash_seed: int) -> Side:
            side = self.runner.play(f"replay seed={pinned.seed}", hash_seed, [pinned.play]).last
            require_judgeable(side.rollout.failure)
            return side

        stored = self._pin.plays
        hash_seeds = itertools.cycle(second for _, second in protocol.HASH_SEED_PAIRS.values())
        self._sides = together([partial(played, pinned, next(hash_seeds)) for pinned in stored])
        sketches = [self._sketch(side.trajectory) for side in self._sides]
        plays = list(zip(stored, self._sides, sketches, strict=True))
        self._inexact = [side for pinned, side, sketch in plays if sketch.digest != pinned.digest]
        if (remainder := self.leave_out_unsteady(self._inexact, is_known_to_replay=True)) is not None:
            # A sketch holds each of the five fields as a whole, so one that does not replay in part is left out whole.
            self._roots -= {keys_of(field)[0] for field in remainder.left_out}
        self.plays = [self._compared(*play) for play in plays]
        self.drifts = [play.drift for play in self.plays]

    def with_small_values(self, behaviour: Behaviour) -> Behaviour:
        if behaviour.verdict is Change.SAME and self._inexact:
            behaviour = replace(behaviour, verdict=Change.ROUNDING, detail="it differs by less than the pin keeps")
        if not (behaviour.verdict is Change.ROUNDING and any(self._pin.levels)) or self.unsteadiness.remainder != WHOLE:
            return behaviour
        if any(side.rollout.failure and not side.raised for side in self._sides):
            return behaviour  # it hung or died, and each control would do so again
        news = [self.table(side.trajectory) for side in self._sides]
        controls = [partial(self.control, side.play) for side in self._sides]
        return small_change(behaviour, self._pin.levels, news, controls) or behaviour

    def with_failures(self, behaviour: Behaviour) -> Behaviour:
        parted = {drift.seed for drift in self.drifts if drift.calls or behaviour.declared}
        for side in (*self._sides, *self._failed_profiles):
            require_judgeable(side.rollout.failure)
            seed = side.trajectory.seed
            if side.raised and (seed in parted or seed in self._pin.profiles):  # the pinned actions need not fit now
                side = draw(self.runner, side.rollout.hash_seed, replace(side.play.bare, actions=None))
            if side.rollout.failure is not None:
                return failed(Behaviour(Change.BROKEN), side)
        if not self._failed_profiles or behaviour.verdict is Change.CHANGED:
            return behaviour
        # A profile does not show whether the play had parted by then, so other actions cannot clear it.
        words = "it fails with actions that it played when it was pinned, though not with new ones: "
        return failed(replace(behaviour, unjudged=True), self._failed_profiles[0], Change.INCONCLUSIVE, words)

    def followed(self, share: float) -> list[ComparedPlay]:
        def follow(pinned: PinnedPlay, side: Side, states: tuple[bytes, ...]) -> ComparedPlay:
            again = following(self.runner, side, states, share, self.scale)
            return self._compared(pinned, again, self._sketch(again.trajectory))

        plays = zip(self._pin.plays, self._sides, self._pin.states, strict=False)
        return together([partial(follow, *play) for play in plays])

    def profiled(self) -> tuple[list[ProfiledPlay], int] | None:
        if not self._pin.profiles:
            return None
        first = self._pin.plays[0].play
        olds = self._pin.profiles

        def control(seed: int, nudge: int) -> Profile:
            trajectory = nudged(self.runner, replace(first, seed=seed), nudge, self.scale)
            return brief_profile(self.runner, trajectory, first.steps, self.scale)

        news, self._failed_profiles = profile_seeds(self.runner, first, self.scale, list(olds))
        return [ProfiledPlay(seed, olds[seed], new, partial(control, seed)) for seed, new in news.items()], first.steps

    def described(self, behaviour: Behaviour) -> Behaviour:
        if behaviour.verdict is Change.CHANGED:
            return behaviour
        return with_coverage(behaviour, [side.trajectory for side in self._sides], self.scale)

    def _sketch(self, trajectory: Trajectory) -> Sketch:
        return sketch_of(trajectory, self.scale, self.runner.leniency)

    def _compared(self, pinned: PinnedPlay, side: Side, sketch: Sketch) -> ComparedPlay:
        table = partial(sketch_table, scale=self.scale, roots=self._roots)

        def control(nudge: int) -> Table:
            trajectory = nudged(self.runner, pinned.play, nudge, self.scale)
            return table(self._sketch(trajectory)) if trajectory.outcomes else {}

        drift = sketch_drift(pinned.sketch, sketch, side.trajectory, self.scale, self._roots)
        return ComparedPlay(drift, lambda: (table(pinned.sketch), table(sketch)), control)
