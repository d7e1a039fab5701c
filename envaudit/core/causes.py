"""The causes that a finding can have."""

from enum import Enum


class Cause(str, Enum):
    GLOBAL_NUMPY_RNG = "global-numpy-rng"
    GLOBAL_PYTHON_RNG = "global-python-rng"
    GLOBAL_TORCH_RNG = "global-torch-rng"
    UNSEEDED_GENERATOR = "unseeded-generator"
    HASH_ORDER = "hash-order"
    ADDRESS_ORDER = "address-order"
    CLOCK = "clock"
    PROCESS_ID = "process-id"
    THREADS = "threads"
    STATE_LEAK = "state-leak"
    SHARED_STATE = "shared-state"
    BUFFER_REUSE = "buffer-reuse"
    UNKNOWN = "unknown"


GLOBAL_GENERATORS = (Cause.GLOBAL_NUMPY_RNG, Cause.GLOBAL_PYTHON_RNG, Cause.GLOBAL_TORCH_RNG)
