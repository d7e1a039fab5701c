"""Work that an audit does once, or ahead, or not at all, and what must not be lost by that."""

import threading
from collections import Counter
from types import SimpleNamespace

import pytest
from harness import REPLAY, audit

from envaudit.core.jobs import Request
from envaudit.stacks import pool


def jobs_of(run):
    lines = (run.out / "run-log.txt").read_text().splitlines()
    return Counter((name.removeprefix("hiding:"), label) for _, name, label, *_ in (line.split("\t") for line in lines))


def test_fields_share_their_experiments_and_keep_their_own_causes(tmp_path):
    run = audit("hiding:ListsASet", "hiding:JoinsASet", "hiding:ListsASetAndTheTime", *REPLAY, cwd=tmp_path)
    causes = [sorted(finding["cause"] for finding in row["findings"]) for row in run.rows.values()]
    assert causes == [["hash-order"], ["hash-order"], ["clock", "hash-order"]]
    assert jobs_of(run)["ListsASet", "cause"] == jobs_of(run)["JoinsASet", "cause"] > 0


def test_perf_takes_the_actions_that_gen_has_drawn(tmp_path):
    assert jobs_of(audit("hiding:Masked", "--phases", "gen,replay,perf", cwd=tmp_path))["Masked", "gen seed=0"] == 1


def test_an_illegal_stored_move_is_no_crash_of_perf_and_a_real_error_is(tmp_path):
    dealer, fussy = audit(
        "hiding:DealsByChance", "hiding:DislikesASeed", "--phases", "perf", cwd=tmp_path
    ).rows.values()
    assert not dealer["findings"] and "does not replay" in dealer["measurements"]["reset_seconds"]["missing"]
    assert [(finding["kind"], finding["phase"]) for finding in fussy["findings"]] == [("crashed", "perf")]


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_job_waits_for_the_parent_that_is_started_ahead(monkeypatch, is_lost):
    made, has_begun = [], threading.Event()

    class SlowParent:
        def __init__(self, lineage):
            self.lineage, self.channel = lineage, SimpleNamespace(close=str, fate=str, hang_up=str)
            made.append(self)

        def prepare(self, timeout_seconds):
            has_begun.set()
            threading.Event().wait(0.1)
            if is_lost and len(made) == 1:
                raise pool.ParentLost
            return 0.0

        def is_alive(self):
            return True

        def run(self, request, body):
            return self

    monkeypatch.setattr(pool, "Parent", SlowParent)
    monkeypatch.setattr(pool, "PATIENCE_SECONDS", 0.0)
    parents, lineage = pool.Pool(2), pool.Lineage("stack", 1)
    threading.Thread(target=parents.warm, args=(lineage, 1)).start()
    has_begun.wait()
    assert parents.run(lineage, Request("job", {})) is made[-1] and len(made) == 1 + is_lost
    parents.close()
