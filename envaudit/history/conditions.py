"""What a history rests on: the files that the audits of its releases have used."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from envaudit.history.results import History
from envaudit.runs.conditions.checking import placeable
from envaudit.runs.conditions.code import Code


def codes_of(history: History, tracked: Collection[Path] = ()) -> list[Code]:
    """One for each audit, with the user's files alone. Version 0.1.0 also named the `tracked`, which commits fix."""
    codes = []
    for run in filter(None, map(history.audit, history.releases)):
        code = replace(Code.from_json(run.meta), installed={}, builds={})
        if "installed" not in run.meta:
            code = placeable(
                Code({name: was for name, was in code.files.items() if Path(name).resolve() not in tracked})
            )
        codes.append(code)
    return codes


def edits_since(history: History, tracked: Collection[Path]) -> list[str]:
    """The names of the user's files that are no longer as it found them."""
    return sorted({name for code in codes_of(history, tracked) for name in code.edited()})
