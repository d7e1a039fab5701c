"""Joins a Ray cluster, or starts one on this machine, and takes its nodes."""

import atexit
import logging
import os
import secrets
import signal
import site
import socket
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.files import write_atomically
from envaudit.core.text import one_line

_ANSWER_SECONDS = 10
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}


@cache
def connect(address: str | None) -> dict[str, str]:
    """Returns the variables that the nodes must set. A connection that the caller has made already is kept."""
    address = address or os.environ.get("RAY_ADDRESS")
    if not address:
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: use the loopback address
    import ray

    if ray.is_initialized():
        return {}
    if address and address != "auto":
        _require_answer(address)
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        with warnings.catch_warnings(action="ignore"):
            if address:
                ray.init(address, **_QUIET)
                return {}
            with _without_reports() as users:
                ray.init("local", include_dashboard=False, **_QUIET)
            return users
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise EnvauditError(f"Ray cannot be reached at {address or 'this machine'}: {one_line(error, 400)}") from error
    finally:
        with suppress(ValueError, TypeError):  # outside the main thread, Ray has not replaced it either
            signal.signal(signal.SIGTERM, on_termination)


def _require_answer(address: str) -> None:
    """Ray itself would try for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _ANSWER_SECONDS).close()
    except ValueError as error:
        raise UsageError(f"give --address as HOST:PORT or auto, not {address}") from error
    except OSError as error:
        raise UsageError(f"no Ray cluster answers at {address}: {error.strerror or error}") from error


@contextmanager
def _without_reports() -> Iterator[dict[str, str]]:
    """Even with usage statistics off, Ray asks clouds' metadata services where it runs, unless its home folder holds a
    cluster's config. So it starts in a home that has an empty one.
    """
    before = dict(os.environ)
    users = {"HOME": str(Path.home())}
    atexit.register((home := tempfile.TemporaryDirectory(prefix="envaudit-ray-")).cleanup)
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}\n")
    write_atomically(Path(home.name, ".ray", "auth_token"), secrets.token_hex(32))  # or Ray makes one, and says so
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home.name, RAY_USAGE_STATS_ENABLED="0")
    try:
        yield users
    finally:
        for name in ("PYTHONUSERBASE", "HOME"):
            del os.environ[name]
            if name in before:
                os.environ[name] = before[name]
