"""The fixed terms of an audit. A run records them, and is resumed only under the same ones."""

from typing import Any

from envaudit.audit.options import Options

VERSION = 1
REPLAY_STEPS = 1000
HASH_SEED_PAIRS = {0: (1, 2), 1: (3, 4), 12345: (5, 6)}
"""For each seed, the hash seeds of the two interpreters that play it."""
SEEDS = tuple(HASH_SEED_PAIRS)
SPOT_HASH_SEEDS = (3, 5, 7, 8)
"""These replay the start of the first seed. That ties all eight interpreters together: a set of two strings has
the same order in all of them once in 128 times, against once in 8 for the three pairs alone."""
TIMING_HASH_SEEDS = (1, 3, 5)


def describe_protocol(options: Options) -> dict[str, Any]:
    return {
        "version": VERSION,
        "phases": list(options.planned_phases),
        "seeds": list(SEEDS),
        "replay_steps": REPLAY_STEPS,
        "hash_seed_pairs": [list(pair) for pair in HASH_SEED_PAIRS.values()],
        "spot_hash_seeds": list(SPOT_HASH_SEEDS),
        "timing_processes": len(TIMING_HASH_SEEDS),
        "timeout_seconds": options.timeout,
        "memory_mb": options.memory_mb,
    }
