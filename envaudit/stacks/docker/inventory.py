"""Lists and prunes the images that we made."""

from dataclasses import dataclass

from docker.errors import APIError

from envaudit.stacks.docker import labels
from envaudit.stacks.docker.building import worker_digest
from envaudit.stacks.docker.engine import Engine, asking, failure
from envaudit.stacks.families import shipped_families
from envaudit.stacks.locks import lock_digest, lock_of
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import StackSpec

_ROLES = ("stack", "system", "packages", "torch", "base")
"""Each is built on the next."""


@dataclass(frozen=True)
class Entry:
    tag: str
    id: str
    role: str
    family: str
    size_bytes: int
    python: str
    lock: str
    packages: list[str]
    current: bool
    """A family's image that today's lock and worker would give, or what such an image is built on."""


def our_images(engine: Engine) -> list[Entry]:
    with asking("listing images"):
        images = engine.images(filters={"label": labels.TAG})
    locks = {name: lock_digest(lock_of(StackSpec(name, family=f))) for name, f in shipped_families().items()}
    ours = [image for image in images if image["Labels"][labels.TAG] in (image["RepoTags"] or ())]
    ours.sort(key=lambda image: (_ROLES.index(image["Labels"][labels.ROLE]), -image["Created"]))
    entries, families, parents = [], set(), set()
    unbuilt = set(locks.values())  # the newest packages of these are kept for the next build
    for image in ours:
        marks = image["Labels"]
        tag, role, family, lock = (marks.get(key, "") for key in (labels.TAG, labels.ROLE, labels.FAMILY, labels.LOCK))
        if role == "stack":
            is_newest = family and family not in families and locks.get(family, lock) == lock
            current = bool(is_newest) and marks[labels.WORKER] == worker_digest()
            if current:
                families.add(family)
                parents.add(marks[labels.PARENT])
        else:
            current = role == "base" or tag in parents or (role == "packages" and lock in unbuilt)
            parents.update([marks[labels.PARENT]] if current and role == "system" else [])
        unbuilt -= {lock} if current else set()
        python, packages = marks.get(labels.PYTHON, ""), marks.get(labels.PACKAGES, "").split()
        entries.append(Entry(tag, image["Id"], role, family, image["Size"], python, lock, packages, current))
    return entries


def prune(engine: Engine, everything: bool, say: Say) -> list[str]:
    """Removes our tags, never an id: an image that someone else has tagged, built on or is running stays."""
    removed = []
    for entry in our_images(engine):
        if everything or not entry.current:
            with asking(f"removing {entry.tag}"):
                try:
                    engine.remove_image(entry.tag)
                    removed.append(entry.tag)
                except APIError as error:
                    say(f"Kept: {failure(f'removing {entry.tag}', error)}")
    return removed
