"""What a history rests on, and what may therefore join it: new measurements, or its other shards."""

import functools
import itertools
import shutil
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from envaudit import __version__
from envaudit.compare.options import CompareOptions
from envaudit.core import protocol
from envaudit.core.codec import from_json, to_json
from envaudit.core.errors import UsageError
from envaudit.core.files import reading, writing
from envaudit.core.secrets import concealed
from envaudit.core.text import now, slug
from envaudit.history.lines import Line, oldest_first
from envaudit.history.results import HISTORIES, History, Outcome, Timing, load_history
from envaudit.runs.claim import claim
from envaudit.runs.conditions.checking import placeable
from envaudit.runs.conditions.inputs import Code, differing
from envaudit.runs.folder import DONE, HISTORY, HISTORY_FILES
from envaudit.runs.machine import machine_name
from envaudit.runs.shards import in_order, joined_meta
from envaudit.stacks.docker.engine import base_name
from envaudit.stacks.git import find_revision, git

_MOST_NAMED = 4
_TERMS = (
    *("targets", "suite", "limit", "imports", "path", "kwargs", "phases", "policy", "ignore", "tolerance"),
    *("least_effect", "timeout", "memory_mb"),
)


def open_history(options: CompareOptions, line: Line, out: Path | None, about: dict[str, Any]) -> History:
    """Measurements of another machine, runtime, branch or set of options get a history of their own.

    `about` holds the machines, and the shard if it is one.
    """
    terms = to_json({name: getattr(options, name) for name in _TERMS})
    terms["kwargs"] = list(map(concealed, terms["kwargs"]))
    terms["base"] = base_name(options.base) if options.runtime == "docker" else None
    meta = {
        "envaudit": __version__,
        "name": line.name,
        "lead": line.family and line.family.lead,
        "started": now(),
        "runtime": options.runtime,
        **({"extras": line.extras} if line.extras else {}),
        "terms": {"protocol": protocol.VERSION, **terms},
        **about,
    }
    name = slug(line.name)
    numbered = (HISTORIES / (f"{name}-{number}" if number > 1 else name) for number in itertools.count(1))
    for folder in [out] if out else numbered:
        if not (folder / HISTORY).exists():
            return History(folder, meta)
        history = load_history(folder)
        changed = _changes(history, meta, line)
        if not changed and _is_one_line(history, line):
            if options.fresh:
                raise UsageError(f"{folder} holds this history already; with --fresh, give a new folder as --out")
            return history
    raise UsageError(f"{out} holds a history with another {' and '.join(changed) or 'branch'}; give a different --out")


def _conditions_of(meta: dict[str, Any]) -> dict[str, Any]:
    """What all parts of one history have in common, also its shards, by names that a message can use."""
    about = {"the name": meta["name"], "the runtime": meta["runtime"], "the set of extras": meta.get("extras")}
    return {**about, **meta["terms"]}


def _changes(history: History, wanted: dict[str, Any], line: Line) -> list[str]:
    """What keeps measurements with the meta `wanted` from joining the history."""
    before, after = (
        {**_conditions_of(meta), "machine": machine_name(meta["machine"]), "shard": meta.get("shard")}
        for meta in (history.meta, wanted)
    )
    before.pop("code", None)  # envaudit 0.1 stored digests of the user's code here; the audits now say what they used
    changed = [name.removeprefix("the ") for name in differing(before, after) if name in before]
    tracked = [] if line.family else git(Path(), "ls-files", "-z").split("\0")
    edited = {name for code in _codes_of(history, {Path(name).resolve() for name in tracked}) for name in code.edited()}
    return [*changed, *(f"version of {file}" for file in sorted(edited)[:_MOST_NAMED])]


def _is_one_line(history: History, line: Line) -> bool:
    releases = [release for release in (*history.releases, *line.releases) if release.commit]
    if not releases:
        return True
    try:
        tip = find_revision(str(max(releases, key=lambda release: release.depth).commit), Path.cwd())
    except UsageError:  # a commit that was amended, and is gone
        return False
    return {release.commit for release in releases} <= tip.lineage()


def _codes_of(history: History, tracked: Collection[Path] = ()) -> list[Code]:
    """One for each audit, with the user's files alone. Version 0.1.0 also named the `tracked`, which commits fix."""
    codes = []
    for run in filter(None, map(history.audit, history.releases)):
        code = replace(from_json(Code, run.meta), installed={}, builds={})
        if "installed" not in run.meta:
            untracked = {name: state for name, state in code.files.items() if Path(name).resolve() not in tracked}
            code = placeable(Code(untracked))
        codes.append(code)
    return codes


def merge_histories(folders: Sequence[Path], out: Path) -> Outcome:
    def code_of(part: History) -> Code:
        with reading(part.folder):
            return functools.reduce(Code.joined, _codes_of(part), Code())

    parts = list(map(load_history, folders))
    parts = in_order(parts, lambda part: _conditions_of(part.meta), lambda part: (part.folder / DONE).exists(), code_of)
    if (out / HISTORY).exists():
        raise UsageError(f"{out} holds a history already; give a different --out")
    timings: list[Timing] = []
    places = itertools.product([part.folder for part in parts], ("audits/*", "comparisons/*", "trainings/*/*"))
    # Two shards have the release at which they meet. Each of these folders takes its own ledger along.
    sources = {str(folder.relative_to(root)): folder for root, pattern in places for folder in root.glob(pattern)}
    with claim(out, HISTORY_FILES) as held, writing(out):
        held.require(*sources)
        for name, folder in sources.items():
            shutil.copytree(folder, out / name)
        for part in parts:
            earlier = max((timing.batch for timing in timings), default=0)
            timings += [replace(timing, batch=timing.batch + earlier) for timing in part.timings]
        # A release that one machine could not install, and another could, counts as installed.
        found = [release for part in parts for release in part.releases]
        found.sort(key=lambda release: release.problem is None)
        history = History(out, joined_meta(parts), oldest_first(found), tuple(timings))
        history.save()
    ends = history.comparison(history.releases[0], history.releases[-1]) if len(history.installed) > 2 else None
    gaps = [  # shards that meet at a release which cannot be installed leave its neighbours uncompared
        f"{old.name} and {new.name} have not been compared; `envaudit history` with this folder as --out does that"
        for old, new in history.steps
        if history.comparison(old, new) is None
    ]
    problems = [line for part in parts for line in (part.folder / DONE).read_text(encoding="utf-8").splitlines()]
    return Outcome(history, list(history.releases), ends, [*gaps, *dict.fromkeys(problems)])
