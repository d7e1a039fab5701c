"""Writes batches as RLlib's JSON lines."""

from __future__ import annotations

import time
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

from envaudit.core.errors import StoreError, UsageError
from envaudit.offline.batches.batch import Batch
from envaudit.offline.batches.files import Place, path_of
from envaudit.offline.batches.lines import fitting_lines

LOGDIR = "logdir"


class JsonWriter:
    """To a folder, a `file://` URI, or with "logdir" to `log_dir`. Each line is handed to the system at once."""

    def __init__(
        self,
        place: Place,
        log_dir: Place | None = None,
        worker: int = 0,
        max_file_bytes: int = 64 << 20,
        packed_columns: Collection[str] = ("obs", "new_obs"),
    ) -> None:
        if (folder := log_dir if place == LOGDIR else place) is None:
            raise UsageError('the place "logdir" needs a log_dir')
        self.folder, self.files = path_of(folder), list[Path]()
        self._worker, self._most_bytes, self._packed = worker, max_file_bytes, packed_columns
        self._file: BinaryIO | None = None
        self._number = 0

    def write(self, batch: Batch) -> None:
        """A batch too large for one line takes several. A new file is begun once the last has reached the size."""
        for line in fitting_lines(batch, self._packed):
            try:
                if self._file is None or self._file.tell() >= self._most_bytes:
                    self.close()
                    self._file = self._create()
                self._file.write(line)
                self._file.flush()
            except OSError as error:
                self._file = None  # so that a later line does not continue a cut one
                raise StoreError(f"{self.folder} cannot be written: {error.strerror}") from error

    def _create(self) -> BinaryIO:
        self.folder.mkdir(parents=True, exist_ok=True)
        while True:
            stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
            path = self.folder / f"output-{stamp}_worker-{self._worker}_{self._number}.json"
            self._number += 1
            try:
                file = path.open("xb")
            except FileExistsError:  # another writer's
                continue
            self.files.append(path)
            return file

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def __enter__(self) -> JsonWriter:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
