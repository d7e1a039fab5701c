"""The `data` commands."""

import json
from contextlib import closing
from typing import Any

from envaudit.batches.files import path_of
from envaudit.batches.reader import JsonReader
from envaudit.cli.compare import conclude, out_folder
from envaudit.cli.config import shared_settings
from envaudit.cli.output import say, show
from envaudit.cli.progress import Bar
from envaudit.core.text import counted
from envaudit.offline.collecting import collect
from envaudit.offline.contents import contents_of
from envaudit.offline.converting import convert
from envaudit.offline.evaluating import evaluate
from envaudit.offline.options import DataOptions
from envaudit.offline.replaying import replay
from envaudit.report.data import damage, summarise_contents, summarise_estimates
from envaudit.store.claim import claim
from envaudit.store.comparison import COMPARISON
from envaudit.store.kinds import REPLAY_FILES
from envaudit.store.run import new_run_folder


def _settings(parameters: dict[str, Any]) -> dict[str, Any]:
    target = parameters.pop("target")
    return shared_settings({**parameters, "targets": [target] if target else []})


def _json(found: dict[str, Any]) -> str:
    return json.dumps(found, indent=1, allow_nan=False)


def collect_command(parameters: dict[str, Any]) -> None:
    settings = _settings(parameters)
    options = DataOptions.from_json(settings)
    folder = path_of(settings["out"]) if "out" in settings else new_run_folder()
    with closing(Bar()) as bar:
        collect(options, folder, bar)
    found = contents_of(JsonReader(folder))
    show(
        _json({**found, "path": str(folder)})
        if settings.get("json")
        else f"{summarise_contents(found)}\n\nData: {folder}"
    )


def info_command(places: list[str], as_json: bool) -> None:
    found = contents_of(JsonReader(places))
    show(_json(found) if as_json else summarise_contents(found))


def convert_command(source: str, out: str, to: str | None, as_json: bool) -> None:
    found = convert(source, path_of(out), to and to.lower(), say)
    wrote = f"Wrote {counted(found['steps'], 'step')} in {counted(found['episodes'], 'episode')} to {found['path']}"
    show(_json(found) if as_json else "\n\n".join(filter(None, [damage(found), wrote])))


def replay_command(parameters: dict[str, Any]) -> int:
    reader = JsonReader(place := parameters.pop("data"))
    settings = _settings(parameters)
    with claim(out_folder(settings), REPLAY_FILES) as held:
        with closing(Bar()) as bar:
            comparison = replay(DataOptions.from_json(settings), place, reader, held.folder, bar)
        held.write(COMPARISON, comparison.to_text())
        return conclude(comparison, settings)


def evaluate_command(parameters: dict[str, Any]) -> None:
    reader = JsonReader(parameters.pop("data"))
    settings = _settings(parameters)
    with closing(Bar()) as bar:
        found = evaluate(DataOptions.from_json(settings), reader, bar)
    show(_json(found) if settings.get("json") else summarise_estimates(found))
