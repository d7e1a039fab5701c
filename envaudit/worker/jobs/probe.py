"""Describes a target: its spaces, limit and agents, and the package and licence behind it."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any

import numpy as np

from envaudit.core.target import Description, Target
from envaudit.core.text import clean, one_line
from envaudit.trajectory.objects import type_name
from envaudit.worker.apis import Adapter, Space
from envaudit.worker.apis.factories import Factory, seed_calls
from envaudit.worker.embedding import source_of_code
from envaudit.worker.job import Job, Phase
from envaudit.worker.making import EnvBuilder

_MOST_NUMBERS = 64
_GUESSED_LIMITS = ("max_cycles", "max_steps")
"""Where PettingZoo's games and Minigrid keep theirs. No API promises these names."""
_LICENCE_FILE = re.compile(r"[^/,]+\.dist-info/((?:[^,]*/)?(?:LICEN[SC]E|COPYING)[^/,]*),", re.IGNORECASE)


@dataclass(frozen=True)
class Driving:
    """What a reproducer needs, beside the target, to make and reach the environment as the audit did."""

    arguments: dict[str, int] = field(default_factory=dict)
    """That its factory requires, and the user has not given."""
    driver: str = ""
    source: str = ""
    """Of the class of that name."""
    api_module: str = ""
    """Where its API is described. A user's imports envaudit."""


@dataclass(frozen=True)
class Probed:
    description: Description | None = None
    is_local_code: bool = True
    """Some of its code lies outside the installed packages."""
    declared: dict[str, str] = field(default_factory=dict)
    """Its spaces and limits, part by part."""
    layers: tuple[str, ...] = ()
    """The classes of its wrappers and its own, as `module:Name`."""
    render_modes: tuple[str, ...] | None = None
    """None if it has no `render` of its own."""
    can_be_rebuilt: bool = False
    driving: Driving = field(default_factory=Driving)
    other_seedings: tuple[str, ...] = ()
    """The ways to seed it that it seems to have, beside the one that is used."""


class ProbeJob(Job[Probed]):
    def run(self, phase: Phase[Probed]) -> None:
        target = phase.subject
        known = _with_package(target.package, Description(max_episode_steps=target.max_episode_steps))
        phase.report(Probed(known, _is_local_code(target)))
        builder = EnvBuilder(phase, time.process_time)
        driving = Driving(builder.factory.missing_seed())
        phase.report(Probed(driving=driving))
        env = builder.make()
        if (driver := env.driver_type()) is not None:
            phase.report(
                Probed(
                    driving=Driving(driving.arguments, driver.__name__, source_of_code(driver), type(env).__module__)
                )
            )
        if not known.package:  # a user's factory that hands on a package's environment
            known = _with_package(type(env.layers()[-1]).__module__.partition(".")[0], known)
        known = replace(known, api=env.api, seeding=env.seeding)
        phase.report(Probed(known))
        known = replace(known, autoreset_mode=env.autoreset_mode(), nondeterministic=env.is_declared_nondeterministic())
        phase.report(Probed(known))
        layers = tuple(type_name(type(layer)) for layer in env.own_objects())
        phase.report(
            Probed(
                layers=layers,
                render_modes=env.render_modes(),
                can_be_rebuilt=env.rebuilder() is not None and not env.seeding,
            )
        )
        phase.report(Probed(other_seedings=_other_seedings(env, builder.factory)))
        env.reset(0)
        observation_space, action_space = env.spaces()
        agents, limit = env.agents(), env.episode_limit()
        known = replace(
            known,
            observation_space=clean(observation_space),
            action_space=clean(action_space),
            agents=None if agents is None else len(agents),
            max_episode_steps=None if limit is None else int(limit),
        )
        phase.report(Probed(known))
        with contextlib.suppress(Exception):  # such as the space of an agent that has not joined yet
            phase.report(Probed(declared=declared_by(env)))
        builder.close(env)
        builder.report_seconds()


def _other_seedings(env: Adapter, factory: Factory) -> tuple[str, ...]:
    found = []
    with contextlib.suppress(Exception):  # a wrapper may raise anything for what it does not pass on
        inner = getattr(env.env, "unwrapped", env.env)
        found += seed_calls("env" if inner is env.env else "env.unwrapped", inner)
    found += filter(None, [factory.seeding(env.layers()[-1])])
    return tuple(seeding for seeding in found if seeding != env.seeding)


def declared_by(env: Adapter) -> dict[str, str]:
    """Its API, spaces, agents and episode limit, in words that no release respells."""
    found = {"api": env.declared_api, "episode limit": str(_least(env, "_max_episode_steps") or env.episode_limit())}
    found.update({f"attribute {name}": str(limit) for name in _GUESSED_LIMITS if (limit := _least(env, name))})
    agents = env.agents()
    if agents is not None:
        found["agents"] = _listed([one_line(agent) for agent in agents])
    for index, name in enumerate(("observation_space", "action_space")):
        by_agent = {agent: dict(_parts("", spaces[index])) for agent, spaces in env.all_spaces().items()}
        first = next(iter(by_agent.values()))
        if all(parts == first for parts in by_agent.values()):
            found.update({name + path: text for path, text in first.items()})
        else:
            for agent, parts in by_agent.items():
                found.update({f"{name}[{json.dumps(str(agent))}]{path}": text for path, text in parts.items()})
    return found


def _least(env: Adapter, attribute: str) -> int | None:
    limits = [getattr(layer, "__dict__", {}).get(attribute) for layer in env.layers()]
    return min((int(limit) for limit in limits if isinstance(limit, (int, np.integer))), default=None)


def _parts(path: str, space: Space) -> Iterator[tuple[str, str]]:
    if isinstance(space.parts, dict):
        yield path, space.name
        for key in sorted(space.parts, key=str):
            yield from _parts(f"{path}[{json.dumps(str(key))}]", space.parts[key])
    elif space.parts is not None:
        yield path, space.name
        for index, part in enumerate(space.parts):
            yield from _parts(f"{path}[{index}]", part)
    elif space.bounds is not None:
        low, high = space.bounds
        yield path, f"{space.name} of {space.dtype}, shape {np.shape(low)}"
        yield f"{path}.low", _numbers(low)
        yield f"{path}.high", _numbers(high)
    elif space.sizes is not None:
        sizes = _listed(list(map(str, np.ravel(space.sizes))))
        yield path, f"{space.name}({sizes})" + (f" from {_numbers(space.starts)}" if np.any(space.starts) else "")
    elif space.text is not None:
        shortest, longest, characters = space.text
        yield path, f"{space.name} of {shortest} to {longest} of {_listed(sorted(characters))}"
    else:
        yield path, space.name
        for role, element in space.elements.items():
            yield from _parts(f"{path}.{role}", element)


def _numbers(values: Any) -> str:
    """To six digits. The largest number of a float type, which often stands for no bound, is `max`."""
    array = np.ravel(values)
    distinct, places = np.unique(array, return_inverse=True)
    if array.dtype.kind == "f":
        most = np.finfo(array.dtype).max
        words = [{most: "max", -most: "-max"}.get(number, f"{float(number) + 0.0:.6g}") for number in distinct]
    else:
        words = list(map(str, distinct))
    return words[0] if len(set(words)) == 1 else _listed([words[place] for place in places])


def _listed(words: list[str]) -> str:
    text = " ".join(words)
    if len(words) <= _MOST_NUMBERS:
        return text
    return f"{len(words)} values, digest {hashlib.sha256(text.replace('max', 'inf').encode()).hexdigest()[:12]}"


def _with_package(module: str, known: Description) -> Description:
    """Adds the package that provides a top-level module, with its version and licence. Local code has none."""
    distribution = _provider(module)
    if distribution is None:
        return known
    about = distribution.metadata
    known = replace(known, package=about["Name"].replace("_", "-").lower(), package_version=about["Version"] or "")
    # The shortest path is the package's own licence; longer ones belong to what it bundles.
    files = sorted((match[1] for match in map(_LICENCE_FILE.match, _files(distribution)) if match), key=len)
    for name in files:
        with contextlib.suppress(UnicodeDecodeError):
            text = distribution.read_text(name) or ""
            title = next((line.strip() for line in text.splitlines() if line.strip()), "empty LICENSE file")
            return replace(known, licence=title[:200], licence_sha256=hashlib.sha256(text.encode()).hexdigest())
    return replace(known, licence="no LICENSE file in installed package")


def _is_local_code(target: Target) -> bool:
    """Whether some of its code lies outside the installed packages, so that a script needs its folder."""
    if target.folder is not None:
        return True
    for name in (target.module, *target.imports):
        with contextlib.suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(name.partition(".")[0])
            if spec is not None and not re.search(r"/(site|dist)-packages/", spec.origin or ""):
                return True
    return False


def _files(distribution: metadata.Distribution) -> list[str]:
    return (distribution.read_text("RECORD") or "").splitlines()


def _provider(module: str) -> metadata.Distribution | None:
    with contextlib.suppress(metadata.PackageNotFoundError, ValueError):
        return metadata.distribution(module)
    for distribution in metadata.distributions():
        if module in (distribution.read_text("top_level.txt") or "").split():
            return distribution
        if any(line.startswith((f"{module}/", f"{module}.py,")) for line in _files(distribution)):
            return distribution
    return None
