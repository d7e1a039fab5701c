"""The claim on the folder of a new data set."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from envaudit.offline.batches.files import require_no_data
from envaudit.runs.folder.claim import Claim, claim
from envaudit.runs.folder.kinds import Kind


@contextlib.contextmanager
def claim_for_data(folder: Path, command: str) -> Iterator[Claim]:
    """Of a folder that holds no data yet. It is looked at again under the claim, as another writer may have ended."""
    require_no_data(folder)
    with claim(folder, Kind(command)) as held:
        require_no_data(folder)
        yield held
