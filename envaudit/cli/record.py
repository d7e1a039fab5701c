"""The `record` command."""

import json
import os
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from envaudit.cli.compare import out_folder
from envaudit.cli.config import given_of, shared_settings
from envaudit.cli.output import exit_status, say, show
from envaudit.compare.failures import Unjudged
from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.protocol import RECORDING
from envaudit.filming.clips import make_clip
from envaudit.filming.grid import record_grid
from envaudit.filming.options import RecordOptions
from envaudit.filming.scenes import scenes_of_audit, scenes_of_comparison
from envaudit.recorder.video import find_programs, require_programs
from envaudit.report.recording import describe_clip, summarise_recording
from envaudit.store.claim import claim
from envaudit.store.comparison import COMPARISON, load_comparison
from envaudit.store.kinds import RECORDING_FILES
from envaudit.store.recording import CLIP_FILES, add_clip
from envaudit.store.run import RESULTS, load_run

_FOR_CLIPS = {"targets", "stack", "runtime", "base", "imports", "path", "timeout", "memory_mb", "workers", "json"}


def record_command(parameters: dict[str, Any]) -> int:
    first, *others = parameters["targets"] or [""]
    place = Path(first).expanduser()
    place = place.parent if place.name in (RESULTS, COMPARISON) else place
    if first and any(os.path.isfile(place / name) for name in (RESULTS, COMPARISON)):
        return _record_clips(place, given_of({**parameters, "targets": others}))
    settings = shared_settings(parameters)
    options = RecordOptions.from_json(settings)
    with claim(out_folder(settings), RECORDING_FILES) as held:
        recording, obstacles = record_grid(options, held.folder, say)
    show((held.folder / RECORDING).read_bytes().strip() if settings.get("json") else summarise_recording(recording))
    return exit_status(bool(recording.failures) and not obstacles, obstacles, settings)


def _record_clips(folder: Path, given: dict[str, Any]) -> int:
    if odd := sorted(given.keys() - _FOR_CLIPS):
        raise UsageError(f"--{odd[0].replace('_', '-')} is for a grid; the clips of a run go into its own folder")
    require_programs(find_programs())
    if (folder / RESULTS).is_file():
        started, scenes = (run := load_run(folder)).meta["started"], scenes_of_audit(run, given, say)
    else:
        started, scenes = (found := load_comparison(folder)).meta["started"], scenes_of_comparison(found, given, say)
    clips, problems = [], []
    with claim(folder, CLIP_FILES) as held, closing(scenes):
        try:
            for scene in scenes:
                if isinstance(scene, str):
                    problems.append(scene)
                    continue
                try:
                    clips.append(clip := make_clip(scene, held, started))
                except EnvauditError as error:
                    problems.append(f"{scene.id}: {error}")
                    continue
                add_clip(folder, clip)
                (say if given.get("json") else show)(f"{clip.id}  {folder / clip.file}\n  {describe_clip(clip)}")
        except Unjudged as error:
            problems.append(str(error))
    if given.get("json"):
        show(json.dumps({"schema": 1, "clips": list(map(asdict, clips))}, indent=1))
    if problems:
        raise EnvauditError("no clip of " + "\n".join(problems))
    return 0
