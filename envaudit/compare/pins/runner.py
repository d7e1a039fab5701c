"""Carries out `pin` and `verify`: adds to a pin file, checks against it, and changes a pin only when asked."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envaudit.compare.pins.file import MAX_STEPS, Pin, load_pins, save_pins
from envaudit.compare.pins.making import DEFAULT_STEPS, Refusal, make_pins
from envaudit.compare.pins.verifying import stack_of, verify_pins
from envaudit.compare.results import Change, Comparison, Pairing
from envaudit.core.errors import StackError, StoreError, UsageError
from envaudit.core.files import editing
from envaudit.core.secrets import concealed, revealed
from envaudit.core.target import matches
from envaudit.core.text import suggestion
from envaudit.runs.plan import make_plan
from envaudit.runs.progress import Progress
from envaudit.runs.scrubbing import holds_only_secrets
from envaudit.runs.session import Session
from envaudit.runs.settings import Settings

_Key = tuple[str, str]


@dataclass(frozen=True)
class _Terms:
    """What a pin is made with. One that is made again keeps those that the user does not give anew."""

    family: tuple[str, ...]
    imports: tuple[str, ...]
    policy: str | None
    ignored: tuple[str, ...]
    steps: int
    reset_options: str
    """As JSON."""
    seed_with: str | None
    actions: tuple[str, ...]

    @classmethod
    def of(cls, settings: Settings, steps: int | None, old: Pin | None) -> "_Terms":
        earlier = old or Settings()
        return cls(
            stack_of(Settings(), old) if old else (),
            settings.imports or earlier.imports,
            settings.policy or earlier.policy,
            settings.leniency.ignored or (old.ignored if old else ()),
            steps or (old.steps if old else DEFAULT_STEPS),
            json.dumps(settings.reset_options or earlier.reset_options),
            settings.seed_with or earlier.seed_with,
            settings.actions or earlier.actions,
        )


@dataclass(frozen=True)
class Pinning:
    written: Sequence[Pin] = ()
    dropped: Sequence[Pin] = ()
    refusals: Sequence[Refusal] = ()
    checked: Comparison | None = None
    """What was pinned before, against the stack."""

    @property
    def news(self) -> list[Pairing]:
        """What has changed or could not be judged, and is still pinned as it was."""
        settled = {pin.id for pin in (*self.written, *self.dropped)}
        return [row for row in self.checked.news if row.id not in settled] if self.checked else []

    @property
    def fails(self) -> bool:
        return any(row.fails for row in self.news) or any(refusal.is_fault for refusal in self.refusals)

    @property
    def obstacles(self) -> list[str]:
        reasons = [refusal.reason for refusal in self.refusals if not refusal.is_fault]
        return [*reasons, *self.checked.obstacles] if self.checked else reasons


def pin_targets(settings: Settings, path: Path, steps: int | None, accept: bool, progress: Progress) -> Pinning:
    """A pin that still holds is left as it is, so that rounding on another machine does not rewrite the file."""
    _require_one_stack(settings)
    if steps is not None and not 1 <= steps <= MAX_STEPS:
        raise UsageError(f"--steps must be from 1 to {MAX_STEPS:,}")
    earlier = {old.key: old for old in _load(path)}
    if not (settings.targets or settings.stack or settings.imports):
        if not earlier:
            raise UsageError("name the targets to pin, as in `envaudit pin my_pkg:make_env`")
        return verify_file(settings, path, accept, progress)
    with Session(settings, progress.say) as session:
        plan = make_plan(session)
    if plan.problems:
        raise StackError("\n".join(plan.problems))
    wanted = [(subject.target.id, json.dumps(subject.target.kwargs, sort_keys=True)) for subject in plan.subjects]
    known = [earlier[key] for key in wanted if key in earlier]
    checked = verify_pins(settings, path, known, progress) if known else None
    due = {key: _Terms.of(settings, steps, None) for key in wanted if key not in earlier}
    for old, row in zip(known, checked.rows if checked else (), strict=True):
        terms = _Terms.of(settings, steps, old)
        holds = row.behaviour.verdict in (Change.SAME, Change.ROUNDING)
        if (holds and terms != _Terms.of(Settings(), None, old)) or (accept and not holds):
            due[old.key] = terms
    fresh, refusals = _make(settings, due, progress)
    if fresh:
        _store(path, list(earlier.values()), fresh, [])
    return Pinning(list(fresh.values()), (), refusals, checked)


def verify_file(settings: Settings, path: Path, accept: bool, progress: Progress) -> Pinning:
    _require_one_stack(settings)
    if not path.exists():
        raise UsageError(f"there is no pin file {path}; `envaudit pin TARGET` makes one")
    pins = _load(path)
    chosen = _chosen(pins, settings, path)
    revealed([old.kwargs for old in chosen])  # says at once if a secret is missing
    checked = verify_pins(settings, path, chosen, progress)
    due, successors = {}, {}
    for old, row in zip(chosen, checked.rows if accept else (), strict=False):
        if row.new_id and (row.behaviour.announced or row.behaviour.verdict is Change.CHANGED):
            successors[old.key] = (row.new_id, old.key[1])
            due[successors[old.key]] = _Terms.of(Settings(), None, old)
    fresh, refusals = _make(settings, due, progress)
    # A wrong stack makes every target look removed, so such a pin goes only when it is named.
    removed = [old for old, row in zip(chosen, checked.rows, strict=True) if row.behaviour.verdict is Change.REMOVED]
    dropped = [old for old in removed if accept and old.id in settings.targets]
    dropped += [old for old in chosen if successors.get(old.key) in fresh and old.key not in fresh]
    if fresh or dropped:
        _store(path, pins, fresh, dropped)
    return Pinning(list(fresh.values()), dropped, refusals, checked)


def _load(path: Path) -> list[Pin]:
    """An earlier release stored secrets as they are."""
    return [replace(old, kwargs=concealed(old.kwargs)) for old in load_pins(path)] if path.exists() else []


def _store(path: Path, read: Sequence[Pin], fresh: dict[_Key, Pin], dropped: Sequence[Pin]) -> None:
    """`read` is what the file held when this command began. What another has pinned since then stays."""
    before, gone = {old.key: old for old in read}, {old.key for old in dropped}
    with editing(path) as file:
        pins = {old.key: old for old in _load(file)}
        for key in (*fresh, *gone):
            if pins.get(key) != before.get(key):
                raise StoreError(f"the pin of {key[0]} in {path} changed while this command ran; run it again")
        save_pins(file, [kept for key, kept in {**pins, **fresh}.items() if key not in gone])


def _require_one_stack(settings: Settings) -> None:
    if len(settings.stack) > 1:
        raise UsageError("a pin file belongs to one stack; give one --stack")


def _chosen(pins: list[Pin], settings: Settings, path: Path) -> list[Pin]:
    meant = [kwargs for kwargs in settings.kwargs if not holds_only_secrets(kwargs)]
    candidates = [pin for pin in pins if not meant or pin.kwargs in settings.kwargs]
    patterns = settings.targets or ("*",)
    for pattern in patterns:
        if not any(matches(pin.id, pattern) for pin in candidates):
            hint = suggestion(pattern, {pin.id for pin in pins} - {pattern}) or " `envaudit pin` adds it."
            raise UsageError(f"{path} has no pin for {pattern if settings.targets else 'any target'}.{hint}")
    return [pin for pin in candidates if any(matches(pin.id, pattern) for pattern in patterns)]


def _make(settings: Settings, due: dict[_Key, _Terms], progress: Progress) -> tuple[dict[_Key, Pin], list[Refusal]]:
    groups: dict[tuple[str, _Terms], list[str]] = defaultdict(list)
    for (name, kwargs), terms in due.items():
        groups[kwargs, terms].append(name)
    made = []
    for (kwargs, terms), names in groups.items():
        asked = replace(settings, targets=tuple(names), suite="all", limit=0, kwargs=(json.loads(kwargs),))
        asked = replace(asked, imports=terms.imports, policy=terms.policy, ignore=terms.ignored)
        asked = replace(asked, reset_options=tuple(json.loads(terms.reset_options)))
        asked = replace(asked, seed_with=terms.seed_with, actions=terms.actions)
        made += make_pins(replace(asked, stack=settings.stack or terms.family), terms.steps, progress)
    refusals = [refusal for refusal in made if isinstance(refusal, Refusal)]
    return {pin.key: pin for pin in made if isinstance(pin, Pin)}, refusals
