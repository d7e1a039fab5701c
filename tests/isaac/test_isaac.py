import json
import re

import pytest
from harness import audit, envaudit
from logbook import write_series

from envaudit.core.errors import UsageError
from envaudit.isaac import PRESET_VARIABLE, Benchmark, Phase, backends_of, preset_of, summary_box, write_backends

HEAD = {"phase": "train", "workflow_name": "demo"}


def written(backend, folder):
    phase = Phase("train", {"seed": 3})
    phase.single("Max Rewards", 9.5, "float")
    phase.statistical("Step", [1, 2, 3], "ms")
    phase.whole("Rewards", [9.5])
    files = write_backends(Benchmark("demo", [Phase("startup"), phase]), [backend], folder)
    return {re.sub(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d", "T", file.name): json.loads(file.read_text()) for file in files}


def test_the_json_backend(tmp_path):
    train = written("json", tmp_path)["benchmark_T.json"][1]
    assert json.dumps(train) == json.dumps(
        {
            "phase_name": "train",
            "measurements": [
                {"name": "demo train Max Rewards", "value": 9.5, "unit": "float", "type": "single"},
                {"name": "demo train Step", "mean": 2.0, "std": 1.0, "n": 3, "unit": "ms", "type": "statistical"},
                {"name": "demo train Rewards", "value": [9.5], "type": "list"},
            ],
            "metadata": [
                {"name": "demo train phase", "data": "train", "type": "string"},
                {"name": "demo train workflow_name", "data": "demo", "type": "string"},
                {"name": "demo train seed", "data": 3, "type": "int"},
            ],
        }
    )


def test_the_flat_backends_and_that_no_file_is_overwritten(tmp_path):
    flat = {**HEAD, "seed": 3, "Max Rewards": 9.5}
    assert written("omniperf", tmp_path)["benchmark_T.json"]["train"] == {
        **flat,
        "Step_mean": 2,
        "Step_std": 1,
        "Step_n": 3,
    }
    assert written("osmo", tmp_path) == {
        "benchmark_T_startup.json": {**HEAD, "phase": "startup"},
        "benchmark_T_train.json": flat,
    }
    written("json", tmp_path)
    assert len(list(tmp_path.iterdir())) == 4


def test_old_names_are_known_and_others_refused():
    assert backends_of(["OmniPerfKPIFile,JSONFileMetrics", "OsmoKPIFile", "LocalLogMetrics"]) == [
        "omniperf",
        "json",
        "osmo",
    ]
    with pytest.raises(UsageError, match="Did you mean omniperf"):
        backends_of(["omnipref"])


def test_the_order_of_presets(monkeypatch):
    monkeypatch.setenv(PRESET_VARIABLE, "outer")
    command = ["presets=a", "presets=b,c", "presets="]
    assert [preset_of("given", command), preset_of(None, command), preset_of(None, ["presets="])] == [
        "given",
        "b,c",
        "outer",
    ]
    monkeypatch.setenv(PRESET_VARIABLE, "")
    assert preset_of(None) == "default"


def test_the_summary_of_a_log(tmp_path):
    series = {"Train/mean_reward": [1, 2], "Perf/collection time": [0.5, 1.5], "Metrics/success_rate": [0.5, 0.25]}
    write_series(tmp_path / "logs", series)
    run = envaudit("metrics", "logs", "--backend", "summary", "--task", "T" * 99, "--out", "out", cwd=tmp_path)
    box = [line for line in run.stdout.splitlines() if line.startswith("|")]
    assert set(map(len, box)) == {86} and "Collection Time (min/mean/max): 500.00 / 1000.00 / 1500.00 ms" in run.stdout
    (file,) = run.out.glob("benchmark_*.json")
    phases = {phase["phase_name"]: phase["measurements"] for phase in json.loads(file.read_text())}
    train = {found["name"].removeprefix("rsl_rl train "): found["value"] for found in phases["train"]}
    assert list(phases) == ["benchmark_info", "startup", "runtime", "train"]
    assert [train[name] for name in ("Rewards", "success_rate", "Success Converged At Iter", "Success Passed")] == [
        [1, 2],
        0.375,
        -1,
        0,
    ]


def test_the_success_rate_is_the_final_one_and_the_last_values_have_isaac_labs_names(tmp_path):
    collapsed = [1.0] * 10 + [0.25] * 20
    series = {"Train/mean_reward": [3, 2], "Train/mean_episode_length": [9, 8], "Metrics/success_rate": collapsed}
    write_series(tmp_path / "logs", series)
    run = envaudit("metrics", "logs", "--backend", "omniperf", "--out", "out", cwd=tmp_path)
    (file,) = run.out.glob("benchmark_*.json")
    wanted = {
        "success_rate": 0.25,
        "Max Success Rates": 1,
        "Max Rewards": 3,
        "Last Reward": 2,
        "Last Episode Length": 8,
    }
    assert wanted.items() <= json.loads(file.read_text())["train"].items()


def test_an_audit(tmp_path):
    run = audit("CartPole-v1", "--phases", "perf", "--backend", "omniperf", "--preset", "mine", cwd=tmp_path)
    (file,) = run.out.glob("benchmark_*.json")
    phases, speed = json.loads(file.read_text()), run.rows["CartPole-v1"]["measurements"]["steps_per_second"]["value"]
    assert (phases["runtime"]["Environment FPS"], phases["runtime"]["Environment FPS Samples_n"]) == (speed, 3)
    assert (phases["audit"]["Audit Passed"], phases["benchmark_info"]["presets"]) == (1, "mine")


def test_no_secret_reaches_a_backend(tmp_path):
    facts = {"kwargs": {"token": "5e1f0b77", "has_key": "brass"}, "stack": "https://ann:hunter2pass@example.org/a.whl"}
    benchmark = Benchmark("demo", [Phase("benchmark_info", facts), Phase("runtime")])
    files = write_backends(benchmark, ["json", "omniperf", "osmo"], tmp_path)
    text = summary_box(benchmark) + "".join(file.read_text() for file in files)
    assert "5e1f0b77" not in text and "hunter2" not in text and "brass" in text
