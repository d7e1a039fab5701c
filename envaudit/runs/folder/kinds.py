"""What the commands write into their folders, for the claim."""

from collections.abc import Iterator
from pathlib import Path

from envaudit.core.protocol import RECORDING
from envaudit.runs.folder.claim import Kind
from envaudit.runs.folder.forms import has_our_form
from envaudit.runs.folder.log import JOURNAL, LOG, REPRODUCERS, REQUEST, RESULTS, SUFFIX, TRACES

CSV, JUNIT, MARKDOWN = "results.csv", "junit.xml", "summary.md"
TRAINING, TRAINING_PLOT, SEEDS = "training.json", "training.svg", "seeds"
METRICS, METRICS_PLOT, PROFILE = "metrics.json", "metrics.svg", "profile.json"
HISTORY = "history.json"
DONE = "shard-finished"
"""In the folder of a history's shard that has ended. It has a line for each thing that the shard could not do."""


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
