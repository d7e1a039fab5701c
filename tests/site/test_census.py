import subprocess
import sys
import tomllib

from harness import TESTS, ZOO, envaudit

ROOT = TESTS.parent
LIST = """
[fine]
version = "1.0"
targets = ["otherapis:Original"]
[faulty]
version = "2.0"
targets = ["otherapis:OldGym"]
kwargs = { fault = "chance" }
remark = "It draws <b>dice</b>."
[absent]
version = "3.0"
targets = ["nowhere:make"]
"""


def test_the_list_has_thirty_packages():
    packages = tomllib.loads((ROOT / "census" / "packages.toml").read_text())
    assert len(packages) >= 30 and all(package["version"] and package["targets"] for package in packages.values())


def test_the_page_has_each_verdict_and_a_report_for_each_fault(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    import census

    def run_here(command, **keywords):
        command[command.index("--stack") + 1], command[command.index("--phases") + 1] = sys.executable, "replay"
        return real_run(command, **keywords)

    (tmp_path / "list.toml").write_text(LIST)
    real_run = subprocess.run
    monkeypatch.setattr(subprocess, "run", run_here)
    monkeypatch.setattr(sys, "argv", ["census", "--list", "list.toml", "--path", str(ZOO)])
    monkeypatch.chdir(tmp_path)
    assert census.main() == 2
    monkeypatch.undo()
    assert envaudit("site", cwd=tmp_path).status == 0
    (page,) = (path.read_text() for path in tmp_path.glob("results/site/censuses/*.html"))
    assert "3 packages with 2 environments: 1 passed, 1 had a fault, 1 could not be run" in page
    assert "gives different results for the same seed and actions" in page and "class OldGymDriver" in page
    assert "no environment matches nowhere:make" in page and "&lt;b&gt;dice" in page
    assert "Census of third-party packages" in (tmp_path / "results/site/index.html").read_text()
