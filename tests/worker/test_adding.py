"""An API is one module and one row. A user's module adds those for a toy API, and the commands take that up."""

import ast
import json
import subprocess
import sys

import pytest
from harness import REPLAY, TESTS, envaudit, run_reproducer

from envaudit.worker.apis import APIS

API = ("--import", "dice_api")
SOURCE = TESTS.parent / "envaudit"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    return lambda *arguments: envaudit(*arguments, cwd=folder)


@pytest.fixture(scope="module")
def audited(run, stacks):
    phases = ("--phases", "check,reuse,notes", "--budget", 0.1)
    return run("audit", "dice:Fair", "dice:Shaky", *API, "--stack", stacks[0], *phases, "--out", "out")


def test_a_healthy_one_replays_and_a_faulty_one_gets_a_reproducer(audited, stacks):
    fair, shaky = audited.rows["dice:Fair"], audited.rows["dice:Shaky"]
    assert (fair["description"]["api"], fair["verdict"], fair["notes"]) == ("dice", "identical", [])
    (finding,) = shaky["findings"]
    assert (audited.status, shaky["verdict"], finding["cause"]) == (1, "diverged", "global-python-rng")
    script, python = audited.out / finding["reproducer"], f"{stacks[0]}/bin/python"
    assert run_reproducer(script, python) == 1
    script.with_name("healthy.py").write_text(script.read_text().replace("Shaky", "Fair"))
    assert run_reproducer(script.with_name("healthy.py"), python) == 0


def test_the_site_shows_it(run, audited):
    assert run("site", "out", "--out", "site").status == 0
    (page,) = audited.out.parent.glob("site/environments/*shaky*.html")
    assert "<dd>dice</dd>" in page.read_text() and "diverged" in page.read_text()


def verdicts(outcome):
    rows = json.loads(outcome.stdout)["environments"]
    return {row["id"]: tuple(row["behaviour"][key] for key in ("verdict", "field", "step")) for row in rows}


def test_a_comparison_and_a_pin_find_its_change(run, stacks):
    known = {"dice:Fair": ("same", None, None), "dice:Taxed": ("changed", "reward", 5)}
    compared = run("compare", *stacks, *API, "dice:Taxed", *REPLAY, "--out", "compared", "--json")
    assert verdicts(compared) == {"dice:Taxed": known["dice:Taxed"]}
    assert run("pin", *known, *API, "--stack", stacks[0], "--steps", 20).status == 0
    assert verdicts(run("verify", "--stack", stacks[1], "--json")) == known


def test_no_other_module_asks_for_an_api_by_name():
    names = {adapter.api for adapter in APIS}
    classes = {adapter.__name__ for adapter in APIS}
    found = set()
    for file in set(SOURCE.rglob("*.py")) - set(SOURCE.glob("worker/apis/*.py")):
        text = file.read_text()
        for node in ast.walk(ast.parse(text)) if any(word in text for word in names | classes) else ():
            is_name = isinstance(node, ast.Constant) and node.value in names
            if is_name or (isinstance(node, ast.alias) and node.name in classes):
                found.add(file.relative_to(SOURCE).as_posix())
    assert found == set()


def test_the_table_is_read_without_numpy():
    """The job that times an import must not have done part of it already."""
    code = "import sys, envaudit.worker.jobs.import_time, envaudit.worker.making; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=SOURCE.parent).returncode == 0


def test_an_unknown_object_gets_the_next_step(run, stacks):
    outcome = run("audit", "dice:Fair", "--stack", stacks[0], *REPLAY, "--out", "unknown")
    assert outcome.status == 2 and "--import; docs/apis.md shows one" in outcome.stderr
