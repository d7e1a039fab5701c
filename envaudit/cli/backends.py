"""Writes what `--backend` asks for."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from envaudit.cli.request import Request
from envaudit.core.secrets import scrubbed
from envaudit.core.text import counted, slug
from envaudit.isaac.backends import backends_of, write_backends
from envaudit.isaac.benchmark import Benchmark
from envaudit.isaac.box import summary_box


def write_benchmarks(named: Sequence[tuple[str, Benchmark]], request: Request, folder: Path) -> None:
    """The caller holds the folder, and the files get names that nothing there has.

    Of several benchmarks, each has its name in its files'.
    """
    backends = backends_of(request.own.backend)
    files, taken = [], Counter[str]()
    for title, benchmark in named:
        name = slug(scrubbed(title)[-80:])
        taken[name] += 1
        prefix = f"benchmark_{name}" if len(named) > 1 else "benchmark"
        if taken[name] > 1:
            prefix += f"-{taken[name]}"
        files += write_backends(benchmark, backends, folder, prefix)
        if "summary" in backends:
            request.tell(summary_box(benchmark))
    if len(files) > 1:
        request.tell(f"Wrote {files[0]} and {counted(len(files) - 1, 'other file')}")
    elif files:
        request.tell(f"Wrote {files[0]}")
