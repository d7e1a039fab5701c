"""Films the two sides of a scene, and puts them side by side with the first differing step marked."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from envaudit.core.errors import EnvauditError
from envaudit.recorder.library.layout import fit_layout
from envaudit.recorder.library.lettering import GLYPH_WIDTH, Labels, lettered, shortened
from envaudit.recorder.library.tiling import Tiler
from envaudit.recorder.library.video import Video
from envaudit.recorder.results import CLIPS, Clip
from envaudit.recorder.scenes import STEPS_AFTER, STEPS_BEFORE, Scene, Take
from envaudit.runs.folder.claim import Claim
from envaudit.trajectory.difference import Difference, first_difference
from envaudit.trajectory.pictures import Picture, read_pictures
from envaudit.trajectory.play import Film
from envaudit.trajectory.record import FIELDS
from envaudit.trajectory.rollout import Rollout, Side, parting
from envaudit.worker.jobs.rollout import PlayJob

WIDTH, HEIGHT, FPS = 1280, 560, 30
_HEAD, _FOOT, _SCALE, _BORDER = 80, 16, 2, 5
_HELD_FRAMES = 45
_MARK, _GREY = (235, 104, 20), (90, 98, 108)
_TRIES = 4
"""Chance may let two processes agree."""


def make_clip(scene: Scene, held: Claim, run_started: str) -> Clip:
    """The mark is where the filmed rollouts themselves part."""
    name, step = f"{CLIPS}/{scene.name}.mp4", scene.step
    held.require(name)
    for _ in range(_TRIES):
        (left, ours), (right, theirs) = (_film(take, step) for take in scene.takes)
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
        [take.title for take in scene.takes],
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


def _film(take: Take, step: int) -> tuple[Side, list[Picture]]:
    film = Film(len(take.plays) - 1, step - STEPS_BEFORE, step + STEPS_AFTER)
    runner = take.runner.varied(keeps_floats=True)
    reply = runner.run(PlayJob(replace(runner.terms, film=film)), "film", take.hash_seed, take.plays)
    if not (pictures := list(read_pictures(reply.journal))):
        raise EnvauditError(reply.failure.message if reply.failure else "it did not get to that step")
    return Rollout.of(take.hash_seed, take.plays, reply).last, pictures


def _difference(scene: Scene, left: Side, right: Side) -> Difference | None:
    leniency = scene.takes[0].runner.leniency
    first = parting(left, right, leniency)
    if scene.field is None or first is None or first.step >= scene.step:
        return first
    # What came before was judged to be rounding, so the search starts at the verdict's step, in its field.
    others = tuple(name for name in FIELDS if not scene.field.startswith(name))
    later = [
        replace(s.trajectory, outcomes=tuple(o for o in s.trajectory.outcomes if o.step >= scene.step))
        for s in (left, right)
    ]
    return first_difference(later[0], later[1], replace(leniency, ignored=(*leniency.ignored, *others)))


def _compose(scene: Scene, difference: Difference, films: list[list[Picture]], path: Path) -> tuple[Video, int]:
    """Returns the closed video, and its first marked frame."""
    height, width = (max(getattr(each, side) for film in films for each in film) for side in ("height", "width"))
    layout = fit_layout(2, (WIDTH, HEIGHT - _HEAD - _FOOT), width / height, columns=2, stretch=1)
    tiler, labels = Tiler(layout), Labels(layout, [take.title for take in scene.takes])
    by_call = [{(each.step, each.is_reset): each for each in film} for film in films]
    mark, gap = (difference.step, difference.is_reset), difference.gap
    calls = sorted({*by_call[0], *by_call[1], mark})
    shown, batch = [film[0] for film in films], np.zeros((2, height, width, 3), np.uint8)
    video, seed = Video(path, (WIDTH, HEIGHT), FPS), scene.takes[0].plays[-1].seed
    try:
        for number, call in enumerate(calls):
            shown = [known.get(call, last) for known, last in zip(by_call, shown, strict=True)]
            for slot, each in zip(batch, shown, strict=True):
                slot[: each.height, : each.width] = each.frame
            grid = tiler.tile(batch, [(each.height, each.width) for each in shown])
            labels.draw(grid, [f"step {each.step}" for each in shown])
            picture = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
            picture[_HEAD:-_FOOT] = grid
            _write(picture, 0, f"{scene.id} is {scene.verdict}: seed {seed}", (255, 255, 255))
            if call >= mark:
                _write(picture, 1, f"First difference at step {difference.step}, in {gap.field}", _MARK)
                _write(picture, 2, f"{gap.left} on the left, {gap.right} on the right", _MARK)
                for left, top, across, down in map(layout.box, (0, 1)):
                    box = picture[_HEAD + top : _HEAD + top + down, left : left + across]
                    box[:_BORDER] = box[:, :_BORDER] = box[:, -_BORDER:] = _MARK
            picture[-10:-4, : WIDTH * (number + 1) // len(calls)] = _GREY
            picture[-_FOOT + 2 :, WIDTH * calls.index(mark) // len(calls) :][:, :_BORDER] = _MARK
            for _ in range(_HELD_FRAMES if call == mark else 1):
                video.write(picture)
    finally:
        video.close()
    return video, calls.index(mark)


def _write(picture: Any, line: int, text: str, colour: tuple[int, int, int]) -> None:
    letters = lettered(shortened(text, WIDTH // (GLYPH_WIDTH * _SCALE) - 2), _SCALE)[:, : WIDTH - 12]
    top = 5 + line * (len(letters) + 2)
    picture[top : top + len(letters), 12 : 12 + letters.shape[1]][letters > 0] = colour
