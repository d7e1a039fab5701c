"""Holds the AEC and Parallel forms of one environment against each other. `turns_fault` is a `Form`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

from envaudit.worker.apis.form_values import gap_between

FORM_CYCLES = 60


def converter_in(env: Any) -> tuple[Any, Any] | None:
    """The outermost layer that turns one form into the other, with what it wraps."""
    while True:
        attributes = getattr(env, "__dict__", {})
        inner = next((attributes[name] for name in ("env", "aec_env") if hasattr(attributes.get(name), "step")), None)
        if inner is None or not hasattr(inner, "possible_agents"):
            return None
        if hasattr(type(env), "last") != hasattr(type(inner), "last"):
            return env, inner
        env = inner


def both_forms(make: Callable[[], Any], make_other: Callable[[], Any] | None) -> list[Any]:
    """The AEC form comes first."""
    env = make()
    if (converter := converter_in(env)) is not None:
        forms = [converter[0], (converter_in(make()) or converter)[1]]
    else:
        try:
            forms = [env, make_other()] if make_other else []
        except Exception as error:
            raise NotImplementedError("its package has only this form") from error
    if len({hasattr(type(form), "last") for form in forms}) < 2:
        raise NotImplementedError("it has only this form")
    return sorted(forms, key=lambda form: not hasattr(type(form), "last"))


def random_actions(parallel: Any, observations: Any, infos: Any, seed: int) -> dict[Any, Any]:
    actions = {}
    for number, agent in enumerate(parallel.agents):
        space = copy.deepcopy(parallel.action_space(agent))
        space.seed(1000 * seed + number)
        sources = [source for source in (observations.get(agent), infos.get(agent)) if isinstance(source, Mapping)]
        mask = next((source["action_mask"] for source in sources if "action_mask" in source), None)
        actions[agent] = space.sample() if mask is None else space.sample(mask.astype("int8"))
    return actions


def turns_fault(
    seed: int, unused: list[Any], make: Callable[[], Any], make_other: Callable[[], Any] | None
) -> str | None:
    """One step of the Parallel form is one turn of each agent."""
    aec, parallel = both_forms(make, make_other)
    aec.reset(seed=seed)
    returned = parallel.reset(seed=seed)
    observations, infos = returned if isinstance(returned, tuple) else (returned, {})
    for cycle in range(1, FORM_CYCLES + 1):
        actions = random_actions(parallel, observations, infos, seed + cycle)
        waiting, earned = copy.deepcopy(actions), dict.fromkeys(actions, 0.0)
        while waiting:
            if aec.agent_selection not in waiting:
                raise NotImplementedError("its agents do not each take one turn in a cycle")
            aec.step(waiting.pop(aec.agent_selection))
            earned = {agent: total + aec.rewards.get(agent, 0) for agent, total in earned.items()}
        observations, rewards, terminations, truncations, infos = parallel.step(actions)
        for agent in (agent for agent in aec.agents if agent in observations and agent in earned):
            ours = (aec.observe(agent), earned[agent], aec.terminations[agent], aec.truncations[agent])
            theirs = (observations[agent], rewards[agent], terminations[agent], truncations[agent])
            for name, in_turn, at_once in zip(("observation", "reward", "terminated", "truncated"), ours, theirs):
                if gap_between(in_turn, at_once) > 1e-6:
                    place = f"seed {seed}, cycle {cycle}: the {name} of {agent}"
                    return f"{place} is {in_turn} in the AEC form, and {at_once} in the Parallel form"
        while aec.agents and (aec.terminations[aec.agent_selection] or aec.truncations[aec.agent_selection]):
            aec.step(None)
        if not aec.agents or all(terminations.get(agent) or truncations.get(agent) for agent in parallel.agents):
            break
    return None
