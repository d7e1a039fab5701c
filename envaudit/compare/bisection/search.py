"""Binary search among candidates, some of which cannot be tried."""

from collections.abc import Callable


def narrow(count: int, shows: Callable[[int], bool | None]) -> tuple[int, int]:
    """The last index known to be without the symptom, and the first known to have it. All between were skipped.

    Index 0 is without it and index `count - 1` has it. `shows` gives None for one that cannot be tried.
    """
    good, bad = 0, count - 1
    skipped: set[int] = set()
    while untried := [index for index in range(good + 1, bad) if index not in skipped]:
        index = untried[(len(untried) - 1) // 2]
        answer = shows(index)
        if answer is None:
            skipped.add(index)
        elif answer:
            bad = index
        else:
            good = index
    return good, bad
