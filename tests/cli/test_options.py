"""Each option that is accepted, as a flag, a key or a Python argument, reaches the work of its command."""

import dataclasses
import json
import pkgutil
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import envaudit

from envaudit import api
from envaudit.cli.main import parse, run
from envaudit.cli.request import FROM_TOP, flags_of, heading, load_config, request_of
from envaudit.commands import COMMANDS, CommandOptions
from envaudit.core.errors import UsageError
from envaudit.runs.declaring import options_of

WORK = {
    "audit": ("run_audit", []),
    "list": ("Session", []),
    "compare": ("compare_stacks_or_port", ["core", "core"]),
    "bisect": ("bisect", ["core", "core", "Env-v0"]),
    "pin": ("pin_targets", []),
    "verify": ("verify_file", []),
    "history": ("follow", ["core"]),
    "accept": ("accept", ["folder", "--reason", "sample"]),
    "attach": ("attach", ["v1", "Env-v0", "logs"]),
    "init": ("start", []),
    "asv-config": ("configure_repository", []),
    "metrics": ("measure_logs", ["logs"]),
    "train": ("train_seeds", ["Env-v0"]),
    "profile": ("profile", ["Env-v0"]),
    "record": ("record_grid", []),
    "doctor": ("examine", []),
    "data collect": ("collect", ["Env-v0"]),
    "data replay": ("replay", ["data"]),
    "data evaluate": ("evaluate", ["data"]),
    "experiment run": ("run_experiment", ["spec.toml"]),
    "images build": ("ImageBuilder", []),
}
"""The function to which each command hands its options, and the arguments that it needs."""
PREPARATIONS = {
    "read_logs": None,
    "JsonReader": None,
    "load_spec": SimpleNamespace(name="spec"),
}
SAMPLES = {
    **dict.fromkeys(("policy", "policies"), "mine:act"),
    **dict.fromkeys(("kwargs", "ppo", "reset_options", "port_kwargs"), {"size": 7}),  # noqa: RUF024
    **dict.fromkeys(("methods", "evaluate"), "simulation"),
    **dict.fromkeys(("gamma", "learning_rate"), 0.5),
    "seed_with": "env.seed(SEED)",
    "copy_state": "mine:copy",
    "fail_on": "outside-space",
    "only": "step",
    "counter": "none",
    "stack": "minigrid",
    "runtime": "venv",
    "suite": "standard",
    "phases": "replay",
    "ignore": "info.time",
    "executor": "ray",
    "shard": "1/2",
    "framework": "sb3",
    "algorithm": "pg",
    "agents": "a*=one",
    "size": "640x480",
    "inputs": "sampler",
    "preset": "atari64",
    "thresholds": "configs.yaml",
    "waivers": {"target": "Env-v0", "reason": "known"},
}
NEEDS = {
    **dict.fromkeys(("evaluate", "postprocess", "agents", "gamma", "batch_size", "learning_rate"), "--algorithm pg"),
    **dict.fromkeys(("cv_limit", "std_limit", "least_window", "mode"), "--reward-threshold 1"),
    "address": "--executor ray",
    **dict.fromkeys(("port", "port_kwargs", "copy_state"), "--port Port-v0 Env-v0"),
    "copy_once": "--port Port-v0 Env-v0 --copy-state mine:copy",
    "thresholds": "--task Ant",
}
HANDED_ON_LATER = {
    "audit": ["workflow"],
    "history": ["seeds", "seed", "total_steps", "ppo", "framework", "reward_tag", "throughput_tag", "reward_threshold"],
    "images build": ["stack"],
}


class Reached(BaseException):
    pass


def stop(*arguments, **keywords):
    raise Reached(*arguments)


def sample(option):
    return SAMPLES.get(option.name, {bool: True, int: 77, float: 7.5, str: "sample"}.get(option.type))


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def ways_to_give(command, option):
    """The config file and the words of each."""
    value = sample(option)
    if option.name == "targets":
        yield "", [value]
    for flag in option.flags:
        yield "", [flag] if value is True else [flag, value if isinstance(value, str) else json.dumps(value)]
    for key in option.keys if option.name in command.keys else ():
        yield f"{heading(command.name)}\n{key} = {toml(value)}", []
        yield f"{key} = {toml(value)}", []


def carries(arguments, option):
    wanted = option.checked(sample(option))
    for argument in arguments:
        held = vars(argument) if dataclasses.is_dataclass(argument) else argument
        found = held.get(option.name) if isinstance(held, dict) else held
        if (list(found) if isinstance(found, tuple) else found) == wanted:
            return True
    return False


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdout", sys.stdout)  # a progress bar replaces it
    Path("configs.yaml").write_text("full: {Ant: {lower_thresholds: {reward: 1}}}")


def is_handed_on(command, option):
    declaring = next(cls for cls in command.classes if option.name in options_of(cls))
    return command.name in WORK and declaring is not CommandOptions


@pytest.mark.parametrize("name", WORK)
def test_each_flag_and_key_reaches_the_work_or_is_named_as_passed_over(name, monkeypatch, capfd):
    command, (work, arguments) = COMMANDS[name], WORK[name]
    module = f"envaudit.cli.{command.handler.partition(':')[0]}"
    monkeypatch.setattr(f"{module}.{work}", stop)
    for preparation, result in PREPARATIONS.items():
        monkeypatch.setattr(f"{module}.{preparation}", lambda *_, result=result: result, raising=False)
    for option in command.options.values():
        if not is_handed_on(command, option) or option.name in HANDED_ON_LATER.get(name, ()):
            continue
        needed = NEEDS.get(option.name, "").split()
        needed = needed if needed and needed[0][2:].replace("-", "_") in command.options else []
        for text, words in ways_to_give(command, option):
            Path("envaudit.toml").write_text(text)
            if not text:
                Path("envaudit.toml").unlink()
            with pytest.raises(Reached) as reached:
                run([*name.split(), *arguments, *needed, *words])
            is_passed_over = "passes over" in capfd.readouterr().err
            assert carries(reached.value.args, option) != is_passed_over, (text, words)
            assert not is_passed_over or option.name in FROM_TOP.get(name, ())


@pytest.mark.parametrize("name", COMMANDS)
def test_the_command_line_reads_each_of_the_other_options(name):
    command = COMMANDS[name]
    source = Path(pkgutil.resolve_name(f"envaudit.cli.{command.handler.partition(':')[0]}").__file__).read_text()
    reads = {"json": "report|conclude", "exit_zero": "exit_status|conclude", "out": r"request\.out"}
    for option in command.options.values():
        assert option.help or not option.flags
        if not is_handed_on(command, option) and name not in ("experiment report", "asv-config"):
            assert re.search(reads.get(option.name, rf"own\.{option.name}\b"), source), option.name


@pytest.mark.parametrize(("name", "work"), [("audit", "run_audit"), ("compare", "compare_stacks_or_port")])
def test_each_python_argument_reaches_the_work(name, work, monkeypatch):
    monkeypatch.setattr(api, work, stop)
    call, command = getattr(api, name), COMMANDS[name]
    for option in command.options.values():
        if is_handed_on(command, option) and option.name not in ("targets", "workflow", "path"):
            more = {"executor": "ray"} if option.name == "address" else {}
            targets = ["Env-v0"] if NEEDS.get(option.name, "").startswith("--port") else []
            if targets:
                more = {"port": "Port-v0", "copy_state": "mine:copy"}
            with pytest.raises(Reached) as reached:
                call(*WORK[name][1], *targets, **{**more, option.name: sample(option)})
            assert carries(reached.value.args, option), option.name
    with pytest.raises(UsageError, match="Did you mean timeout"):
        call(*WORK[name][1], timout=3)


def values_of(line, text):
    Path("envaudit.toml").write_text(text)
    command, parameters = parse(line.split())
    return request_of(command, flags_of(command, parameters), load_config(Path())).values


AUDITS = 'targets = "Maze-*"\nstack = "core"\nout = "audits"\npolicy = "mine:act"\nkwargs = {size = 5}\n'
OF_THE_MAZE = {"stack": ["core"], "kwargs": [{"size": 5}]}


@pytest.mark.parametrize(
    ("line", "text", "expected"),
    [
        ("data collect Maze-v0", AUDITS, {"targets": ["Maze-v0"], "policies": ["mine:act"], **OF_THE_MAZE}),
        ("data collect Other-v0", AUDITS, {"targets": ["Other-v0"]}),
        ("data collect Maze-v0", "kwargs = [{size = 5}, {size = 9}]", {"targets": ["Maze-v0"]}),
        ("data collect Maze-v0 --episodes 2", "steps = 300", {"targets": ["Maze-v0"], "episodes": 2}),
        ("data replay data", AUDITS + "episodes = 3", {"stack": ["core"]}),
        ("data replay data", "episodes = 3\n[data.replay]\nepisodes = 9", {"episodes": 9}),
        ("record", AUDITS, {"targets": ["Maze-*"], "policy": "mine:act", **OF_THE_MAZE}),
        ("record --preset atari64", AUDITS, {"preset": "atari64"}),
        ("record Maze-v0", 'preset = "newton"', {"targets": ["Maze-v0"]}),
        ("record --seed 3", "seed = 1\nfps = 1\n[record]\nseed = 2\nfps = 2", {"seed": 3, "fps": 2}),
        ("train Maze-v0", "gamma = 0.9\ntimeout = 60", {"targets": ["Maze-v0"]}),
        ("verify", AUDITS, {"stack": ["core"]}),
        ("site", AUDITS, {}),
    ],
)
def test_a_key_at_the_top_reaches_only_the_commands_that_it_can_be_meant_for(line, text, expected):
    assert values_of(line, text) == expected


def test_the_number_of_episodes_can_stand_in_the_file(tmp_path):
    (tmp_path / "envaudit.toml").write_text("episodes = 3\njson = true")
    assert json.loads(envaudit("data", "collect", "CartPole-v1", "--out", "data", cwd=tmp_path).stdout)["episodes"] == 3


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_an_example_that_can_be_parsed(name, capsys):
    with pytest.raises(SystemExit):
        parse([*name.split(), "--help"])
    assert f"Example: envaudit {name}" in capsys.readouterr().out
    assert parse([*name.split(), *COMMANDS[name].example.split()])[0].name == name
