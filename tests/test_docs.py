"""Runs the shell and Python blocks of each page in their order, in the project that `manual.py` prepares.

A command runs as it is written, unless one of the tables here names it.
"""

import itertools
import re
import shlex
import shutil
import subprocess

import pytest
from harness import envaudit, needs_ffmpeg
from manual import PAGES, ROOT, blocks_of, prepare_project, run_in_shell

from envaudit.cli.main import parse
from envaudit.cli.request import load_config
from envaudit.experiment.instrument import load_patch
from envaudit.experiment.options import load_spec
from envaudit.stacks.spec import load_family

NOT_RUN = {
    "make test": "it would run this test again",
    "make serve": "it serves until it is stopped",
    "make record": "it needs the GPU image, of 6 GB",
    "envaudit audit --executor ray --address auto": "it needs a cluster; slow/test_cluster.py starts its own",
    "envaudit history core --executor ray --address head.example.org:6379": "it needs a cluster",
    "envaudit bisect robotics robotics@latest FetchReach-v4": (
        "its answer depends on today's releases; slow/test_real_changes.py runs it with a fixed newer end"
    ),
    "envaudit images prune": "slow/test_docker.py runs it, once no other test of that file needs an image",
    "envaudit init my_pkg:make_env": "ci/test_workflows.py runs it, and then the workflows that it writes",
}
"""With the reason. These are still read by envaudit's parser, or by `make --dry-run`."""

_REPLAY = "--phases replay"
_SHARD = "--stack core --limit 2 --phases probe"
_SHORT = "--seeds 1 --total-steps 200 --batch-size 100"
ADDED = {
    "make audit": "ARGS='--stack core --limit 1 --phases replay'",
    "make compare OLD=core@1.3.0 NEW=core": "ARGS='CartPole-v1 --phases replay'",
    "make history FAMILY=minigrid": "ARGS='MiniGrid-Empty-5x5-v0 --releases 3.3.0 --phases replay'",
    "envaudit audit gusty:make_env": "--phases reuse --budget 0.1",
    "envaudit audit gusty:make_env --out results/latest": "--phases reuse --budget 0.1",
    "envaudit audit 'MiniGrid-DoorKey-5*' --stack minigrid": "--phases probe",
    """envaudit audit LunarLander-v3 --stack core --kwargs '{}' --kwargs '{"enable_wind": true}'""": "--phases probe",
    r'envaudit audit my_pkg:make_env --kwargs "{\"api_key\": \"$MY_KEY\"}"': "--phases probe",
    "envaudit audit dm_control/cartpole-swingup --stack dm": "--phases probe",
    (
        """envaudit audit open_spiel.python.rl_environment:Environment --kwargs '{"game": "leduc_poker"}' """
        "--stack open-spiel==2.0.2"
    ): "--phases probe",
    "envaudit audit MountainCar-v0 --policy my_policy.py:act": _REPLAY,
    "envaudit audit --stack 'git:HEAD[box2d,mujoco]' --fresh": "--limit 1 --phases replay",
    "envaudit audit --suite standard --shard 1/2 --out shards/1": _SHARD,
    "envaudit audit --suite standard --shard 2/2 --out shards/2": _SHARD,
    "envaudit audit BipedalWalker-v3 --stack core": "--phases reuse --budget 0.1",
    "envaudit audit BipedalWalker-v3 --stack core --out results/walker": "--phases reuse --budget 0.1",
    "envaudit compare git:main git:HEAD my_pkg:make_env": _REPLAY,
    "envaudit compare core@0.29.1 core@1.0.0 CartPole-v1": _REPLAY,
    "envaudit compare 'git:v1.2.3[box2d,mujoco]' 'git:HEAD[box2d,mujoco]'": "--limit 1 --phases replay",
    "envaudit bisect git:v1.0 git:main my_pkg:make_env": _REPLAY,
    "envaudit bisect git:v1.2.3 git:HEAD CartPole-v1": _REPLAY,
    "envaudit history main~10..main my_pkg:make_env": _REPLAY,
    "envaudit history my_pkg:make_env": _REPLAY,
    "envaudit compare git:v1.0 git:HEAD my_pkg:make_env --out results/change": _REPLAY,
    "envaudit compare git:v1.0 git:HEAD my_pkg:make_env": _REPLAY,
    "envaudit profile CartPole-v1 --stack git:v1.2.3 --stack git:HEAD": "--budget 0.1",
    "envaudit profile CartPole-v1 --stack core@0.29.1 --stack core@1.0.0": "--budget 0.1",
    "envaudit record CartPole-v1 Acrobot-v1 --copies 3 --stack core --seconds 10": "--seconds 1 --size 640x360",
    "envaudit train CartPole-v1 --stack core --reward-threshold 475": (
        """--seeds 1 --total-steps 4096 --ppo '{"n_steps": 16}' --reward-threshold 5 --cv-limit 100"""
    ),
    "envaudit train CartPole-v1 --algorithm bc --input data --evaluate simulation": _SHORT,
    "envaudit train CartPole-v1 --input data=0.1 --input sampler=0.9 --output logdir": _SHORT,
    "asv continuous --bench step_seconds HEAD~1 HEAD": "--quick --factor 100",
}
"""Arguments that make a command cheaper. A flag that is given twice takes its later value."""

REPLACED = {
    "main~10..main": "main~1..main",
    "0.29.1": "1.3.0",  # the older releases of `core` compile Box2D, which takes minutes
    "1.0.0": "1.4.0",
    "HalfCheetah-v5 --phases replay": "InvertedPendulum-v5 --phases replay",
    "BipedalWalker-v3 --stack core --out": "my_pkg:Leaky --stack core --out",
    "images build core atari": "images build minigrid",
    "--rm IMAGE": """--rm "$(envaudit images build minigrid | tail -n 1 | awk '{print $2}')\"""",
    "--stack core -- python": "--stack core --seeds 1 -- python",
}
"""Parts of commands for which something smaller stands in, and the placeholder for an image's tag."""

QUICK_PAGES = ("docs/ci.md",)
"""The others build stacks from the package index."""
MARKS = {
    "docs/data.md": [pytest.mark.xdist_group("torch")],
    "docs/training.md": [pytest.mark.xdist_group("torch")],
    "docs/docker.md": [pytest.mark.xdist_group("docker")],
    "docs/recorder.md": [needs_ffmpeg()],
}

BLOCKS = [block for page in PAGES for block in blocks_of(page)]
COMMANDS = sorted({command.text for block in BLOCKS for command in block.commands})


def _pages_with_code():
    for page in PAGES:
        if any(block.language in ("sh", "python") for block in blocks_of(page)):
            speed = [] if page in QUICK_PAGES else [pytest.mark.slow]
            yield pytest.param(page, marks=[*speed, *MARKS.get(page, [])])


def _made_smaller(command):
    smaller = f"{command} {ADDED.get(command, '')}"
    for part, replacement in REPLACED.items():
        smaller = smaller.replace(part, replacement)
    return smaller


@pytest.mark.parametrize("page", list(_pages_with_code()))
def test_a_page_works_from_top_to_bottom(page, tmp_path):
    if page == "docs/docker.md" and (envaudit("images", "list", cwd=tmp_path).status or not shutil.which("mmdebstrap")):
        pytest.skip("no Docker engine answers, or no base can be made")
    prepare_project(folder := tmp_path / "project")
    is_example = page.startswith("examples/")
    if is_example:
        folder = shutil.copytree((ROOT / page).parent, tmp_path / "example")

    def run(command, statuses=(0,)):
        done = run_in_shell(command, folder, home=tmp_path)
        assert done.returncode in statuses and "Traceback" not in done.stdout, f"{command}\n{done.stdout}"
        return done.stdout

    printed = ""
    for block in blocks_of(page):
        if block.file_name:
            (folder / block.file_name).write_text(block.text)
        if block.language == "python":
            run(shlex.join(["python", "-c", block.text]))
        if block.language == "text" and is_example:
            assert block.text in printed
        for command in block.commands:
            if command.text not in NOT_RUN:
                printed = run(_made_smaller(command.text), command.statuses)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_is_understood(command):
    program, *arguments = itertools.dropwhile(lambda word: "=" in word, shlex.split(command))
    if program == "envaudit":
        parse(arguments)
    elif program == "make":
        subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, capture_output=True, check=True)
    else:
        assert command not in NOT_RUN, "nothing would look at it"


def test_no_block_escapes():
    assert {block.language for block in BLOCKS} <= {"sh", "python", "toml", "text"}
    for block in BLOCKS:
        if block.language == "text":
            assert not re.match(r"(\w+=\S+ )?(envaudit|make|asv|docker|pip|python) ", block.text), "mark it as sh"


def test_the_tables_name_only_what_the_pages_show():
    assert {*NOT_RUN, *ADDED} <= set(COMMANDS)
    assert [part for part in REPLACED if not any(part in command for command in COMMANDS)] == []


SETTINGS = [re.sub(r"^#.*\n", "", block.text) for block in BLOCKS if block.language == "toml"]


@pytest.mark.parametrize("text", SETTINGS, ids=lambda text: text.split("\n")[0])
def test_settings(text, tmp_path):
    kinds = {
        "requirements": ("family.toml", lambda path: load_family(path.parent).requirements),
        "seeds": ("experiment.toml", lambda path: load_spec(path).arms),
        "[[edit]]": ("patch.toml", load_patch),
    }
    name, read = kinds.get(text.split()[0], ("envaudit.toml", lambda path: load_config(path.parent).top["targets"]))
    (tmp_path / name).write_text(text)
    assert read(tmp_path / name)


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    source = ROOT / page
    for link in re.findall(r"\]\((?!http)([^)]+)\)", source.read_text()):
        name, _, anchor = link.partition("#")
        target = source.parent / name if name else source
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings], link
