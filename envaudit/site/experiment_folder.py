"""Judges an experiment's evidence, and writes its report and its page."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from envaudit.core.errors import DataError, UsageError
from envaudit.core.text import slug
from envaudit.experiment.analysis import analyse
from envaudit.experiment.options import Terms
from envaudit.experiment.report import markdown_of_experiment
from envaudit.experiment.results import REPORT, Experiment, load_plan
from envaudit.runs.claim import Claim, claim
from envaudit.runs.folder import MARKDOWN
from envaudit.site.building import SITE_FILES, build_site
from envaudit.stacks.runtime import Say


def write_report(
    files: list[Path], home: Path | None, asked: dict[str, Any], held: Claim, say: Say
) -> tuple[Experiment, Path | None]:
    """`home` is the folder with the plan, and `asked` the terms that replace its own. Also returns the page."""
    plan = load_plan(home) if home else None
    site = held.folder / "site"
    terms = replace(plan.terms if plan else Terms(), **asked)
    try:
        experiment = analyse(files, plan, terms, held.folder)
    except DataError:  # an earlier report must not stand beside evidence that is refused
        held.remove(REPORT, MARKDOWN)
        if (site / "experiments").is_dir():
            with claim(site, SITE_FILES) as pages:
                pages.remove("experiments")
        raise
    held.write(REPORT, experiment.to_text())
    held.write(MARKDOWN, markdown_of_experiment(experiment))
    try:
        build_site([held.folder], site, say)
    except UsageError as error:  # a `site` of the user's must not cost them the verdict
        say(f"No page was written: {error}")
        return experiment, None
    return experiment, next(site.resolve().glob(f"experiments/{slug(experiment.meta.name)[:60]}*"))
