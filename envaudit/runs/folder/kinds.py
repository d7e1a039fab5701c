"""Where a run's folder lies, which files each command writes there, and how they are told by their form."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from envaudit.core.files import writing
from envaudit.core.protocol import RECORDING

RESULTS, REQUEST, LOG = "results.json", "request.json", "run-log.txt"
REPRODUCERS = "reproducers"
RUNS = Path("results", "runs")
TRACES, SUFFIX = "traces", ".trace"
JOURNAL = "journal.jsonl"
CSV, JUNIT, MARKDOWN = "results.csv", "junit.xml", "summary.md"
TRAINING, TRAINING_PLOT, SEEDS = "training.json", "training.svg", "seeds"
METRICS, METRICS_PLOT, PROFILE = "metrics.json", "metrics.svg", "profile.json"
HISTORY = "history.json"
DONE = "shard-finished"
"""In the folder of a history's shard that has ended. It has a line for each thing that the shard could not do."""

_JSON = rb'\{\s*"schema": ?\d+,'
_SVG = rb"(<\?xml.*)?<svg .*</svg>\s*"
_FORMS = {
    "run-log.txt": rb"(?:\d{4}-\d\d-\d\dT[\d:]{8}Z\t[^\n]*+\n?)*+[\d:TZ-]*",
    "journal.jsonl": rb"(?:\[\d+, \{[^\n]*+\n?)*+[\[\d, ]*",
    "results.csv": rb"id,slug,venv,family,package,package_version,.*",
    "junit.xml": rb'<\?xml [^\n]*\n<testsuites [^\n]*\n *<testsuite name="envaudit" .*</testsuites>\n',
    "summary.md": rb"## envaudit( compare)?: .*</details>\n|## envaudit experiment: .*\n(\||- )[^\n]*\n",
    "request.json": _JSON + rb'\s*"options": \{.*',
    "metrics.json": _JSON + rb'\s*"runs": \[.*',
    "profile.json": _JSON + rb'.*"stages": .*',
    "bisection.json": _JSON + rb'.*"culprit": .*',
    "clips.json": _JSON + rb'\s*"clips": \[.*',
    ".py": rb'"""Exits with 1 while the fault is there.*',
    "metrics.svg": _SVG,
    "training.svg": _SVG,
}
_STAMPED = _JSON + rb'.*"envaudit": ?".*'
"""Any other result names the version that wrote it."""


@dataclass(frozen=True)
class Kind:
    """What one command writes. Names are paths within its folder."""

    command: str
    names: tuple[str, ...] = ()
    """Files that it always writes, its result first. In a folder without a ledger they are ours if the result has
    our form (see `has_our_form`), and they have theirs."""
    recognise: Callable[[Path], Iterable[str]] | None = None
    """Gives the further files that are plainly this command's in a folder without a ledger."""


def new_run_folder() -> Path:
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    with writing(RUNS):
        RUNS.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = RUNS / (stamp if number == 1 else f"{stamp}-{number}")
            try:
                folder.mkdir(parents=True)
                break
            except FileExistsError:
                continue
    return folder


def latest_run_folder() -> Path | None:
    return max((path.parent for path in RUNS.glob(f"*/{REQUEST}")), default=None)


def has_our_form(path: Path) -> bool:
    """Where no ledger vouches for a file: envaudit 0.1 kept none, and a CI job's upload may leave hidden files out."""
    try:
        if path.is_symlink() or not path.is_file():
            return False
        form = _FORMS.get(path.name) or _FORMS.get(path.suffix, _STAMPED)
        return bool(re.fullmatch(form, path.read_bytes(), re.DOTALL))
    except OSError:
        return False


def has_lost_its_form(path: Path) -> bool:
    """Only a file with a form of its own can."""
    return path.name in _FORMS and not has_our_form(path)


def _files_of_rows(folder: Path) -> Iterator[str]:
    """Also of a row that a kill kept out of the results."""
    if has_our_form(folder / RESULTS):
        for path in (folder / TRACES).glob(f"*{SUFFIX}"):
            yield f"{TRACES}/{path.name}"
        for path in filter(has_our_form, (folder / REPRODUCERS).glob("*.py")):
            yield f"{REPRODUCERS}/{path.name}"


def _files_of_seeds(folder: Path) -> Iterator[str]:
    if has_our_form(folder / TRAINING):
        yield SEEDS
        for seed in (folder / SEEDS).glob("*/"):
            if seed.name.isdigit():
                yield from (str(path.relative_to(folder)) for path in (seed, *seed.rglob("*")))


AUDIT_FILES = Kind("audit", (RESULTS, REQUEST, JOURNAL, LOG, CSV, JUNIT, MARKDOWN), _files_of_rows)
COMPARISON_FILES = Kind("compare", ("comparison.json", LOG, JUNIT, MARKDOWN))
VERIFICATION_FILES = Kind("verify", COMPARISON_FILES.names)
BISECTION_FILES = Kind("bisect", ("bisection.json", *COMPARISON_FILES.names))
REPLAY_FILES = Kind("data replay", COMPARISON_FILES.names)
TRAINING_FILES = Kind("train", (TRAINING, LOG, TRAINING_PLOT), _files_of_seeds)
METRICS_FILES = Kind("metrics", (METRICS, METRICS_PLOT))
PROFILE_FILES = Kind("profile", (PROFILE,))
RECORDING_FILES = Kind("record", (RECORDING, LOG))
HISTORY_FILES = Kind("history", (HISTORY,), lambda folder: [DONE] if has_our_form(folder / HISTORY) else [])
"""Its audits, comparisons and trainings each have a folder with a claim of its own."""
