"""Builds the site in a folder of its own, and only then puts its files in the place of those of the last."""

import contextlib
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path, PurePosixPath
from posixpath import normpath
from typing import Any

import jinja2

from envaudit import __version__
from envaudit.audit import report as wording
from envaudit.compare import report as changes
from envaudit.compare.costs import words as cost_words
from envaudit.core.errors import DataError, EnvauditError, UsageError
from envaudit.core.files import reading, writing
from envaudit.core.text import clean, counted, slug
from envaudit.core.threads import aside
from envaudit.experiment import report as experiment_words
from envaudit.experiment.analysis import analyse
from envaudit.experiment.options import Terms
from envaudit.experiment.results import REPORT, Experiment, load_plan
from envaudit.history.results import History
from envaudit.recorder import report as recording
from envaudit.render.text import amount
from envaudit.runs.claim import Claim, claim
from envaudit.runs.folder import LEDGER, MARKDOWN, Kind
from envaudit.site import grid, links, ranking
from envaudit.site.asv_pages import publish
from envaudit.site.charts import Charts
from envaudit.site.columns import COLUMNS
from envaudit.site.figures import Figures
from envaudit.site.model import Model, script_of
from envaudit.site.sources import MARK, Sources, find_sources
from envaudit.stacks.runtime import Say
from envaudit.training import report as training

SITE = Path("results", "site")
_HERE = Path(__file__).parent
_FOOTER = "<footer>Built by envaudit "
_LINK = re.compile(r'<(?:a|img|link|script|video) [^<>]*?(?:href|src)="([^"#]+)')
_PLOTLY = "plotly.min.js"
_ASSET = re.compile(r"site\.(css|js)|(charts|plotly\.min)\.js|plots/\d+\.svg|videos/\d+\.mp4")
_ASV_FRONT = re.compile(r"asv/[^/]+/index\.html")
_ASV_FILE = re.compile(
    r"graphs/.+\.json|vendor/(jquery|bootstrap|md5|stupidtable)[\w.-]+|(index|info|regressions)\.json|regressions\.xml|(index|error)\.html|swallow\.(ico|png)"
    r"|(asv|regressions|summarylist)\.css"
    r"|(asv|asv_ui|graphdisplay|jquery\.flot\.axislabels|regressions|summarygrid|summarylist)\.js"
)


def build_site(roots: Sequence[Path], out: Path, say: Say) -> Path:
    """Returns the front page. With no `roots`, results are sought in `results/`."""
    for root in roots:
        if not root.is_dir():
            raise UsageError(f"there is no folder {root}")
    out = out.resolve()
    with contextlib.ExitStack() as cleanup, writing(out):
        if out.is_file():
            raise UsageError(f"{out} is a file; give a different --out")
        held = cleanup.enter_context(claim(out, SITE_FILES))
        if not (out / MARK).is_file() and set(os.listdir(out)) != {LEDGER}:
            raise UsageError(f"{out} holds something that is not a site; give a different --out")
        sources = find_sources(roots or [Path("results")])
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=".site-", dir=out.parent)), "site")
        shutil.copytree(_HERE / "static", folder, copy_function=shutil.copyfile, ignore=lambda *_: ["charts.js"])
        folder.chmod(0o755)
        (folder / MARK).touch()
        _write_pages(sources, folder)
        held.clear(keep=held.install(folder))
    for problem in sources.problems:
        say(f"Left out: {problem}")
    return out / "index.html"


def write_experiment(
    files: list[Path], home: Path | None, asked: dict[str, Any], held: Claim, say: Say
) -> tuple[Experiment, Path | None]:
    """Judges the evidence, and writes the report and its page. `asked` replaces terms of the plan in `home`."""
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
    held.write(MARKDOWN, experiment_words.markdown_of_experiment(experiment))
    try:
        build_site([held.folder], site, say)
    except UsageError as error:  # a `site` of the user's must not cost them the verdict
        say(f"No page was written: {error}")
        return experiment, None
    return experiment, next(site.resolve().glob(f"experiments/{slug(experiment.meta.name)[:60]}*"))


def _write_pages(sources: Sources, folder: Path) -> None:
    histories: dict[str, list[History]] = defaultdict(list)
    for followed in sources.histories:
        if followed.history.installed:
            histories[followed.history.meta["name"]].append(followed.history)
    # asv makes its own site for each name while we make ours.
    started = {name: aside(partial(publish, named, folder / "asv" / slug(name))) for name, named in histories.items()}
    model, figures = Model(sources), Figures()
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        model=model,
        figures=figures,
        charts=Charts(model),
        cost_words=cost_words,
        grids=grid,
        links=links,
        ranking=ranking,
        changes=changes,
        quantity=amount,
        wording=wording,
        counted=counted,
        version=__version__,
    )
    templates.globals.update(recording_words=recording, experiment_words=experiment_words, training_words=training)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters.update(scope_of_training=training.scope, slug=slug)

    def write(page: str, template: str, **values: Any) -> None:
        (folder / page).parent.mkdir(exist_ok=True)
        root = "../" * page.count("/")
        text = templates.get_template(template).render(root=root, **values)
        if '<figure class="chart"' in text:  # the library takes megabytes, so only a page that draws loads it
            scripts = "".join(f'<script defer src="{root}{name}"></script>\n' for name in (_PLOTLY, "charts.js"))
            text = text.replace("</head>", f"{scripts}</head>", 1)
            if not (folder / _PLOTLY).exists():
                library = metadata.distribution("plotly").locate_file(f"plotly/package_data/{_PLOTLY}")
                shutil.copyfile(str(library), folder / _PLOTLY)
                shutil.copyfile(_HERE / "static" / "charts.js", folder / "charts.js")
        (folder / page).write_text(text, "utf-8", "replace")

    for environment in model.environments.values():
        write(environment.page, "environment.html", environment=environment)
    for compared in model.comparisons:
        write(model.page_of(compared), "comparison.html", compared=compared)
    for source in sources.experiments:
        write(model.page_of(source), "experiment.html", source=source)
    for recorded in sources.recordings:
        write(model.page_of(recorded), "recording.html", source=recorded)
    for census in sources.censuses:
        write(model.page_of(census), "census.html", source=census, script_of=script_of)
    figures.draw(folder)
    asv = {}
    for name, future in started.items():
        try:
            future.result()
            asv[name] = f"asv/{slug(name)}/index.html"
        except EnvauditError as error:
            sources.problems.append(f"asv's pages of {name}: {clean(error)}")
    for followed in sources.histories:
        write(model.page_of(followed), "history.html", followed=followed, asv=asv)
    write("method.html", "method.html")
    write("index.html", "index.html", columns=COLUMNS, asv=asv)


def _linked_files(site: Path) -> Iterator[str]:
    """The pages that we built and that the front page leads to, with their plots, videos and asv's pages.

    This is how a site's files are told from the user's where no ledger lists them.
    """
    if not (site / MARK).is_file():
        return
    yield MARK
    waiting = ["index.html"]
    seen = set()
    while waiting:
        name = waiting.pop()
        if name in seen or name.startswith(("/", "..")) or not (site / name).is_file():
            continue
        seen.add(name)
        if _ASSET.fullmatch(name):
            yield name
        elif _ASV_FRONT.fullmatch(name):
            folder = (site / name).parent
            for file in folder.rglob("*"):
                if _ASV_FILE.fullmatch(file.relative_to(folder).as_posix()):
                    yield file.relative_to(site).as_posix()
        elif name.endswith(".html"):
            with reading(site / name):
                page = (site / name).read_text("utf-8", "replace")
            if _FOOTER in page:
                yield name
                waiting += [normpath(PurePosixPath(name).parent / link) for link in _LINK.findall(page)]


SITE_FILES = Kind("site", recognise=_linked_files)
