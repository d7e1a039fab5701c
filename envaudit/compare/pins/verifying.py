"""Holds a stack against pins."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import versions_of
from envaudit.compare.pins.file import Pin
from envaudit.compare.pins.holding import hold_against
from envaudit.compare.playing import Unjudged, runner_of
from envaudit.compare.results import Behaviour, Change, Comparison, Pairing, comparison_meta
from envaudit.core.text import now, slug
from envaudit.core.threads import in_threads
from envaudit.runs.listing import Listing, list_targets
from envaudit.runs.plan import warmed
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stacks.spec import own_interpreter, parse_stack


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
    runner = runner_of(session, replace(subject, target=target, waived_fields=pin.ignored))
    if pin.form == 1:
        runner = replace(runner, sums_floats=False, spans_versions=False)
    try:
        behaviour = hold_against(runner, pin)
    except Unjudged as error:
        behaviour = Behaviour(Change.INCONCLUSIVE, str(error), unjudged=True)
    return Pairing(pin.id, pin.id, target.id, replace(behaviour, announced=target.id != pin.id), pin.kwargs)
