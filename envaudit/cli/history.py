"""The `history`, `asv-config` and `site` commands."""

from contextlib import closing
from pathlib import Path
from typing import Any

from envaudit.cli.compare import comparison_settings, out_folder
from envaudit.cli.config import settings_of
from envaudit.cli.output import exit_status, say, show
from envaudit.cli.progress import Bar
from envaudit.compare.options import CompareOptions
from envaudit.core.errors import UsageError
from envaudit.core.files import write_atomically
from envaudit.core.text import one_line
from envaudit.history.asv.config import configure_repository
from envaudit.history.asv.export import export
from envaudit.history.lines import parse_line
from envaudit.history.outcome import Outcome
from envaudit.history.runner import follow
from envaudit.history.training import train_releases
from envaudit.report.history import history_json, summarise_history
from envaudit.report.wording import provenance
from envaudit.stacks.families import Family
from envaudit.store.history import DONE
from envaudit.training.logs import require_reader
from envaudit.training.plan import DAY_SECONDS, TrainOptions


def history_command(parameters: dict[str, Any]) -> int:
    versions = [word for item in parameters.pop("releases") or () for word in item.replace(",", " ").split()]
    line = parse_line(parameters.pop("line"), versions)
    settings = comparison_settings(parameters)
    if not settings.get("targets"):
        if line.family is None:
            raise UsageError("name the environments to follow, as in `envaudit history main~10..main my_pkg:make_env`")
        settings.setdefault("suite", "standard" if line.family.standard else "all")
    shared = {**settings, "timeout": DAY_SECONDS, "suite": "all", "limit": 0}
    trainings = [TrainOptions.from_json({**shared, "targets": [name]}) for name in settings.get("train", ())]
    if trainings:
        require_reader()
    with closing(Bar()) as bar:
        options, out = CompareOptions.from_json(settings), out_folder(settings)
        outcome = follow(options, line, out, bar, settings.get("waivers", ()))
        problems = [each for training in trainings for each in train_releases(outcome.history, line, training, bar)]
    if options.shard:
        write_atomically(outcome.history.folder / DONE, "".join(f"{one_line(each, 2000)}\n" for each in problems))
    return conclude(outcome, line.family, problems, settings)


def conclude(outcome: Outcome, family: Family | None, problems: list[str], settings: dict[str, Any]) -> int:
    history, tell = outcome.history, say if settings.get("json") else show
    show(history_json(outcome) if settings.get("json") else summarise_history(outcome))
    if "shard" in history.meta:
        tell(" ".join(provenance(history.meta, 0)))
    elif history.installed:
        try:
            tell(f"asv: {export([history], family)}")
        except UsageError as error:  # shards can be merged away from the repository
            say(f"Not exported to asv: {error}")
    return exit_status(outcome.fails, [*outcome.obstacles, *problems], settings)


def asv_config_command(parameters: dict[str, Any]) -> None:
    settings = settings_of(parameters)
    config = configure_repository(settings, say)
    show(f"Wrote {config} and its benchmarks. Next: asv machine --yes, then asv continuous HEAD~1 HEAD")


def site_command(folders: list[str], out: str | None) -> None:
    from envaudit.report.site.building import SITE, build_site

    index = build_site([Path(each).expanduser() for each in folders], Path(out).expanduser() if out else SITE, say)
    show(f"Site: {index.absolute()}")
