import sys

import pytest
from harness import generated_repository

from envaudit.core.errors import StackError, UsageError
from envaudit.history.lines import parse_line
from envaudit.stacks.spec import DEFAULT_FAMILIES, LOCK, Family, commit_of, parse_stack, shipped_families


def test_each_form(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"r.txt": "", "app/pyproject.toml": "", "mine/family.toml": 'requirements = ["x"]'}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert parse_stack(" Core ").family.name == "core"
    assert parse_stack("r.txt").requirements_file == tmp_path / "r.txt"
    assert parse_stack("./app").project == tmp_path / "app"
    assert parse_stack("mine").family.requirements == ("x",)
    assert str(parse_stack(sys.executable).interpreter) == sys.executable
    assert parse_stack("a[x, y] >= 1, <2  b==1").requirements == ("a[x,y]>=1,<2", "b==1")


@pytest.mark.parametrize(
    ("text", "words"),
    [("./absent", "no such file"), ("absent.txt", "no such file"), (".", "is no stack"), ("-e .", "not a requirement")],
)
def test_mistakes_are_named(text, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=words):
        parse_stack(text)


def test_a_password_stays_out_of_the_name():
    assert "secret" not in parse_stack("arm@https://me:secret@example.org/arm.whl").name


def test_shipped_families_are_locked_by_name_and_version():
    families = shipped_families()
    assert tuple(families)[:4] == DEFAULT_FAMILIES
    for family in families.values():
        lines = (family.folder / LOCK).read_text().splitlines()
        assert lines and all("==" in line and "://" not in line for line in lines)
        assert set(family.standard) <= set(family.known_ids())


def test_releases_and_commits(tmp_path, monkeypatch):
    commits = generated_repository(tmp_path / "project", 2)
    monkeypatch.chdir(tmp_path / "project")
    assert [parse_stack(text).name for text in ("Core@v1.2.3", "core@LATEST")] == ["core@1.2.3", "core@latest"]
    assert parse_stack("git:HEAD~1").revision.commit == commits[0]
    robotics = shipped_families()["robotics"]
    assert robotics.requirements_at("1.3.1") == ["gymnasium-robotics==1.3.1", "mujoco"]
    for text, words in (("core@new", "names no release"), ("cor@1.0", "Did you mean core"), ("git:--all", "no commit")):
        with pytest.raises(UsageError, match=words):
            parse_stack(text)


def test_a_release_frees_every_other_version_and_keeps_extras_markers_and_paths(tmp_path):
    family = Family(tmp_path, ("Arm_Env[box2d] >=1,<2 ; python_version >= '3'", "numpy (<2)", "./engine"))
    assert family.lead == "Arm_Env"
    assert family.requirements_at("3.0") == ['Arm_Env[box2d]==3.0; python_version >= "3"', "numpy", "./engine"]
    with pytest.raises(StackError, match=r"has no release 3\.x"):
        family.requirements_at("3.x")


def test_a_release_frees_versions_in_an_old_form_or_with_a_comment(tmp_path):
    family = Family(tmp_path, ("arm>=1.0.*", "mujoco<3  # too new", "engine @ https://example.org/e.whl?v=1"))
    assert family.lead == "arm"
    lead, other, linked = family.requirements_at("2.0")
    assert (lead, other) == ("arm==2.0", "mujoco")
    assert linked.endswith("https://example.org/e.whl?v=1")


def test_extras_follow_a_project_and_its_commits(tmp_path, monkeypatch):
    generated_repository(tmp_path / "project", 2)
    monkeypatch.chdir(tmp_path / "project")
    assert (parse_stack(".[a, b]").project, parse_stack(".[a, b]").extras) == (tmp_path / "project", "[a,b]")
    (parent,) = parse_stack("git:HEAD[a]").revision.parents()
    assert commit_of(parent).name == f"git:{parent.short}[a]"
    line = parse_line("HEAD~1..HEAD[a]", [])
    assert line.stack_of(line.releases[0]) == f"git:{parent.commit}[a]"
