"""Side-by-side clips: finds again the two rollouts behind a finding or a changed verdict, and films them."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from envaudit.audit.cases import CannotJudge
from envaudit.audit.checks import phases_finding
from envaudit.audit.one_target import TargetAudit
from envaudit.audit.options import Options
from envaudit.audit.reset_options import plays_with_options
from envaudit.audit.results import Run, load_run, stored_options
from envaudit.audit.rows import Row, Verdict
from envaudit.compare.playing import draw, explored_plays
from envaudit.compare.results import FOUND_PLAY, Behaviour, Change, Comparison, Pairing, load_comparison
from envaudit.compare.runner import in_one_runtime
from envaudit.core import protocol
from envaudit.core.causes import Cause
from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.target import matches
from envaudit.core.text import slug
from envaudit.recorder.library.painting import GLYPH_WIDTH, Labels, render_text, shortened
from envaudit.recorder.library.tiling import Tiler, fit_layout
from envaudit.recorder.library.video import Video, find_programs, require_programs
from envaudit.recorder.results import CLIP_FILES, CLIPS, Clip, add_clip
from envaudit.runs.claim import Claim, claim
from envaudit.runs.folder import REQUEST, RESULTS
from envaudit.runs.plan import Plan, list_targets, prepared_families, require_found
from envaudit.runs.playing import PlayRunner
from envaudit.runs.scrubbing import restored
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import StackSpec, own_interpreter, parse_stack, split_extras
from envaudit.trajectory.difference import Difference, first_difference
from envaudit.trajectory.pictures import Picture, read_pictures
from envaudit.trajectory.play import Film, Play, Rollout, Side, parting
from envaudit.trajectory.record import FIELDS
from envaudit.worker.jobs.play import PlayJob
from envaudit.worker.jobs.probe import ProbeJob
from envaudit.worker.process.other_machine import POSES

STEPS_BEFORE, STEPS_AFTER = 150, 150
_KINDS = (Verdict.DIVERGED, Verdict.LEAKY)
"""The findings that two rollouts show."""
WIDTH, HEIGHT, FPS = 1280, 560, 30
_HEAD, _FOOT, _SCALE, _BORDER = 80, 16, 2, 5
_HELD_FRAMES = 45
_MARK, _GREY = (235, 104, 20), (90, 98, 108)
_TRIES = 4
"""Chance may let two processes agree."""


@dataclass(frozen=True)
class ClipSide:
    """One side. The last play is filmed."""

    title: str
    runner: PlayRunner[Settings]
    hash_seed: int
    plays: tuple[Play, ...]


@dataclass(frozen=True)
class Scene:
    id: str
    kwargs: dict[str, Any]
    stack: str
    verdict: str
    name: str
    sides: tuple[ClipSide, ClipSide]
    step: int
    """Where the sides are expected to part."""
    field: str | None = None
    """In a comparison, which field the verdict rests on. Rounding may show in another before it."""


def make_clips(
    folder: Path, given: dict[str, Any], say: Say, on_clip: Callable[[Clip], None]
) -> tuple[list[Clip], list[str]]:
    """Of the audit or the comparison in the folder. Also returns why each of the others has none."""
    require_programs(find_programs())
    if (folder / RESULTS).is_file():
        run = load_run(folder)
        started, scenes = run.meta["started"], scenes_of_audit(run, given, say)
    else:
        comparison = load_comparison(folder)
        started, scenes = comparison.meta["started"], scenes_of_comparison(comparison, given, say)
    clips, problems = [], []
    with claim(folder, CLIP_FILES) as held, closing(scenes):
        try:
            for scene in scenes:
                if isinstance(scene, str):
                    problems.append(scene)
                    continue
                try:
                    clip = make_clip(scene, held, started)
                except EnvauditError as error:
                    problems.append(f"{scene.id}: {error}")
                    continue
                add_clip(held, clip)
                on_clip(clip)
                clips.append(clip)
        except CannotJudge as error:
            problems.append(str(error))
    return clips, problems


def scenes_of_audit(run: Run, given: dict[str, Any], say: Say) -> Generator[Scene | str, None, None]:
    """A run keeps no plays, so each row is audited again. A string says why a row has no scene."""
    stored = stored_options(run.folder) if (run.folder / REQUEST).is_file() else {}
    rows = [row for row in run.rows if any(finding.kind in _KINDS for finding in row.findings)]
    if not (rows := [row for row in rows if _is_chosen(row, given)]):
        raise UsageError(f"{run.folder} has no such finding that two rollouts show: diverged or leaky")
    stored = restored({name: value for name, value in stored.items() if name not in (*given, "kwargs")})
    phases = tuple(phase for phase in phases_finding(*_KINDS) if phase in run.meta["protocol"]["phases"])
    for row in rows:
        options = Options.from_json({**stored, **given, "targets": [row.id], "suite": "all", "phases": phases})
        about = next(stack for stack in run.meta["stacks"] if stack["name"] == row.stack)
        with Session(options, say, equipped=lambda spec: replace(spec, with_video=True)) as session:
            specs = prepared_families(Path(options.venvs)) if options.venvs else list(map(parse_stack, options.stack))
            spec = specs[0] if "stack" in given else next((spec for spec in specs if spec.name == row.stack), None)
            subject = _subject(session, spec or _spec(about), about, row.id, row.kwargs)
            say(f"Finding the fault of {row.id} again")
            again = TargetAudit(session, subject, run.folder)
            again.audit()
            kind = next(finding.kind for finding in row.findings if finding.kind in _KINDS)
            case = next((case for case in again.cases if case.finding.kind is kind), None)
            if case is None:
                yield f"{row.id}: it is not {kind.value} now"
                continue
            if case.script or case.finding.cause in (*POSES, Cause.FILES):
                yield f"{row.id}: two filmed plays cannot show {case.finding.cause.value}; its reproducer does"
                continue
            runner, step = PlayRunner(session, replace(subject, closes=False)), case.finding.step or 0
            *history, play = case.plays
            play, (first, *others) = _prolonged(runner, play, step), case.hash_seeds
            if kind is Verdict.DIVERGED:
                left = ClipSide("one fresh process", runner, first, (*history, play))
                right = replace(left, title="another", hash_seed=others[0] if others else first)
            else:
                left = ClipSide("a new instance, alone", runner, first, (play.bare,))
                right = ClipSide("after other use", runner, first, (*history, play))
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
    stored.update({name: terms[name] for name in ("reset_options", "seed_with", "actions") if name in terms})
    ids = [name for row in rows for name in (row.old_id, row.new_id)]
    options = in_one_runtime(Settings.from_json({**stored, **given, "targets": ids}), specs)
    with Session(options, say, equipped=lambda spec: replace(spec, with_video=True)) as session:
        for row in rows:
            seed, step = row.behaviour.seed, row.behaviour.step
            if seed is None or step is None:
                yield f"{row.id}: its plays do not differ; {row.behaviour.detail}"
                continue
            old, new = (
                PlayRunner(session, replace(_subject(session, spec, meta[side], str(name), row.kwargs), closes=False))
                for spec, side, name in zip(specs, ("old", "new"), (row.old_id, row.new_id), strict=True)
            )
            plays = (_decisive_play(old, new, row.behaviour, Play(seed, step + STEPS_AFTER)),)
            left = ClipSide(f"OLD {meta['old']['name']}", old, 1, plays)
            right = ClipSide(f"NEW {meta['new']['name']}", new, 1, plays)
            name = f"{slug(row.id)}-{comparison.rows.index(row)}" if row.kwargs else slug(row.id)
            yield Scene(row.id, row.kwargs, "", Change.CHANGED.value, name, (left, right), step, row.behaviour.field)


def _decisive_play(old: PlayRunner[Settings], new: PlayRunner[Settings], behaviour: Behaviour, random: Play) -> Play:
    """A comparison keeps no plays, so they are drawn or sought again."""
    found = []
    if behaviour.play == FOUND_PLAY:
        known = [draw(old, 1, Play(seed, protocol.REPLAY_STEPS)) for seed in protocol.SEEDS]
        found = explored_plays(old, known)
    elif behaviour.play:
        declared = old.session.run(old.subject, ProbeJob(), 1).facts.declared
        found = [draw(old, 1, play).play for play in plays_with_options(old, declared.get("api", ""), (random.seed,))]
    for play in (play.cut(random.steps) for play in found if play.seed == random.seed):
        if old.part(*(side.play("film", 1, [play]).last for side in (old, new))):
            return play
    return draw(old, 1, random).play


def _is_chosen(row: Row | Pairing, given: dict[str, Any]) -> bool:
    wanted: Sequence[str] = given.get("targets", ())
    return not wanted or any(matches(row.id, pattern) for pattern in wanted)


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


def _prolonged(runner: PlayRunner[Settings], play: Play, step: int) -> Play:
    """A finding's play ends where the fault shows. Drawn actions show what comes of it."""
    known = play.actions or ()
    more = draw(runner, 1, Play(play.seed, step + STEPS_AFTER)).play.actions or ()
    actions = (*known, *more[len(known) :])[: step + STEPS_AFTER]
    return replace(play, steps=len(actions), actions=actions, rests=False, closes=False)


def make_clip(scene: Scene, held: Claim, run_started: str) -> Clip:
    """The mark is where the filmed rollouts themselves part."""
    name, step = f"{CLIPS}/{scene.name}.mp4", scene.step
    held.require(name)
    for _ in range(_TRIES):
        (left, ours), (right, theirs) = (_film(side, step) for side in scene.sides)
        difference = _difference(scene, left, right)
        if difference is not None and step - STEPS_BEFORE <= difference.step <= step + STEPS_AFTER:
            break
        step = difference.step if difference else step
    else:
        raise EnvauditError("its two rollouts do not differ there while they are rendered")
    video, marked = _compose(scene, difference, [ours, theirs], held.reserve(name))
    if video.failure is not None:
        raise EnvauditError(video.failure)
    return Clip(
        scene.id,
        scene.stack,
        scene.verdict,
        name,
        [side.title for side in scene.sides],
        left.trajectory.seed,
        difference.step,
        difference.gap.field,
        marked,
        video.frames,
        FPS,
        video.encoder,
        run_started,
        scene.kwargs,
    )


def _film(side: ClipSide, step: int) -> tuple[Side, list[Picture]]:
    film = Film(len(side.plays) - 1, step - STEPS_BEFORE, step + STEPS_AFTER)
    runner = side.runner.varied(keeps_floats=True)
    reply = runner.run(PlayJob(replace(runner.terms, film=film)), "film", side.hash_seed, side.plays)
    if not (pictures := list(read_pictures(reply.journal))):
        raise EnvauditError(reply.failure.message if reply.failure else "it did not get to that step")
    return Rollout.of(side.hash_seed, side.plays, reply).last, pictures


def _difference(scene: Scene, left: Side, right: Side) -> Difference | None:
    leniency = scene.sides[0].runner.leniency
    first = parting(left, right, leniency)
    if scene.field is None or first is None or first.step >= scene.step:
        return first
    # What came before was judged to be rounding, so the search starts at the verdict's step, in its field.
    others = tuple(name for name in FIELDS if not scene.field.startswith(name))
    later = [
        replace(whole, outcomes=tuple(outcome for outcome in whole.outcomes if outcome.step >= scene.step))
        for whole in (left.trajectory, right.trajectory)
    ]
    return first_difference(later[0], later[1], replace(leniency, ignored=(*leniency.ignored, *others)))


def _compose(scene: Scene, difference: Difference, films: list[list[Picture]], path: Path) -> tuple[Video, int]:
    """Returns the closed video, and its first marked frame."""
    height = max(picture.height for film in films for picture in film)
    width = max(picture.width for film in films for picture in film)
    layout = fit_layout(2, (WIDTH, HEIGHT - _HEAD - _FOOT), width / height, columns=2, stretch=1)
    tiler, labels = Tiler(layout), Labels(layout, [side.title for side in scene.sides])
    by_call = [{(picture.step, picture.is_reset): picture for picture in film} for film in films]
    mark, gap = (difference.step, difference.is_reset), difference.gap
    calls = sorted({*by_call[0], *by_call[1], mark})
    shown, batch = [film[0] for film in films], np.zeros((2, height, width, 3), np.uint8)
    video, seed = Video(path, (WIDTH, HEIGHT), FPS), scene.sides[0].plays[-1].seed
    try:
        for number, call in enumerate(calls):
            shown = [known.get(call, last) for known, last in zip(by_call, shown, strict=True)]
            for slot, picture in zip(batch, shown, strict=True):
                slot[: picture.height, : picture.width] = picture.frame
            grid = tiler.tile(batch, [(picture.height, picture.width) for picture in shown])
            labels.draw(grid, [f"step {picture.step}" for picture in shown])
            canvas = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
            canvas[_HEAD:-_FOOT] = grid
            _write(canvas, 0, f"{scene.id} is {scene.verdict}: seed {seed}", (255, 255, 255))
            if call >= mark:
                _write(canvas, 1, f"First difference at step {difference.step}, in {gap.field}", _MARK)
                _write(canvas, 2, f"{gap.left} on the left, {gap.right} on the right", _MARK)
                for left, top, across, down in map(layout.box, (0, 1)):
                    box = canvas[_HEAD + top : _HEAD + top + down, left : left + across]
                    box[:_BORDER] = box[:, :_BORDER] = box[:, -_BORDER:] = _MARK
            canvas[-10:-4, : WIDTH * (number + 1) // len(calls)] = _GREY
            canvas[-_FOOT + 2 :, WIDTH * calls.index(mark) // len(calls) :][:, :_BORDER] = _MARK
            for _ in range(_HELD_FRAMES if call == mark else 1):
                video.write(canvas)
    finally:
        video.close()
    return video, calls.index(mark)


def _write(canvas: Any, line: int, text: str, colour: tuple[int, int, int]) -> None:
    letters = render_text(shortened(text, WIDTH // (GLYPH_WIDTH * _SCALE) - 2), _SCALE)[:, : WIDTH - 12]
    top = 5 + line * (len(letters) + 2)
    canvas[top : top + len(letters), 12 : 12 + letters.shape[1]][letters > 0] = colour
