"""The commands that put many runs together: `history`, `asv-config`, `site` and `merge`."""

from contextlib import closing
from pathlib import Path

from envaudit.audit.report_files import ReportFiles
from envaudit.audit.writer import merge_audits
from envaudit.cli import audit, compare
from envaudit.cli.output import Bar, say, show
from envaudit.cli.request import Request
from envaudit.compare.options import CompareOptions
from envaudit.compare.results import merge_comparisons
from envaudit.core.errors import UsageError
from envaudit.history.asv_export import export
from envaudit.history.asv_project import configure_repository
from envaudit.history.joining import merge_histories
from envaudit.history.lines import parse_line
from envaudit.history.report import history_json, summarise_history
from envaudit.history.results import Outcome
from envaudit.history.runner import follow
from envaudit.runs.claim import claim
from envaudit.runs.folder import AUDIT_FILES, COMPARISON_FILES
from envaudit.runs.shards import find_shards, provenance
from envaudit.stacks.spec import Family, shipped_families
from envaudit.training.options import DAY_SECONDS, TrainOptions


def history_command(request: Request, line: str) -> int:
    followed = parse_line(line, request.own.releases)
    values = dict(request.values)
    if not values.get("targets"):
        if followed.family is None:
            raise UsageError("name the environments to follow, as in `envaudit history main~10..main my_pkg:make_env`")
        values.setdefault("suite", "standard" if followed.family.standard else "all")
    shared = {**values, "timeout": DAY_SECONDS, "suite": "all", "limit": 0}
    trainings = [TrainOptions.from_json({**shared, "targets": [name]}) for name in request.own.train]
    options = CompareOptions.from_json(values)
    with closing(Bar()) as bar:
        outcome = follow(options, followed, request.out, bar, values.get("waivers", ()), trainings)
    return _conclude(outcome, followed.family, request)


def _conclude(outcome: Outcome, family: Family | None, request: Request) -> int:
    history = outcome.history
    request.report(history_json(outcome), summarise_history(outcome))
    if "shard" in history.meta:
        request.tell(" ".join(provenance(history.meta, 0)))
    elif history.installed:
        try:
            request.tell(f"asv: {export([history], family)}")
        except UsageError as error:  # shards can be merged away from the repository
            say(f"Not exported to asv: {error}")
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
        return _conclude(outcome, shipped_families().get(outcome.history.meta["name"]), request)
