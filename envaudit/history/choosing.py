"""Which environments a release has of those that a history follows."""

from envaudit.compare.pairing import chosen_targets, versions_of
from envaudit.core.target import Target
from envaudit.runs.listing import Listing, list_targets
from envaudit.runs.session import Session
from envaudit.runs.settings import Settings
from envaudit.stacks.spec import parse_stack


def open_release(session: Session[Settings], stack: str) -> tuple[Listing, dict[str, Target]]:
    """A named environment that the release lacks is followed in the latest version that it has."""
    listing = list_targets(session, session.open(parse_stack(stack)), session.options.targets, tolerant=True)
    targets = chosen_targets(session, listing)
    missing = [versions_of(name) for name in session.options.targets if not listing.found.get(name)]
    if wanted := [name for versions in missing if len(versions) > 1 for name in versions]:
        found = list_targets(session, listing.stack, wanted, tolerant=True).found
        for versions in missing:
            targets.update([(name, found[name][0]) for name in versions if found.get(name)][-1:])
    return listing, dict(list(targets.items())[: session.options.limit or None])
