"""The `compare`, `bisect`, `pin` and `verify` commands."""

import os
import shlex
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path

from envaudit.audit.options import Waiver
from envaudit.audit.results import load_run
from envaudit.cli.output import Bar, show, show_json
from envaudit.cli.request import Request, load_config
from envaudit.compare.accepted import load_accepted
from envaudit.compare.bisection import bisect, summarise_bisection
from envaudit.compare.options import CompareOptions
from envaudit.compare.pins.file import DEFAULT_FILE
from envaudit.compare.pins.runner import Pinning, pin_targets, verify_file
from envaudit.compare.ports.options import PortOptions
from envaudit.compare.ports.runner import compare_stacks_or_port
from envaudit.compare.report import summarise_comparison
from envaudit.compare.report_files import write_reports
from envaudit.compare.results import COMPARISON, Change, Comparison
from envaudit.compare.stored import compare_runs
from envaudit.core.codec import to_json
from envaudit.core.errors import UsageError
from envaudit.core.target import matches
from envaudit.runs.claim import claim
from envaudit.runs.folder import BISECTION_FILES, COMPARISON_FILES, RESULTS, VERIFICATION_FILES
from envaudit.runs.settings import Settings
from envaudit.stacks.spec import parse_stack

_OF_PLAYING = ("targets", "policy", "reset_options", "seed_with", "actions", "kwargs")
"""A config file's are not meant for stored runs."""


def compare_command(request: Request, old: str, new: str) -> int:
    runs = [_run_folder(side) for side in (old, new)]
    if runs[0] and runs[1]:
        values = {name: value for name, value in request.values.items() if name not in _OF_PLAYING}
        values.update(request.given)
        options = PortOptions.from_json(values)
        if options.port:
            raise UsageError("--port needs two stacks, as stored runs are not played again")
        with claim(request.out, COMPARISON_FILES) as held:
            comparison = replace(compare_runs(options, load_run(runs[0]), load_run(runs[1])), folder=held.folder)
            comparison = load_accepted(options.accepted).applied_to(comparison)
            held.write(COMPARISON, comparison.to_text())
            return conclude(comparison, request)
    if any(runs):
        raise UsageError("one side is a stored run and the other a stack; give two runs, or two stacks")
    asked = PortOptions.from_json(request.values)
    specs = parse_stack(old), parse_stack(new)
    with claim(request.out, COMPARISON_FILES) as held:
        with closing(Bar()) as bar:
            comparison = compare_stacks_or_port(asked, *specs, held, bar)
        return conclude(comparison, request)


def bisect_command(request: Request, old: str, new: str) -> int:
    options = CompareOptions.from_json(request.values)
    specs = parse_stack(old), parse_stack(new)
    with claim(request.out, BISECTION_FILES) as held:
        with closing(Bar()) as bar:
            result = bisect(options, *specs, held.folder, bar)
        write_reports(result.ends)
    request.report(result.to_text(), summarise_bisection(result))
    return request.exit_status(result.fails, result.obstacles)


def conclude(comparison: Comparison, request: Request) -> int:
    write_reports(comparison)
    request.report(comparison.to_text(), summarise_comparison(comparison))
    if comparison.folder and comparison.meta["source"] in ("stacks", "runs"):
        offer_accept([comparison], comparison.folder, request)
    return request.exit_status(bool(comparison.failing), comparison.obstacles)


def offer_accept(comparisons: Sequence[Comparison], folder: Path, request: Request) -> None:
    if not (failing := [row.id for comparison in comparisons for row in comparison.failing]):
        return
    request.tell(f"If this is meant: envaudit accept {shlex.quote(str(folder))} --reason TEXT")
    config = load_config(Path.cwd())
    for table in (waiver for keys in (config.top, *config.tables.values()) for waiver in keys.get("waivers", ())):
        if any(matches(name, Waiver.of(table).target) for name in failing):
            request.tell(f"The waiver for {Waiver.of(table).target} covers findings of an audit, and no change.")


def _run_folder(text: str) -> Path | None:
    path = Path(text).expanduser()
    if os.path.isfile(path / RESULTS):  # `Path.is_file` raises for requirements that are longer than a name may be
        return path
    return path.parent if path.name == RESULTS and os.path.isfile(path) else None


def pin_command(request: Request) -> int:
    settings = Settings.from_json(request.values)
    own = request.own
    file = Path(own.pin_file or DEFAULT_FILE).expanduser()
    with closing(Bar()) as bar:
        result = pin_targets(settings, file, own.steps, own.accept, bar)
    if own.json:
        pinned = [{"id": pin.id, "kwargs": pin.kwargs} for pin in result.written]
        rows = to_json(result.checked.rows) if result.checked else []
        show_json({"schema": 1, "pinned": pinned, "refused": to_json(result.refusals), "environments": rows})
    elif result.checked is not None:
        show(summarise_comparison(result.checked))
    return _conclude_pinning(result, file, request)


def verify_command(request: Request) -> int:
    file = Path(request.own.pin_file or DEFAULT_FILE).expanduser()
    with claim(request.out, VERIFICATION_FILES) if request.out else nullcontext():
        with closing(Bar()) as bar:
            result = verify_file(Settings.from_json(request.values), file, request.own.accept, bar)
        assert result.checked is not None
        comparison = replace(result.checked, folder=request.out)
        comparison.save()
        write_reports(comparison)
    request.report(comparison.to_text(), summarise_comparison(comparison))
    return _conclude_pinning(result, file, request)


def _conclude_pinning(result: Pinning, file: Path, request: Request) -> int:
    tell = request.tell
    for word, pins in (("Pinned in", result.written), ("Dropped from", result.dropped)):
        if pins:
            tell(f"{word} {file}: {', '.join(sorted({pin.id for pin in pins}))}")
    for pin in result.written:
        if pin.ignored:
            tell(f"{pin.id} is pinned without {', '.join(pin.ignored)}")
    for refusal in result.refusals:
        tell(f"Not pinned: {refusal.id}, as {refusal.reason}")
    has_changes = any(row.behaviour.verdict is Change.CHANGED or row.behaviour.announced for row in result.news)
    if has_changes and not request.own.accept:
        tell("If this is meant, add --accept to store the new behaviour. A change deserves a new id.")
    if any(row.behaviour.verdict is Change.REMOVED for row in result.news):
        tell("Is this the stack, with the --path, that was pinned? `envaudit verify TARGET --accept` drops a pin.")
    return request.exit_status(result.fails, result.obstacles)
