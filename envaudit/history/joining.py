"""What a history rests on, and what may therefore join it: new measurements, or its other shards."""

import functools
import itertools
import shutil
from collections.abc import Collection, Iterator, Sequence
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
from envaudit.history.outcome import LAST_CALL, Outcome
from envaudit.history.results import CHOOSING, HISTORIES, History, Timing, load_history
from envaudit.runs.claim import claim
from envaudit.runs.conditions.checking import placeable
from envaudit.runs.conditions.inputs import Code, differing
from envaudit.runs.folder import DONE, HISTORY, HISTORY_FILES
from envaudit.runs.shards import in_order, joined_meta
from envaudit.stacks.docker.engine import base_name
from envaudit.stacks.git import find_revision, git, tags_of, web_address
from envaudit.stacks.runtime import Say

_MOST_NAMED = 4
_TERMS = (
    *(
        *CHOOSING,
        "imports",
        "path",
        "kwargs",
        "phases",
        "policy",
        "reset_options",
        "seed_with",
        "actions",
        "ignore",
        "tolerance",
    ),
    *("least_effect", "timeout", "memory_mb"),
)


def open_history(
    options: CompareOptions, line: Line, out: Path | None, about: dict[str, Any], say: Say = lambda _: None
) -> History:
    """One history goes on on any machine, in any copy of the repository, and with any choice of environments.

    Another branch or other terms get a history of their own. `about` holds the machines, and the shard if it is one.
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
        **_addresses(line),
    }
    refusals = []
    for history in stored_histories(line, out):
        changed = _changes(history, meta, line) if _is_one_line(history, line) else ["branch"]
        if not changed:
            if options.fresh:
                raise UsageError(
                    f"{history.folder} holds this history already; with --fresh, give a new folder as --out"
                )
            return _under(history, meta, line)
        refusals.append(f"{history.folder} holds a history with another {' and '.join(changed)}")
    if out and (out / HISTORY).exists():
        raise UsageError(f"{next(iter(refusals), f'{out} holds another history')}; give a different --out")
    name = slug(line.name)
    numbered = (HISTORIES / (f"{name}-{number}" if number > 1 else name) for number in itertools.count(1))
    folder = out or next(folder for folder in numbered if not (folder / HISTORY).exists())
    if refusals:
        say(f"Beginning {folder}, as {refusals[-1]}")
        meta["apart"] = refusals[-1]
    return History(folder, meta)


def stored_histories(line: Line, out: Path | None) -> Iterator[History]:
    """Those of the line's family, or else of commits. A repository's folder may have any name."""
    for file in [out / HISTORY] if out else sorted(HISTORIES.glob(f"*/{HISTORY}"), key=lambda file: file.parent.name):
        if file.exists():
            history = load_history(file.parent)
            if history.meta.get("lead") == (line.family and line.family.lead):
                yield history


def _addresses(line: Line) -> dict[str, str]:
    if line.family:
        return {"repository": line.family.repository, "tag_prefix": line.family.tag_prefix}
    return {"repository": web_address(find_revision("HEAD", Path.cwd()).repository)}


def _under(history: History, wanted: dict[str, Any], line: Line) -> History:
    """With this call's choice of environments, its machines, and today's tags."""
    tags = {} if line.family else tags_of(find_revision("HEAD", Path.cwd()).repository)
    releases = []
    for release in history.releases:
        choices = release.choices or ((history.choice, release.ids),)
        releases.append(
            replace(release, choices=() if release.problem else choices, tag=tags.get(release.commit or "", ""))
        )
    machines = {**history.meta.get("machines", {}), **wanted.get("machines", {})}
    addresses = _addresses(line) if wanted["repository"] else {}
    meta = {**history.meta, **addresses, "terms": wanted["terms"], "machines": machines}
    if line.extras != meta.get("extras", ""):
        meta["extras"] = line.extras
    return replace(history, meta=meta, releases=tuple(releases))


def _conditions_of(meta: dict[str, Any]) -> dict[str, Any]:
    """What the shards of one history have in common, by names that a message can use."""
    about = {"the runtime": meta["runtime"], "the set of extras": meta.get("extras") or None}
    return {"the name": meta["name"] if meta.get("lead") else None, **about, **meta["terms"]}


def _changes(history: History, wanted: dict[str, Any], line: Line) -> list[str]:
    """What keeps measurements with the meta `wanted` from joining the history."""
    before, after = ({**_conditions_of(meta), "shard": meta.get("shard")} for meta in (history.meta, wanted))
    before.pop("code", None)  # envaudit 0.1 stored digests of the user's code here; the audits now say what they used
    before = {"reset_options": [], "seed_with": None, "actions": [], **before}
    free = list(CHOOSING)
    added = set(after["phases"]) - set(before["phases"])
    if set(before["phases"]) <= set(after["phases"]) and "perf" not in added:
        free.append("phases")  # such as those of a later envaudit; an audit that lacks them is repeated
    # Another target may need another module, folder or extra. What was measured without it is not judged again.
    if line.tip:
        free += ["imports", "path", "the set of extras"]
    elif set(after["targets"]) > set(before["targets"]):
        free += [name for name in ("imports", "path") if set(after[name]) >= set(before[name])]
    changed = [name.removeprefix("the ") for name in differing(before, after) if name in before and name not in free]
    tracked = [] if line.family else git(Path(), "ls-files", "-z").split("\0")
    codes = _codes_of(history, {Path(name).resolve() for name in tracked})
    # On a new machine, the cache no longer knows the places of files outside the repository.
    edited = {name for code in codes for name in (placeable(code) if line.tip else code).edited()}
    return [*changed, *(f"version of {file}" for file in sorted(edited)[:_MOST_NAMED])]


def _is_one_line(history: History, line: Line) -> bool:
    """Whether each commit of both comes from the one before."""
    if line.family or not history.releases:
        return True
    head = find_revision("HEAD", Path.cwd())
    last = replace(head, commit=str(history.releases[-1].commit))
    is_there = last.has(last.commit)
    is_shallow = git(head.repository, "rev-parse", "--is-shallow-repository").strip() == "true"
    if is_shallow and not (is_there and last.depth() == history.releases[-1].depth):
        raise UsageError(f"this shallow clone lacks commits of {history.folder}; run `git fetch --unshallow` first")
    if not is_there:  # it was amended, and is gone
        return False
    commits = [str(release.commit) for release in oldest_first([*history.releases, *line.releases])]
    lineage = replace(head, commit=commits[-1]).lineage()
    steps = (step for step in itertools.pairwise(commits) if not lineage.issuperset(step))
    return all(replace(head, commit=new).has(old) for old, new in steps)


def _codes_of(history: History, tracked: Collection[Path] = ()) -> list[Code]:
    """One for each audit, with the user's files alone. Version 0.1.0 also named the `tracked`, which commits fix."""
    codes = []
    for run in (run for release in history.releases for run in history.audits(release)):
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
        meta = {key: value for key, value in joined_meta(parts).items() if key != LAST_CALL}
        history = History(out, meta, oldest_first(found), tuple(timings))
        history.save()
    gaps = [  # shards that meet at a release which cannot be installed leave its neighbours uncompared
        f"{old.name} and {new.name} have not been compared; `envaudit history` with this folder as --out does that"
        for old, new in history.steps
        if history.comparison(old, new) is None
    ]
    problems = [line for part in parts for line in (part.folder / DONE).read_text(encoding="utf-8").splitlines()]
    return replace(Outcome.of_last_call(history), problems=[*gaps, *dict.fromkeys(problems)])
