"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# FrankaKitchen-v1 is diverged: seed 0, step 0: info["tasks_to_complete"][0] is 'top burner' in one fresh process,
# 'slide cabinet' in another
# Cause: hash-order
# Found by envaudit with gymnasium-robotics 1.4.2, gymnasium 1.4.0, pettingzoo 1.28.0, mujoco 3.11.0, numpy 2.4.6,
# python 3.11.2.

import copy
import itertools
import json
import os
import subprocess
import sys
import tempfile

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = np.array([
    [0.2739233746429086, -0.4604265724722594, -0.9180529521276106, -0.9669447289429418, 0.6265404784005448, 0.8255111545554434, 0.21327155153435973, 0.4589931219679968, 0.08724998293084574],
    [0.8701448475755365, 0.6317071082430643, -0.9945229996597038, 0.7148085531751387, -0.9328288493890713, 0.45931089285988813, -0.648688758794882, 0.7263578446997732, 0.08292244049818343],
    [-0.40057621892523043, -0.1546255576046831, -0.9433606577090741, -0.7514334470008721, 0.34124882938726064, 0.2943790231485002, 0.2307702229625077, -0.23264489147623313, 0.994419871578422],
    [0.9616706775524602, 0.3710839689613894, 0.3009185525356326, 0.37689346114188016, -0.22215715204179243, -0.7298069899551776, 0.4429766803881634, 0.050708644951451776, -0.3795162488820887],
    [-0.028329282336421846, 0.7789756686980005, 0.8680870319124994, -0.28440960658185954, 0.14305966145952187, -0.3562612178481157, 0.1886000603993936, -0.3241775489857335, -0.21676199894367754],
    [0.7805487040095846, -0.5456848129332406, 0.24637428937208483, -0.8319693128352303, 0.6652882953067956, 0.5741966149773667, -0.5212611140140957, 0.7529684616214076, -0.8828639303896113],
    [-0.32776587890867925, -0.6994410662103219, -0.09932126670142605, 0.5926485405745885, -0.5387155820125051, -0.8959573978711808, -0.1908963203569436, -0.6029739109814893, -0.8184939087617562],
    [0.16066477197370133, -0.4026077343621548, 0.34398975591271874, -0.6009691120635734, 0.8842262210129956, -0.2697796635103429, -0.789009440859541, 0.25821630307941845, 0.8543091061357349],
    [-0.11924569056843204, 0.9091809873814745, -0.00020837262470596585, -0.14954275030184894, 0.24042690403075562, 0.9901930104706482, 0.8978873498755306, -0.07990972138180785, 0.5154576906165829],
    [-0.005154609024762058, 0.05862432039354082, 0.571571401427615, -0.17068830128865842, 0.4689671435774587, 0.4222857559794997, 0.8641193732267565, -0.7701347334381896, 0.4580302341526188],
], 'f8')


def make():
    import gymnasium_robotics
    import gymnasium

    return gymnasium.make('FrankaKitchen-v1', disable_env_checker=True)


def play(env, seed, actions, **options):
    observation, info = env.reset(seed=seed, **options)
    yield {"observation": observation, "info": info}
    over = False
    for action in actions:
        if over:
            observation, info = env.reset()
            yield {"observation": observation, "info": info}
        result = dict(zip(FIELDS, env.step(copy.deepcopy(action))))
        over = result["terminated"] or result["truncated"]
        yield result


def read(result):
    try:
        value = result["info"]["tasks_to_complete"][0]
    except (LookupError, AttributeError, TypeError):
        return "absent"
    return repr(value.tolist() if hasattr(value, "tolist") else value)


def compare(first, second):
    for call, (ours, theirs) in enumerate(itertools.zip_longest(first, second)):
        if ours != theirs:
            ours, theirs = str(ours), str(theirs)
            start = max(0, len(os.path.commonprefix([ours, theirs])) - 60)
            sys.exit(f"The fault is there, at call {call}:\n  {ours[start:][:120]}\n  {theirs[start:][:120]}")


def record(results):
    values = []
    try:
        for result in results:
            values.append(read(result))
    except Exception as error:
        values.append(f"an error ({type(error).__name__})")
    return values


def scenario():
    env = make()
    values = record(play(env, 0, ACTIONS))
    env.close()
    return values


def in_new_process(number):
    with tempfile.TemporaryDirectory() as folder:
        variables = {**os.environ, "PYTHONHASHSEED": str(number), "RECORD_IN": os.path.join(folder, "record.json")}
        subprocess.run([sys.executable, __file__], env=variables, check=True)
        with open(variables["RECORD_IN"]) as file:
            return json.load(file)


if __name__ == "__main__" and "RECORD_IN" in os.environ:
    with open(os.environ["RECORD_IN"], "w") as file:
        json.dump(scenario(), file)
elif __name__ == "__main__":
    first = in_new_process(1)
    for number in [2, 3, 4, 5, 6, 7, 8, 9, 10]:
        compare(first, in_new_process(number))
    print("All processes agree.")
