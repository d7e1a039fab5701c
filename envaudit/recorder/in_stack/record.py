"""Records a grid of environments, which step in processes of their own, into a folder."""

from __future__ import annotations

import os
import time

from envaudit.core.jobs import Ending, Job
from envaudit.core.protocol import STOP_FILE
from envaudit.recorder import GridRecorder, Scoring, Shaping
from envaudit.recorder.in_stack.crew import Crew
from envaudit.recorder.library.video import find_programs
from envaudit.worker.failures import Unusable
from envaudit.worker.process.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    given, crew = job.arguments, Crew(job)
    names, fps, rate = [target["id"] for target in given["targets"]], given["fps"], given["steps_per_second"]
    sizes = {tile: size for answer in crew.ask("make") for tile, size in answer.items()}
    for tile, failure in sorted(crew.failures.items()):
        raise Unusable(f"{names[tile]} cannot be recorded: {failure.message}")
    recorder = GridRecorder(
        names,
        given["folder"],
        [sizes[tile] for tile in range(len(names))],
        size=tuple(given["size"]),
        fps=fps,
        columns=given["columns"],
        shaping=Shaping(**given["shaping"]),
        scoring=Scoring(**given["scoring"]),
        data=given["data"],
        device=given["device"],
        ffmpeg=given["programs"] or find_programs(),
        meta=given["meta"],
    )

    def is_over(pause_seconds: float = 0) -> bool:
        time.sleep(pause_seconds)
        crew.answers(waits=False)
        for tile, failure in crew.failures.items():
            recorder.fail(tile, failure.message)
        return len(crew.failures) == len(names) or os.path.exists(os.path.join(given["folder"], STOP_FILE))

    with recorder:
        crew.ask("begin", [recorder.logger(tile) for tile in range(len(names))])
        if given["meta"]["realtime"]:
            crew.order("run_free", rate, fps, given["frames"] / fps)
            recorder.pace(given["frames"], wait=is_over)
        else:
            while recorder.frames < given["frames"] and not is_over():
                crew.ask("advance", int((recorder.frames + 1) * rate / fps) - int(recorder.frames * rate / fps))
                recorder.capture()
        crew.ask("end")
        is_over()
    ours = [tile for tile, failure in crew.failures.items() if failure.ending in (Ending.UNUSABLE, Ending.INTERNAL)]
    journal.report(obstacles=[f"{names[tile]}: {crew.failures[tile].message}" for tile in ours])
