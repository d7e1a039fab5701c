"""The fixed terms of an audit. A run records them, and is resumed only under the same ones."""

VERSION = 1
REPLAY_STEPS = 1000
HASH_SEED_PAIRS = {0: (1, 2), 1: (3, 4), 12345: (5, 6)}
"""For each seed, the hash seeds of the two interpreters that play it."""
SEEDS = tuple(HASH_SEED_PAIRS)
SPOT_HASH_SEEDS = (3, 5, 7, 8)
"""These replay the start of the first seed. That ties all eight interpreters together: a set of two strings has
the same order in all of them once in 128 times, against once in 8 for the three pairs alone."""
TIMING_HASH_SEEDS = (1, 3, 5)

WORKER_VARIABLES = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    # Thread pools make timings depend on the neighbours, and do not survive a fork.
    **{f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMEXPR")},
    "VECLIB_MAXIMUM_THREADS": "1",
}
