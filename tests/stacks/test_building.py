"""Stacks built from local wheels alone, so that no index is needed."""

import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import TESTS

from envaudit.core.errors import StackError
from envaudit.stacks.cache import cache_folder, cached_folder
from envaudit.stacks.spec import parse_stack
from envaudit.stacks.venv import build_venv


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVAUDIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_OFFLINE", "1")


def write_wheel(folder, name, code=""):
    folder.mkdir(exist_ok=True)
    path = folder / f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", code)
        wheel.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.0.dist-info/RECORD", "")
    return path


def build(tmp_path, text, encoding="utf-8", say=lambda line: None):
    write_wheel(tmp_path / "wheels", "numpy")
    path = tmp_path / "requirements.txt"
    path.write_bytes(f"--no-index\r\n--find-links wheels\r\n\r\n{text}\r\n".encode(encoding))
    return build_venv(parse_stack(str(path)), say)


def test_one_lock_is_built_once_however_its_file_was_saved(tmp_path):
    write_wheel(tmp_path / "wheels", "arm")
    said = []
    forms = [("arm", "utf-8"), ("ARM == 1.0  # ours", "utf-8-sig"), ("arm", "utf-16")]
    pythons = {build(tmp_path, text, encoding, said.append) for text, encoding in forms}
    assert len(pythons) == len(said) == 1
    assert list(pythons.pop().parent.parent.glob("lib/*/site-packages/arm.py"))


def test_a_changed_local_wheel_gives_a_new_stack(tmp_path):
    for code in ("old = 1", "newer = 2"):
        python = build(tmp_path, write_wheel(tmp_path / "local files", "arm", code).as_uri())
        assert next(python.parent.parent.glob("lib/*/site-packages/arm.py")).read_text() == code


def test_a_failed_install_shows_the_resolvers_reason(tmp_path):
    write_wheel(tmp_path / "wheels", "arm")
    with pytest.raises(StackError, match=r"(?s)No solution found.*arm==2"):
        build(tmp_path, "arm==2")


def test_builders_take_turns_and_a_broken_build_is_redone():
    def fail(folder):
        (folder / "half").touch()
        raise StackError("interrupted")

    with pytest.raises(StackError):
        cached_folder("things", "key", fail)
    builds = []
    with ThreadPoolExecutor(8) as threads:
        folders = set(threads.map(lambda _: cached_folder("things", "key", builds.append), range(8)))
    assert builds == list(folders) and not (builds[0] / "half").exists()


def test_the_cache_lies_where_the_docs_say(tmp_path, monkeypatch):
    monkeypatch.delenv("ENVAUDIT_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache_folder() == tmp_path / ".cache/envaudit"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    assert cache_folder() == tmp_path / "other/envaudit"


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(StackError, match=r"cannot be written.*ENVAUDIT_CACHE"):
        cached_folder("things", "key", print)


def test_calling_uv_needs_no_other_package(tmp_path):
    """tools/bootstrap.py installs everything else with it."""
    (tmp_path / "uv.py").write_text("find_uv_bin = None")
    command = [sys.executable, "-S", "-c", "import envaudit.stacks.uv"]
    done = subprocess.run(command, cwd=tmp_path, env={"PYTHONPATH": str(TESTS.parent)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_uv_is_found_by_several_threads_at_once():
    program = (
        "from envaudit.stacks.uv import find_uv_bin; from envaudit.core.threads import together; import sys;"
        "sys.setswitchinterval(1e-6); together([find_uv_bin] * 8)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr == ""
