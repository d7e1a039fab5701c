"""Holds evidence against itself and against its plan. Nothing is analysed until every row has its partners."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from envaudit.core.errors import DataError, UsageError, require_one_of
from envaudit.core.text import counted, one_line
from envaudit.experiment.evidence import Episode, Key, read_evidence

_LISTED = 20

Arms = dict[str, dict[Key, Episode]]


def audited(files: Sequence[Path], plan: dict[str, Any] | None, phase: str | None) -> tuple[Arms, str]:
    """The episodes of each arm, and their phase. Raises with each fault by name."""
    read = [each for file in files for each in read_evidence(file, phase, str(file) if len(files) > 1 else None)]
    problems = [each for each in read if isinstance(each, str)]
    episodes = [each for each in read if not isinstance(each, str)]
    phases = list(dict.fromkeys(episode.phase for episode in episodes))
    if phase is None and len(phases) > 1:
        raise UsageError(f"the evidence has the phases {', '.join(phases[:_LISTED])}; choose one with --phase")
    if phase is not None and not phases:
        found = {each.phase: None for file in files for each in read_evidence(file) if not isinstance(each, str)}
        require_one_of("phase", phase, found or [phase])
    phase = next(iter(phases), "") if phase is None else phase
    arms: Arms = {arm["name"]: {} for arm in plan["arms"]} if plan else {}
    for episode in episodes:
        first = arms.setdefault(episode.arm, {}).setdefault(episode.key, episode)
        if first is not episode:
            problems.append(f"duplicate: the arm {episode.arm} has {episode.key} in {first.place} and {episode.place}")
    problems += [*(_against_plan(arms, plan) if plan else ()), *_unpaired(arms), *_mixed(arms)]
    if not problems and len(arms) < 2:
        problems.append(f"it has {counted(len(arms), 'arm')}, and a comparison needs two")
    if problems:
        more = [f"and {len(problems) - _LISTED:,} more"] * (len(problems) > _LISTED)
        raise DataError("\n  ".join(["the evidence is refused:", *map(one_line, problems[:_LISTED]), *more]))
    return arms, phase


def _against_plan(arms: Arms, plan: dict[str, Any]) -> Iterator[str]:
    planned, seeds = {arm["name"]: arm for arm in plan["arms"]}, set(plan["seeds"])
    for name, episodes in arms.items():
        if name not in planned:
            yield f"unplanned: {next(iter(episodes.values())).place} is of the arm {name}"
            continue
        if lacking := sorted(seeds - {key.seed for key in episodes}):
            yield f"missing: the arm {name} has no row for seed {_some(lacking)}"
        yield from (f"unplanned: {each.place} has {key}" for key, each in episodes.items() if key.seed not in seeds)
        for field, wanted in {"run": plan["run"], **planned[name]["source"]}.items():
            odd = (each for each in _telling(episodes, field) if wanted is not None and each.source[field] != wanted)
            for each in itertools.islice(odd, 1):
                yield f"{each.place} has the {field} {each.source[field]}, but the arm {name} was run with {wanted}"


def _unpaired(arms: Arms) -> Iterator[str]:
    everywhere = {key: episode for episodes in reversed(arms.values()) for key, episode in episodes.items()}
    for name, episodes in arms.items():
        for key in sorted(everywhere.keys() - episodes.keys()):
            yield f"unpaired: {key} is in the arm {everywhere[key].arm} ({everywhere[key].place}), but not in {name}"


def _mixed(arms: Arms) -> Iterator[str]:
    for name, episodes in arms.items():
        for field in ("commit", "patch", "chunk_length"):
            found = {each.source[field]: each.place for each in reversed(_telling(episodes, field))}
            if len(found) > 1:
                yield f"mixed: the arm {name} has the {field} {_some(f'{v} ({place})' for v, place in found.items())}"
        whole = [each for each in episodes.values() if not each.error]
        for field, words in (("success", "success"), ("total", "return")):
            lacking = [each.place for each in whole if getattr(each, field) is None]
            if 0 < len(lacking) < len(whole):
                yield f"missing: the arm {name} has no {words} in {_some(lacking)}"


def _telling(episodes: dict[Key, Episode], field: str) -> list[Episode]:
    """A row need not give its chunk length."""
    return [each for each in episodes.values() if field != "chunk_length" or each.source[field] is not None]


def _some(items: Iterable[object]) -> str:
    words = list(map(str, items))
    return ", ".join(words[:8]) + f" and {len(words) - 8:,} more" * (len(words) > 8)
