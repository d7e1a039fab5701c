import json
import shutil

import pytest
from harness import TESTS, envaudit

from envaudit.report.site.model import Model
from envaudit.report.site.sources import find_sources


@pytest.fixture
def results(tmp_path):
    shutil.copytree(TESTS / "data" / "run-schema-1", tmp_path / "results" / "first")
    return tmp_path / "results"


def test_a_rebuild_keeps_the_users_files_and_names_what_is_damaged(results):
    assert envaudit("site", cwd=results.parent).status == 0
    for path in (
        results / "site/CNAME",
        results / "site/environments/stale.html",
        results / "first/../comparison.json",
    ):
        path.write_text("{")
    run = envaudit("site", cwd=results.parent)
    assert run.status == 0 and "comparison.json is not valid JSON" in run.stderr
    assert (results / "site/CNAME").exists() and not (results / "site/environments/stale.html").exists()
    assert envaudit("site", "--out", results / "first", cwd=results.parent).status == 2


@pytest.mark.parametrize(("phases", "hides"), [(["probe"], False), (None, True)])
def test_a_later_run_hides_a_finding_only_if_it_repeats_the_phases(results, phases, hides):
    data = json.loads((results / "first/results.json").read_text())
    data["meta"]["started"] = "2999"
    data["meta"]["protocol"]["phases"] = phases or data["meta"]["protocol"]["phases"]
    data["environments"] = [{**row, "findings": []} for row in data["environments"]]
    (results / "later").mkdir()
    (results / "later/results.json").write_text(json.dumps(data))
    assert any(each.row.findings for each in Model(find_sources([results])).audited) != hides


def test_the_published_data_is_small():
    assert sum(file.stat().st_size for file in (TESTS.parent / "results/published").rglob("*.*")) < 5_000_000
