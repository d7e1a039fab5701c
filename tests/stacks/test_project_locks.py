"""A project gets the packages of its own lock and sources, and no password is written."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
from harness import git

from envaudit.core.errors import StackError
from envaudit.core.secrets import concealed
from envaudit.runs.cluster.node import wheels_of, with_wheels
from envaudit.stacks.locks import lock_digest, lock_of, with_torch
from envaudit.stacks.project import Project
from envaudit.stacks.project_locks import lock_notes
from envaudit.stacks.spec import parse_stack
from envaudit.stacks.uv import BASE_PYTHON, uv
from envaudit.stacks.venv import build_venv

PASSWORD = "FAKEpw123"


def installed(stack):
    """What each module says of its origin."""
    spec = parse_stack(str(stack)) if isinstance(stack, str | Path) else stack
    venv = build_venv(spec, lambda line: None).parents[1]
    return {file.stem: file.read_text() for file in venv.glob("lib/*/site-packages/[a-z]*.py") if file.stem != "numpy"}


def write_lock(folder, kind, *options):
    run = {"folder": folder, "doing": "locking", "reads_project": True}
    if kind == "uv.lock":
        uv("lock", "--python", BASE_PYTHON, *options, **run)
    elif kind == "pylock.toml":
        uv("pip", "compile", "--python", BASE_PYTHON, "pyproject.toml", "--all-extras", "-o", kind, *options, **run)


def from_index(url):
    return f'[tool.uv.sources]\nengine = {{ index = "ours" }}\n[[tool.uv.index]]\nname = "ours"\nurl = "{url}"\n'


def commit(folder):
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "A step")


def holders_of(secret, folder):
    return [file for file in folder.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]


@pytest.mark.parametrize("kind", ["uv.lock", "pylock.toml"])
def test_each_commit_gets_its_own_lock(kind, private_index, write_project, tmp_path, monkeypatch):
    folder = write_project(tmp_path / "app", "app", ["shared"])
    monkeypatch.chdir(folder)
    commit(folder)
    write_lock(folder, kind, "--upgrade-package", "shared==1.0")
    commit(folder)
    assert [installed(f"git:{name}")["shared"] for name in ("HEAD~1", "HEAD")] == ["public 2.0", "public 1.0"]
    assert installed(".") == {"app": "ours", "shared": "public 1.0"} and not lock_notes(Project(folder), "")


@pytest.mark.parametrize("kind", [None, "uv.lock", "pylock.toml"])
def test_no_stranger_stands_in_for_a_source(kind, private_index, write_project, tmp_path):
    write_project(tmp_path / "shared", "shared", code="our path")
    commit(write_project(tmp_path / "other", "other", code="our repository"))
    sources = f'shared = {{ path = "../../shared" }}\nother = {{ git = "{(tmp_path / "other").as_uri()}" }}\n'
    root = '[tool.uv.workspace]\nmembers = ["app", "member"]\n' + from_index(private_index) + "explicit = true\n"
    write_project(tmp_path / "root", "root", more=root)
    write_project(tmp_path / "root/member", "member", ["engine"], code="our member")
    more = f'optional-dependencies.all = ["other"]\n[tool.uv.sources]\nmember = {{ workspace = true }}\n{sources}'
    folder = write_project(tmp_path / "root/app", "app", ["member", "shared"], more)
    write_lock(folder, kind)
    before = sorted((tmp_path / "root").rglob("*"))
    ours = {"app": "ours", "member": "our member", "shared": "our path", "engine": "private 2.0"}
    assert installed(f"{folder}[all]") == {**ours, "other": "our repository"}
    if kind != "pylock.toml":  # which uv writes for one set of extras
        assert installed(folder) == ours
    assert not lock_notes(Project(folder), "[all]") and before == sorted((tmp_path / "root").rglob("*"))
    assert not holders_of(PASSWORD, tmp_path / "cache")


@pytest.mark.parametrize("tool", ["poetry", "pdm"])
def test_no_stranger_stands_in_for_the_source_of_another_tool(tool, private_index, write_project, tmp_path):
    source = f'[[tool.{tool}.source]]\nname = "ours"\nurl = "{private_index}"\n'
    assert installed(write_project(tmp_path / "app", "app", ["engine"], source))["engine"] == "private 2.0"
    assert installed(write_project(tmp_path / "twin", "twin", ["engine"]))["engine"].startswith("public")
    assert not holders_of(PASSWORD, tmp_path / "cache")


def test_a_commit_has_its_neighbour_and_so_has_a_node(private_index, write_project, tmp_path, monkeypatch):
    write_project(tmp_path / "shared", "shared", code="our path")
    more = from_index(private_index).replace("engine =", 'shared = { path = "../shared" }\nengine =')
    commit(write_project(tmp_path / "app", "app", ["shared", "engine"], more))
    monkeypatch.chdir(tmp_path / "app")
    spec = parse_stack("git:HEAD")
    lock = lock_of(spec)
    wheels = wheels_of(lock)
    (tmp_path / "cache").rename(tmp_path / "elsewhere")
    on_a_node = replace(spec, lock=with_wheels(lock, wheels))
    assert installed(on_a_node) == {"app": "ours", "shared": "our path", "engine": "private 2.0"}


def test_a_lock_keeps_an_index_that_only_its_author_had_set(private_index, write_project, tmp_path, monkeypatch):
    folder = write_project(tmp_path / "app", "app", ["engine"])
    write_lock(folder, "uv.lock", "--index", private_index)
    with pytest.raises(StackError, match=r"engine is taken only from .*/private, which may need a login"):
        installed(folder)
    monkeypatch.setenv("UV_INDEX", private_index)
    assert installed(folder)["engine"] == "private 2.0"


@pytest.mark.parametrize("kind", [None, "uv.lock"])
def test_the_login_of_a_named_index_comes_from_variables(kind, private_index, write_project, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_INDEX_OURS_USERNAME", "user")
    monkeypatch.setenv("UV_INDEX_OURS_PASSWORD", PASSWORD)
    more = from_index(private_index.replace(f"user:{PASSWORD}@", ""))
    folder = write_project(tmp_path / "app", "app", ["engine", "shared"], more)
    write_lock(folder, kind)
    assert installed(folder) == {"app": "ours", "engine": "private 2.0", "shared": "public 2.0"}


@pytest.mark.parametrize("kind", ["uv.lock", "pylock.toml"])
def test_a_lock_that_is_out_of_date_is_named_and_kept_where_it_fits(kind, private_index, write_project, tmp_path):
    folder = write_project(tmp_path / "app", "app", ["shared"])
    write_lock(folder, kind, "--upgrade-package", "shared==1.0")
    write_project(folder, "app", ["shared", "engine"], from_index(private_index) + "explicit = true\n")
    assert installed(folder) == {"app": "ours", "shared": "public 1.0", "engine": "private 2.0"}
    assert f"{kind} is out of date for engine" in lock_notes(Project(folder), "")[0]


def test_the_extras_of_a_pylock(private_index, write_project, tmp_path):
    folder = write_project(tmp_path / "app", "app", more='optional-dependencies.more = ["shared"]')
    write_lock(folder, "pylock.toml", "--upgrade-package", "shared==1.0")
    text = (folder / "pylock.toml").read_text()
    (folder / "pylock.toml").write_text(
        text.replace('name = "shared"', "name = 'shared'\nmarker = '\"more\" in extras'")
    )
    assert [installed(f"{folder}{extras}").get("shared") for extras in ("", "[more]")] == [None, "public 1.0"]


def test_what_a_build_requires_comes_from_its_source(private_index, write_project, tmp_path):
    write_project(tmp_path / "shared", "shared", code="OURS = True")
    folder = write_project(tmp_path / "app", "app", more='[tool.uv.sources]\nshared = { path = "../shared" }')
    text = (folder / "pyproject.toml").read_text()
    (folder / "pyproject.toml").write_text(text.replace("requires = []", 'requires = ["shared"]'))
    (folder / "backend.py").write_text("from shared import OURS\n" + (folder / "backend.py").read_text())
    assert installed(folder) == {"app": "ours"}


@pytest.mark.parametrize("name", ["poetry.lock", "pdm.lock", "Pipfile.lock", "pixi.lock", "pylock.dev.toml"])
def test_another_lock_is_named(name, write_project, tmp_path):
    folder = write_project(tmp_path / "app", "app")
    (folder / "requirements.txt").write_text("numpy\n")
    assert not lock_notes(Project(folder), "")
    (folder / name).touch()
    assert [note.partition(";")[0] for note in lock_notes(Project(folder), "")] == [f"{name} is passed over"]


@pytest.mark.parametrize("text", ["?", "[[package]]\nname = 1", "packages = 3"])
@pytest.mark.parametrize("kind", ["uv.lock", "pylock.toml"])
def test_a_damaged_lock_is_an_error(kind, text, write_project, tmp_path):
    (write_project(tmp_path / "app", "app") / kind).write_text(text)
    with pytest.raises(StackError, match=kind):
        lock_of(parse_stack(str(tmp_path / "app")))


@pytest.mark.parametrize("way", ["argument", "file", "setting", "local project"])
def test_a_password_is_used_and_not_written(way, private_index, write_project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stack = "requirements.txt"
    if way == "argument":
        stack = f"engine@{private_index}/engine/engine-2.0-py3-none-any.whl?token={PASSWORD}"
        stack = concealed({"stack": stack})["stack"]
    elif way == "file":
        Path(stack).write_text(f"--extra-index-url {private_index}\nengine")
    elif way == "setting":
        stack = "engine<9"  # or it is the public one, as with pip
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private_index)
    else:
        write_project(tmp_path / "app", "app", ["engine"], from_index(private_index) + "explicit = true\n")
        Path(stack).write_text("./app")
    spec = parse_stack(stack)
    assert installed(spec)["engine"] == "private 2.0"
    assert PASSWORD not in spec.name and not holders_of(PASSWORD, tmp_path / "cache")
    assert lock_digest(lock_of(spec)) == lock_digest(lock_of(spec).replace(PASSWORD, "another"))


def test_the_index_of_a_requirements_file_overrules_the_default(private_index, tmp_path):
    numpy = f"numpy @ {os.environ['UV_DEFAULT_INDEX']}/numpy/numpy-1.0-py3-none-any.whl"
    (tmp_path / "base.txt").write_text(f"--index-url {private_index}\n")
    (tmp_path / "requirements.txt").write_text(f"-r base.txt\nengine\n{numpy}")
    assert installed(tmp_path / "requirements.txt") == {"engine": "private 2.0"}


@pytest.mark.parametrize("login", ["user:WRONGpw456", "WRONGpw456"])
def test_an_error_holds_no_password(login, private_index):
    url = private_index.replace(f"user:{PASSWORD}", login)
    with pytest.raises(StackError, match="401") as raised:
        installed(f"engine@{url}/engine/engine-2.0-py3-none-any.whl?token=WRONGpw456")
    assert "WRONGpw456" not in str(raised.value)


def test_adding_torch_keeps_each_origin_and_caches_no_password(private_index, tmp_path, monkeypatch):
    (tmp_path / "training.txt").write_text("other==1.0\n")
    monkeypatch.setattr("envaudit.stacks.locks.IMAGES", tmp_path)
    address = f"shared @ {os.environ['UV_DEFAULT_INDEX']}/shared/shared-1.0-py3-none-any.whl?token={PASSWORD}"
    lines = [f"--extra-index-url {private_index}", address, f"engine==2.0  # index {private_index}"]
    assert with_torch("\n".join(lines), "mine", ()).splitlines() == [*lines, "other==1.0"]
    assert not holders_of(PASSWORD, tmp_path / "cache")
