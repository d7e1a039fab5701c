"""Has asv publish its own pages, and makes them work offline and show versions."""

import html
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from envaudit.core.errors import StoreError
from envaudit.core.files import writing
from envaudit.core.text import clean
from envaudit.history.asv_export import export
from envaudit.history.results import History
from envaudit.site.links import repository_of
from envaudit.stacks.cache import cached_folder, turn
from envaudit.stacks.pythons import installed_python, python_of
from envaudit.stacks.uv import uv

SCRIPTS_FROM = "0.5.1"
"""The last release of asv whose package holds the scripts that its pages load."""
_BUILT_WITH = ("3.11", "3.12", "3.13", "3.10", "3.9")
"""It has no wheel, and its setup.py fails on later Pythons."""
_SCRIPTS = {
    "jquery-3.3.1.min.js": "jquery-3.3.1.min.js",
    "jquery.flot.min.js": "jquery.flot-0.8.3.min.js",
    "jquery.flot.time.min.js": "jquery.flot-0.8.3.time.min.js",
    "jquery.flot.selection.min.js": "jquery.flot-0.8.3.selection.min.js",
    "jquery.flot.categories.min.js": "jquery.flot-0.8.3.categories.min.js",
    "jquery.flot.orderBars.js": "jquery.flot.orderBars.js",
    "stupidtable.min.js": "stupidtable.js",
    "md5.min.js": "md5.js",
    "bootstrap.min.js": "bootstrap-3.1.0.min.js",
    "bootstrap.min.css": "bootstrap-3.1.0.min.css",
}
"""By the name that the page asks the network for."""
_REMOTE = re.compile(r'(src|href)="https://[^"]*/([^"/]+)" integrity="[^"]*" crossorigin="anonymous"')


def publish(histories: Sequence[History], out: Path) -> None:
    """Exports them first. asv empties `out`."""
    config, scripts = export(histories), _scripts()
    command = [sys.executable, "-m", "asv", "publish", "--no-pull"]
    command += ["--config", str(config.absolute()), "--html-dir", str(out.absolute())]
    with writing(out), turn(f"asv-{config.parent.name}"):
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        if done.returncode:
            shutil.rmtree(out, ignore_errors=True)
            raise StoreError(f"asv could not publish {config.parent.name}: {clean((done.stdout + done.stderr)[-400:])}")
        (out / "vendor").mkdir()
        for name in _SCRIPTS.values():
            shutil.copyfile(scripts / name, out / "vendor" / name)
        page = (out / "index.html").read_text("utf-8")
        (out / "index.html").write_text(_REMOTE.sub(lambda at: f'{at[1]}="vendor/{_SCRIPTS[at[2]]}"', page), "utf-8")
        _rename_commits(histories[0], out)


def _scripts() -> Path:
    def install(folder: Path) -> None:
        without_compiler = {"CC": "false", "CXX": "false"}  # its one extension is optional, and not used here
        python = next(filter(None, map(installed_python, _BUILT_WITH)), None) or python_of(_BUILT_WITH[0])
        options = ("--no-deps", "--python", python, "--target", str(folder))
        uv(
            "pip",
            "install",
            *options,
            f"asv=={SCRIPTS_FROM}",
            variables=without_compiler,
            doing="getting their scripts",
        )

    return cached_folder("asv-scripts", SCRIPTS_FROM, install) / "asv" / "www" / "vendor"


def _rename_commits(history: History, out: Path) -> None:
    """The commits of a family are generated, so each gives way to the tag of its release."""
    index = json.loads((out / "index.json").read_bytes())
    tags = {html.escape(tag): place for tag, place in index["tags"].items()}  # its pages put them into HTML as they are
    index["tags"] = tags
    repository, prefix = repository_of(history.meta)
    index.update(
        project_url=repository or "../../index.html", show_commit_url=f"{repository}/commit/" if repository else "#"
    )
    if history.meta["lead"]:
        feed = (out / "regressions.xml").read_text("utf-8")
        for tag, place in tags.items():
            if generated := index["revision_to_hash"].get(str(place)):
                index["revision_to_hash"][str(place)] = html.escape(prefix) + tag
                feed = feed.replace(generated, prefix + tag).replace(generated[: index["hash_length"]], prefix + tag)
        index["hash_length"] = 100
        (out / "regressions.xml").write_text(feed, "utf-8")
    (out / "index.json").write_text(json.dumps(index, separators=(",", ":")))
