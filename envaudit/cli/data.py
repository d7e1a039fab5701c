"""The `data` commands."""

from contextlib import closing
from pathlib import Path

from envaudit.cli.compare import conclude
from envaudit.cli.output import Bar, printable, say
from envaudit.cli.request import Request
from envaudit.compare.results import COMPARISON
from envaudit.core.codec import to_json
from envaudit.core.errors import UsageError
from envaudit.offline.batches.files import path_of
from envaudit.offline.batches.reader import JsonReader
from envaudit.offline.collecting import collect
from envaudit.offline.contents import contents_of
from envaudit.offline.converting import convert
from envaudit.offline.evaluating import evaluate
from envaudit.offline.options import DataOptions
from envaudit.offline.replaying import replay
from envaudit.offline.results import summarise_contents, summarise_conversion, summarise_estimates
from envaudit.runs.claim import claim
from envaudit.runs.folder import REPLAY_FILES, Kind


def _out(request: Request) -> Path | None:
    """It may be a `file://` URI."""
    return None if request.own.out is None else printable(path_of(request.own.out))


def collect_command(request: Request) -> int:
    options = DataOptions.from_json(request.values)
    with claim(_out(request), Kind("data collect")) as held, closing(Bar()) as bar:
        collect(options, folder := held.folder, bar)
    found = contents_of(JsonReader(folder))
    request.report({**to_json(found), "path": str(folder)}, f"{summarise_contents(found)}\n\nData: {folder}")
    return 0


def info_command(request: Request, places: list[str]) -> int:
    found = contents_of(JsonReader(places))
    request.report(to_json(found), summarise_contents(found))
    return 0


def convert_command(request: Request, data: str) -> int:
    if (out := _out(request)) is None:
        raise UsageError("give --out DIR for the new data set")
    found = convert(data, out, request.own.to, say)
    request.report(to_json(found), summarise_conversion(found))
    return 0


def replay_command(request: Request, data: str) -> int:
    options, reader = DataOptions.from_json(request.values), JsonReader(data)
    with claim(request.out, REPLAY_FILES) as held:
        with closing(Bar()) as bar:
            comparison = replay(options, data, reader, held.folder, bar)
        held.write(COMPARISON, comparison.to_text())
        return conclude(comparison, request)


def evaluate_command(request: Request, data: str) -> int:
    with closing(Bar()) as bar:
        found = evaluate(DataOptions.from_json(request.values), JsonReader(data), bar)
    request.report(to_json(found), summarise_estimates(found))
    return 0
