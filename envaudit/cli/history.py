"""The commands that put many runs together: `history`, `accept`, `attach`, `asv-config`, `site` and `merge`."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import Any

from envaudit.audit.report_files import ReportFiles
from envaudit.audit.writer import merge_audits
from envaudit.cli import audit, compare
from envaudit.cli.output import Bar, say, show
from envaudit.cli.request import Request, over
from envaudit.compare.options import CompareOptions
from envaudit.compare.results import merge_comparisons
from envaudit.core.codec import to_json
from envaudit.core.errors import UsageError
from envaudit.history.accepting import AcceptOptions, accept, describe_entry
from envaudit.history.asv_export import export
from envaudit.history.asv_project import configure_repository
from envaudit.history.joining import merge_histories
from envaudit.history.lines import is_target, parse_line
from envaudit.history.outcome import Outcome
from envaudit.history.report import history_json, summarise_history
from envaudit.history.report_files import write_reports
from envaudit.history.results import History
from envaudit.history.runner import follow
from envaudit.history.trainings import attach
from envaudit.render.text import section
from envaudit.runs.claim import claim
from envaudit.runs.folder import AUDIT_FILES, COMPARISON_FILES
from envaudit.runs.shards import find_shards, provenance
from envaudit.stacks.spec import Family, bracketed, shipped_families
from envaudit.training.options import DAY_SECONDS, Checks, TrainOptions
from envaudit.training.report import summarise_attached


def history_command(request: Request, line: str | None) -> int:
    values = dict(request.values)
    if line is not None and is_target(line.strip()):
        values = over(values, {"targets": [line.strip(), *request.given.get("targets", ())]})
        line = None
    followed = parse_line(line or "HEAD", request.own.releases, bracketed(request.own.extras))
    if followed.family and not values.get("targets"):
        values.setdefault("suite", "standard" if followed.family.standard else "all")
    options, trainings = CompareOptions.from_json(values), _trainings(request, values)
    with closing(Bar()) as bar:
        outcome = follow(options, followed, request.out, bar, values.get("waivers", ()), trainings)
    return _conclude(outcome, followed.family, request)


def _trainings(request: Request, values: dict[str, Any]) -> list[tuple[TrainOptions, Checks]]:
    if "train_command" in request.given and not request.own.train:
        raise UsageError("--train-command needs --train TARGET, which says what it trains on")
    try:
        command = shlex.split(request.own.train_command or "")
    except ValueError as error:
        raise UsageError(f"--train-command cannot be read: {error}") from error
    shared = {**values, "timeout": DAY_SECONDS, "suite": "all", "limit": 0, "command": command}
    checks = Checks.from_json(values)
    return [(TrainOptions.from_json({**shared, "targets": [name]}), checks) for name in request.own.train]


def accept_command(request: Request, folder: str) -> int:
    options = AcceptOptions.from_json(request.values)
    entries, left = accept(Path(folder).expanduser(), options)
    ending = f"Commit {options.accepted}." if entries else "There is nothing new to accept."
    blocks = [section("Accepted", list(map(describe_entry, entries))), section("Not accepted", left), ending]
    request.report({"schema": 1, "accepted": to_json(entries), "left": left}, "\n\n".join(filter(None, blocks)))
    return 0


def attach_command(request: Request, release: str, trained: str, places: list[str]) -> int:
    history, training = attach(release, trained, places, Checks.from_json(request.values), request.out)
    request.report(training.to_text(), summarise_attached(training))
    _export(history, shipped_families().get(history.meta["name"]), request)
    return 0


def _export(history: History, family: Family | None, request: Request) -> None:
    try:
        request.tell(f"asv: {export([history], family)}")
    except UsageError as error:  # shards can be merged away from the repository
        say(f"Not exported to asv: {error}")


def _conclude(outcome: Outcome, family: Family | None, request: Request) -> int:
    history = outcome.history
    request.report(history_json(outcome), summarise_history(outcome))
    if "shard" in history.meta:
        request.tell(" ".join(provenance(history.meta, 0)))
    elif history.installed:
        _export(history, family, request)
    compare.offer_accept([step.comparison for step in outcome.failing_steps], history.folder, request)
    return request.exit_status(outcome.fails, outcome.obstacles)


def asv_config_command(request: Request) -> int:
    config = configure_repository(request.values, say)
    show(f"Wrote {config} and its benchmarks. Next: asv machine --yes, then asv continuous HEAD~1 HEAD")
    return 0


def site_command(request: Request, folders: list[str] | None) -> int:
    from envaudit.site.building import SITE, build_site

    index = build_site([Path(folder).expanduser() for folder in folders or ()], request.out or SITE, say)
    show(f"Site: {index.absolute()}")
    return 0


def merge_command(request: Request, folders: list[str]) -> int:
    kind, shards = find_shards([Path(folder).expanduser() for folder in folders], request.out)
    with claim(request.out, kind) as held:
        if kind is AUDIT_FILES:
            return audit.conclude(merge_audits(shards, held.folder, ReportFiles()), request)
        if kind is COMPARISON_FILES:
            return compare.conclude(merge_comparisons(shards, held.folder), request)
        outcome = merge_histories(shards, held.folder)
        write_reports(outcome)
        return _conclude(outcome, shipped_families().get(outcome.history.meta["name"]), request)
