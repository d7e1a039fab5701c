import numpy as np
import pytest
from harness import samples
from hypothesis import given
from hypothesis import strategies as st

from envaudit.offline import DataError, JsonReader, SampleBatch, importance_sampling, join_episodes, postprocess


def test_split_by_episode():
    parts = SampleBatch({"actions": [1, 2, 3, 4], "obs": [4, 5, 6, 7], "eps_id": [1, 1, 2, 3]}).split_by_episode()
    assert [(part.count, part["obs"].tolist()) for part in parts] == [(2, [4, 5]), (1, [6]), (1, [7])]
    assert [part.count for part in SampleBatch({"dones": [False, True, False]}).split_by_episode()] == [2, 1]


@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), st.integers(1, 7), st.booleans())
def test_episodes_are_joined_however_the_lines_cut_them(lengths, width, backwards):
    steps = np.concatenate([np.arange(length) for length in lengths])
    whole = SampleBatch(
        {"eps_id": np.repeat(range(len(lengths)), lengths), "t": steps, "terminateds": np.roll(steps == 0, -1)}
    )
    lines = [whole.take(slice(start, start + width)) for start in range(0, whole.count, width)]
    found = {each.id: (each.batch["t"].tolist(), each.end) for each in join_episodes(lines[:: -1 if backwards else 1])}
    assert found == {number: (list(range(length)), "terminated") for number, length in enumerate(lengths)}


def test_an_old_time_limit_is_no_termination():
    rows = SampleBatch(
        {"eps_id": [1, 2, 3], "dones": [True, True, False], "infos": [{"TimeLimit.truncated": True}, {}, {}]}
    )
    assert [each.end for each in join_episodes([rows])] == ["truncated", "done", "open"]


@pytest.mark.parametrize(
    ("columns", "options", "advantages", "targets"),
    [
        ({"terminateds": [0, 1]}, {}, [3, 4], [0, 0]),
        ({"terminateds": [0, 1], "vf_preds": [1, 2]}, {}, [2, 2], [3, 4]),
        ({"terminateds": [0, 1], "vf_preds": [1, 2]}, {"gae_lambda": 0.5}, [1.5, 2], [2.5, 4]),
        ({"truncateds": [0, 1], "vf_preds": [1, 2]}, {}, [2.5, 3], [3.5, 5]),
        ({"new_obs": [0, 8]}, {"value": float}, [5, 8], [0, 0]),
        ({"eps_id": [1, 2]}, {}, [1, 4], [0, 0]),
    ],
)
def test_advantages_worked_out_by_hand(columns, options, advantages, targets):
    rows = postprocess(SampleBatch({"rewards": [1, 4], **columns}), 0.5, **options)
    assert (rows["advantages"].tolist(), rows["value_targets"].tolist()) == (advantages, targets)


def test_rllibs_own_advantages_are_restored():
    for batch in JsonReader(samples("rllib") / "cartpole-2019-arrow.json"):
        rows = postprocess(SampleBatch({name: batch[name] for name in ("rewards", "eps_id", "dones")}))
        assert rows["advantages"] == pytest.approx(batch["advantages"], abs=1e-5) and not rows["value_targets"].any()


def test_estimators_worked_out_by_hand():
    """The weights are 2 then 1, and 0.5. Those of the first step have the mean 1.25."""
    found = importance_sampling([([1, 4], np.log([2, 0.5])), ([3], np.log([0.5]))], 0.5)
    values = {"behaviour": 3, "is": (2 + 2 + 1.5) / 2, "wis": (2 / 1.25 + 2 + 1.5 / 1.25) / 2}
    assert {name: each.value for name, each in found.items()} == pytest.approx(values)
    assert (found["is"].low, found["is"].high, found["is"].effective_episodes) == pytest.approx((1.5, 4, 1.5**2 / 1.25))


@given(st.lists(st.lists(st.integers(-5, 5), min_size=1, max_size=4), min_size=1, max_size=5))
def test_the_datas_own_policy_gets_its_mean_return(episodes):
    found = importance_sampling([(rewards, np.zeros(len(rewards))) for rewards in episodes], 1, resamples=2)
    assert [each.value for each in found.values()] == pytest.approx([sum(map(sum, episodes)) / len(episodes)] * 3)


def test_extreme_weights():
    found = importance_sampling([([1, 1], [800, 0]), ([1], [-np.inf])], 1)
    assert (found["is"].value, found["wis"].value) == (None, 1.5)
    with pytest.raises(DataError, match="not above 0"):
        importance_sampling([([1], [np.inf])], 1)


def test_an_episode_that_lost_a_line_is_not_whole():
    rows = SampleBatch({"eps_id": [1, 1, 2, 2, 3], "t": [0, 1, 0, 2, 5], "dones": [0, 1, 0, 1, 1]})
    assert [each.is_whole for each in join_episodes([rows])] == [True, False, False]
