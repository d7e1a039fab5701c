"""Tells whose fault a failure is, and words it."""

from __future__ import annotations

import inspect
import os
import re
import signal
import traceback
from collections.abc import Iterator
from dataclasses import replace
from types import FrameType

from envaudit.core.errors import EnvauditError
from envaudit.core.jobs import Ending, Failure, Place
from envaudit.core.text import clean

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_CALLERS_OF_ENVIRONMENTS = ("envaudit.worker.apis", "envaudit.worker.making")
_BAD_CALL = re.compile(r"missing \d+ required|missing required|unexpected keyword argument")
_WORDS_OF_THE_SYSTEM = re.compile(r"\[Errno |\.(so|dylib)\b")
"""Libraries pass on what the system said as the text of an exception of their own."""
_DUMPED_FRAME = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.MULTILINE)


class Unusable(Exception):
    """The target is not something that can be audited."""


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    origin = list(_chain(error))[-1]
    if origin is not error and isinstance(origin, ImportError) and str(origin) not in text:
        text += f" ({origin})"
    return clean(f"{type(error).__name__}: {text}".rstrip(": "), 300) + _words_for(_place_of(error))


def of_exception(error: BaseException, stage: str) -> Failure:
    if isinstance(error, (Unusable, EnvauditError)):
        return _failure(Ending.UNUSABLE, clean(error), stage, error)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, MemoryError):
        ending = Ending.MEMORY
    elif not any(map(_calls_environments, frames)):
        where = f"{frames[-1].f_globals.get('__name__')}:{frames[-1].f_lineno}"
        return _failure(Ending.INTERNAL, f"envaudit failed in {where}: {describe(error)}", stage, error)
    elif _lacks_dependency(error):
        ending = Ending.NEEDS_DEPENDENCY
    elif stage == "make" and _lacks_arguments(error):
        ending = Ending.NEEDS_ARGUMENTS
    else:
        ending = Ending.RAISED
    return _failure(ending, describe(error), stage, error)


def _failure(ending: Ending, message: str, stage: str, error: BaseException) -> Failure:
    has_errno = any(isinstance(link, OSError) and link.errno is not None for link in _chain(error))
    is_of_system = has_errno or _WORDS_OF_THE_SYSTEM.search(message) is not None
    return Failure(ending, message, stage, type(error).__name__, _place_of(error), is_of_system)


def of_process(status: int, passed: Failure | None, errors: str, stage: str) -> Failure:
    """The failure of a child that ended without a word, from its wait status and the end of its standard error."""
    said, marker, dump = errors.rpartition("Fatal Python error:")
    frames = _DUMPED_FRAME.findall(dump) if marker else []
    place = _innermost([Place(file, int(line), function) for file, line, function in frames])
    if passed is not None:
        return replace(passed, message=passed.message + _words_for(place), stage=stage, place=place)
    code = os.waitstatus_to_exitcode(status)
    names = {known.value: known.name for known in signal.Signals}
    killer = names.get(-code, f"signal {-code}") if code < 0 else ""
    message = f"the process died of {killer}" if killer else f"the process exited with status {code}"
    if code == -signal.SIGKILL:
        message += ", which the kernel also sends when memory runs out"
    message += _words_for(place)
    last_lines = (said if marker else dump).strip().splitlines()
    if last_lines:
        message += f"; its last output: {clean(last_lines[-1], 160)}"
    return Failure(Ending.DIED, message, stage, killer, place)


def _place_of(error: BaseException) -> Place | None:
    # Gymnasium wraps what a constructor raises; the line that matters is in the first exception.
    origin = list(_chain(error))[-1]
    frames = [*traceback.walk_tb(error.__traceback__), *traceback.walk_tb(origin.__traceback__)]
    return _innermost([Place(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in reversed(frames)])


def _innermost(places: list[Place]) -> Place | None:
    """The first that is neither ours nor Python's."""
    for place in places:
        is_standard = place.file.startswith(_STANDARD_LIBRARY) and "site-packages" not in place.file
        if not (is_standard or place.file.startswith((_OURS, "<"))):
            return Place(clean(place.file), place.line or 0, place.function)  # Python gives some code no line
    return None


def _words_for(place: Place | None) -> str:
    return "" if place is None else f" at {place.file}:{place.line} in {place.function}"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _lacks_dependency(error: BaseException) -> bool:
    """A missing package is a dependency. A missing name or submodule of an installed package is a break."""
    if not any(_speaks_of_imports(link) for link in (error, error.__cause__)):
        return False
    origin = [link for link in _chain(error) if _speaks_of_imports(link)][-1]
    if isinstance(origin, ModuleNotFoundError):
        return "." not in (origin.name or "")
    return "cannot import name" not in str(origin)


def _speaks_of_imports(error: BaseException | None) -> bool:
    return isinstance(error, ImportError) or type(error).__name__ == "DependencyNotInstalled"


def _lacks_arguments(error: BaseException) -> bool:
    """A bad call counts only where the caller passed the user's arguments on; elsewhere it is the code's own bug."""
    origin = list(_chain(error))[-1]
    frames = [frame for frame, _ in traceback.walk_tb(origin.__traceback__)]
    if not isinstance(origin, TypeError) or not _BAD_CALL.search(str(origin)) or not frames:
        return False
    code = frames[-1].f_code
    passes_on = bool(code.co_flags & inspect.CO_VARKEYWORDS) and code.co_name != "__init__"
    return passes_on or _calls_environments(frames[-1])


def _calls_environments(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_CALLERS_OF_ENVIRONMENTS)
