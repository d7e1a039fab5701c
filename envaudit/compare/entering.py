"""Gives a subject the actions on which it is timed alone."""

from dataclasses import replace

from envaudit.compare.failures import Unjudged
from envaudit.compare.playing import draw
from envaudit.compare.race import Entrant
from envaudit.core import protocol
from envaudit.runs.playing import PlayRunner
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.trajectory.play import Play


def enter(session: Session[Settings], subject: Subject) -> Entrant | str:
    """With actions of its own, which are those of any release that has the same spaces; or why it cannot be timed."""
    try:
        side = draw(PlayRunner(session, replace(subject, closes=False)), 1, Play(0, protocol.REPLAY_STEPS))
    except Unjudged as error:
        return str(error)
    failure = side.rollout.failure
    return Entrant(subject, side.play) if failure is None else f"{failure.ending.value}: {failure.message}"
