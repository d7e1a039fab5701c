"""Converts between RLlib's JSON lines and Minari, with Minari's own storage code. It needs no environment."""

from __future__ import annotations

import json
from dataclasses import dataclass

from envaudit.core.errors import EnvauditError
from envaudit.offline.batches.reader import JsonReader, Problem
from envaudit.worker.failures import Unusable
from envaudit.worker.job import Job, Phase


@dataclass(frozen=True)
class Converted:
    skipped_lines: int = 0
    problems: tuple[Problem, ...] = ()
    split_episodes: int = 0
    episodes: int = 0
    steps: int = 0
    about: str = ""
    """Of a Minari data set: what is known of its origin, as JSON."""


@dataclass(frozen=True)
class ConvertJob(Job[Converted]):
    to: str
    files: list[str]
    folder: str
    name: str
    about: str

    def run(self, phase: Phase[Converted]) -> None:
        from envaudit.offline.in_stack import minari_format

        try:
            if self.to == "minari":
                reader = JsonReader(self.files)
                phase.report(minari_format.write(reader, self.folder, self.name, json.loads(self.about)))
                phase.report(Converted(reader.skipped_lines, tuple(reader.problems)))
            else:
                phase.report(minari_format.read(self.files[0], self.folder))
        except EnvauditError as error:
            raise Unusable(str(error)) from error
        except (OSError, ValueError, KeyError, AssertionError) as error:
            raise Unusable(f"Minari raised {error!r}") from error
