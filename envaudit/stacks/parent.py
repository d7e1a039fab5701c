"""The host's end of one warm interpreter, the parent of the phases that are sent to it."""

from dataclasses import dataclass
from typing import Any

from envaudit.core import frames
from envaudit.core.codec import to_json
from envaudit.core.jobs import Reply, Request
from envaudit.core.protocol import WARM_VARIABLE, variables_of
from envaudit.core.secrets import revealed
from envaudit.stacks.runtime import Stack

GRACE_SECONDS = 30
"""How long a parent may stay silent beyond the timeout that it enforces itself."""


@dataclass(frozen=True)
class Lineage:
    """Which parent a phase descends from. Two lineages never share an interpreter."""

    stack: Stack
    hash_seed: int
    preload: tuple[str, ...] = ()
    copy: int = 0
    """Tells apart interpreters that differ by nothing but their addresses."""


class ParentLost(Exception):
    """The parent died or fell silent."""


class Parent:
    def __init__(self, lineage: Lineage) -> None:
        self.lineage = lineage
        warmth = {WARM_VARIABLE: "1" if lineage.preload else ""}
        self.channel = lineage.stack.start({**variables_of(lineage.hash_seed), **warmth})

    def prepare(self, timeout_seconds: float) -> float:
        """Has the parent make its imports. Returns their CPU time."""
        stack = self.lineage.stack
        first, last = ([str(stack.path_of(path)) for path in part] for part in stack.workspace.import_order(stack.spec))
        settings = {"first_paths": first, "last_paths": last, "preload": self.lineage.preload}
        return float(self._ask(settings, b"", timeout_seconds)[0]["import_cpu_seconds"])

    def is_alive(self) -> bool:
        """An idle parent says nothing; the end of its stream can be read at once."""
        try:
            self.channel.read(1, 0)
        except OSError as error:
            return isinstance(error, TimeoutError)
        return False

    def run(self, request: Request, body: bytes) -> Reply[object]:
        """This is the one place where a job's secrets get their values back."""
        return Reply.from_message(*self._ask(revealed(to_json(request)), body, request.limits.timeout_seconds))

    def _ask(self, head: dict[str, Any], body: bytes, timeout_seconds: float) -> tuple[dict[str, Any], bytes]:
        try:
            self.channel.write(frames.pack_message(head, body))
            while True:
                message = frames.read_message(lambda size: self.channel.read(size, timeout_seconds + GRACE_SECONDS))
                if "alive" not in message[0]:  # which is all that it says during a long job
                    return message
        except TimeoutError as error:
            raise ParentLost("it stopped answering") from error
        except (OSError, EOFError) as error:
            raise ParentLost("it ended") from error
