"""Finds again the two rollouts behind a finding or a changed verdict."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from envaudit.audit.behaviour import Behaviour
from envaudit.audit.options import Options
from envaudit.audit.results import Run
from envaudit.audit.resuming import stored_options
from envaudit.audit.rows import Row, Verdict
from envaudit.compare.playing import draw
from envaudit.compare.results import Change, Comparison, Pairing
from envaudit.compare.runner import in_one_runtime
from envaudit.core.errors import UsageError
from envaudit.core.text import slug
from envaudit.runs.folder.kinds import REQUEST
from envaudit.runs.listing import list_targets
from envaudit.runs.plan import Plan, require_found
from envaudit.runs.playing import PlayRunner
from envaudit.runs.scrubbing import restored
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import StackSpec, own_interpreter, parse_stack, prepared_families, split_extras
from envaudit.trajectory.play import Play

STEPS_BEFORE, STEPS_AFTER = 150, 150
_KINDS = (Verdict.DIVERGED, Verdict.LEAKY)
"""The findings that two rollouts show."""

SideRunner = PlayRunner[Settings]


@dataclass(frozen=True)
class Take:
    """One side. The last play is filmed."""

    title: str
    runner: SideRunner
    hash_seed: int
    plays: tuple[Play, ...]


@dataclass(frozen=True)
class Scene:
    id: str
    kwargs: dict[str, Any]
    stack: str
    verdict: str
    name: str
    takes: tuple[Take, Take]
    step: int
    """Where the sides are expected to part."""
    field: str | None = None
    """In a comparison, which field the verdict rests on. Rounding may show in another before it."""


def scenes_of_audit(run: Run, given: dict[str, Any], say: Say) -> Generator[Scene | str, None, None]:
    """A run keeps no plays, so each row is audited again. A string says why a row has no scene."""
    stored = stored_options(run.folder) if (run.folder / REQUEST).is_file() else {}
    rows = [row for row in run.rows if _is_chosen(row, given) and any(f.kind in _KINDS for f in row.findings)]
    if not rows:
        raise UsageError(f"{run.folder} has no such finding that two rollouts show: diverged or leaky")
    stored = restored({name: value for name, value in stored.items() if name not in (*given, "kwargs")})
    phases = tuple(phase for phase in ("replay", "reuse", "siblings") if phase in run.meta["protocol"]["phases"])
    for row in rows:
        options = Options.from_json({**stored, **given, "targets": [row.id], "suite": "all", "phases": phases})
        about = next(each for each in run.meta["stacks"] if each["name"] == row.stack)
        with closing(Session(options, say, equipped=_equipped)) as session:
            specs = prepared_families(Path(options.venvs)) if options.venvs else list(map(parse_stack, options.stack))
            spec = specs[0] if "stack" in given else next((s for s in specs if s.name == row.stack), None)
            subject = _subject(session, spec or _spec(about), about, row.id, row.kwargs)
            say(f"Finding the fault of {row.id} again")
            behaviour = Behaviour(session, subject, run.folder)
            behaviour.audit()
            kind = next(finding.kind for finding in row.findings if finding.kind in _KINDS)
            case = next((case for case in behaviour.cases if case.finding.kind is kind), None)
            if case is None:
                yield f"{row.id}: it is not {kind.value} now"
                continue
            runner, step = PlayRunner(session, replace(subject, closes=False)), case.finding.step or 0
            *history, play = case.plays
            play, (first, *others) = _prolonged(runner, play, step), case.hash_seeds
            if kind is Verdict.DIVERGED:
                left = Take("one fresh process", runner, first, (*history, play))
                right = replace(left, title="another", hash_seed=others[0] if others else first)
            else:
                left = Take("a new instance, alone", runner, first, (play.bare,))
                right = Take("after other use", runner, first, (*history, play))
            yield Scene(row.id, row.kwargs, row.stack, kind.value, row.slug, (left, right), step)


def scenes_of_comparison(comparison: Comparison, given: dict[str, Any], say: Say) -> Generator[Scene | str, None, None]:
    meta, terms = comparison.meta, comparison.meta["protocol"]
    rows = [row for row in comparison.rows if _is_chosen(row, given) and row.behaviour.verdict is Change.CHANGED]
    if not rows:
        raise UsageError(f"{comparison.folder} has no such environment that is `changed`")
    if len(named := given.get("stack", ())) not in (0, 2) or (meta["source"] != "stacks" and not named):
        raise UsageError("name the two sides of this comparison: --stack OLD --stack NEW")
    specs = list(map(parse_stack, named)) or [_spec(meta[side]) for side in ("old", "new")]
    stored = {name: terms[name] for name in ("policy", "imports", "path", "tolerance")} | {"ignore": terms["ignored"]}
    ids = [name for row in rows for name in (row.old_id, row.new_id)]
    options = in_one_runtime(Settings.from_json({**stored, **given, "targets": ids}), specs)
    with closing(Session(options, say, equipped=_equipped)) as session:
        for row in rows:
            seed, step = row.behaviour.seed, row.behaviour.step
            if seed is None or step is None:
                yield f"{row.id}: its plays do not differ; {row.behaviour.detail}"
                continue
            old, new = (
                PlayRunner(session, replace(_subject(session, spec, meta[side], str(name), row.kwargs), closes=False))
                for spec, side, name in zip(specs, ("old", "new"), (row.old_id, row.new_id), strict=True)
            )
            plays = (draw(old, 1, Play(seed, step + STEPS_AFTER)).play,)
            takes = Take(f"OLD {meta['old']['name']}", old, 1, plays), Take(f"NEW {meta['new']['name']}", new, 1, plays)
            name = f"{slug(row.id)}-{comparison.rows.index(row)}" if row.kwargs else slug(row.id)
            yield Scene(row.id, row.kwargs, "", Change.CHANGED.value, name, takes, step, row.behaviour.field)


def _is_chosen(row: Row | Pairing, given: dict[str, Any]) -> bool:
    wanted: Sequence[str] = given.get("targets", ())
    return not wanted or any(row.id == each or fnmatchcase(row.id, each) for each in wanted)


def _equipped(spec: StackSpec) -> StackSpec:
    return replace(spec, with_video=True)


def _spec(about: dict[str, Any]) -> StackSpec:
    if about["name"] == own_interpreter().name:
        return own_interpreter()
    extras = split_extras(about["name"])[1]
    return parse_stack(f"git:{about['commit']}{extras}" if "commit" in about else about["name"])


def _subject(
    session: Session[Settings], spec: StackSpec, about: dict[str, Any], name: str, kwargs: dict[str, Any]
) -> Subject:
    listing = list_targets(session, session.open(spec), [name])
    require_found(Plan([listing]), [name])
    if moved := [f"{key} {now}" for key, now in listing.packages.items() if about["packages"].get(key, now) != now]:
        session.say(f"Since that run, {spec.name} has moved to {', '.join(moved[:5])}")
    return Subject(listing.stack, replace(listing.found[name][0], kwargs=kwargs), slug(name), ("numpy",))


def _prolonged(runner: SideRunner, play: Play, step: int) -> Play:
    """A finding's play ends where the fault shows. Drawn actions show what comes of it."""
    known = play.actions or ()
    more = draw(runner, 1, Play(play.seed, step + STEPS_AFTER)).play.actions or ()
    actions = (*known, *more[len(known) :])[: step + STEPS_AFTER]
    return replace(play, steps=len(actions), actions=actions, rests=False, closes=False)
