"""Keeps a pin file: adds to it, checks against it, and changes a pin only when asked."""

import fnmatch
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envaudit.compare.pins.file import Pin, load_pins, save_pins
from envaudit.compare.pins.making import DEFAULT_STEPS, Refusal, make_pins
from envaudit.compare.pins.verifying import verify_pins
from envaudit.core.errors import UsageError
from envaudit.core.text import suggestion
from envaudit.running.progress import Progress
from envaudit.running.settings import Settings
from envaudit.store.comparison import Change, Comparison


@dataclass(frozen=True)
class Pinning:
    written: Sequence[Pin] = ()
    dropped: Sequence[Pin] = ()
    refusals: Sequence[Refusal] = ()
    checked: Comparison | None = None
    """What was pinned before, against the stack."""


def pin(settings: Settings, path: Path, steps: int | None, accept: bool, progress: Progress) -> Pinning:
    """A pin that still holds is left as it is, so that rounding on another machine does not rewrite the file."""
    _require_one_stack(settings)
    earlier = {each.key: each for each in load_pins(path)} if path.exists() else {}
    if not (settings.targets or settings.stack or settings.imports):
        if not earlier:
            raise UsageError("name the targets to pin, as in `envaudit pin my_pkg:make_env`")
        return verify(settings, path, accept, progress)
    made = make_pins(settings, DEFAULT_STEPS if steps is None else steps, progress)
    fresh = {each.key: each for each in made if isinstance(each, Pin)}
    known = [earlier[key] for key in fresh if key in earlier]
    checked = verify_pins(settings, path, known, progress) if known else None
    for old, row in zip(known, checked.rows if checked else (), strict=True):
        new, holds = fresh[old.key], row.behaviour.verdict in (Change.SAME, Change.ROUNDING)
        has_new_terms = (
            new.policy not in (None, old.policy)
            or new.ignored not in ((), old.ignored)
            or steps not in (None, old.steps)
        )
        if not (has_new_terms if holds else accept):
            del fresh[old.key]
    if fresh:
        save_pins(path, {**earlier, **fresh}.values())
    return Pinning(list(fresh.values()), (), [each for each in made if isinstance(each, Refusal)], checked)


def verify(settings: Settings, path: Path, accept: bool, progress: Progress) -> Pinning:
    _require_one_stack(settings)
    if not path.exists():
        raise UsageError(f"there is no pin file {path}; `envaudit pin TARGET` makes one")
    pins = load_pins(path)
    chosen = _chosen(pins, settings, path)
    checked = verify_pins(settings, path, chosen, progress)
    outdated = [
        (old, row.new_id)
        for old, row in zip(chosen, checked.rows, strict=True)
        if accept and (row.behaviour.announced or row.behaviour.verdict in (Change.CHANGED, Change.REMOVED))
    ]
    if not outdated:
        return Pinning(checked=checked)
    made = _made_again(settings, outdated, progress)
    fresh = {each.key: each for each in made if isinstance(each, Pin)}
    dropped = [old for old, name in outdated if name is None or (name != old.id and (name, old.key[1]) in fresh)]
    save_pins(path, {**{each.key: each for each in pins if each not in dropped}, **fresh}.values())
    return Pinning(list(fresh.values()), dropped, [each for each in made if isinstance(each, Refusal)], checked)


def _require_one_stack(settings: Settings) -> None:
    if len(settings.stack) > 1:
        raise UsageError("a pin file belongs to one stack; give one --stack")


def _chosen(pins: list[Pin], settings: Settings, path: Path) -> list[Pin]:
    def names(target: str, each: Pin) -> bool:
        is_meant = not settings.kwargs or each.kwargs in settings.kwargs
        return is_meant and (each.id == target or fnmatch.fnmatchcase(each.id, target))

    for target in settings.targets or ["*"]:
        if not any(names(target, each) for each in pins):
            hint = suggestion(target, {each.id for each in pins} - {target}) or " `envaudit pin` adds it."
            raise UsageError(f"{path} has no pin for {target if settings.targets else 'any target'}.{hint}")
    return [each for each in pins if any(names(target, each) for target in settings.targets or ["*"])]


def _made_again(settings: Settings, outdated: list[tuple[Pin, str | None]], progress: Progress) -> list[Pin | Refusal]:
    """Each on the terms that it was first made on."""
    groups: dict[tuple[str, tuple[str, ...], str | None, tuple[str, ...], int], list[str]] = defaultdict(list)
    for old, name in outdated:
        groups[old.key[1], old.imports, old.policy, old.ignored, old.steps] += [name] if name else []
    made = []
    for (kwargs, imports, policy, ignored, steps), names in groups.items():
        terms = replace(
            settings,
            targets=tuple(names),
            suite="all",
            limit=0,
            kwargs=(json.loads(kwargs),),
            policy=policy,
            ignore=ignored,
        )
        made += make_pins(replace(terms, imports=imports or settings.imports), steps, progress) if names else []
    return made
