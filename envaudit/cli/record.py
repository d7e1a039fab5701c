"""The `record` command."""

import os
from pathlib import Path
from typing import Any

from envaudit.cli.output import printable, say, show_json
from envaudit.cli.request import Request
from envaudit.compare.results import COMPARISON
from envaudit.core.codec import to_json
from envaudit.core.errors import UsageError
from envaudit.core.protocol import RECORDING
from envaudit.recorder.clips import make_clips
from envaudit.recorder.options import RecordOptions
from envaudit.recorder.report import describe_clip, summarise_recording
from envaudit.recorder.results import Clip
from envaudit.recorder.runner import record_grid
from envaudit.runs.claim import claim
from envaudit.runs.folder import RECORDING_FILES, RESULTS
from envaudit.runs.scrubbing import holds_only_secrets

_FOR_CLIPS = {"targets", "stack", "runtime", "base", "imports", "path", "timeout", "memory_mb", "workers", "json"}


def record_command(request: Request) -> int:
    first, *others = request.given.get("targets") or [""]
    place = Path(first).expanduser()
    place = place.parent if place.name in (RESULTS, COMPARISON) else place
    if first and any(os.path.isfile(place / name) for name in (RESULTS, COMPARISON)):
        return _record_clips(printable(place), {**request.given, "targets": others}, request)
    options = RecordOptions.from_json(request.values)
    with claim(request.out, RECORDING_FILES) as held:
        recording, facts = record_grid(options, held.folder, say)
        request.report((held.folder / RECORDING).read_text(encoding="utf-8"), summarise_recording(recording))
    for line in facts.spoiled:
        say(f"envaudit: {line}. `envaudit data collect` does not render")
    obstacles = [*filter(None, [recording.video.failure]), *facts.obstacles]
    return request.exit_status(len(recording.failures) > len(facts.obstacles) or bool(facts.spoiled), obstacles)


def _record_clips(folder: Path, given: dict[str, Any], request: Request) -> int:
    if "kwargs" in given and all(map(holds_only_secrets, given["kwargs"])):
        del given["kwargs"]
    if odd := sorted(given.keys() - _FOR_CLIPS):
        raise UsageError(f"--{odd[0].replace('_', '-')} is for a grid; the clips of a run go into its own folder")

    def tell(clip: Clip) -> None:
        request.tell(f"{clip.id}  {folder / clip.file}\n  {describe_clip(clip)}")

    clips, problems = make_clips(folder, given, say, tell)
    if request.own.json:
        show_json({"schema": 1, "clips": to_json(clips)})
    return request.exit_status(False, [f"no clip of {problem}" for problem in problems])
