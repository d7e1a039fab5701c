"""Times a fixed piece of Python between an environment's calls, to see how fast the machine is at that moment."""

import statistics
import time

EVERY_SECONDS = 2e-4
"""Of the environment's time. A shared core changes its speed by half within milliseconds."""


class Yardstick:
    def __init__(self) -> None:
        self._readings: list[float] = []
        self._due = 0.0
        self._read()

    def keep_up(self, environment_seconds: float) -> None:
        if environment_seconds >= self._due:
            self._due = environment_seconds + EVERY_SECONDS
            self._read()

    def seconds(self) -> float:
        """The harmonic mean, as that is how the work done in a span of time follows a changing speed."""
        self._read()
        return statistics.harmonic_mean(self._readings)

    def _read(self) -> None:
        _work()  # so that what the environment left in the caches does not count
        started = time.perf_counter()
        _work()
        self._readings.append(max(time.perf_counter() - started, 1e-9))


def _work() -> None:
    for number in range(16):
        table = {"a": number * 0.5, "b": (number, str(number))}
        sorted(table)
        isinstance(table.get("c"), float)
        min(max(number / 3, 0.0), 1.0)
