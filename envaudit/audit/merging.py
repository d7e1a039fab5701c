"""Joins the shards of an audit into the folder that it would have left without them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from envaudit.audit.results import Run, load_run
from envaudit.audit.resuming import stored_options
from envaudit.audit.runner import Listener
from envaudit.audit.waivers import Waiver, stale_waivers
from envaudit.audit.writer import RunWriter, files_of
from envaudit.core.files import reading
from envaudit.runs.conditions.checking import stack_terms
from envaudit.runs.shards import gathered, in_order, join_logs, joined_meta


def merge_audits(folders: Sequence[Path], out: Path, listener: Listener) -> Run:
    def conditions(run: Run) -> dict[str, Any]:
        waivers = stored_options(run.folder).get("waivers", [])
        return {**run.meta["protocol"], **stack_terms(run.meta["stacks"]), "waivers": waivers}

    runs = in_order(list(map(load_run, folders)), conditions, lambda run: bool(run.meta["finished"]))
    rows = gathered(runs, [run.rows for run in runs])
    request: dict[str, Any] = {**stored_options(runs[0].folder), "shard": None}
    meta, seconds = joined_meta(runs), Counter[str]()
    for run in runs:
        seconds.update(run.meta["cpu_seconds"])
    meta.update(
        cpu_seconds=dict(seconds), problems=list(dict.fromkeys(p for run in runs for p in run.meta["problems"]))
    )
    with closing(RunWriter(out)) as writer:
        writer.require_room({row.slug for _, row in rows})
        writer.begin({**meta, "finished": None}, request, {})
        listener.saved(writer.run)
        for position, (index, row) in enumerate(rows):
            paths = {name: runs[index].folder / name for name in files_of(row)}
            with reading(runs[index].folder):
                files = {name: path.read_bytes() for name, path in paths.items() if path.is_file()}
            writer.put(position, row, files)
            listener.stored(row)
        join_logs([run.folder for run in runs], writer.claim)
        waivers = list(map(Waiver.of, request.get("waivers", ())))
        writer.meta = {**meta, "stale_waivers": stale_waivers(waivers, writer.rows)}
        writer.finish()
        listener.finished(writer.run)
        return writer.run
