import json
from contextlib import closing
from dataclasses import replace

from harness import TESTS

from envaudit.audit.results import load_run
from envaudit.audit.writer import Listener, RunWriter
from envaudit.runs.claim import claim
from envaudit.runs.folder import AUDIT_FILES, JOURNAL

ROW = load_run(TESTS / "data" / "run-schema-1").rows[0]


def saved(folder):
    return len(json.loads((folder / "results.json").read_text())["environments"])


def test_no_finished_row_is_lost_between_two_saves(tmp_path):
    rows = [replace(ROW, id=f"Wörld {n}\u2028-v0") for n in range(252)]
    with claim(tmp_path, AUDIT_FILES) as held, closing(RunWriter(held, Listener())) as writer:
        writer.begin({"finished": None}, {}, {})
        for position in range(251, -1, -1):
            writer.put(position, replace(rows[position], not_run="not yet"), {})
            assert saved(tmp_path) >= 0.99 * (252 - position)
        writer.put(7, rows[7], {})
        with (tmp_path / JOURNAL).open("a") as journal:
            journal.write('[8, {"id": "cut')
        stored = load_run(tmp_path).rows
        assert [row.id for row in stored] == [row.id for row in rows] and stored[7] == rows[7] == writer.rows[7]
        writer.meta["finished"] = "now"
        writer.finish()
    assert load_run(tmp_path).rows == stored == tuple(writer.rows) and not (tmp_path / JOURNAL).exists()
