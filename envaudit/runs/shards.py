"""Deals a run's work to shards, and joins these again if they are all there, finished and alike."""

import functools
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from envaudit.core.codec import from_json, to_json
from envaudit.core.errors import UsageError
from envaudit.core.files import reading
from envaudit.core.text import counted
from envaudit.runs.claim import Claim
from envaudit.runs.conditions.inputs import Code, differing
from envaudit.runs.folder import AUDIT_FILES, COMPARISON_FILES, HISTORY_FILES, LOG, Kind
from envaudit.stacks.cache import code_digest, content_key

T = TypeVar("T")
_MERGEABLE = {kind.names[0]: kind for kind in (HISTORY_FILES, AUDIT_FILES, COMPARISON_FILES)}
"""By the name of the result's file."""
_MOST_DEPTH = 4


@dataclass(frozen=True)
class Shard:
    """One of several parts of a run, which separate machines take and `merge` joins."""

    index: int = 1
    count: int = 1

    @classmethod
    def of(cls, text: str | None) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", "1/1" if text is None else text)
        if match is None or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError(f"give --shard as I/N, from 1/N to N/N with N below 10,000, not {text}")
        return cls(int(match[1]), int(match[2]))

    def dealt(self, items: Sequence[T]) -> list[T]:
        """Like cards, as slow environments stand side by side."""
        return list(items[self.index - 1 :: self.count])

    def describe(self, names: Sequence[object]) -> dict[str, Any]:
        """`names` are those of the whole run's work. Shards belong together only if they agree on them."""
        plan = content_key(json.dumps(names, sort_keys=True))
        return {**to_json(self), "of": len(names), "plan": plan, "envaudit": code_digest()}


class Part(Protocol):
    @property
    def folder(self) -> Path | None: ...

    @property
    def meta(self) -> dict[str, Any]: ...


P = TypeVar("P", bound=Part)


def code_of(part: Part) -> Code:
    with reading(part.folder or Path()):
        return from_json(Code, part.meta)


def in_order(
    parts: Sequence[P],
    conditions: Callable[[P], dict[str, Any]],
    is_finished: Callable[[P], bool],
    codes: Callable[[P], Code] = code_of,
) -> list[P]:
    by_index: dict[int, P] = {}
    for part in parts:
        if "shard" not in part.meta:
            raise UsageError(f"{part.folder} was not run with --shard")
        with reading(part.folder or Path()):
            ours, theirs = ({**_common_terms(one.meta), **conditions(one)} for one in (parts[0], part))
            for name in differing(ours, theirs):
                values = f"{ours.get(name)} in {parts[0].folder}, but {theirs.get(name)} in {part.folder}"
                raise UsageError(f"the shards are not of one run: {name} is {values}")
            if not is_finished(part):
                raise UsageError(f"the shard in {part.folder} is not finished")
            if (first := by_index.setdefault(index := part.meta["shard"]["index"], part)) is not part:
                raise UsageError(f"shard {index} is there twice: in {first.folder} and in {part.folder}")
    count = parts[0].meta["shard"]["count"]
    if lacking := [f"{index}/{count}" for index in range(1, count + 1) if index not in by_index]:
        raise UsageError(f"these shards are missing: {', '.join(lacking[:20])}")
    _require_same_code([(part.folder, codes(part)) for part in parts])
    return [part for _, part in sorted(by_index.items())]


def _require_same_code(codes: Sequence[tuple[Path | None, Code]]) -> None:
    """A file that only some shards read may have been edited between them. Its copy here tells, if there is one."""
    for (folder, code), (other_folder, other) in itertools.permutations(codes, 2):
        for name in code.against(other):
            raise UsageError(f"the shards are not of one run: {name} is not the same in {folder} and {other_folder}")
    shared = set.intersection(*(set(code.files) for _, code in codes))
    for folder, code in codes:
        for name in code.edited_here(sorted(code.files.keys() - shared)):
            raise UsageError(f"{name} was edited after the shard in {folder} read it; run that shard again")


def _common_terms(meta: dict[str, Any]) -> dict[str, Any]:
    shard = meta["shard"]
    return {
        "envaudit": meta["envaudit"],
        "the count of shards": shard["count"],
        "the digest of the plan": shard["plan"],
        "the digest of envaudit's code": shard["envaudit"],
        "the digest of your own code, imports and limits": shard.get("code"),
    }


def joined_meta(parts: Sequence[Part]) -> dict[str, Any]:
    meta = {key: value for key, value in parts[0].meta.items() if key != "shard"}
    meta.update(started=min(part.meta["started"] for part in parts), shards=len(parts))
    meta["machines"] = {name: machine for part in parts for name, machine in part.meta["machines"].items()}
    if "installed" in meta:
        meta.update(to_json(functools.reduce(Code.joined, map(code_of, parts))))
    if "finished" in meta:
        meta.update(finished=max(part.meta["finished"] for part in parts), planned=parts[0].meta["shard"]["of"])
    return meta


def gathered(parts: Sequence[Part], rows_of_parts: Sequence[Sequence[T]]) -> list[tuple[int, T]]:
    """Rows that were dealt to the shards, each with the index of its part, in the order of the whole run."""
    count = parts[0].meta["shard"]["of"]
    for index, (part, rows) in enumerate(zip(parts, rows_of_parts, strict=True)):
        if len(rows) != (planned := len(range(index, count, len(parts)))):
            raise UsageError(f"the shard in {part.folder} has {len(rows)} rows, and should have {planned}")
    places = (divmod(number, len(parts)) for number in range(count))
    return [(index, rows_of_parts[index][row]) for row, index in places]


def join_logs(folders: Sequence[Path], held: Claim) -> None:
    held.write(LOG, [(folder / LOG).read_bytes() for folder in folders if (folder / LOG).is_file()])


def provenance(meta: dict[str, Any], reused: int) -> list[str]:
    """What a reader must know of where the rows came from."""
    sentences = []
    if shard := meta.get("shard"):
        sentences.append(f"This is shard {shard['index']} of {shard['count']}; `envaudit merge` joins them.")
    if reused:
        sentences.append(
            f"Reused {counted(reused, 'verdict')} of an earlier run with the same stack, target, machine and protocol; "
            "--fresh seeks them anew."
        )
    return sentences


def find_shards(places: Sequence[Path], out: Path | None) -> tuple[Kind, list[Path]]:
    """The kind of result that they all are, and their folders. A place may be a folder that holds several."""
    found: dict[str, dict[Path, Path]] = defaultdict(dict)
    for place in places:
        place = place.parent if place.name in _MERGEABLE else place
        if not (below := list(_results_below(place, _MOST_DEPTH))):
            raise UsageError(f"{place} holds no audit, comparison or history")
        for name, folder in below:
            if out is None or folder.resolve() != out.resolve() or folder == place:
                found[name][folder.resolve()] = folder
    if len(found) != 1:
        raise UsageError(f"give the shards of one run; these folders hold {' and '.join(found) or 'only its result'}")
    ((name, folders),) = found.items()
    if out is not None and out.resolve() in folders:
        raise UsageError(f"{out} is one of the shards; give a different --out")
    return _MERGEABLE[name], list(folders.values())


def _results_below(folder: Path, depth: int) -> Iterator[tuple[str, Path]]:
    with reading(folder):
        if name := next((name for name in _MERGEABLE if (folder / name).is_file()), None):
            yield name, folder
        elif depth:
            for inner in sorted(filter(Path.is_dir, folder.iterdir())):
                yield from _results_below(inner, depth - 1)
