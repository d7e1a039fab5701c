"""An experiment's plan: what it runs, and the conditions under which its rows may be joined by more."""

import json
import secrets
import threading
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from envaudit import __version__
from envaudit.core.codec import from_json
from envaudit.core.errors import UsageError
from envaudit.core.files import reading
from envaudit.core.target import without_version
from envaudit.core.text import now
from envaudit.experiment.arms import ReadyArm
from envaudit.experiment.hiding import without_values
from envaudit.experiment.results import PLAN, SCHEMA
from envaudit.experiment.spec import Spec
from envaudit.runs.conditions.code import Code, differing
from envaudit.runs.folder.claim import Claim
from envaudit.runs.machine import describe_machine


class Plan:
    def __init__(self, spec: Spec, arms: Sequence[ReadyArm], held: Claim) -> None:
        self._arms, self._held, self._lock = arms, held, threading.Lock()
        self._saved: list[dict[str, Any]] = []
        # Arms that differ in their target are still paired seed by seed.
        targets = [arm.target or "" for arm in spec.arms]
        task = targets[0] if len(set(targets)) == 1 else " or ".join(dict.fromkeys(map(without_version, targets)))
        self.head: dict[str, Any] = {
            "schema": SCHEMA,
            "envaudit": __version__,
            "name": spec.name,
            "run": secrets.token_hex(6),
            "started": now(),
            "machine": describe_machine(),
            "seeds": spec.seeds,
            "terms": vars(spec.terms),
            "task": task,
        }

    def carry_on(self, earlier: dict[str, Any], recorded: Collection[tuple[str, int]]) -> None:
        """Seeds and arms can be added, and an arm without rows can be changed."""
        names, seeds = {name for name, _ in recorded}, {seed for _, seed in recorded}
        with reading(self._held.folder / PLAN):
            changed = differing(_terms(earlier, names), _terms({**self.head, "arms": self._described()}, names))
            changed += [f"seed {seed}" for seed in sorted(seeds & set(earlier["seeds"]) - set(self.head["seeds"]))]
            changed += self._edits({arm["name"]: arm for arm in earlier["arms"] if arm["name"] in names})
            self.head.update({key: earlier[key] for key in ("run", "started", "task") if key in earlier})
        if changed:
            raise UsageError(
                f"{self._held.folder} cannot be resumed, as these changed: {'; '.join(changed[:4])}. "
                "Give a different --out"
            )

    def _edits(self, earlier: dict[str, dict[str, Any]]) -> Iterator[str]:
        for arm in self._arms:
            if stored := earlier.get(arm.arm.name):
                edited = arm.carry_on(from_json(Code, {**stored, "code": stored.get("code", stored.get("files"))}))
                yield from (f"{name} of the arm {arm.arm.name}" for name in edited)

    def save(self) -> None:
        """Call it before a row is recorded, so that no row is on the disk without the files that it rests on."""
        with self._lock:
            if (arms := self._described()) != self._saved:
                self._held.write(PLAN, json.dumps({**self.head, "arms": arms}, indent=1) + "\n")
                self._saved = arms

    def _described(self) -> list[dict[str, Any]]:
        return [arm.describe() for arm in self._arms]


def _terms(plan: dict[str, Any], names: set[str]) -> dict[str, Any]:
    found = {"the CPU": plan["machine"]["cpu"]}
    for arm in plan["arms"]:
        if arm["name"] in names:
            stack = {"runtime": arm["stack"]["runtime"], "Python": arm["stack"]["python"], **arm["stack"]["packages"]}
            for part in (without_values(arm["asked"]), stack):
                found.update({f"{key} of the arm {arm['name']}": value for key, value in part.items()})
            found[f"the commit or diff of the arm {arm['name']}"] = arm["source"]
    return found
