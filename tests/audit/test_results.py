import json

import pytest
from harness import TESTS

from envaudit.audit.results import load_run
from envaudit.core.codec import to_json
from envaudit.core.errors import StoreError
from envaudit.core.files import write_atomically

STORED = TESTS / "data" / "run-schema-1"


def test_a_stored_run_opens_whole():
    rows = json.loads(json.dumps([to_json(row) for row in load_run(STORED).rows]))
    stored = json.loads((STORED / "results.json").read_text())["environments"]
    for row, stored_row in zip(rows, stored, strict=True):
        added = [row["coverage"].pop(key) for key in row["coverage"].keys() - stored_row["coverage"].keys()]
        assert row == stored_row and not any(added)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"schema": 2}', "has schema 2"),
        ('{"schema": 1', "not valid JSON"),
        ('{"schema": 1}', "damaged"),
        ("[]", "schema"),
    ],
)
def test_other_files_are_refused(tmp_path, text, words):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(StoreError, match=words):
        load_run(tmp_path)


def test_a_full_disk_keeps_the_old_content(tmp_path, monkeypatch):
    def full(fd):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(StoreError, match="No space left"):
        write_atomically(tmp_path / "file", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]
