"""A check is one module and one row. Two toy ones are added to a copy of the package, and its commands are run."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import TESTS, ZOO, audit, envaudit, run_reproducer

ROWS = """\
    Phase("lucky", Stage.WITH_REFERENCES, "lucky:Lucky", (Verdict.LEAKY,), "Leaks from a lucky seed"),
    Phase("touching", Stage.WITH_PLAYS, "touching:Touching", (Verdict.ALIASED,), needs=("aliasing",)),
"""
LUCKY = '''"""Asks for plays of its own, and leaves the diagnosis and the reproducer to the audit."""
from dataclasses import dataclass
from envaudit.audit.checks.base import Check
from envaudit.audit.diagnosis.leaks import settle
from envaudit.trajectory.play import Play

@dataclass(frozen=True)
class Covered:
    seed: int

class Lucky(Check):
    def run(self, context):
        known = context.references[0]
        after = context.runner.play("lucky", known.rollout.hash_seed, [Play(777), known.play.cut(5)]).last
        context.evidence.add(settle(context, "lucky", after, known))
        context.evidence.cover_own("lucky", Covered(777))

    @staticmethod
    def coverage_words(coverage):
        covered = coverage.of("lucky", Covered)
        return [f"after the seed {covered.seed}"] if covered else []
'''
TOUCHING = '''"""Judges what its observer saw in gen's plays, and writes the end of its reproducer itself."""
from envaudit.audit.cases import Case
from envaudit.audit.checks.base import Check
from envaudit.audit.in_stack.touching import ActionObserver
from envaudit.audit.rows import Finding, Verdict
from envaudit.core.causes import Cause
from envaudit.trajectory.play import Side

SCRIPT = """
if __name__ == "__main__":
    env, action = make(), ACTIONS[0].copy()
    env.reset(seed=0)
    env.step(action)
    if (action != ACTIONS[0]).any():
        fail("the step changed the action")
"""

class Touching(Check):
    observers = (ActionObserver(last_step=3),)

    def run(self, context):
        rollout, evidence = context.drawn[0], context.evidence
        seen = ActionObserver.facts_of(rollout)
        if not seen.arrays:
            evidence.skip("touching", "its actions are no arrays")
            return
        evidence.note("array-actions", f"{seen.arrays} actions were watched")
        if seen.is_changed:
            finding = Finding(Verdict.ALIASED, "step changes its action", "touching", Cause.BUFFER_REUSE, fix="Copy.")
            evidence.add(Case(finding, (Side(rollout).play.cut(1),), (rollout.hash_seed,), script=SCRIPT))
'''
OBSERVER = """
from dataclasses import dataclass
from envaudit.worker.observer import Observer

@dataclass(frozen=True)
class Seen:
    arrays: int = 0
    is_changed: bool = False

@dataclass
class ActionObserver(Observer[Seen]):
    last_step: int

    def start(self):
        self.seen = Seen()

    def before_step(self, action):
        self.action, self.before = action, repr(action)

    def after_call(self, call):
        if not call.outcome.is_reset and call.outcome.step <= self.last_step and self.action.ndim:
            self.seen = Seen(self.seen.arrays + 1, self.seen.is_changed or repr(self.action) != self.before)
            self.report(self.seen)
"""
TOYS = """
from faultzoo import Walk, box

class Counted(Walk):
    pass

class Steered(Walk):
    is_lucky = False

    def setup(self):
        self.action_space = box(4)

    def advance(self, action):
        self.pos = 0.5 * self.pos + action / 100

    def reward(self):
        return float(self.is_lucky)

class Remembers(Steered):
    def begin(self, seed):
        self.is_lucky |= seed == 777

class Scales(Steered):
    def advance(self, action):
        super().advance(action)
        action /= 2
"""
ASKED = ("--phases", "lucky,touching")


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    """With these, `python -m envaudit` is the copy."""
    folder = tmp_path_factory.mktemp("copy")
    package = shutil.copytree(TESTS.parent / "envaudit", folder / "envaudit")
    (folder / "images").symlink_to(TESTS.parent / "images")
    (package / "audit/checks/lucky.py").write_text(LUCKY)
    (package / "audit/checks/touching.py").write_text(TOUCHING)
    (package / "audit/in_stack/touching.py").write_text(OBSERVER)
    table, last_row = package / "audit/checks/__init__.py", '    Phase("perf"'
    table.write_text(table.read_text().replace(last_row, ROWS + last_row))
    return {"PYTHONPATH": str(folder)}


def audited(folder, variables, *names):
    (folder / "toys.py").write_text(TOYS)
    return audit(*(f"toys:{name}" for name in names), *ASKED, cwd=folder, variables=variables)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory, variables):
    return audited(tmp_path_factory.mktemp("faulty"), variables, "Remembers", "Scales")


@pytest.fixture(scope="module")
def healthy(tmp_path_factory, variables):
    return audited(tmp_path_factory.mktemp("healthy"), variables, "Steered", "Counted")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Remembers", ("leaky", "lucky", "state-leak")), ("Scales", ("aliased", "touching", "buffer-reuse"))],
)
def test_a_fault_is_found_with_a_reproducer_that_passes_once_it_is_fixed(faulty, name, expected, tmp_path):
    (finding,) = faulty.rows[f"toys:{name}"]["findings"]
    assert faulty.status == 1 and (finding["kind"], finding["phase"], finding["cause"]) == expected
    assert f"fix: {finding['fix']}" in faulty.stdout and (finding["fix"] == "Copy.") == (name == "Scales")
    (tmp_path / "toys.py").write_text(f"{TOYS}\n{name} = Steered\n")
    script = faulty.out / finding["reproducer"]
    assert run_reproducer(script) == 1
    assert run_reproducer(script, variables={"PYTHONPATH": f"{tmp_path}{os.pathsep}{ZOO}"}) == 0


def test_the_healthy_twin_passes_with_all_that_the_checks_need_and_say(healthy):
    row = healthy.rows["toys:Steered"]
    assert (healthy.status, row["verdict"]) == (0, "identical")
    assert row["phases"] == ["probe", "gen", "replay", "aliasing", "lucky", "touching"]
    assert row["notes"] == [{"kind": "array-actions", "detail": "3 actions were watched"}]
    assert "toys:Steered: 3,000 steps of 3 seeds, 75 episodes ended; after the seed 777" in healthy.stdout


def test_a_check_that_was_skipped_is_not_claimed(healthy):
    assert "touching" not in healthy.rows["toys:Counted"]["phases"]
    assert "; no touching, as its actions are no arrays" in healthy.stdout


def test_the_site_shows_them(faulty, variables, tmp_path):
    assert envaudit("site", faulty.out, "--out", "out", cwd=tmp_path, variables=variables).status == 0
    (page,) = (path.read_text() for path in (tmp_path / "out").rglob("*scales*.html"))
    for words in ("step changes its action", "the step changed the action", "after the seed 777", "lucky, touching"):
        assert words in page


def test_compare_takes_their_names_and_their_runs(healthy, variables, tmp_path):
    compared = envaudit("compare", healthy.out, healthy.out, *ASKED, "--out", "out", cwd=tmp_path, variables=variables)
    assert compared.status == 0 and [row["behaviour"]["verdict"] for row in compared.pairings.values()] == ["same"] * 2


def test_the_help_the_waivers_and_asv_know_them(variables, tmp_path):
    code = """
from envaudit.audit.checks import phases_finding
from envaudit.audit.rows import Verdict
from envaudit.commands import COMMANDS
from envaudit.history.asv_benchmarks import ENTRIES
assert "notes, lucky, touching, perf" in COMMANDS["audit"].options["phases"].help
assert phases_finding(Verdict.ALIASED) == ("aliasing", "arguments", "touching")
assert ENTRIES["lucky"].title == "Leaks from a lucky seed" and "touching" not in ENTRIES
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env={**os.environ, **variables}, check=True)
