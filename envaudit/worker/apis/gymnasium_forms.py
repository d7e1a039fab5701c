"""Holds Gymnasium's vectors and episode statistics to what they promise. Each test is a `Form`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

from envaudit.worker.apis.form_values import gap_between

Make = Callable[[], Any]
FORM_STEPS = 300
FINAL_KEYS = ("final_obs", "final_observation", "terminal_observation")


def from_spec(env: Any) -> Any:
    import gymnasium

    return gymnasium.make(env.spec)


def native_form(env: Any, members: int) -> Any:
    """That of the `vector_entry_point` with which the environment is registered; without members, the single one."""
    import gymnasium

    spec = env.unwrapped.spec
    of_vectors = ("num_envs", "vectorization_mode", "vector_kwargs", "wrappers")
    arguments = {name: value for name, value in spec.kwargs.items() if name not in of_vectors}
    if not members:
        return gymnasium.make(spec.id, **arguments)
    return gymnasium.make_vec(spec.id, members, vectorization_mode="vector_entry_point", **arguments)


def random_run(vector: Any, seed: int, actions: list[Any]) -> list[Any]:
    """What the reset and each step return. An empty list of actions is filled. Without autoreset, one episode."""
    vector.action_space.seed(seed)
    actions += [vector.action_space.sample() for _ in range(0 if actions else FORM_STEPS)]
    results = [copy.deepcopy(vector.reset(seed=seed))]
    for action in actions:
        results.append(copy.deepcopy(vector.step(copy.deepcopy(action))))
        if declared_mode(vector) == "Disabled" and ended_members(results[-1]):
            break
    return results


def declared_mode(vector: Any) -> str | None:
    mode = getattr(vector, "metadata", {}).get("autoreset_mode")
    return None if mode is None else str(getattr(mode, "value", mode))


def ended_members(result: Any) -> list[int]:
    return [member for member, flags in enumerate(zip(result[2], result[3])) if any(flags)]


def final_observation(result: Any, member: int) -> Any:
    """The one that a vector puts into the info when it resets a member at once."""
    info = result[4]
    if isinstance(info, Mapping):
        return next((info[key][member] for key in FINAL_KEYS if key in info), None)
    return next((info[member][key] for key in FINAL_KEYS if key in info[member]), None)


def part_of(space: Any, batch: Any, member: int) -> Any:
    from gymnasium.vector.utils import iterate

    return list(iterate(space, batch))[member]


def autoreset_fault(seed: int, unused: list[Any], make: Make, make_other: Make | None) -> str | None:
    def make_vector() -> Any:
        env = make()
        return env.unwrapped if hasattr(env, "single_action_space") else native_form(env, 2).unwrapped

    vector = make_vector()
    actions: list[Any] = []
    results, mode = random_run(vector, seed, actions), declared_mode(vector)
    endings = [(step, member) for step in range(1, len(results) - 1) for member in ended_members(results[step])]
    if mode == "Disabled" or not endings:
        raise NotImplementedError("it resets no member by itself")
    promise = f"the vector form declares {f'the autoreset mode {mode}' if mode else 'no autoreset mode'}"
    if mode == "SameStep" or (mode is None and final_observation(results[endings[0][0]], endings[0][1]) is not None):
        for step, member in endings:
            if final_observation(results[step], member) is None:
                return f"{promise}, but the info of step {step} lacks the last observation of member {member}"
        return None
    promise += "" if mode else " and keeps no last observation in its info, so the step after an end is a reset"
    for step, member in endings:
        _, rewards, *_ = following = results[step + 1]
        if rewards[member] != 0 or member in ended_members(following):
            found = f"the reward {rewards[member]}" if rewards[member] != 0 else "another end"
            return f"{promise}, but member {member} ends at step {step} and step {step + 1} gives it {found}"
    if len(endings) >= 3 and all(obeys_action(make_vector(), seed, actions, results, *end) for end in endings[:3]):
        step, member = endings[0]
        return f"{promise}, but member {member} ends at step {step} and obeys the action of step {step + 1}"
    return None


def obeys_action(vector: Any, seed: int, actions: list[Any], results: list[Any], step: int, member: int) -> bool:
    """Whether another action changes what the member observes in the step after this one."""
    if not hasattr(actions[step], "shape"):
        return False
    changed = copy.deepcopy(actions[: step + 1])
    others = (action[member] for action in actions if gap_between(action[member], actions[step][member]))
    changed[step][member] = next(others, actions[step][member])
    both = (random_run(vector, seed, changed)[-1], results[step + 1])
    return gap_between(*(part_of(vector.observation_space, result[0], member) for result in both)) > 0


def members_fault(seed: int, unused: list[Any], make: Make, make_other: Make | None) -> str | None:
    """A vector that is built from single environments gives member i the seed + i."""
    vector = make().unwrapped
    actions: list[Any] = []
    results = random_run(vector, seed, actions)
    for member, make_single in enumerate(vector.env_fns[:4]):
        single, is_over = make_single(), False
        expected = [single.reset(seed=seed + member)[0]]
        for step, result in enumerate(results):
            if step and is_over:
                expected, is_over = [single.reset()[0], 0.0, False, False], False
            elif step:
                expected = list(single.step(copy.deepcopy(part_of(vector.action_space, actions[step - 1], member)))[:4])
                is_over = bool(expected[2] or expected[3])
            found = [part_of(vector.observation_space, result[0], member)]
            found += [values[member] for values in result[1:4] if step]
            if is_over and (final := final_observation(result, member)) is not None:
                found, expected = [*found, final], [None, *expected[1:], copy.deepcopy(expected[0])]
                expected[0], is_over = single.reset()[0], False
            names = ("observation", "reward", "terminated", "truncated", "last observation")
            for name, ours, theirs in zip(names, found, expected):
                if gap_between(ours, theirs):
                    return f"step {step}: the {name} of member {member} is {ours}, and {theirs} in a single environment"
    return None


def native_fault(seed: int, unused: list[Any], make: Make, make_other: Make | None) -> str | None:
    """A native vector has one generator for all. With one member it must follow the single environment for as long as
    both start alike and that draws nothing."""
    env = make()
    vector, single, is_compared = native_form(env, 1), native_form(env, 0), False
    for episode_seed in range(seed, seed + 5):
        actions: list[Any] = []
        first, *results = random_run(vector, episode_seed, actions)
        widest = gap_between(part_of(vector.observation_space, first[0], 0), single.reset(seed=episode_seed)[0])
        state = copy.deepcopy(single.unwrapped.np_random.bit_generator.state)
        for step, (action, result) in enumerate(zip(actions, results), 1):
            expected = single.step(part_of(vector.action_space, action, 0))
            if widest > 1e-5 or single.unwrapped.np_random.bit_generator.state != state:
                break
            is_compared, final = True, final_observation(result, 0)
            observation = part_of(vector.observation_space, result[0], 0) if final is None else final
            found = [observation, *(values[0] for values in result[1:4])]
            for name, ours, theirs in zip(("observation", "reward", "terminated", "truncated"), found, expected):
                if gap_between(ours, theirs) > 100 * max(widest, 1e-7):  # more than rounding grows in a step
                    place = f"seed {episode_seed}, step {step}"
                    return f"{place}: the {name} is {ours} in the vector form, and {theirs} in the single environment"
            widest = max(widest, gap_between(observation, expected[0]))
            if expected[2] or expected[3]:
                break
    if not is_compared:
        raise NotImplementedError("its vector form draws other numbers")
    return None


def reports_in(info: Any) -> list[Any]:
    """Statistics of an episode, such as `RecordEpisodeStatistics` gives."""
    if not isinstance(info, Mapping):
        return []
    parts = [part for part in info.values() if isinstance(part, Mapping)]
    return [part for part in parts if "r" in part and "l" in part]


def statistics_fault(seed: int, actions: list[Any], make: Make, make_other: Make | None) -> str | None:
    """Wrappers further out may change the rewards, so the report is held against those that its own layer returned."""
    import numpy as np

    env, layers = make(), []
    layer = env
    while layer is not None:
        layers.append((layer, calls_of(layer)))
        layer = vars(layer).get("env")
    env.reset(seed=seed)
    for action in actions:
        _, _, terminated, truncated, _ = env.step(copy.deepcopy(action))
        is_single = not hasattr(env, "single_action_space")
        if np.any(np.logical_or(terminated, truncated)) and (is_single or declared_mode(env) == "Disabled"):
            env.reset()
    reporting = [pair for pair in layers if any(call and reports_in(call[4]) for call in pair[1])]
    if not reporting or hasattr(reporting[-1][0], "env_fns"):
        raise NotImplementedError("the statistics come from inside its members")
    layer, calls = reporting[-1]
    sums, step = np.zeros(getattr(layer, "num_envs", 1)), 0
    for call in calls:
        if call is None:
            sums[:] = 0
            continue
        sums, step = sums + np.ravel(call[1]), step + 1
        for member in np.flatnonzero(np.logical_or(call[2], call[3])):
            for report in reports_in(call[4]):
                if gap_between(reported := float(np.ravel(report["r"])[member]), sums[member]) > 1e-3:
                    said = f"{type(layer).__name__} reports the return {reported:g}"
                    return f"step {step}: {said}, but the rewards of that episode add up to {sums[member]:g}"
            sums[member] = 0
    return None


def calls_of(layer: Any) -> list[Any]:
    """A list that gets what each step of the layer returns from now on, and None for each reset."""
    calls: list[Any] = []
    step, reset = layer.step, layer.reset

    def watched_step(action: Any) -> Any:
        result = step(action)
        calls.append((None, *copy.deepcopy(result[1:4]), {"": copy.deepcopy(next(iter(reports_in(result[4])), None))}))
        return result

    def watched_reset(*arguments: Any, **keywords: Any) -> Any:
        calls.append(None)
        return reset(*arguments, **keywords)

    vars(layer).update(step=watched_step, reset=watched_reset)
    return calls
