"""Feeds damaged packed columns to the reader, which must read or refuse each quickly. Prints any that it does not."""

import argparse
import base64
import pickle
import random
import time
import warnings

import lz4.frame
import numpy as np

from envaudit.offline import DataError, join_episodes
from envaudit.offline.batches.lines import from_line

GRID = np.arange(24, dtype="f4").reshape(2, 3, 4)
COLUMNS = [
    GRID,
    GRID.T.T[:, ::2],
    np.moveaxis(GRID, 1, 2),
    {"a": (GRID, GRID > 1)},
    np.array([{"b": np.int8(1)}, "x"]),
    np.array(["ab", "c"]),
]
PICKLES = [pickle.dumps(column, protocol) for column in COLUMNS for protocol in (2, 4, 5)]


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        place, other = rng.randrange(len(data) + 1), rng.choice(PICKLES)
        start = rng.randrange(len(other))
        data[place : place + rng.choice((0, 1, 1, 2, 8))] = rng.choice(
            [rng.randbytes(1), other[start : start + rng.randint(0, 12)]]
        )
    return bytes(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200_000)
    cases, rng, kinds = parser.parse_args().cases, random.Random(0), set()
    warnings.simplefilter("error")
    for number in range(cases):
        data = rng.choice(PICKLES)
        frame = (
            damaged(lz4.frame.compress(data), rng)
            if number % 8 == 0
            else lz4.frame.compress(data := damaged(data, rng))
        )
        name = rng.choice([b"obs", b"infos", b"eps_id", b"extra"])
        line = b'{"type": "SampleBatch", "dones": [true, false], "%s": "%s"}' % (name, base64.b64encode(frame))
        started, kind = time.process_time(), None
        try:
            list(join_episodes([from_line(line, lambda *_: None)]))
        except DataError:
            pass
        except Exception as error:
            kind = f"{type(error).__name__}: {str(error)[:50]}"
        if (kind := kind or ("slow" if time.process_time() - started > 1 else None)) and kind not in kinds:
            kinds.add(kind)
            print(kind, name, data)
    print(f"{cases:,} cases, {len(kinds)} kinds of failure")


if __name__ == "__main__":
    main()
