"""The `instrument` and `experiment` commands."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from envaudit.cli.config import shared_settings
from envaudit.cli.output import exit_status, say, show
from envaudit.cli.progress import Bar
from envaudit.core.errors import DataError, UsageError
from envaudit.core.files import reading, write_atomically, writing
from envaudit.core.text import counted, slug
from envaudit.experiment.analysis import analyse
from envaudit.experiment.patches import load_patch
from envaudit.experiment.runner import run_experiment
from envaudit.experiment.spec import Terms, load_spec
from envaudit.experiment.worktrees import instrument, preview, require_outside, revision_of
from envaudit.report.experiment import markdown_of_experiment, summarise_experiment
from envaudit.report.markdown import MARKDOWN
from envaudit.running.settings import Settings
from envaudit.stacks.cache import content_key
from envaudit.store.experiment import EVIDENCE, EXPERIMENTS, PLAN, REPORT, Effect, load_plan
from envaudit.store.run import require_no_other, run_folder


def instrument_command(repo: str, patch: str, out: str | None, rev: str | None, dry_run: bool, as_json: bool) -> None:
    edits, revision = load_patch(Path(patch).expanduser()), revision_of(Path(repo).expanduser(), rev or "HEAD")
    if dry_run:
        result = preview(revision, edits)
        text = result.diff.decode(errors="replace")
        show(json.dumps({**result.to_json(), "diff": text}, indent=1) if as_json else result.diff.removesuffix(b"\n"))
        return
    if out is None:
        raise UsageError("give --out DIR for the worktree, or --dry-run to see the diff")
    require_outside(revision, tree := Path(out).expanduser())
    mark = instrument(revision, edits, tree).to_json()
    words = f"Patched {counted(len(mark['files']), 'file')} in {tree}\n"
    words += f"Commit: {mark['commit']}\nDiff: sha256 {mark['diff_sha256']}"
    show(json.dumps({**mark, "path": str(tree)}, indent=1) if as_json else words)


def run_command(parameters: dict[str, Any]) -> int:
    spec, settings = load_spec(Path(parameters.pop("spec")).expanduser()), shared_settings(parameters)
    shared = Settings.from_json({**settings, "ignore": (), "tolerance": 0})
    name = slug(spec.name) if spec.name.isascii() else f"{slug(spec.name)}-{content_key(spec.name)[:6]}"
    with run_folder(settings.get("out") or EXPERIMENTS / name) as folder:
        require_no_other(folder, REPORT)
        with closing(Bar()) as bar:
            run_experiment(spec, shared, folder, bar)
    return _report([folder / EVIDENCE], folder, {}, folder, settings)


def report_command(parameters: dict[str, Any]) -> int:
    places = [Path(each).expanduser() for each in parameters.pop("places")]
    asked = {name: value for name in vars(Terms()) if (value := parameters.pop(name)) is not None}
    settings, files = shared_settings(parameters), []
    for place in places:
        files += (sorted(place.glob("*.jsonl")) or [place / EVIDENCE]) if place.is_dir() else [place]
    is_run = len(files) == 1 and files[0].name == EVIDENCE and (files[0].parent / PLAN).is_file()
    home = files[0].parent if is_run else None
    with run_folder(settings.get("out") or home) as folder:
        require_no_other(folder, REPORT)
        return _report(files, home, asked, folder, settings)


def _report(files: list[Path], home: Path | None, asked: dict[str, Any], folder: Path, settings: dict[str, Any]) -> int:
    """`home` is the folder with the plan."""
    from envaudit.report.site.building import build_site

    plan = load_plan(home) if home else None
    with reading(files[0].parent / PLAN):
        terms = Terms(**{**(plan["terms"] if plan else {}), **asked})
    try:
        experiment = analyse(files, plan, terms, folder)
    except DataError:  # an earlier report must not stand beside evidence that is refused
        with writing(folder):
            for path in (folder / REPORT, folder / MARKDOWN, *folder.glob("site/experiments/*.html")):
                path.unlink(missing_ok=True)
        raise
    experiment.save()
    write_atomically(folder / MARKDOWN, markdown_of_experiment(experiment))
    page = next(
        build_site([folder], folder / "site", say).parent.glob(f"experiments/{slug(experiment.meta['name'])[:60]}*")
    )
    words = f"{summarise_experiment(experiment)}\nResults: {folder}\nPage: {page}"
    show(experiment.to_text().strip() if settings.get("json") else words)
    is_worse = any(experiment.verdict(arm) is Effect.WORSE for arm in experiment.arms)
    return exit_status(is_worse, experiment.obstacles, settings)
