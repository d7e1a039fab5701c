"""The rendering phase: neither a render mode nor `render()` changes what follows, and the frames are sound."""

import re
from dataclasses import dataclass, replace
from string import Template

from envaudit.audit.cases import Script
from envaudit.audit.checks.base import Check, Context
from envaudit.audit.diagnosis.effects import Effect, effect_of
from envaudit.audit.in_stack.rendering import STEPS, Frames, RenderObserver
from envaudit.audit.rows import Coverage, Verdict
from envaudit.core import protocol
from envaudit.core.causes import Cause
from envaudit.core.frames import unpack
from envaudit.core.jobs import Ending, Failure
from envaudit.core.text import counted
from envaudit.runs.plan import cold
from envaudit.trajectory.pictures import PICTURES
from envaudit.trajectory.play import Play, Side
from envaudit.worker.apis import api_named
from envaudit.worker.embedding import source_of_code
from envaudit.worker.making import render_without_display

_WINDOW, _TEXT = "human", "ansi"
_OF_GRAPHICS = re.compile(
    r"OpenGL|GLFW|glfw|\bEGL|[/ ]egl\b|OSMesa|osmesa|GLX|gladLoadGL|libGL|DISPLAY|NoSuchDisplay|X11|xcb|pyglet/|Vulkan"
    r"|video device"
)
"""A failure that speaks of these is the machine's."""
_REFUSED = "its factory takes no render_mode"
_FEW_STEPS, _LEAST_FRAMES = 1, 5
_RENDERED = Template("""
def rendered(frames):
    render_without_display()
    env = make($mode)
    for call, result in enumerate(play_again(env)):
        yield result
        if $is_due:
            frames.append(env.render())
""")
_EFFECT = """
if __name__ == "__main__":
    with_rendering = record(rendered([]))
    compare(record(play_again(make())), with_rendering)
    print("Both plays agree.")
"""
_FRAMES = """
def digests():
    frames, found = [], []
    for _ in itertools.chain(rendered(frames), [None]):
        found += [hashlib.sha256(pickle.dumps(frame)).hexdigest() for frame in frames[len(found) :]]
    return frames, found
"""
_ENDS = {
    "render-fails": """
if __name__ == "__main__":
    child = [sys.executable, "-X", "faulthandler", __file__, "--child"]
    if sys.argv[1:] == child[-1:]:
        list(rendered([]))
    elif subprocess.run(child).returncode:
        fail("it cannot render")
""",
    "aliased-frame": _FRAMES
    + """

if __name__ == "__main__":
    for number, (frame, digest) in enumerate(zip(*digests())):
        if hashlib.sha256(pickle.dumps(frame)).hexdigest() != digest:
            fail(f"frame {number} changed after it was returned")
""",
    "frames-constant": _FRAMES
    + """

if __name__ == "__main__" and len(set(digests()[1])) == 1:
    fail("all frames are the same")
""",
    "frames-differ": _FRAMES
    + """

if __name__ == "__main__" and sys.argv[1:2] == ["--child"]:
    pathlib.Path(sys.argv.pop()).write_text(" ".join(digests()[1]))
elif __name__ == "__main__":
    found = set()
    for number in range(1, 9):
        with tempfile.NamedTemporaryFile() as file:
            variables = {**os.environ, "PYTHONHASHSEED": str(number)}
            subprocess.run([sys.executable, __file__, "--child", file.name], env=variables, check=True)
            found.add(pathlib.Path(file.name).read_text())
        if len(found) > 1:
            fail("two processes render other frames")
""",
}


@dataclass(frozen=True)
class Rendered:
    frames: dict[str, int]
    """By the render mode."""


class Rendering(Check):
    def run(self, context: Context) -> None:
        if not api_named(context.description.api).can_render:
            context.evidence.skip("rendering", "envaudit does not render this API")
            return
        declared, given = context.probed.render_modes, context.runner.subject.target.kwargs.get("render_mode")
        usable = [mode for mode in declared or () if mode != _WINDOW]
        modes = [mode for mode in (PICTURES, _TEXT) if mode in usable] or usable[:1]
        if isinstance(given, str):
            modes = [given]
        elif declared == ():
            modes = [PICTURES]
        frames = {mode: _Mode(context, mode, is_promised=mode in (declared or ())).examine() for mode in modes}
        if "rendering" in context.evidence.coverage.skipped:
            return
        if any(frames.values()):
            context.evidence.cover_own("rendering", Rendered(frames))
        elif declared and not modes:
            context.evidence.skip("rendering", "its only render mode needs a window")
        elif "render-fails" not in context.evidence.notes:
            context.evidence.find_needless("rendering", "it renders nothing")

    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        rendered = coverage.of("rendering", Rendered)
        return [f"{counted(count, 'frame')} as {mode}" for mode, count in rendered.frames.items()] if rendered else []


class _Mode:
    def __init__(self, context: Context, mode: str, is_promised: bool) -> None:
        """A mode that is not promised is a guess, so its failure is no fault."""
        self._context, self._evidence, self._mode, self._is_promised = context, context.evidence, mode, is_promised
        self._runner = context.runner.varied(closes=False)

    def examine(self) -> int:
        """Returns the number of frames."""
        known = self._context.references[0]
        side = self._play(known.play.cut(STEPS))
        if _failure_of(side) is not None and cold(self._runner.subject) != self._runner.subject:
            # A library may choose how it renders when it is imported, which a warm parent has done already.
            self._runner = replace(self._runner, subject=cold(self._runner.subject))
            side = self._play(known.play.cut(STEPS))
        frames = _frames_of(side)
        if not self._is_sound(known, side):
            return 0
        is_cheap = len(frames.calls) == len(side.trajectory.outcomes)
        self._note_frames(side, frames, side.play if is_cheap else side.play.cut(_FEW_STEPS))
        count = sum(map(bool, frames.digests))
        if not count and self._is_promised and side.rollout.facts.refused_render_mode:
            self._evidence.skip("rendering", _REFUSED)
        for deep in self._context.explored[:1] if is_cheap and count else ():
            if not self._runner.part(known, side) and self._is_sound(deep, side := self._play(deep.play)):
                count += len(_frames_of(side).digests)
        return count

    def _play(self, play: Play, renders: bool = True, hash_seed: int = protocol.CHECK_HASH_SEED) -> Side:
        return self._runner.play("rendering", hash_seed, [play], observers=[RenderObserver(self._mode, renders)]).last

    def _is_sound(self, known: Side, side: Side) -> bool:
        """Judges a rendered play, and says whether it gave frames."""
        failure = _failure_of(side)
        if failure is None or (side.raised and not _frames_of(side).failure):
            self._seek_effect(known, side, _frames_of(side).calls)
            return True
        if failure.ending in (Ending.UNUSABLE, Ending.INTERNAL, Ending.NEEDS_DEPENDENCY, Ending.MEMORY):
            self._evidence.skip("rendering", f"it cannot render here: {failure.message}")
        elif _OF_GRAPHICS.search(failure.message):
            self._evidence.skip("rendering", f"it cannot render without a display here: {failure.message}")
        elif self._is_promised and not side.rollout.facts.refused_render_mode:
            play = side.play.cut(side.trajectory.steps if _frames_of(side).failure is None else _step_of(side, -1))
            self._note("render-fails", f"rendering as {self._mode} fails: {failure.message}", side, play)
        elif self._is_promised:
            self._evidence.skip("rendering", _REFUSED)
        if side.trajectory.complete:
            self._seek_effect(known, self._play(side.play, renders=False), ())
        return False

    def _seek_effect(self, known: Side, side: Side, calls: tuple[int, ...]) -> None:
        def effect(varied: Side, renders: bool) -> Effect | None:
            return effect_of(self._context, "rendering", known, varied, lambda play: self._play(play, renders))

        if self._runner.part(known, side) is None:
            return
        found = effect(self._play(side.play, renders=False) if calls else side, renders=False)
        if found is not None:
            calls, sides = (), ("without a render mode", f"with render_mode={self._mode!r}")
            fix = "Make the same draws and the same physics with a render mode as without one."
        elif calls and (found := effect(side, renders=True)) is not None:
            sides, fix = ("without rendering", "when render() is called between the steps"), ""
        else:
            return
        case = found.case(self._context, Verdict.LEAKY, "rendering", Cause.RENDER_EFFECT, sides).with_finding(fix=fix)
        if not any(known.finding.cause is Cause.RENDER_EFFECT for known in self._evidence.cases):
            self._evidence.add(replace(case, script=self._source(side, calls) + _EFFECT))

    def _note_frames(self, side: Side, frames: Frames, start: Play) -> None:
        if not any(frames.digests):
            return
        place = f"seed {side.trajectory.seed}, as {self._mode}"
        if frames.overwritten is not None:
            step = side.trajectory.outcomes[frames.overwritten].step
            self._note(
                "aliased-frame", f"{place}: the frame of step {step} changed after it was returned", side, side.play
            )
        observations = {next(unpack(side.trajectory.outcomes[call].encoded)) for call in frames.calls}
        if len(set(frames.digests)) == 1 and len(observations) >= _LEAST_FRAMES:
            detail = f"{place}: {counted(len(frames.digests), 'frame')} are all the same, while the observation varies"
            self._note("frames-constant", detail, side, side.play)
        other = _frames_of(self._play(start, hash_seed=protocol.HASH_SEED_PAIRS[0][1]))
        for number, (ours, theirs) in enumerate(zip(frames.digests, other.digests, strict=False)):
            if ours != theirs:
                step = _step_of(side, number)
                detail = f"{place}: the frame of step {step} differs between two processes"
                self._note("frames-differ", detail, side, side.play.cut(step + _FEW_STEPS))
                return

    def _note(self, kind: str, detail: str, side: Side, play: Play) -> None:
        script = Script(self._source(side, _frames_of(side).calls) + _ENDS[kind], play, side.rollout.hash_seed)
        self._evidence.note(kind, detail, script)

    def _source(self, side: Side, calls: tuple[int, ...]) -> str:
        has_mode = side.rollout.facts.refused_render_mode or self._runner.subject.target.kwargs.get("render_mode")
        is_due = f"call < {len(calls)}" if calls == tuple(range(len(calls))) else f"call in {calls}"
        rendered = _RENDERED.substitute(mode="" if has_mode else f"render_mode={self._mode!r}", is_due=is_due)
        return f"{source_of_code(render_without_display)}{rendered}\n"


def _frames_of(side: Side) -> Frames:
    return RenderObserver.facts_of(side.rollout)


def _failure_of(side: Side) -> Failure | None:
    return _frames_of(side).failure or side.rollout.failure


def _step_of(side: Side, frame: int) -> int:
    return side.trajectory.outcomes[_frames_of(side).calls[frame]].step
