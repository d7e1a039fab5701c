"""The causes that a finding can have, with what each means and its usual fix."""

from enum import Enum
from typing import NamedTuple


class Cause(str, Enum):
    GLOBAL_NUMPY_RNG = "global-numpy-rng"
    GLOBAL_PYTHON_RNG = "global-python-rng"
    GLOBAL_TORCH_RNG = "global-torch-rng"
    UNSEEDED_GENERATOR = "unseeded-generator"
    SEED_IGNORED = "seed-ignored"
    HASH_ORDER = "hash-order"
    ADDRESS_ORDER = "address-order"
    CLOCK = "clock"
    PROCESS_ID = "process-id"
    THREADS = "threads"
    STATE_LEAK = "state-leak"
    SHARED_STATE = "shared-state"
    BUFFER_REUSE = "buffer-reuse"
    RENDER_EFFECT = "render-effect"
    FILE_ORDER = "file-order"
    CPU_COUNT = "cpu-count"
    FILES = "files"
    UNKNOWN = "unknown"


GLOBAL_GENERATORS = (Cause.GLOBAL_NUMPY_RNG, Cause.GLOBAL_PYTHON_RNG, Cause.GLOBAL_TORCH_RNG)


class Remedy(NamedTuple):
    meaning: str
    fix: str


REMEDIES = {
    Cause.GLOBAL_NUMPY_RNG: Remedy(
        "it draws from numpy's global generator", "Draw from self.np_random, which reset(seed=...) seeds."
    ),
    Cause.GLOBAL_PYTHON_RNG: Remedy(
        "it draws from Python's global generator",
        "Draw from self.np_random, or from a random.Random of its own that reset(seed=...) seeds.",
    ),
    Cause.GLOBAL_TORCH_RNG: Remedy(
        "it draws from torch's global generator", "Draw from a torch.Generator of its own that reset(seed=...) seeds."
    ),
    Cause.UNSEEDED_GENERATOR: Remedy(
        "it uses entropy that the seed does not control",
        "Derive every generator from the seed in reset, draw only after that, and keep it when no seed is given.",
    ),
    Cause.SEED_IGNORED: Remedy(
        "reset's seed does not reach it, though it has another way to take one", "Have reset pass its seed on."
    ),
    Cause.HASH_ORDER: Remedy(
        "it follows Python's hash seed", "Sort a set before iterating over it, and do not use hash() of a string."
    ),
    Cause.ADDRESS_ORDER: Remedy(
        "it follows memory addresses", "Keep objects in a list or a dict instead of a set, and do not use id()."
    ),
    Cause.CLOCK: Remedy("it follows the clock", "Count steps instead; --ignore serves a field that reports a time."),
    Cause.PROCESS_ID: Remedy("it follows the process id", "Let the caller give each process its own seed."),
    Cause.THREADS: Remedy(
        "it follows the order in which threads run", "Wait for the threads, and gather their results in a fixed order."
    ),
    Cause.STATE_LEAK: Remedy("state survives reset", "In reset, restore or rebuild all that an episode changes."),
    Cause.SHARED_STATE: Remedy(
        "instances share state", "Move the state from the class or the module to the instance, in __init__ or reset."
    ),
    Cause.BUFFER_REUSE: Remedy("the caller and the environment share an object", "Return a copy."),
    Cause.RENDER_EFFECT: Remedy(
        "rendering changes what follows",
        "Let render() only read the state: work on a copy, and draw from a generator of its own.",
    ),
    Cause.FILE_ORDER: Remedy(
        "it follows the order in which a folder is listed", "Sort what os.listdir, glob or iterdir returns."
    ),
    Cause.CPU_COUNT: Remedy(
        "it follows the number of CPUs", "Divide the work and the random streams in a way that is fixed."
    ),
    Cause.FILES: Remedy(
        "it follows a file that earlier plays wrote",
        "Keep that state in the instance. A cache must give the same result, and the same draws, when it is empty.",
    ),
    Cause.UNKNOWN: Remedy("no experiment settled it; native code can use sources that cannot be pinned", ""),
}
