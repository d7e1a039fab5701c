import json
import math
import statistics

import numpy as np
import pytest
from harness import envaudit, samples
from hypothesis import given
from hypothesis import strategies as st
from logbook import write_series

from envaudit.api import SuccessTracker
from envaudit.core.codec import to_json
from envaudit.core.errors import UsageError
from envaudit.training.convergence import load_thresholds
from envaudit.training.logs import Log, Series, read_logs
from envaudit.training.metrics import measure_log, measure_logs
from envaudit.training.options import Checks
from envaudit.training.runner import measurements_of

REWARD = "rollout/ep_rew_mean"


def measured(series, **checks):
    made = {tag: Series(tag, *[np.arange(len(values))] * 2, np.array(values, float)) for tag, values in series.items()}
    return measure_log(Log("log", (), made), Checks(**checks))


@pytest.mark.parametrize(
    ("framework", "reward", "length"),
    [
        ("sb3", "eval/mean_reward", "eval/mean_ep_length"),
        ("cleanrl", "charts/episodic_return", "charts/episodic_length"),
        ("rllib", "ray/tune/episode_reward_mean", "ray/tune/episode_len_mean"),
        ("rllib", "ray/tune/env_runners/episode_return_mean", "ray/tune/env_runners/episode_len_mean"),
        ("rsl_rl", "Training/mean_reward", "Training/mean_episode_length"),
        ("rl_games", "rewards/iter", "episode_lengths/iter"),
        ("skrl", "Reward / Total reward (mean)", "Episode / Total timesteps (mean)"),
        ("skrl", "Reward_/_Total_reward__mean_", "Episode_/_Total_timesteps__mean_"),
        ("tianshou", "test/returns_stat/mean", "test/lens_stat/mean"),
    ],
)
def test_frameworks_are_told_by_their_tags(framework, reward, length):
    run = measured({reward: [1], length: [2], "loss": [3]})
    assert (run.framework.name, run.figures["reward"].last, run.figures["episode_length"].last) == (framework, 1, 2)


@given(st.lists(st.integers(1, 10**6), min_size=10, max_size=60))
def test_the_tail_is_the_last_fifth(values):
    reward, tail = measured({REWARD: values}).figures["reward"], values[-(len(values) // 5) :]
    assert reward.tail_mean == pytest.approx(statistics.mean(tail))
    assert reward.cv_percent == pytest.approx(100 * statistics.stdev(tail) / statistics.mean(tail))


@pytest.mark.parametrize(
    ("values", "threshold", "more", "status", "trend"),
    [
        ([100] * 25, 100, {}, "passed", "flat"),
        ([99.999] * 25, 100, {}, "failed", "flat"),
        ([0] * 8 + [100], 50, {}, "not_judged", None),
        ([50, 150] * 20, 50, {}, "failed", "flat"),
        (range(100), 50, {}, "passed", "rising"),
        (range(200, 100, -1), 50, {}, "passed", "falling"),
        ([0] * 25, -1, {}, "passed", "flat"),
        ([-0.01, 0.01] * 20, -1, {}, "failed", "flat"),
        ([-0.01, 0.01] * 20, -1, {"std_limit": 0.1}, "passed", "flat"),
        ([math.nan] + [100] * 25, 50, {}, "passed", "flat"),
        ([100] * 25 + [math.inf], 50, {}, "diverged", None),
    ],
)
def test_convergence(values, threshold, more, status, trend):
    run = measured({REWARD: list(values)}, reward_threshold=threshold, **more)
    assert (run.convergence.status, run.trend and run.trend.word) == (status, trend)
    json.dumps(to_json(run), allow_nan=False)


def test_throughput_is_total_steps_over_total_time():
    assert measured({"Perf/total_fps": [100, 300]}).figures["throughput"].mean == pytest.approx(150)
    assert measured({"time/fps": [300, 200]}).figures["throughput"].mean == 200  # it is a running mean already


def test_success_names_the_first_converged_iteration():
    def success(rates):
        found = measured({"Metrics/success_rate": rates}, check_success=True, success_window=2).success
        return found.status, found.first_converged_iteration

    assert success([0, 0.5, 0.5, 0.5, 0.5]) == ("passed", 3)
    assert success([0.5, 0.5, 1, 0.25]) == ("failed", 2)
    assert success([1]) == ("not_judged", None)


def test_the_tracker_in_a_live_loop():
    tracker = SuccessTracker(0.5, window=2, steps_per_iteration=2, early_stop=True)
    assert tracker.at_iteration_boundary and tracker.tail_mean is None
    for rate in [0, 0.5, None, None, 1, None, 0.25, 0.75, 0, 0]:
        tracker.record_step({} if rate is None else {"log": {"Episode/Metrics/success_rate": np.float32(rate)}})
        if tracker.at_iteration_boundary:
            tracker.end_iteration()
        if tracker.should_stop:
            break
    assert (tracker.history, tracker.first_converged_iteration, tracker.tail_mean) == ([0.25, 1, 0.5], 3, 0.75)
    assert tracker.check_iterations(4) is None
    assert "too often" in tracker.check_iterations(1) and "no success rate" in tracker.check_iterations(5)


THRESHOLDS = """full:
  Isaac-Ant: {lower_thresholds: {reward: 1}}
  rsl_rl:Isaac-.*-v1: {lower_thresholds: {reward: 2}}
  Isaac-Ant-v0: {lower_thresholds: {reward: 3}}
  skrl:Isaac-Ant-v0: {lower_thresholds: {reward: 4e1}}
  Isaac-Flat-*: {lower_thresholds: {episode_length: 5}}
"""


@pytest.mark.parametrize(
    ("workflow", "task", "reward"),
    [
        ("skrl", "Isaac-Ant-v0", 40),
        ("sb3", "Isaac-Ant-v0", 3),
        ("rsl_rl", "Isaac-Ant-v1", 2),
        ("sb3", "Isaac-Ant-v1", 1),
        ("sb3", "Isaac-Flat-Go2", None),
        ("sb3", "My-Isaac-Ant", None),
    ],
)
def test_thresholds_are_looked_up_as_isaac_lab_does(workflow, task, reward, tmp_path):
    (tmp_path / "configs.yaml").write_text(THRESHOLDS, encoding="utf-8-sig", newline="\r\n")
    assert load_thresholds(tmp_path / "configs.yaml", "Full").reward(workflow, task)[0] == reward


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("fast: {}", "no mode 'full'"),
        ("", "holds no mode"),
        ("full: [", "not valid YAML"),
        ("full: " + "[" * 5000, "nested more"),
        ("full: {'(': {}}", "no regular expression"),
        ("full: {A: {lower_thresholds: {reward: .nan}}}", "must be a number"),
    ],
    ids=range(6),
)
def test_a_bad_threshold_file_is_named(text, words, tmp_path):
    (tmp_path / "configs.yaml").write_text(text)
    with pytest.raises(UsageError, match=words):
        load_thresholds(tmp_path / "configs.yaml", "full").reward("sb3", "A")


def test_the_command(tmp_path):
    write_series(tmp_path / "logs", {REWARD: [10] * 25, "my/length": [5]})
    write_series(tmp_path / "logs" / "losses", {"loss": [1]})
    run = envaudit(
        "metrics",
        "logs",
        "--reward_threshold",
        9,
        "--episode-length-tag",
        "my/length",
        "--json",
        "--out",
        "out",
        cwd=tmp_path,
    )
    first = json.loads(run.stdout)["runs"][0]
    assert (run.status, first["framework"], first["reward"]["points"], first["episode_length"]["max"]) == (
        0,
        "sb3",
        25,
        5,
    )
    assert "threshold 9" in (run.out / "metrics.svg").read_text()
    assert envaudit("metrics", "logs", "--reward-threshold", 11, cwd=tmp_path).status == 1
    absent = envaudit("metrics", "logs/losses", "--check-success", cwd=tmp_path)
    assert absent.status == 2 and "tags that are there: loss" in absent.stdout


def test_a_check_without_a_threshold_or_a_reward_is_not_judged():
    assert measured({REWARD: [1] * 30}, check_convergence=True).convergence.status == "not_judged"
    assert measured({"loss": [1] * 30}, reward_threshold=0).convergence.status == "not_judged"


def test_a_log_whose_end_is_lost_or_that_has_no_reward_yet_does_not_pass(tmp_path):
    def status():
        return [run.convergence.status for run in measure_logs(read_logs([tmp_path]), Checks(reward_threshold=1))]

    file = write_series(tmp_path, {REWARD: [10] * 30})
    file.write_bytes(file.read_bytes()[:-3])
    assert status() == ["passed"]
    (tmp_path / "later.tfevents").write_bytes(bytes(500))
    write_series(tmp_path / "PPO_2", {"time/fps": [1]})
    assert status() == ["not_judged"] * 2


def test_one_lucky_episode_reaches_no_threshold():
    found = measurements_of(measured({"charts/episodic_return": [20, 500, *[20] * 48]}), 475)
    assert found["train_steps_to_threshold"].missing == "475 was not reached"


@pytest.mark.parametrize(
    ("name", "tail_mean", "cv"),
    [("sb3", 13.1116, 4.66), ("rsl_rl", -5.6236, 6.0), ("rl_games", 353.5345, 9.47), ("rllib", 2151.7689, 1.79)],
)
def test_real_logs(name, tail_mean, cv):
    folder = samples("tensorboard")
    (run,) = (to_json(each) for each in measure_logs(read_logs([folder / name]), Checks()))
    keys = ("first_step", "last_step", "last", "max")
    found = {tag: {"count": each["points"], **{key: each[key] for key in keys}} for tag, each in run["tags"].items()}
    assert found == json.loads((folder / "expected.json").read_text())[name]
    assert (run["framework"], round(run["reward"]["tail_mean"], 4), round(run["reward"]["cv_percent"], 2)) == (
        name,
        tail_mean,
        cv,
    )


@pytest.mark.parametrize(
    ("lengths", "iterations", "status"),
    [(30, 30, "passed"), (30, 32, "passed"), (40, 40, "diverged"), (30, 40, "not_judged")],
)
def test_a_reward_that_ray_stopped_logging(lengths, iterations, status):
    tags = {"episode_return_mean": 30, "episode_len_mean": lengths, "training_iteration": iterations}
    series = {f"ray/tune/{tag}": [100] * points for tag, points in tags.items()}
    assert measured(series, reward_threshold=50).convergence.status == status


def test_cleanrls_tags_for_two_players():
    metrics = measured({"charts/episodic_return-player0": [1], "charts/SPS": [5]})
    assert (metrics.framework.name, metrics.figures["reward"].last) == ("cleanrl", 1)
