"""The `pin` and `verify` commands."""

from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path

from envaudit.cli.output import show, show_json
from envaudit.cli.progress import Bar
from envaudit.cli.request import Request
from envaudit.compare.pins import keeping
from envaudit.compare.pins.file import DEFAULT_FILE
from envaudit.compare.report import summarise_comparison, write_reports
from envaudit.compare.results import Change
from envaudit.core.codec import to_json
from envaudit.runs.folder.claim import claim
from envaudit.runs.folder.kinds import VERIFICATION_FILES
from envaudit.runs.settings import Settings


def pin_command(request: Request) -> int:
    settings, own = Settings.from_json(request.values), request.own
    with closing(Bar()) as bar:
        result = keeping.pin(settings, _file(request), own.steps, own.accept, bar)
    if own.json:
        pinned = [{"id": pin.id, "kwargs": pin.kwargs} for pin in result.written]
        rows = [to_json(row) for row in (result.checked.rows if result.checked else ())]
        show_json({"schema": 1, "pinned": pinned, "refused": list(map(asdict, result.refusals)), "environments": rows})
    elif result.checked is not None:
        show(summarise_comparison(result.checked))
    return _conclude(result, request)


def verify_command(request: Request) -> int:
    with ExitStack() as cleanup:
        if request.out is not None:
            cleanup.enter_context(claim(request.out, VERIFICATION_FILES))
        with closing(Bar()) as bar:
            result = keeping.verify(Settings.from_json(request.values), _file(request), request.own.accept, bar)
        assert result.checked is not None
        comparison = replace(result.checked, folder=request.out)
        comparison.save()
        write_reports(comparison)
    request.report(comparison.to_text(), summarise_comparison(comparison))
    return _conclude(result, request)


def _file(request: Request) -> Path:
    return Path(request.own.pin_file or DEFAULT_FILE).expanduser()


def _conclude(result: keeping.Pinning, request: Request) -> int:
    tell = request.tell
    for word, pins in (("Pinned in", result.written), ("Dropped from", result.dropped)):
        if pins:
            tell(f"{word} {_file(request)}: {', '.join(sorted({pin.id for pin in pins}))}")
    for pin in result.written:
        if pin.ignored:
            tell(f"{pin.id} is pinned without {', '.join(pin.ignored)}")
    for refusal in result.refusals:
        tell(f"Not pinned: {refusal.id}, as {refusal.reason}")
    settled = {pin.id for pin in (*result.written, *result.dropped)}
    news = [row for row in (result.checked.news if result.checked else []) if row.id not in settled]
    has_changes = any(row.behaviour.verdict is Change.CHANGED or row.behaviour.announced for row in news)
    if has_changes and not request.own.accept:
        tell("If this is meant, add --accept to store the new behaviour. A change deserves a new id.")
    if any(row.behaviour.verdict is Change.REMOVED for row in news):
        tell("Is this the stack, with the --path, that was pinned? `envaudit verify TARGET --accept` drops a pin.")
    has_findings = any(row.fails for row in news) or any(refusal.is_fault for refusal in result.refusals)
    obstacles = [refusal.reason for refusal in result.refusals if not refusal.is_fault]
    if result.checked is not None:
        obstacles += result.checked.obstacles
    return request.exit_status(has_findings, obstacles)
