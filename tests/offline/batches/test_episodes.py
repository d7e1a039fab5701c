import numpy as np
import pytest
from harness import samples
from hypothesis import given
from hypothesis import strategies as st

from envaudit.offline import (
    DataError,
    JsonReader,
    MultiAgentBatch,
    SampleBatch,
    importance_sampling,
    join_episodes,
    postprocess,
)
from envaudit.offline.batches.episodes import batch_of_agents, group_episodes
from envaudit.offline.batches.estimators import lack_of_coverage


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
    values = {"behaviour": 3, "is": (2 + 2 + 1.5) / 2, "wis": 3, "wis-rllib": (2 / 1.25 + 2 + 1.5 / 1.25) / 2}
    assert {name: each.value for name, each in found.items()} == pytest.approx(values)
    assert (found["is"].low, found["is"].high, found["is"].effective_episodes) == pytest.approx((1.5, 4, 1.5**2 / 1.25))


@given(st.lists(st.lists(st.integers(-5, 5), min_size=1, max_size=4), min_size=1, max_size=5))
def test_the_datas_own_policy_gets_its_mean_return(episodes):
    found = importance_sampling([(rewards, np.zeros(len(rewards))) for rewards in episodes], 1, resamples=2)
    assert [each.value for each in found.values()] == pytest.approx([sum(map(sum, episodes)) / len(episodes)] * 4)


def test_extreme_weights():
    found = importance_sampling([([1, 1], [800, 0]), ([1], [-np.inf])], 1)
    assert (found["is"].value, found["wis"].value, found["wis-rllib"].value) == (None, 2, 1.5)
    assert importance_sampling([([1], [-np.inf])] * 2, 1)["wis"].value is None
    with pytest.raises(DataError, match="not above 0"):
        importance_sampling([([1], [np.inf])], 1)


def test_an_episode_that_lost_a_line_is_not_whole():
    rows = SampleBatch({"eps_id": [1, 1, 2, 2, 3], "t": [0, 1, 0, 2, 5], "dones": [0, 1, 0, 1, 1]})
    assert [each.is_whole for each in join_episodes([rows])] == [True, False, False]


def test_wis_tells_policies_apart_where_all_rewards_are_equal():
    """Each step earns 1, and action 0 ends the episode, as does step 6. The data's policy tosses a coin."""
    lengths = np.random.default_rng(0).geometric(0.5, 4000)
    for going_on in (0.2, 0.5, 0.7):
        episodes = []
        for length in lengths:
            chances = np.array([*[going_on] * (length - 1), 1 - going_on][:6])
            episodes.append((np.ones(len(chances)), np.log(chances / 0.5)))
        found = importance_sampling(episodes, 1, resamples=0)
        assert found["wis"].value == pytest.approx((1 - going_on**6) / (1 - going_on), rel=0.05)
        assert found["wis-rllib"].value == pytest.approx(found["behaviour"].value)
        assert lack_of_coverage(episodes) is None


def test_data_that_lacks_some_of_the_policys_actions_is_told():
    """The policy takes each of three actions alike. The data's takes two of them, or all."""
    assert "about 33%" in lack_of_coverage([(np.ones(200), np.log(np.full(200, (1 / 3) / (1 / 2))))])
    chances = np.array([0.8, 0.15, 0.05])
    taken = np.random.default_rng(0).choice(chances, 200, p=chances)
    assert lack_of_coverage([(np.ones(200), np.log((1 / 3) / taken))]) is None


def walk(steps, without=(), **more):
    """Rows of an episode that ends after step 6, and in which the observation counts the steps."""
    steps = np.array(steps)
    columns = {"obs": steps, "new_obs": steps + 1.0, "t": steps, "rewards": np.ones(len(steps)), "dones": steps == 6}
    columns.update({name: [value] * len(steps) for name, value in {"eps_id": 7, **more}.items()})
    return SampleBatch({name: column for name, column in columns.items() if name not in without})


@pytest.mark.parametrize("without", [(), ("t",), ("obs", "new_obs"), ("t", "eps_id")])
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(
    ("lines", "lengths"),
    [([[0, 1], [5, 6]], [2, 2]), ([[0, 2, 3], [4, 6]], [1, 3, 1]), ([[0, 1], [2, 3, 4], [5, 6]], [7])],
)
def test_missing_steps_split_an_episode_and_its_returns(lines, lengths, wrapped, without):
    batches = [walk(steps, without) for steps in lines]
    if wrapped:
        batches = [MultiAgentBatch({"default_policy": rows}, rows.count) for rows in batches]
    (episode,) = join_episodes(batches, ["rewards"])
    assert (np.diff([0, *episode.gaps, episode.batch.count]).tolist(), episode.is_whole) == (lengths, len(lengths) == 1)
    (episode,) = join_episodes(batches)
    returns = [left for length in lengths for left in range(length, 0, -1)]
    assert postprocess(episode.batch, gamma=1)["advantages"].tolist() == returns


@pytest.mark.parametrize("lost", [None, 1])
def test_agents_are_joined_across_lines_and_the_turns_of_others_are_no_gap(lost):
    def turns(agent, steps):
        rows = walk(steps, agent_index=agent)
        return SampleBatch({**rows, "t": rows["t"] * 2 + agent})

    parts = [steps for number, steps in enumerate([[0, 1], [2, 3, 4], [5, 6]]) if number != lost]
    (agents,) = group_episodes(MultiAgentBatch({"a": turns(0, s), "b": turns(1, s)}, 2 * len(s)) for s in parts)
    assert [agent.gaps for agent in agents] == [() if lost is None else (2,)] * 2
    assert batch_of_agents(agents).count == (14 if lost is None else 8)
    assert postprocess(agents[0].batch, gamma=1)["advantages"][0] == (7 if lost is None else 2)
