"""What an interrupted run has done already, and whether it can be carried on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from envaudit.audit.results import SCHEMA, Run
from envaudit.audit.rows import Row, row_key
from envaudit.core.codec import from_json
from envaudit.core.errors import StoreError, UsageError
from envaudit.core.files import read_json
from envaudit.core.secrets import concealed
from envaudit.runs.conditions.checking import changes, placeable, project_digest, stack_terms
from envaudit.runs.conditions.inputs import Code, differing
from envaudit.runs.folder import REQUEST
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings

UNDIAGNOSED = "undiagnosed"
"""In `meta`, the slugs of the rows that were saved before their diagnosis and are not finished."""


def stored_options(folder: Path) -> dict[str, Any]:
    options = read_json(folder / REQUEST, SCHEMA).get("options")
    if not isinstance(options, dict):
        raise StoreError(f"{folder / REQUEST} is damaged: it has no options")
    return options


def kept_rows(
    session: Session[Settings], earlier: Run, meta: dict[str, Any], subjects: Sequence[Subject]
) -> dict[int, Row]:
    """The finished rows, by position. Rows of different packages, code, data, protocols or machines never mix.

    What they rest on joins the session's inputs.
    """
    before, after = _terms(earlier.meta), _terms(meta)
    changed = [
        f"{name} was {before[name]}, is {after[name]}"
        for name in differing(before, after)
        if name in before and name in after
    ]
    rows = [row for row in earlier.rows if row.slug not in earlier.meta.get(UNDIAGNOSED, ())]
    code = from_json(Code, earlier.meta) if rows else Code()
    if "installed" not in earlier.meta:
        code, projects = _of_version_0_1(code, subjects)
        changed += projects
    changed += [f"{name} was edited" for name in changes(session, code, from_json(Code, meta))]
    positions = {row_key(s.stack.spec.name, s.target.id, s.target.kwargs): index for index, s in enumerate(subjects)}
    keys = [row_key(row.stack, row.id, concealed(row.kwargs)) for row in rows]
    changed += [
        f"{row.id} in {row.stack} is no longer among the targets"
        for row, key in zip(rows, keys, strict=True)
        if key not in positions
    ]
    if changed:
        raise UsageError(f"{earlier.folder} cannot be resumed: {'; '.join(changed[:4])}. Start a new run instead")
    session.add_inputs(code.inputs()[0])
    return {positions[key]: replace(row, kwargs=concealed(row.kwargs)) for row, key in zip(rows, keys, strict=True)}


def _terms(meta: dict[str, Any]) -> dict[str, Any]:
    about = {"cpu": meta["machine"]["cpu"], "the shard": meta.get("shard")}
    return {**about, **meta["protocol"], **stack_terms(meta["stacks"])}


def _of_version_0_1(code: Code, subjects: Sequence[Subject]) -> tuple[Code, list[str]]:
    """It gave a project by a digest of its Python, among the files. Also returns the projects that have changed."""
    files, changed = dict(code.files), []
    for spec in {subject.stack.spec for subject in subjects}:
        name = f"the project {spec.name}"
        if name in files and files.pop(name) != project_digest(spec, (".py",)):
            changed.append(f"{name} was edited")
    return placeable(Code(files)), changed
