"""Writes what `--backend` asks for."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envaudit.cli.output import say, show
from envaudit.core.text import counted, slug
from envaudit.report.isaac.backends import backends_of, write_backends
from envaudit.report.isaac.benchmark import Benchmark
from envaudit.report.isaac.box import summary_box
from envaudit.store.claim import Kind, claim


def write_benchmarks(named: Sequence[tuple[str, Benchmark]], settings: dict[str, Any], folder: Path) -> None:
    """Of several benchmarks, each has its name in its files'."""
    backends, tell = backends_of(settings.get("backend", ())), say if settings.get("json") else show
    files, taken = [], Counter[str]()
    for name, benchmark in named:
        taken[name := slug(name[-80:])] += 1
        prefix = f"benchmark_{name}{f'-{taken[name]}' * (taken[name] > 1)}" if len(named) > 1 else "benchmark"
        with claim(folder, Kind("--backend")):  # their names are new ones, so it only keeps a second writer out
            files += write_backends(benchmark, backends, folder, prefix)
        if "summary" in backends:
            tell(summary_box(benchmark))
    if files:
        tell(f"Wrote {files[0]}" + f" and {counted(len(files) - 1, 'other file')}" * (len(files) > 1))
