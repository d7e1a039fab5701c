"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# envpool/Pendulum-v1 has the note copy-refused: a deep copy or a pickle cannot be made: TypeError: cannot pickle
# 'PendulumGymnasiumEnvPool' object
# Found by envaudit with envpool 1.2.5, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

from __future__ import annotations

import contextlib
import copy
import itertools
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = np.array([
    [[0.54784673], [-0.92085314], [-1.836106], [-1.9338895]], [[1.253081], [1.6510223], [0.42654312], [0.9179862]],
    [[0.17449996], [1.7402897], [1.2634143], [-1.989046]], [[1.429617], [-1.8656577], [0.9186218], [-1.2973775]],
    [[1.4527156], [0.16584489], [-0.8011524], [-0.30925113]],
    [[-1.8867214], [-1.5028669], [0.6824977], [0.58875805]],
    [[0.46154046], [-0.46528977], [1.9888397], [1.9233414]],
    [[0.74216795], [0.6018371], [0.7537869], [-0.4443143]],
    [[-1.459614], [0.88595337], [0.10141729], [-0.7590325]],
    [[-0.056658566], [1.5579513], [1.7361741], [-0.5688192]],
    [[0.2861193], [-0.71252245], [0.37720013], [-0.6483551]],
    [[-0.433524], [1.5610974], [-1.0913696], [0.4927486]], [[-1.6639386], [1.3305765], [1.1483933], [-1.0425222]],
    [[1.505937], [-1.7657279], [-0.65553176], [-1.3988822]],
    [[-0.19864254], [1.1852971], [-1.0774312], [-1.7919148]],
    [[-0.38179263], [-1.2059479], [-1.6369878], [0.32132953]],
    [[-0.8052155], [0.6879795], [-1.2019383], [1.7684524]], [[-0.5395593], [-1.5780189], [0.5164326], [1.7086182]],
    [[-0.23849139], [1.818362], [-0.00041674526], [-0.2990855]],
    [[0.4808538], [1.980386], [1.7957747], [-0.15981944]],
    [[1.0309154], [-0.010309218], [0.11724864], [1.1431428]],
    [[-0.3413766], [0.9379343], [0.84457153], [1.7282387]], [[-1.5402695], [0.91606045], [1.7096957], [1.8717048]],
    [[-1.9411747], [1.4545604], [1.9247801], [1.8288407]], [[-1.404944], [1.8905152], [1.5597422], [1.2894953]],
    [[-0.08004831], [-1.0705084], [1.2075223], [1.6941206]],
    [[-0.9354789], [0.15573762], [-0.22898868], [1.7240692]],
    [[-1.8379571], [0.92802477], [0.45749298], [-1.8865385]],
    [[0.8768791], [-1.9360331], [1.031804], [0.051034894]], [[1.7164168], [-1.73567], [1.3652691], [-1.73324]],
    [[-0.62276006], [-0.27880508], [1.8642483], [0.24892737]],
    [[-0.9645416], [-1.0332972], [1.5524733], [-1.0965223]],
    [[-1.5017812], [-0.84667695], [0.34449226], [0.21636201]],
    [[1.2388431], [0.24190381], [-0.84631515], [-0.34841463]],
    [[1.2724838], [0.50602585], [1.8363106], [-0.5223824]], [[0.21044604], [0.3756968], [1.3931649], [-1.4181058]],
    [[-0.37395865], [1.6398358], [-1.8277324], [1.2908251]],
    [[-0.33846384], [1.3192159], [-1.9601817], [-0.53981537]],
    [[-1.6854799], [0.6104583], [-0.9046036], [0.81060827]],
    [[1.7752057], [-1.4927316], [1.4591132], [-1.7621434]],
    [[-0.47691795], [-0.28090376], [-0.044601813], [1.9058493]],
], 'f4')


def merged(arguments: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    joined = dict(arguments)
    for name, value in more.items():
        are_dicts = isinstance(value, dict) and isinstance(joined.get(name), dict)
        joined[name] = merged(joined[name], value) if are_dicts else value
    return joined


def create(**more):
    import envpool

    return envpool.make_gymnasium('Pendulum-v1', **merged(dict(num_envs=4, num_threads=2), more))


class Driver:
    """Gives an environment Gymnasium's `reset` and `step`."""

    resets_itself = False

    def __init__(self, env: Any) -> None:
        self.env = env

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        """The observation and the info."""
        raise NotImplementedError

    def step(self, action: Any) -> Returned:
        """The observation, the reward, terminated, truncated and the info."""
        raise NotImplementedError

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()


def plain(value: Any) -> Any:
    """Records become dicts, so that a field is known by its name."""
    if hasattr(value, "_asdict"):
        return {name: plain(part) for name, part in value._asdict().items()}
    if hasattr(type(value), "__dataclass_fields__"):
        return {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}
    return {key: plain(part) for key, part in value.items()} if isinstance(value, dict) else value


class EnvPoolDriver(Driver):
    resets_itself = True

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        """Only `make` takes a seed."""
        returned = self.env.reset()
        observation, info = self.parted(returned) if hasattr(returned, "step_type") else returned
        return observation, info

    def step(self, action: Any) -> Returned:
        returned = self.env.step(action)
        if not hasattr(returned, "step_type"):
            return tuple(returned)
        observation, info = self.parted(returned)
        is_last = returned.step_type == 2
        return (
            observation,
            returned.reward,
            is_last & (returned.discount == 0),
            is_last & (returned.discount != 0),
            info,
        )

    def parted(self, time_step: Any) -> tuple[Any, Any]:
        """A time step has the info among its observations."""
        info = plain(time_step.observation)
        if "obs" in info:
            return info.pop("obs"), info
        return {name: info.pop(name) for name in self.env.spec.observation_space}, info


class Seeded:
    """The environment, with its own way to take a seed before each seeded reset."""

    def __init__(self, **more):
        self.more, self.current = more, EnvPoolDriver(create(**more))

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.current, name)

    def reset(self, seed=None, **options):
        if seed is not None:
            SEED = seed
            with contextlib.suppress(Exception):
                self.current.close()
            self.current = EnvPoolDriver(create(**merged(self.more, dict(seed=SEED))))
        return self.current.reset(seed=seed, **options)


make = Seeded


def play(env, seed, actions):
    yield dict(zip(("observation", "info"), env.reset(seed=seed)))
    over = False
    for action in actions:
        if over:
            yield dict(zip(("observation", "info"), env.reset()))
        result = dict(zip(FIELDS, env.step(copy.deepcopy(action))))
        over = not env.resets_itself and (result["terminated"] or result["truncated"])
        yield result


def fail(words):
    sys.exit(f"The fault is there: {words}")


SEED = 0


def values(results):
    found = []
    try:
        for result in results:
            with contextlib.suppress(LookupError, AttributeError, TypeError):
                value = result["observation"]
                found.append(repr(value.tolist() if hasattr(value, "tolist") else value))
    except Exception as error:
        found.append(repr(error))
    return found


def copy_of(env):
    try:
        return copy.deepcopy(env)
    except Exception as error:
        fail(f"it cannot be copied: {error!r}")


class Resumed:
    """Lets `play` go on with an environment, as its first reset does nothing."""

    def __init__(self, env):
        self.resumed, self.has_begun = env, False

    def __getattr__(self, name):
        return getattr(self.resumed, name)

    def reset(self, **arguments):
        has_begun, self.has_begun = self.has_begun, True
        return self.resumed.reset(**arguments) if has_begun else (None, {})


def begun():
    env = make()
    list(play(env, SEED, ACTIONS[:40]))
    return env


def rest(env):
    return values(itertools.islice(play(Resumed(env), SEED, ACTIONS[40:]), 1, None))


if __name__ == "__main__":
    expected, env = rest(begun()), begun()
    if rest(copy_of(env)) != expected:
        fail("the copy does not go on as the original would")
    if rest(env) != expected:
        fail("playing the copy has disturbed the original")
    print("The copy is exact.")
