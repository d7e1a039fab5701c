"""A public and a private index on the loopback, and projects whose build needs neither."""

import base64
import http.server
import threading

import pytest
from wheels import wheel_bytes

BACKEND = """
import pathlib, tomllib, zipfile
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    about = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
    stem, lines = about["name"] + "-1.0", ["Metadata-Version: 2.1", "Name: " + about["name"], "Version: 1.0"]
    lines += ["Requires-Dist: " + text for text in about["dependencies"]]
    for extra, texts in about.get("optional-dependencies", {}).items():
        lines += ["Provides-Extra: " + extra, *(f"Requires-Dist: {text}; extra == '{extra}'" for text in texts)]
    with zipfile.ZipFile(f"{wheel_directory}/{stem}-py3-none-any.whl", "w") as wheel:
        wheel.write(about["name"] + ".py")
        wheel.writestr(stem + ".dist-info/METADATA", "\\n".join(lines))
        wheel.writestr(stem + ".dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(stem + ".dist-info/RECORD", "")
    return stem + "-py3-none-any.whl"
"""
RELEASES = {
    "public": {"numpy": ["1.0"], "shared": ["1.0", "2.0"], "engine": ["1.0", "2.0", "9.0"], "other": ["1.0"]},
    "private": {"engine": ["1.0", "2.0"]},
}


class Index(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        side, name, *file = self.path.partition("?")[0].strip("/").split("/")
        login = "Basic " + base64.b64encode(b"user:FAKEpw123").decode()
        status, body = 200, b""
        if side == "private" and self.headers.get("Authorization") != login:
            status = 401
        elif name not in RELEASES[side]:
            status = 404
        elif file:
            version = file[0].split("-")[1]
            body = wheel_bytes(name, version, f"{side} {version}")
        else:
            files = [f"{name}-{version}-py3-none-any.whl" for version in RELEASES[side][name]]
            body = "".join(f'<a href="/{side}/{name}/{file}">{file}</a>' for file in files).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def private_index(tmp_path, monkeypatch):
    """Its address, with the login. The public one, where a stranger has an `engine` too, is the default."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        monkeypatch.setenv("ENVAUDIT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://{host}/public")
        yield f"http://user:FAKEpw123@{host}/private"
        server.shutdown()


@pytest.fixture
def write_project():
    def write(folder, name, dependencies=(), more="", code="ours"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "backend.py").write_text(BACKEND)
        (folder / f"{name}.py").write_text(code)
        (folder / "pyproject.toml").write_text(
            '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
            f'[project]\nname = "{name}"\nversion = "1.0"\nrequires-python = ">=3.11"\n'
            f"dependencies = {list(dependencies)}\n{more}"
        )
        return folder

    return write
