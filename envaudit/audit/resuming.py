"""What an interrupted run has done already, and whether it can be carried on."""

from pathlib import Path
from typing import Any

from envaudit.core.errors import StoreError, UsageError
from envaudit.core.files import read_json
from envaudit.core.results import Row, row_key
from envaudit.running.session import Subject
from envaudit.store.run import REQUEST, SCHEMA, Run


def stored_options(folder: Path) -> dict[str, Any]:
    options = read_json(folder / REQUEST, SCHEMA).get("options")
    if not isinstance(options, dict):
        raise StoreError(f"{folder / REQUEST} is damaged: it has no options")
    return options


def kept_rows(earlier: Run, meta: dict[str, Any], subjects: list[Subject]) -> dict[int, Row]:
    """The finished rows, by position. Rows of different packages, code, protocols or machines never mix."""
    before, after = _conditions(earlier.meta), _conditions(meta)
    changed = [
        f"{name} was {before[name]}, is {after[name]}"
        for name in before
        if after.get(name, before[name]) != before[name]
    ]
    code = meta.get("code", {})
    changed += [
        f"{name} was edited" for name, was in earlier.meta.get("code", {}).items() if code.get(name, was) != was
    ]
    positions = {row_key(s.stack.spec.name, s.target.id, s.target.kwargs): index for index, s in enumerate(subjects)}
    changed += [
        f"{row.id} in {row.stack} is no longer among the targets" for row in earlier.rows if row.key not in positions
    ]
    if changed:
        raise UsageError(f"{earlier.folder} cannot be resumed: {'; '.join(changed[:4])}. Start a new run instead")
    return {positions[row.key]: row for row in earlier.rows}


def _conditions(meta: dict[str, Any]) -> dict[str, Any]:
    about = {"cpu": meta["machine"]["cpu"], "the shard": meta.get("shard")}
    return {**about, **meta["protocol"], **stack_conditions(meta["stacks"])}


def stack_conditions(stacks: list[dict[str, Any]]) -> dict[str, Any]:
    """What described stacks are made of, by names that a message can use."""
    conditions = {}
    for stack in stacks:
        facts = {
            "runtime": stack["runtime"],
            "Python": stack["python"],
            "commit": stack.get("commit"),
            **stack["packages"],
        }
        conditions.update({f"{name} in {stack['name']}": value for name, value in facts.items()})
    return conditions
