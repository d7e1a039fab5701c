import json
import shutil
from pathlib import Path

import pytest
from harness import TESTS, envaudit

from envaudit.core.errors import UsageError
from envaudit.runs.folder import LEDGER
from envaudit.site.building import build_site
from envaudit.site.columns import COLUMNS, Cell, Column
from envaudit.site.model import Model
from envaudit.site.sources import find_sources


@pytest.fixture
def results(tmp_path):
    shutil.copytree(TESTS / "data" / "run-schema-1", tmp_path / "results" / "first")
    return tmp_path / "results"


@pytest.mark.parametrize("has_ledger", [True, False])
def test_a_rebuild_replaces_our_files_alone_and_names_what_is_damaged(results, has_ledger):
    site = results / "site"
    shutil.copytree(next((TESTS / "data" / "history-schema-1").rglob("comparison.json")).parent, results / "second")
    build_site([results], site, print)
    (stale,) = site.glob("comparisons/*")
    if not has_ledger:  # as envaudit 0.1 left it
        (site / LEDGER).unlink()
    theirs = ["CNAME", "videos/talk.mp4", "plots/77.svg", "environments/notes.html", "asv/mine/index.html"]
    for name in theirs:
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text("mine")
    (results / "second/comparison.json").write_text("{")
    said = []
    build_site([results], site, said.append)
    assert "comparison.json is not valid JSON" in said[0] and not stale.exists()
    assert [(site / name).read_text() for name in theirs] == ["mine"] * len(theirs)


def test_an_edited_page_and_a_folder_that_is_no_site_are_refused(results):
    assert envaudit("site", cwd=results.parent).status == 0
    (results / "site/index.html").write_text("mine")
    for out, words in (("site", "was changed after"), ("first", "is not a site")):
        before = {file: file.read_bytes() for file in (results / out).rglob("*") if file.is_file()}
        with pytest.raises(UsageError, match=words):
            build_site([results], results / out, print)
        assert before == {file: file.read_bytes() for file in (results / out).rglob("*") if file.is_file()}


@pytest.mark.parametrize(("phases", "hides"), [(["probe"], False), (None, True)])
def test_a_later_run_hides_a_finding_only_if_it_repeats_the_phases(results, phases, hides):
    data = json.loads((results / "first/results.json").read_text())
    data["meta"]["started"] = "2999"
    data["meta"]["protocol"]["phases"] = phases or data["meta"]["protocol"]["phases"]
    data["environments"] = [{**row, "findings": []} for row in data["environments"]]
    (results / "later").mkdir()
    (results / "later/results.json").write_text(json.dumps(data))
    assert any(audited.row.findings for audited in Model(find_sources([results])).audited) != hides


def test_the_published_data_is_small():
    assert sum(file.stat().st_size for file in (TESTS.parent / "results/published").rglob("*.*")) < 5_000_000


def test_the_secrets_of_an_older_run_stay_out_of_the_site(results):
    file, stack = results / "first/results.json", "walker @ https://ann:hunter2pass@example.org/walker.whl"
    data = json.loads(file.read_text())
    for row in data["environments"]:
        row.update(kwargs={"api_key": "8f3a9c0d1e", "has_key": "brass"}, stack=stack)
        for finding in row["findings"]:
            finding.update(detail=f"8f3a9c0d1e is not in {Path.home()}/runs or /home/ann/runs", reproducer="see.py")
    file.write_text(json.dumps(data))
    (results / "first/see.py").write_text("make(api_key='8f3a9c0d1e', has_key='brass')")
    site = build_site([results], results / "site", print).parent
    text = "".join(f"{page.relative_to(site)} {page.read_text()}" for page in site.rglob("*") if page.is_file())
    assert [secret for secret in ("8f3a9c", "hunter", f"{Path.home()}/", "/home/ann") if secret in text] == []
    assert all(kept in text for kept in ("brass", "~/runs", "make(api_key=", "example.org"))


@pytest.mark.parametrize("has_moved", [True, False])
def test_a_history_names_a_dependency_that_moved_between_two_runs(tmp_path, has_moved):
    folder = shutil.copytree(TESTS / "data" / "history-schema-1", tmp_path / "history")
    file = next(folder.rglob("comparison.json"))
    data = json.loads(file.read_text())
    if has_moved:
        data["meta"]["new"]["packages"]["cloudpickle"] = "99"
    file.write_text(json.dumps(data))
    (followed,) = find_sources([folder]).histories
    assert [step.moved.endswith("-> 99") if has_moved else not step.moved for step in followed.steps] == [True]


def test_the_table_has_a_historys_last_release_with_the_costs_of_its_line():
    model = Model(find_sources([TESTS / "data" / "history-schema-1"]))
    (audited,), (environment,) = model.audited, model.environments.values()
    (timeline,) = environment.timelines.values()
    release, _, level = timeline.line("step_seconds")[-1]
    cells = {column.heading: column.cell(audited, model) for column in COLUMNS}
    assert (cells["Stack"].text, cells["Steps a second"].order) == (release.label, 1 / level.measurement.value)


def test_a_comparison_of_commits_is_titled_by_them_and_links_only_to_the_web(tmp_path):
    file = next(shutil.copytree(TESTS / "data" / "history-schema-1", tmp_path / "history").rglob("comparison.json"))
    data = json.loads(file.read_text())
    data["meta"]["old"].update(name="git:main", commit="a" * 40, date="2026-01-02", repository="javascript:alert(1)//")
    data["meta"]["new"].update(name="git:HEAD", commit="b" * 40, date="2026-01-05", repository="https://example.org/x")
    file.write_text(json.dumps(data))
    (page,) = build_site([file.parent], tmp_path / "site", print).parent.glob("comparisons/*")
    assert "<h1>aaaaaaaaaa (2026-01-02) \N{RIGHTWARDS ARROW} bbbbbbbbbb (2026-01-05)</h1>" in page.read_text()
    assert f"https://example.org/x/commit/{'b' * 40}" in page.read_text() and "javascript" not in page.read_text()


def test_a_column_is_one_row_of_a_table(results, monkeypatch):
    def api_of(audited):
        return audited.row.description.api or "unknown"

    column = Column("The API", lambda audited, model: Cell(f"<{api_of(audited)}>"), filter_by=api_of)
    monkeypatch.setattr("envaudit.site.building.COLUMNS", (*COLUMNS, column))
    page = build_site([results], results / "site", print).read_text()
    for part in (">The API</button>", "<td>&lt;gymnasium&gt;</td>", 'name="the-api"', 'data-the-api="gymnasium"'):
        assert part in page
