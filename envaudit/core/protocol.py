"""The fixed terms of an audit. A run records them, and is resumed only under the same ones."""

VERSION = 1
REPLAY_STEPS = 1000
HASH_SEED_PAIRS = {0: (1, 2), 1: (3, 4), 12345: (5, 6)}
"""For each seed, the hash seeds of the two interpreters that play it."""
SEEDS = tuple(HASH_SEED_PAIRS)
SPOT_HASH_SEEDS = (3, 5, 7, 8)
"""These replay the start of the first seed. That ties all eight interpreters together: a set of two strings has
the same order in all of them once in 128 times, against once in 8 for the three pairs alone."""
PROBE_HASH_SEED, CHECK_HASH_SEED = SPOT_HASH_SEEDS[-2:]
"""Their interpreters have the least other work, so the phases with one process go to them."""
HASH_SEEDS = (PROBE_HASH_SEED, CHECK_HASH_SEED, *(seed for pair in HASH_SEED_PAIRS.values() for seed in pair))
"""In the order in which they are first needed."""
TIMING_HASH_SEEDS = (1, 3, 5)
CLOCK_SHIFT_SECONDS = 90_061
"""A day, an hour, a minute and a second. The second of each pair sees the wall clock so far ahead; else two processes
that seed from the clock within one second would agree."""

POLICY_FILE = "policy.npz"
RECORDING = "recording.json"
STOP_FILE = ".stop"
"""In a recording's folder, it asks the recorder to end in order."""
EPISODE_STEPS = 10_000
"""A comparison follows an episode this far. One of a data set is cut here, unless another number is asked for."""

WORKER_VARIABLES = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    # Thread pools make timings depend on the neighbours, and do not survive a fork.
    **{f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMEXPR")},
    "VECLIB_MAXIMUM_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or the first process takes most of a GPU's memory
}
CLOCK_VARIABLE = "ENVAUDIT_CLOCK_SHIFT"
MACHINE_VARIABLE = "ENVAUDIT_OTHER_MACHINE"
"""The ways in which an interpreter poses as another machine, as causes with commas between them."""
LENT_VARIABLE = "ENVAUDIT_LENT_NUMPY"
"""A folder with numpy, for an interpreter that has none."""
VALGRIND_VARIABLE = "ENVAUDIT_UNDER_VALGRIND"
WARM_VARIABLE = "ENVAUDIT_WARM"
"""Unset for a parent that must stay without numpy, as its children list a stack or time an import."""


def variables_of(hash_seed: int) -> dict[str, str]:
    """The environment variables of the interpreter with this hash seed."""
    shift = CLOCK_SHIFT_SECONDS if any(hash_seed == second for _, second in HASH_SEED_PAIRS.values()) else 0
    return {**WORKER_VARIABLES, "PYTHONHASHSEED": str(hash_seed), CLOCK_VARIABLE: str(shift)}
