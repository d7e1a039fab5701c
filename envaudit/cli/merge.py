"""The `merge` command."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from envaudit.audit.merging import merge_audits
from envaudit.audit.report_files import ReportFiles
from envaudit.cli import audit, compare, history
from envaudit.cli.request import Request
from envaudit.compare.results import COMPARISON
from envaudit.compare.runner import merge_comparisons
from envaudit.core.errors import UsageError
from envaudit.core.files import reading
from envaudit.history.merging import merge_histories
from envaudit.runs.folder.claim import claim
from envaudit.runs.folder.kinds import AUDIT_FILES, COMPARISON_FILES, HISTORY, HISTORY_FILES, RESULTS
from envaudit.stacks.families import shipped_families


def merge_command(request: Request, folders: list[str]) -> int:
    kind, parts = find_parts([Path(folder).expanduser() for folder in folders], request.out)
    files = {RESULTS: AUDIT_FILES, COMPARISON: COMPARISON_FILES}.get(kind, HISTORY_FILES)
    with claim(request.out, files) as held:
        out = held.folder
        if kind == RESULTS:
            return audit.conclude(merge_audits(parts, out, ReportFiles()), request)
        if kind == COMPARISON:
            return compare.conclude(merge_comparisons(parts, out), request)
        outcome = merge_histories(parts, out)
        return history.conclude(outcome, shipped_families().get(outcome.history.meta["name"]), request)


_KINDS = (HISTORY, RESULTS, COMPARISON)
_MOST_DEPTH = 4


def find_parts(places: Sequence[Path], out: Path | None) -> tuple[str, list[Path]]:
    """The name of the file that they all have, and their folders. A place may be a folder that holds several."""
    found: dict[str, dict[Path, Path]] = defaultdict(dict)
    for place in places:
        place = place.parent if place.name in _KINDS else place
        if not (below := list(_below(place, _MOST_DEPTH))):
            raise UsageError(f"{place} holds no audit, comparison or history")
        for name, folder in below:
            if out is None or folder.resolve() != out.resolve() or folder == place:
                found[name][folder.resolve()] = folder
    if len(found) != 1:
        raise UsageError(f"give the shards of one run; these folders hold {' and '.join(found) or 'only its result'}")
    ((name, folders),) = found.items()
    if out is not None and out.resolve() in folders:
        raise UsageError(f"{out} is one of the shards; give a different --out")
    return name, list(folders.values())


def _below(folder: Path, depth: int) -> Iterator[tuple[str, Path]]:
    with reading(folder):
        name = next((name for name in _KINDS if (folder / name).is_file()), None)
        inner = sorted(each for each in folder.iterdir() if each.is_dir()) if depth and not name else []
    yield from [(name, folder)] if name else (found for each in inner for found in _below(each, depth - 1))
