"""Writes the folder that the run would have left without shards."""

import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from envaudit.audit.resuming import stored_options
from envaudit.audit.runner import Listener
from envaudit.audit.waivers import Waiver, stale_waivers
from envaudit.core.errors import UsageError
from envaudit.core.files import reading, writing
from envaudit.history.lines import in_order as releases_in_order
from envaudit.history.outcome import Outcome
from envaudit.merging.parts import gathered, in_order, joined_meta
from envaudit.running.conditions.terms import stack_terms
from envaudit.store.claim import Claim, claim
from envaudit.store.comparison import COMPARISON, Comparison, load_comparison
from envaudit.store.history import DONE, HISTORY, HISTORY_FILES, History, Timing, load_history
from envaudit.store.kinds import COMPARISON_FILES
from envaudit.store.run import LOG, Run, load_run
from envaudit.store.writer import RunWriter, files_of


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
        _join_logs([run.folder for run in runs], writer.claim)
        waivers = list(map(Waiver.of, request.get("waivers", ())))
        writer.meta = {**meta, "stale_waivers": stale_waivers(waivers, writer.rows)}
        writer.finish()
        listener.finished(writer.run)
        return writer.run


def merge_comparisons(folders: Sequence[Path], out: Path) -> Comparison:
    def conditions(part: Comparison) -> dict[str, Any]:
        sides = [{**part.meta[side], "name": f"{side.upper()} {part.meta[side]['name']}"} for side in ("old", "new")]
        return {**part.meta["protocol"], **stack_terms(sides)}

    parts = in_order(list(map(load_comparison, folders)), conditions, lambda part: bool(part.meta["finished"]))
    rows = tuple(row for _, row in gathered(parts, [part.rows for part in parts]))
    comparison = Comparison(out, joined_meta(parts), rows)
    with claim(out, COMPARISON_FILES) as held:
        held.write(COMPARISON, comparison.to_text())
        _join_logs(folders, held)
    return comparison


def merge_histories(folders: Sequence[Path], out: Path) -> tuple[Outcome, list[str]]:
    """Also gives what the shards could not do."""

    def conditions(part: History) -> dict[str, Any]:
        return {
            "the name": part.meta["name"],
            "the runtime": part.meta["runtime"],
            "the set of extras": part.meta.get("extras"),
            **part.meta["terms"],
        }

    parts = in_order(list(map(load_history, folders)), conditions, lambda part: (part.folder / DONE).exists())
    if (out / HISTORY).exists():
        raise UsageError(f"{out} holds a history already; give a different --out")
    timings: list[Timing] = []
    patterns = ("audits/*", "comparisons/*", "trainings/*/*")
    # Two shards have the release at which they meet. Each of these folders takes its own ledger along.
    sources = {
        str(folder.relative_to(part.folder)): folder
        for part in parts
        for pattern in patterns
        for folder in part.folder.glob(pattern)
    }
    with claim(out, HISTORY_FILES) as held, writing(out):
        held.require(*sources)
        for name, folder in sources.items():
            shutil.copytree(folder, out / name)
        for part in parts:
            earlier = max((timing.batch for timing in timings), default=0)
            timings += [replace(timing, batch=timing.batch + earlier) for timing in part.timings]
        # A release that one machine could not install, and another could, counts as installed.
        found = sorted((each for part in parts for each in part.releases), key=lambda each: each.problem is None)
        (history := History(out, joined_meta(parts), releases_in_order(found), tuple(timings))).save()
    outcome = Outcome(history, list(history.releases))
    ends = len(outcome.installed) > 2 and history.comparison(history.releases[0], history.releases[-1])
    problems = [line for part in parts for line in (part.folder / DONE).read_text(encoding="utf-8").splitlines()]
    return replace(outcome, ends=ends or None), [*outcome.gaps, *dict.fromkeys(problems)]


def _join_logs(folders: Sequence[Path], held: Claim) -> None:
    held.write(LOG, [(folder / LOG).read_bytes() for folder in folders if (folder / LOG).is_file()])
