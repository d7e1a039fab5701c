"""The `pin` and `verify` commands."""

import json
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from envaudit.cli.compare import out_folder
from envaudit.cli.config import given_of, load_config, over
from envaudit.cli.output import say, show
from envaudit.cli.progress import Bar
from envaudit.compare.pins import keeping
from envaudit.compare.pins.file import DEFAULT_FILE
from envaudit.core.errors import EnvauditError
from envaudit.report.comparison import summarise_comparison
from envaudit.report.files import keep_reports
from envaudit.running.settings import Settings
from envaudit.store.claim import claim
from envaudit.store.comparison import COMPARISON, Change
from envaudit.store.kinds import VERIFICATION_FILES


def pin_command(parameters: dict[str, Any]) -> int:
    accept = parameters.pop("accept")
    settings = _settings(parameters, without=("out", "tolerance"))
    path = _file(settings)
    with closing(Bar()) as bar:
        result = keeping.pin(Settings.from_json(settings), path, settings.get("steps"), accept, bar)
    if settings.get("json"):
        pinned = [{"id": each.id, "kwargs": each.kwargs} for each in result.written]
        rows = [row.to_json() for row in (result.checked.rows if result.checked else ())]
        data = {"schema": 1, "pinned": pinned, "refused": list(map(asdict, result.refusals)), "environments": rows}
        show(json.dumps(data, indent=1))
    elif result.checked is not None:
        show(summarise_comparison(result.checked))
    return _conclude(result, path, accept, settings)


def verify_command(parameters: dict[str, Any]) -> int:
    accept = parameters.pop("accept")
    settings = _settings(parameters, without=("out", "targets", "suite", "kwargs"))
    path, out = _file(settings), out_folder(settings)
    with ExitStack() as cleanup:
        held = None if out is None else cleanup.enter_context(claim(out, VERIFICATION_FILES))
        with closing(Bar()) as bar:
            result = keeping.verify(Settings.from_json(settings), path, accept, bar)
        assert result.checked is not None
        comparison = replace(result.checked, folder=out)
        if held is not None:
            held.write(COMPARISON, comparison.to_text())
            keep_reports(comparison)
    show(comparison.to_text().strip() if settings.get("json") else summarise_comparison(comparison))
    return _conclude(result, path, accept, settings)


def _settings(parameters: dict[str, Any], without: tuple[str, ...]) -> dict[str, Any]:
    config = {name: value for name, value in load_config(Path.cwd()).items() if name not in without}
    return over(config, given_of(parameters))


def _file(settings: dict[str, Any]) -> Path:
    return Path(settings.get("pin_file", DEFAULT_FILE)).expanduser()


def _conclude(result: keeping.Pinning, path: Path, accept: bool, settings: dict[str, Any]) -> int:
    tell = say if settings.get("json") else show
    for word, pins in (("Pinned in", result.written), ("Dropped from", result.dropped)):
        if pins:
            tell(f"{word} {path}: {', '.join(sorted({each.id for each in pins}))}")
    for refusal in result.refusals:
        tell(f"Not pinned: {refusal.id}, as {refusal.reason}")
    news = result.checked.news if result.checked else []
    settled = {each.id for each in (*result.written, *result.dropped)}
    news = [row for row in news if row.id not in settled]
    if not accept and any(row.behaviour.verdict is Change.CHANGED or row.behaviour.announced for row in news):
        tell("If this is meant, add --accept to store the new behaviour. A change deserves a new id.")
    if any(row.behaviour.verdict is Change.REMOVED for row in news):
        tell("Is this the stack, with the --path, that was pinned? `envaudit verify TARGET --accept` drops a pin.")
    failing = [row for row in news if row.fails]
    if (failing or any(refusal.is_fault for refusal in result.refusals)) and not settings.get("exit_zero"):
        return 1
    obstacles = [r.reason for r in result.refusals if not r.is_fault] + (
        result.checked.obstacles if result.checked else []
    )
    if obstacles:
        raise EnvauditError("could not judge: " + "\n".join(obstacles[:5]))
    return 0
