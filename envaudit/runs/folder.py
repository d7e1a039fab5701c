"""A run's folder: where it lies, which files each command writes there, and the ledger that lists them."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from envaudit.core.errors import StoreError, UsageError
from envaudit.core.protocol import RECORDING

RESULTS, REQUEST, LOG = "results.json", "request.json", "run-log.txt"
REPRODUCERS = "reproducers"
RUNS = Path("results", "runs")
CENSUS = "census.json"
"""It lists packages, and the audit of each lies in the folder of its name."""
PUBLISHED = "published"
"""The folder of the results that come with envaudit."""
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
    "summary.md": rb"## envaudit( compare| history)?: .*</details>\n|## envaudit experiment: .*\n(\||- )[^\n]*\n",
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
LEDGER = ".envaudit-claim"
FOLDER, GROWING = "folder", "growing"
"""They stand in place of a file's digest. What is growing is still being written, with all that lies below it."""
_HEAD = b'{"schema": 1, "about": "The files that envaudit wrote in this folder, and may replace."}\n'


@dataclass(frozen=True)
class Kind:
    """What one command writes. Names are paths within its folder."""

    command: str
    names: tuple[str, ...] = ()
    """Files that it always writes, its result first. In a folder without a ledger they are ours if the result has
    our form (see `has_our_form`), and they have theirs."""
    recognise: Callable[[Path], Iterable[str]] | None = None
    """Gives the further files that are plainly this command's in a folder without a ledger."""

    def names_in_our_form(self, folder: Path) -> list[str]:
        found = [name for name in self.names if has_our_form(folder / name)]
        return found if self.names[0] in found else []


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
HISTORY_FILES = Kind(
    "history", (HISTORY, JUNIT, MARKDOWN), lambda folder: [DONE] if has_our_form(folder / HISTORY) else []
)
"""Its audits, comparisons and trainings each have a folder with a claim of its own."""


@dataclass(frozen=True)
class Entry:
    name: str
    command: str
    digests: tuple[str, ...]
    """Two while a file is being replaced, as a kill may leave either content. With none, the name is given up."""

    @property
    def line(self) -> bytes:
        return json.dumps([self.name, self.command, self.digests]).encode() + b"\n"


def digest_of(path: Path) -> str | None:
    """None if nothing readable is there. A link is never followed."""
    with contextlib.suppress(OSError):
        if path.is_symlink():
            return hashlib.sha256(b"link to " + os.fsencode(path.readlink())).hexdigest()
        if path.is_dir():
            return FOLDER
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


class Ledger:
    """A line is added for each change, and the last line of a name counts."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / LEDGER
        self._file = _locked(self._path)
        self._has_changed = False
        self.entries: dict[str, Entry] = {}
        try:
            self._read()
        except BaseException:
            self._file.close()
            raise

    def _read(self) -> None:
        self._file.seek(0)
        content = self._file.read()
        if not _HEAD.startswith(content[: len(_HEAD)]):
            raise UsageError(f"{self._path} is not a list that this envaudit wrote; give a different --out")
        whole = content[: content.rfind(b"\n") + 1]
        if whole != content:  # a kill has cut the last line
            self._file.truncate(len(whole))
        for line in whole.splitlines()[1:]:
            with contextlib.suppress(ValueError, TypeError):  # a damaged line gives no right to any file
                name, command, digests = json.loads(line)
                path = PurePosixPath(name)
                if path.parts and not path.is_absolute() and ".." not in path.parts:
                    self._remember(Entry(name, command, tuple(digests)))

    def _remember(self, entry: Entry) -> None:
        if entry.digests:
            self.entries[entry.name] = entry
        else:
            self.entries.pop(entry.name, None)

    def add(self, entries: Iterable[Entry]) -> None:
        """They are on the disk when this returns."""
        if not self._file.seek(0, os.SEEK_END):
            self._file.write(_HEAD)
        for entry in entries:
            self._file.write(entry.line)
            self._remember(entry)
        self._file.flush()
        os.fsync(self._file.fileno())
        self._has_changed = True

    def close(self) -> None:
        """Leaves one line for each name, and no file if there is none."""
        with self._file:
            if not self.entries:
                self._path.unlink(missing_ok=True)
            elif self._has_changed:
                shorter = self._path.with_name(f"{LEDGER}.partial")
                shorter.unlink(missing_ok=True)
                with shorter.open("xb") as file:
                    file.writelines([_HEAD, *(self.entries[name].line for name in sorted(self.entries))])
                    file.flush()
                    os.fsync(file.fileno())
                shorter.replace(self._path)


def _locked(path: Path) -> BinaryIO:
    """The system lets go of the lock when its holder dies.

    filelock cannot do this: it locks a file of its own, which would stay in the user's folder, or else empties ours.
    """
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o666), "a+b")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            file.close()
            raise StoreError(f"another run is writing to {path.parent}; give a different --out") from error
        if os.fstat(file.fileno()).st_nlink:
            return file
        file.close()  # the last holder replaced or removed it before letting go
