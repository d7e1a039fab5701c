"""An observer watches the plays of a process from inside it, and reports typed facts to the host."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, cast, get_args

from envaudit.core.codec import from_json, to_json
from envaudit.core.jobs import Facts, Limits
from envaudit.trajectory.play import Play, PlayTerms, Rollout
from envaudit.trajectory.record import Outcome, OutcomeEncoder
from envaudit.worker.apis import Adapter, Returned


class Call(NamedTuple):
    """A reset or a step that has just returned."""

    env: Adapter
    play: Play
    play_index: int
    """Among the plays of the process."""
    returned: Returned
    """The environment's own objects, not copies."""
    outcome: Outcome
    """The same as it was recorded, with the number of the step."""
    encoder: OutcomeEncoder
    """The one that recorded it."""


@dataclass
class Observer(Generic[Facts]):
    """The host names one, and the process that plays makes its own from the fields, which are its arguments.

    As a job does, it has facts with a default for each field, and a module that both sides can import. It must leave
    the environment undisturbed in the plays that others compare.
    """

    def wanted_render_mode(self) -> str | None:
        """The environments of the process are made with it."""
        return None

    def attach(self, terms: PlayTerms, limits: Limits, report: Callable[[Facts], None]) -> None:
        """What was last given to `report` reaches the host, even if the process then dies."""
        self.terms, self.limits, self.report = terms, limits, report
        self.start()

    def start(self) -> None:
        """Before the first environment is made."""

    def before_play(self, env: Adapter, play: Play) -> None:
        """Before its seeded reset."""

    def before_reset(self, options: Any) -> None:
        """With the object that the seeded reset is about to get, if the play has options."""

    def before_step(self, action: Any) -> None:
        """With the object that the step is about to get."""

    def after_call(self, call: Call) -> None:
        """After each reset and each step."""

    def after_play(self) -> None:
        """Unless an error in the play has ended the process."""

    def finish(self) -> None:
        """After the last play, before the environments are closed."""

    @classmethod
    def name(cls) -> str:
        return f"{cls.__module__}:{cls.__name__}"

    @classmethod
    def facts_of(cls, rollout: Rollout) -> Facts:
        """On the host. They are the defaults if it reported none."""
        (kind,) = get_args(cast(Any, cls).__orig_bases__[0])
        return cast(Facts, from_json(kind, rollout.facts.observed.get(cls.name(), {})))


def named(observers: Iterable[Observer[Any]]) -> dict[str, dict[str, Any]]:
    """As they travel in the terms of a process."""
    return {observer.name(): to_json(observer) for observer in observers}


def observers_of(terms: PlayTerms) -> list[Observer[Any]]:
    return [from_json(pkgutil.resolve_name(name), arguments) for name, arguments in terms.observers.items()]
