"""What `compare` is asked to do, which may be to hold a port against its original."""

from dataclasses import dataclass
from typing import Any

from envaudit.compare.options import CompareOptions
from envaudit.core.errors import require_all
from envaudit.core.target import named_file
from envaudit.runs.declaring import json_object, option


@dataclass(frozen=True)
class PortOptions(CompareOptions):
    port: str | None = option(None, "TARGET", "Hold this target of NEW against the one of OLD. Their APIs may differ.")
    port_kwargs: dict[str, Any] = option(
        {}, "JSON", "Arguments for the port.", read=json_object("port_kwargs", '{"num_envs": 8}')
    )
    copy_state: str | None = option(
        None, "HOOK", "module:callable(env, port), which puts the original in the port's state before each step."
    )
    copy_once: bool = option(False, "", "Call that hook only after the reset.")

    def __post_init__(self) -> None:
        super().__post_init__()
        is_plain = self.port is None
        require_all(
            (not (is_plain and (self.port_kwargs or self.copy_state)), "--port-kwargs and --copy-state need --port"),
            (
                is_plain or (len(self.targets) == 1 and len(self.kwargs) <= 1),
                "--port takes one target and one --kwargs",
            ),
            (is_plain or not (self.shard or self.reset_options), "--port takes no --shard and no --reset-options"),
            (is_plain or self.executor == "local", "--port runs on this machine, so it takes no --executor"),
            (self.copy_state is not None or not self.copy_once, "--copy-once needs --copy-state"),
            (
                self.copy_state is None or all(self.copy_state.rpartition(":")),
                "give --copy-state as module:callable or file.py:callable",
            ),
        )

    @property
    def all_callables(self) -> list[str]:
        port = self.port if self.port and named_file(self.port) else None
        return [*super().all_callables, *filter(None, [port, self.copy_state])]
