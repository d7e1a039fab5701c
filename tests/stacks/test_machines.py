"""Set-ups that other machines have: another Python, pip's settings, a quota of CPUs, and other engines."""

import hashlib
import http.server
import io
import json
import os
import socket
import struct
import subprocess
import sys
import tarfile
import tempfile
import threading
import types
import warnings
from dataclasses import replace
from types import SimpleNamespace

import pytest
from wheels import wheel_bytes

from envaudit.core.errors import StackError
from envaudit.recorder.library.painting import choose_device
from envaudit.runs.machine import cpu_quotas
from envaudit.stacks import choice, pythons, venv
from envaudit.stacks.docker import engine, images, runtime
from envaudit.stacks.installer import install
from envaudit.stacks.locks import lock_of, sparing
from envaudit.stacks.resolving import releases_between
from envaudit.stacks.runtime import Workspace
from envaudit.stacks.spec import parse_stack, with_one_python
from envaudit.stacks.uv import _from_pip


def test_a_stack_names_its_python():
    spec = parse_stack("python==3.12 python-dateutil")
    assert (spec.python, spec.requirements) == ("3.12", ("python-dateutil",))
    with pytest.raises(StackError, match=r"as in python==3\.12"):
        parse_stack("python>=3 numpy")
    assert [side.likes_python for side in with_one_python([parse_stack("core@1.0.0"), parse_stack("core")])] == [
        "3.11"
    ] * 2
    assert parse_stack("core@latest").likes_python is parse_stack("core").likes_python is None


def test_a_python_is_sought_then_fetched_and_else_named(tmp_path, monkeypatch):
    for folder, script in (("shims", "exit 127"), ("bin", "echo 3.77 /opt/python")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "python3.77").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / folder / "python3.77").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/shims:{tmp_path}/bin")
    monkeypatch.setattr(pythons, "uv", lambda *words, doing: "/opt/fetched\n" * (words[-1] == "3.78"))
    assert (pythons.python_of("3.77"), pythons.python_of("3.78")) == ("/opt/python", "/opt/fetched")

    def offline(*words, doing):
        raise StackError("no network")

    monkeypatch.setattr(pythons, "uv", offline)
    with pytest.raises(StackError, match=r"Python 3\.79 is not installed, and uv cannot fetch it \(no network\)"):
        venv.build_venv(parse_stack("python==3.79 numpy"), print)


@pytest.fixture
def pips(private_index, tmp_path, monkeypatch):
    """The public and the private index, of which uv is told nothing."""
    public = os.environ["UV_DEFAULT_INDEX"]
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for tool in ("pip", "uv"):
        (tmp_path / "config" / tool).mkdir(parents=True)
    return public, private_index


def test_pips_indexes_give_the_version_that_pip_would_take(pips, tmp_path):
    (tmp_path / "config/pip/pip.conf").write_text(
        "[global]\nindex-url = {}\n[install]\nextra-index-url = {}\n".format(*pips)
    )
    assert "engine==9.0" in lock_of(parse_stack("engine"))


def test_uvs_own_index_comes_before_pips(pips, tmp_path):
    (tmp_path / "config/pip/pip.conf").write_text(f"[global]\nindex-url = {pips[1]}\n")
    (tmp_path / "config/uv/uv.toml").write_text(f'index-url = "{pips[0]}"\n')
    assert "engine==9.0" in lock_of(parse_stack("engine"))


def write_wheels(folder, *names):
    folder.mkdir()
    for name in names:
        (folder / f"{name}.whl").write_bytes(wheel_bytes(*name.split("-")[:2], ""))
    return folder


def test_pips_folder_of_wheels_without_an_index_and_post_releases(pips, tmp_path, monkeypatch):
    versions = ("1.0", "1.0.post1", "1.1", "1.1.post1", "2.0")
    write_wheels(tmp_path / "wheels", "numpy-1.0-py3-none-any", *(f"engine-{one}-py3-none-any" for one in versions))
    monkeypatch.setenv("PIP_INDEX_URL", pips[0])
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path}/absent {tmp_path}/wheels")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert "engine==2.0" in lock_of(parse_stack("engine"))
    assert releases_between("engine", "1.0", "2.0") == list(versions[1:-1])


def test_pips_proxy_and_trusted_hosts_reach_uv(monkeypatch):
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("PIP_TRUSTED_HOST", "a.example\nb.example")
    variables, _ = _from_pip(has_order=False)
    assert (variables["HTTPS_PROXY"], variables["UV_INSECURE_HOST"]) == ("http://127.0.0.1:1", "a.example b.example")


def test_a_package_that_is_not_built_for_the_platform_costs_only_itself(tmp_path):
    wheels = write_wheels(tmp_path / "wheels", "numpy-1.0-py3-none-any", "box2d-1.0-py3-none-win_amd64")
    lock, said = f"--no-index\n--find-links {wheels}\nbox2d==1.0 ; python_version > '3'\nnumpy==1.0\n", []
    options = ("--python", sys.executable, "--target", tmp_path / "site")
    with pytest.raises(StackError, match="box2d"):
        install(lock, *options, doing="installing", spare=sparing(parse_stack("box2d"), said.append))
    install(lock, *options, doing="installing", spare=sparing(parse_stack("core"), said.append))
    assert (tmp_path / "site/numpy.py").exists() and said == [
        "Left out of core: box2d, which has no build for this platform and Python"
    ]


def write_sources(folder, name, build):
    """`build` is the body of its backend's `build_wheel`, which has `folder` to write to."""
    files = {
        "PKG-INFO": f"Metadata-Version: 2.2\nName: {name}\nVersion: 1.0\n",
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": f"import os, shutil, sys\ndef build_wheel(folder, *_):\n    {build}\n",
    }
    with tarfile.open(folder / f"{name}-1.0.tar.gz", "w:gz") as archive:
        for file, text in files.items():
            entry = tarfile.TarInfo(f"{name}-1.0/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))


def test_sources_that_do_not_build_cost_only_their_package_until_they_do(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVAUDIT_CACHE", str(tmp_path / "cache"))
    wheels = write_wheels(tmp_path / "wheels", "numpy-1.0-py3-none-any")
    built = tmp_path / "compiled/box2d-1.0-py3-none-any.whl"
    write_sources(wheels, "box2d", f"print('noise' * 2000); return os.path.basename(shutil.copy('{built}', folder))")
    lock, said = f"--no-index\n--find-links {wheels}\nbox2d==1.0\nnumpy==1.0\n", []

    def modules(name):
        python = venv.build_venv(replace(parse_stack(name), lock=lock), said.append)
        return sorted(file.stem for file in python.parents[1].glob("lib/*/site-packages/[a-z]*.py"))

    with pytest.raises(StackError, match=r"(?s)Failed to build `box2d==1\.0`.*FileNotFoundError"):
        modules("box2d")
    assert modules("core") == ["numpy"]
    assert sum("Left out of core: box2d, whose sources do not build" in line for line in said) == 1
    write_wheels(built.parent, built.stem)
    assert modules("core") == ["box2d", "numpy"]


@pytest.mark.parametrize("is_installed", [True, False])
def test_sources_are_built_with_the_python_of_the_image(is_installed, tmp_path, monkeypatch):
    version = next(
        (one for one in ("3.12", "3.13", "3.11") if one != pythons.OWN_VERSION and pythons.installed_python(one)), None
    )
    if version is None:
        pytest.skip("no second Python is installed")
    if not is_installed:  # it is then fetched
        monkeypatch.setattr(images, "installed_python", lambda version: None)
    tags = [f"cp{one.replace('.', '')}" for one in (version, pythons.OWN_VERSION)]
    compiled = write_wheels(tmp_path / "compiled", *(f"native-1.0-{tag}-none-any" for tag in tags))
    (wheels := tmp_path / "wheels").mkdir()
    wheel = f"'{compiled}/native-1.0-cp%d%d-none-any.whl' % sys.version_info[:2]"
    write_sources(wheels, "native", f"return os.path.basename(shutil.copy({wheel}, folder))")
    builder = SimpleNamespace(base=engine.Base("id", f"{version}.0", "x86_64-manylinux_2_36"))
    lock = f"--no-index\n--find-links {wheels}\nnative==1.0\n"
    assert images.ImageBuilder._install(builder, tmp_path, lock, "it", lambda *_: False) == ["native==1.0"]


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/pod/app", {"pod/cpu.max": "150000 100000", "pod/app/cpu.max": "max 100000"}, [2]),
        (
            "3:cpu,cpuacct:/elsewhere",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [4],
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_a_quota_of_cpus(membership, files, quotas, tmp_path):
    for name, text in {"own": f"1:name=systemd:/\n{membership}", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(cpu_quotas(tmp_path, tmp_path / "own")) == quotas


def test_a_guardian_ends_with_its_host_where_no_hang_up_comes():
    """We keep its input open, and it holds its output until it ends. Its host outlives its first look."""
    start = (
        f"import subprocess, sys, os, time; subprocess.Popen([sys.executable, {str(venv.BOOT)!r}, '--serve'])\n"
        "while not os.listdir(os.environ['TMPDIR']): time.sleep(0.01)\n"
        "time.sleep(1.2)"
    )
    with tempfile.TemporaryDirectory() as folder:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {**os.environ, "TMPDIR": folder}}
        with subprocess.Popen([sys.executable, "-c", start], **pipes) as host:
            assert host.stdout.read() == b"" and not os.listdir(folder)


class Version(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"ApiVersion": "1.41", "Os": "linux"}')

    def log_message(self, *arguments):
        pass


def test_a_context_is_followed_and_one_over_ssh_is_explained(tmp_path, monkeypatch):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with http.server.HTTPServer(("127.0.0.1", 0), Version) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for name, host in (("near", f"tcp://127.0.0.1:{server.server_port}"), ("far", "ssh://me@127.0.0.1:1")):
            (folder := tmp_path / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest()).mkdir(parents=True)
            (folder / "meta.json").write_text(json.dumps({"Name": name, "Endpoints": {"docker": {"Host": host}}}))
        monkeypatch.setenv("DOCKER_CONTEXT", "near")
        assert engine.connect().base_url == f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
    for name, words in (("far", "cannot mount this machine's folders"), ("lost", "no context of Docker's")):
        monkeypatch.setenv("DOCKER_CONTEXT", name)
        with pytest.raises(StackError, match=words):
            engine.connect()


def test_a_reply_that_tls_has_buffered_is_read():
    quiet, other = socket.socketpair()
    buffer = bytearray(struct.pack(">BxxxI", 1, 2) + b"ok")

    def receive(size):
        data, buffer[:] = bytes(buffer[:size]), buffer[size:]
        return data

    with quiet, other:
        tls = SimpleNamespace(settimeout=id, fileno=quiet.fileno, pending=buffer.__len__, recv=receive)
        channel = runtime.ExecChannel(SimpleNamespace(exec_start=lambda *_, **__: tls), "", "")
        assert channel.read(10, 0) == b"ok"


class Engine:
    """It makes containers, and starts none."""

    base_url = "mock"

    def __init__(self, *security):
        self.info = lambda: {"SecurityOptions": security}
        self.made = []

    def create_container(self, image, command, **settings):
        self.made.append(settings)
        return {"Id": "1"}

    def start(self, container):
        raise runtime.APIError("no", explanation="cgroups are not delegated")

    def __getattr__(self, name):
        return lambda *_, **settings: settings if name == "create_host_config" else None


def builder_of(mock, can_use_gpu=False):
    return SimpleNamespace(engine=mock, say=id, image=lambda spec: images.Image("tag", "id", can_use_gpu))


def test_auto_falls_back_where_no_container_starts(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVAUDIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(choice, "build_venv", lambda spec, say: tmp_path / "venv/bin/python")
    said = []
    chosen = choice.ChosenRuntime("auto", None, said.append)
    chosen._docker = builder_of(Engine())
    assert chosen.open(parse_stack("core"), Workspace(tmp_path), 1, 100).runtime == "venv"
    assert "cgroups are not delegated" in said[0]


def test_a_stack_that_can_use_a_gpu_asks_for_those_that_are_visible(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert images._can_use_gpu("jax-cuda12-plugin==1\n") and not images._can_use_gpu("jax==1\ntorch==2+cpu\n")
    stack = runtime.DockerStack(builder_of(mock := Engine(), True), parse_stack("core"), Workspace(tmp_path), 1, 100)
    with pytest.raises(StackError):
        stack.start({})
    stack.close()
    asked = [
        (bool(made["host_config"]["device_requests"]), made["environment"].get("CUDA_VISIBLE_DEVICES"))
        for made in mock.made
    ]
    assert asked == [(True, "3"), (False, None)]


def test_under_a_rootless_engine_the_caller_is_root_inside(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    monkeypatch.setattr(os, "getgid", lambda: 100)
    assert (engine.container_user(Engine("name=rootless")), engine.container_user(Engine())) == ("0:0", "1000:100")
    podman = SimpleNamespace(info=lambda: {"SecurityOptions": ["name=seccomp,profile=default"], "Rootless": True})
    assert engine.container_user(podman) == "0:0"


def test_the_local_base_is_imported_in_a_way_that_podman_understands(monkeypatch):
    """It drops the parameter `tag`, and takes all after the first `=` of a change as one value."""
    known = {}

    def import_image(archive, repository, tag=None, changes=()):
        known[repository] = dict(change.removeprefix("LABEL ").split("=", 1) for change in changes)

    monkeypatch.setattr(engine, "image_id", lambda _, name: name if name in known else None)
    monkeypatch.setattr(engine.shutil, "which", str)
    monkeypatch.setattr(engine.subprocess, "run", lambda *_, **__: SimpleNamespace(returncode=0))
    engine._local(SimpleNamespace(import_image_from_file=import_image), print)
    assert known == {engine.LOCAL_TAG: {engine.Label.ROLE: "base", engine.Label.TAG: engine.LOCAL_TAG}}


def test_podmans_prefix_does_not_hide_our_images():
    def image(*tags):
        return {"Labels": {engine.Label.TAG: "envaudit/core:1"}, "RepoTags": tags}

    assert images._has_our_tag(image("localhost/envaudit/core:1")) and not images._has_our_tag(
        image("mine/envaudit/core:1")
    )


def test_the_recorder_says_why_it_has_no_gpu(monkeypatch):
    def is_available():
        warnings.warn("The NVIDIA driver on your system is too old", stacklevel=1)
        return False

    tensor = SimpleNamespace(add_=lambda _: SimpleNamespace(cpu=tuple))
    torch = types.ModuleType("torch")
    vars(torch).update(
        __spec__=object(), cuda=SimpleNamespace(is_available=is_available), zeros=lambda *_, **__: tensor
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert choose_device("auto") == ("cpu", "The NVIDIA driver on your system is too old")
