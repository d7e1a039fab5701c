import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from harness import TESTS, envaudit, json_lines

from envaudit import hooks
from envaudit.core.errors import EnvauditError
from envaudit.experiment.analysis import analyse
from envaudit.experiment.evidence import read_evidence
from envaudit.experiment.options import Terms
from envaudit.experiment.results import load_experiment, load_plan
from envaudit.hooks import first_actions, first_tokens, record_episode

STORED = TESTS / "data" / "experiment-schema-1"
WRITER = """
import sys, threading, hooks
def write(first):
    for seed in range(first, first + 10):
        hooks.record_episode(phase="test", seed=seed, episode_return=0.1 + 0.2, filler="x" * 20000)
for number in range(3):
    threading.Thread(target=write, args=[int(sys.argv[1]) + 10 * number]).start()
"""


def test_many_writers_with_the_standard_library_alone(tmp_path):
    shutil.copy(hooks.__file__, tmp_path)
    (tmp_path / "rows.jsonl").write_text('{"cut')
    variables = {"ENVAUDIT_EVIDENCE": "rows.jsonl", "ENVAUDIT_ARM": "a"}
    commands = ([sys.executable, "-S", "-c", WRITER, str(first)] for first in (0, 30, 60))
    assert [each.wait() for each in [subprocess.Popen(c, cwd=tmp_path, env=variables) for c in commands]] == [0] * 3
    cut, *rows = (tmp_path / "rows.jsonl").read_text().splitlines()
    assert cut == '{"cut' and sorted(json.loads(row)["seed"] for row in rows) == list(range(90))
    assert json.loads(rows[0])["return"] == 0.1 + 0.2


def test_the_hook_takes_numpy_and_calls_nan_an_error(tmp_path, monkeypatch):
    with pytest.raises(RuntimeError, match="ENVAUDIT_EVIDENCE"):
        record_episode(phase="test", seed=0)
    monkeypatch.setenv("ENVAUDIT_EVIDENCE", str(tmp_path / "rows.jsonl"))
    record_episode(phase="test", seed=np.int64(3), success=np.True_, episode_return=np.float32(2), gap=np.ones(2))
    record_episode(phase="test", seed=4, success=math.nan)
    record_episode(phase="test", seed=5, episode_return=math.inf)
    good, *bad = json_lines(tmp_path / "rows.jsonl")
    assert (good["seed"], good["success"], good["return"], good["extra"]) == (3, True, 2, {"gap": [1, 1]})
    assert all(row["error"] and row["success"] is row["return"] is None for row in bad)


def test_chunks_are_cut_with_their_tokens():
    actions, tokens = np.arange(48).reshape(2, 8, 3), np.arange(48).reshape(2, 24)
    assert first_actions(actions, 2, 3).reshape(2, -1).tolist() == first_tokens(tokens, actions, 2, 3).tolist()
    for length, width, given in (
        (0, 3, tokens),
        (9, 3, tokens),
        (2, 4, tokens),
        (2, 3, tokens[:, 1:]),
        (2, 3, tokens[0]),
    ):
        with pytest.raises(ValueError, match=r"shape|chunk length"):
            first_tokens(given, actions, length, width)


def rows(count=12):
    return [
        {"schema": 1, "arm": arm, "phase": "test", "task": "t", "trial": 0, "seed": seed, "return": seed + gain}
        for seed in range(count)
        for arm, gain in (("a", 0), ("b", 1))
    ]


def analysed(lines, folder, plan=None, **terms):
    (folder / "rows.jsonl").write_text("\n".join(each if isinstance(each, str) else json.dumps(each) for each in lines))
    return analyse([folder / "rows.jsonl"], plan, Terms(**terms), folder)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (rows()[:-1], "unpaired: seed 11 of t is in the arm a .*not in b"),
        ([*rows(), rows()[2]], "duplicate: the arm a has seed 1 of t in rows.jsonl line 3 and rows.jsonl line 25"),
        ([*rows(), json.dumps(rows()[0])[:30]], "line 25 is cut"),
        ([*rows(), "[" * 100_000], "line 25 is cut"),
        ([{**row, "seed": None} for row in rows()], "line 1 has no seed"),
        ([{**rows()[0], "return": math.nan}, *rows()[1:]], "line 1 has the return nan"),
        ([{**rows()[0], "return": None}, *rows()[1:]], "the arm a has no return in rows.jsonl line 1"),
        ([{**rows()[0], "commit": "abc"}, *rows()[1:]], "mixed: the arm a has the commit"),
        ([{**rows()[0], "phase": "train"}, *rows()], "choose one with --phase"),
        ([{**rows()[0], "schema": 2}], "schema 2"),
        ([], "0 arms"),
    ],
)
def test_faulty_evidence_is_refused_by_name(lines, words, tmp_path):
    with pytest.raises(EnvauditError, match=words):
        analysed(lines, tmp_path)


def test_a_plan_shows_what_all_arms_lack_and_an_error_withholds_the_verdict(tmp_path):
    plan = replace(load_plan(STORED), run=None, seeds=range(13))
    plan = replace(plan, arms=[replace(plan.arms[0], name=name) for name in "ab"])
    with pytest.raises(EnvauditError, match="missing: the arm a has no row for seed 12"):
        analysed(rows(), tmp_path, plan)
    whole = analysed(rows()[::-1], tmp_path, baseline="a")
    assert (whole.verdict(whole.arms[1]), whole.arms[1].contrasts["return"].difference.value) == ("better", 1)
    broken = analysed([{**rows()[0], "return": None, "error": "it fell"}, *rows()[1:]], tmp_path)
    assert broken.verdict(broken.arms[1]) == "inconclusive" and "it fell" in broken.obstacles[0]


def test_joined_files_may_each_have_a_byte_order_mark(tmp_path):
    (tmp_path / "rows.jsonl").write_bytes(b"".join(f"{json.dumps(row)}\n".encode("utf-8-sig") for row in rows()))
    assert [row for row in read_evidence(tmp_path / "rows.jsonl") if isinstance(row, str)] == []


def test_rows_of_the_older_schema(tmp_path):
    shared = {"schema_version": 1, "source": "upstream_val_only", "task": "lift", "data_source": "lift"}
    lines = [
        {**shared, "arm": arm, "trial_id": n, "trial_seed": 100 + n, "success": n < wins, "action_chunk_length": chunk}
        for arm, wins, chunk in (("<b>long</b>", 18, 25), ("short", 10, 1))
        for n in range(20)
    ]
    (tmp_path / "rows.jsonl").write_bytes("\r\n\r\n".join(map(json.dumps, lines)).encode("utf-8-sig"))
    run = envaudit("experiment", "report", "rows.jsonl", "--out", "out", "--json", cwd=tmp_path)
    found = json.loads(run.stdout)["arms"][1]
    assert (run.status, found["verdict"], found["contrasts"]["success"]["p_value"]) == (1, "worse", 2 / 2**8)
    assert found["figures"]["return"]["missing"] == "not recorded"
    (page,) = run.out.glob("site/experiments/*.html")
    assert "<img" in page.read_text() and "<b>" not in page.read_text() + (run.out / "summary.md").read_text()
    with pytest.raises(EnvauditError, match="line 1 has no seed"):
        analysed([{**line, "trial_seed": -1} for line in lines], tmp_path)


def test_stored_formats_open(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "old")
    stored = load_experiment(folder)
    assert envaudit("experiment", "report", "old", "--exit-zero", cwd=tmp_path).status == 0
    assert [stored.verdict(arm) for arm in stored.arms] == [stored.verdict(arm) for arm in load_experiment(folder).arms]
    assert stored.meta.pairs == 10
    written = json.loads((STORED / "experiment.json").read_text())
    assert json.loads(stored.to_text()) == {**written, "meta": {**written["meta"], "remarks": []}}
    assert load_plan(STORED).arms[0].code.files == {"controller.py": "8d7c8c284ed610f4"}
