import json

from harness import envaudit

from envaudit.profiling.in_stack import Time
from envaudit.profiling.runner import chosen

SOURCE = """
import time
import gymnasium as gym
import lab_tasks, release

class Part:
    def step(self):
        time.sleep(0.002 if release.NEW else 0)

class Lab(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        self.left = 3
        return 0, {}
    def step(self, action):
        self.left -= 1
        Part().step()
        lab_tasks.outer()
        return 0, 0.0, not self.left, False, {}
"""


def test_it_finds_the_call_that_gained_time(stacks, tmp_path):
    (tmp_path / "lab.py").write_text(SOURCE)
    (tmp_path / "lab_tasks.py").write_text("import time\ndef outer(): inner()\ndef inner(): time.sleep(0)\n")
    run = envaudit("profile", "lab:Lab", "--stack", stacks[0], "--stack", stacks[1], "--json", cwd=tmp_path)
    stages = json.loads(run.stdout)["stages"]
    step = {each["label"]: each["times"] for each in stages["step"]["functions"]}
    assert list(stages) == ["import", "make", "reset", "step"] and all(stage["count"] for stage in stages.values())
    assert next(iter(step)) == "<built-in method time.sleep>"
    assert sorted(step)[1:] == ["lab:Lab.step", "lab:Part.step", "lab_tasks:outer"]
    assert {time["calls"] for times in step.values() for time in times} == {1}


def test_a_whitelist_flags_what_it_does_not_find():
    times = {"a:f[0]": Time(1, 1, 1), "a:X.step": Time(1, 2, 2), "a:Y.step": Time(1, 3, 3), "a:g": Time(1, 9, 9)}
    found = chosen([times], 1, ["*.step", "a:f[0]", "b:*"])
    assert [(each.label, each.is_placeholder) for each in found] == [
        ("a:Y.step", False),
        ("a:X.step", False),
        ("a:f[0]", False),
        ("b:*", True),
    ]
    assert [each.label for each in chosen([times], 1, [])] == ["a:g"]


def test_more_calls_come_before_time_that_the_load_explains():
    old = {"a:untouched": Time(1, 50, 50, spread_seconds=40), "a:encode": Time(1, 10, 10, spread_seconds=8)}
    new = {"a:untouched": Time(1, 80, 80), "a:encode": Time(2, 17, 17)}
    assert [each.label for each in chosen([old, new], 5, [])] == ["a:encode", "a:untouched"]
    new["a:untouched"] = Time(1, 200, 200)  # as in a native function that really became slower
    assert chosen([old, new], 5, [])[0].label == "a:untouched"


def test_a_function_that_only_moved_gains_nothing():
    (moved,) = chosen([{"p.old:W.step": Time(1, 2, 2)}, {"p.new:W.step": Time(1, 2, 2)}], 5, [])
    assert (moved.label, moved.gain_seconds) == ("p.new:W.step", 0)
    (moved,) = chosen([{"p.m:step:10": Time(1, 2, 2)}, {"p.m:W.step": Time(1, 2, 2)}], 5, [])
    assert moved.gain_seconds == 0
