"""The commands, code and settings that the docs show are run or read here."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from harness import TESTS, envaudit
from logbook import write_series

from envaudit.cli.config import load_config
from envaudit.experiment.patches import load_patch
from envaudit.experiment.spec import load_spec
from envaudit.stacks.families import load_family

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


COMMANDS = list(
    dict.fromkeys(line.partition("  #")[0].strip() for block in blocks("sh") for line in block.splitlines())
)


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "examples" / "gusty", tmp_path / "gusty")


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_command(command, project):
    """An audit goes as far as making its targets. Commands with slow tests of their own only have options read."""
    program, *arguments = shlex.split(command)
    if program != "envaudit":
        tried = (
            ["make", "--dry-run", *arguments]
            if program == "make"
            else [sys.executable, "-m", program, *arguments, "-h"]
        )
        assert subprocess.run(tried, cwd=ROOT, capture_output=True).returncode == 0
        return
    name, *rest = arguments
    more = {"audit": ["--phases", "probe", "--runtime", "venv"], "list": ["--runtime", "venv"]}.get(name, [])
    if (
        name in ("images", "compare", "bisect", "history", "asv-config", "train", "record", "experiment", "instrument")
        or command.count("--stack") > 1
        or {"convert", "--executor", "--shard", "--fresh"} & set(rest)
        or name == "merge"
    ):
        rest.insert(name in ("images", "data", "experiment"), "--help")
    folder = project if not rest or "gusty" in command else project.parent
    if name == "verify":
        envaudit("pin", "CartPole-v1", "--steps", 5, cwd=folder)
    if name == "data" and "collect" not in rest:
        envaudit("data", "collect", "CartPole-v1", "--episodes", 2, "--out", "data", cwd=folder)
        shutil.copy(TESTS / "data" / "policy-schema-1.npz", folder / "policy.npz")
    write_series(folder / "logs", {"rewards/iter": [500] * 25})
    (folder / "configs.yaml").write_text("full: {Isaac-Ant: {lower_thresholds: {reward: 100}}}")
    run = envaudit(name, *rest, *more, cwd=folder)
    assert run.status == 0, run.stderr


@pytest.mark.slow
@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.split("\n")[0])
def test_python(code, project):
    assert subprocess.run([sys.executable, "-c", code], cwd=project).returncode == 0


@pytest.mark.parametrize("text", blocks("toml"), ids=lambda text: text.split("\n")[0])
def test_settings(text, tmp_path):
    kinds = {
        "requirements": ("family.toml", lambda path: load_family(path.parent).requirements),
        "seeds": ("experiment.toml", lambda path: load_spec(path).arms),
        "[[edit]]": ("patch.toml", load_patch),
    }
    name, read = kinds.get(text.split()[0], ("envaudit.toml", lambda path: load_config(path.parent).top["targets"]))
    (tmp_path / name).write_text(text)
    assert read(tmp_path / name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings], (
            link
        )
