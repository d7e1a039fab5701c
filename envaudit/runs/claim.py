"""The claim on a folder or a file: we replace and delete only what we wrote, and only one command writes at a time.

A command declares what it writes, claims its folder before any long work, and changes it only through the claim:

    HISTORY_FILES = Kind("history", ("history.json", LOG))

    with claim(out, HISTORY_FILES, continued=["history.json"]) as held:   # with out=None, a new folder
        held.keep_log(session.log)
        held.require("pages/a.html")          # refuses now what could not be written later
        held.write("history.json", text)      # atomic
        videos = held.reserve("videos")       # for a file that grows, or what another process writes
        held.install(scratch)                 # moves a folder's files in, or none of them
        held.remove("plots")                  # what is not ours stays

A file is ours while it has the content that this command gave it. One that the user made or edited, a link, and
another command's file are never replaced: the claim raises a UsageError that names it. A second writer gets a
StoreError. A claim within a claim on the same folder, in the same thread, is the outer one, so a function may claim
what its caller may hold already. Other threads can use the `Claim` itself. A folder that the claim made goes again
if nothing was written to it.

A file that belongs to the user and that we edit, such as a pin file, is read and written within `files.editing`.
"""

import contextlib
import hashlib
import itertools
import os
import threading
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from pathlib import Path, PurePosixPath

from envaudit.core.errors import StoreError, UsageError
from envaudit.core.files import write_atomically, writing
from envaudit.runs.folder import FOLDER, GROWING, LEDGER, LOG, RUNS, Entry, Kind, Ledger, digest_of, has_lost_its_form
from envaudit.runs.progress import RunLog

_RESULTS = {"audit": "an audit", "compare": "a comparison"}


class Claim:
    def __init__(self, folder: Path, command: str, ledger: Ledger) -> None:
        self.folder, self._command, self._ledger = folder, command, ledger
        self._root = folder.absolute()  # the current folder may change
        self._lock = threading.RLock()
        self._adopted: dict[str, Entry] = {}
        """They enter the ledger with our first change, so that a refusal leaves the folder as it was."""

    def owns(self, name: str) -> bool:
        """Whether it is there, as this command wrote it."""
        if self._obstacle_above(name) is not None or not os.path.lexists(self._root / name):
            return False
        if any(GROWING in self._digests(place) for place in (name, *_parents(name))):
            return True
        return bool(self._digests(name)) and digest_of(self._root / name) in self._digests(name)

    def require(self, *names: str) -> None:
        """Refuses unless each name is free or ours. Of a folder, that holds for every file in it."""
        for name in names:
            if (obstacle := self._obstacle_above(name)) is not None:
                raise self._refusal(obstacle)
            for found in _tree(self._root, name):
                is_ours = self.owns(found) or (found != name and _is_folder(self._root / found))
                if not is_ours:
                    raise self._refusal(found)

    def write(self, name: str, content: str | bytes | Iterable[str | bytes]) -> None:
        """A large file can be given piece by piece."""

        def recorded() -> Iterator[bytes]:
            digest = hashlib.sha256()
            for piece in [content] if isinstance(content, str | bytes) else content:
                encoded = piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece
                digest.update(encoded)
                yield encoded
            self._record([self._replacement(name, digest.hexdigest())])  # before the file takes its place

        with self._lock:
            self.require(name)
            write_atomically(self._root / name, recorded())

    def reserve(self, name: str) -> Path:
        """The path of a file or folder that is written by other means. What it holds when the claim ends is ours.

        After a kill that is whatever it holds at the next claim, so reserve no folder in which users keep things.
        """
        with self._lock, writing(self.folder / name):
            self.require(name)
            self._record([Entry(name, self._command, (GROWING,))])
            (self._root / name).parent.mkdir(parents=True, exist_ok=True)
        return self._root / name

    def install(self, source: Path) -> list[str]:
        """Moves the files of a folder on the same file system into this one, and returns their names."""
        names = [name for top in sorted(os.listdir(source)) for name in _tree(source, top)]
        names = [name for name in names if name != LEDGER and not _is_folder(source / name)]
        with self._lock, writing(self.folder):
            self.require(*names)
            self._record([self._replacement(name, str(digest_of(source / name))) for name in names])
            for name in names:
                (self._root / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).replace(self._root / name)
        return names

    def remove(self, *names: str) -> None:
        """Removes what is ours of these files and folders, and the folders that this leaves empty."""
        with self._lock, writing(self.folder):
            found = {inner for name in names for inner in _tree(self._root, name)}
            ours = sorted(filter(self.owns, found), reverse=True)
            for name in ours:
                if not _is_folder(self._root / name):
                    (self._root / name).unlink(missing_ok=True)  # a folder went with its last file
                _remove_empty(self._root / place for place in (name, *_parents(name)))
            gone = [name for name in {*ours, *names} if self._digests(name) and not os.path.lexists(self._root / name)]
            if gone:
                self._record([Entry(name, self._command, ()) for name in gone])

    def clear(self, keep: Collection[str] = ()) -> None:
        """Removes all that this command wrote here and that nobody has edited, but for the files in `keep`."""
        with self._lock:
            kept = {place for name in keep for place in (name, *_parents(name))}
            self.remove(*(name for name in self._names() if name not in kept))

    def keep_log(self, log: RunLog, anew: bool = False) -> None:
        """The log goes on in `run-log.txt`, or with `anew` replaces it."""
        with writing(self.folder / LOG):
            self.reserve(LOG).open("w" if anew else "a").close()
        log.keep_in(self._root)

    def _begin(self, kind: Kind, continued: Iterable[str]) -> None:
        for name in self._unrecorded(kind):
            self._adopt(name)
        for name in continued:
            if self._digests(name) and not self.owns(name) and not (self._root / name).is_symlink():
                self._adopt(name)
        self.require(*kind.names)

    def _unrecorded(self, kind: Kind) -> list[str]:
        if any(entry.command == self._command for entry in self._ledger.entries.values()):
            return []
        names = []
        if kind.names and kind.names[0] not in self._ledger.entries:
            names += kind.names_in_our_form(self._root)
        if LOG in kind.names and digest_of(self._root / LOG) == hashlib.sha256().hexdigest():
            names.append(LOG)  # empty, as a run that was stopped at once left it
        if kind.recognise is not None:
            with contextlib.suppress(StoreError):
                names += kind.recognise(self._root)
        return [name for name in names if name not in self._ledger.entries and not (self._root / name).is_symlink()]

    def _adopt(self, name: str) -> None:
        if digest := digest_of(self._root / name):
            self._adopted[name] = Entry(name, self._command, (digest,))

    def _seal(self) -> None:
        """Notes what has become of all that was reserved, also by a command that was killed."""
        sealed = []
        for entry in self._ledger.entries.values():
            if GROWING not in entry.digests:
                continue
            sealed.append(Entry(entry.name, entry.command, ()))
            if self._obstacle_above(entry.name) is not None or (self._root / entry.name).is_symlink():
                continue
            if has_lost_its_form(self._root / entry.name):
                continue
            for name in _tree(self._root, entry.name):
                if digest := digest_of(self._root / name):
                    sealed.append(Entry(name, entry.command, (digest,)))
        if sealed:
            self._ledger.add(sealed)

    def _names(self) -> set[str]:
        """What this command has written, and is still there."""
        known = (*self._ledger.entries, *self._adopted)
        return {name for name in known if self._digests(name) and os.path.lexists(self._root / name)}

    def _digests(self, name: str) -> tuple[str, ...]:
        entry = self._adopted.get(name) or self._ledger.entries.get(name)
        return entry.digests if entry and entry.command == self._command else ()

    def _replacement(self, name: str, digest: str) -> Entry:
        if GROWING in self._digests(name):
            return Entry(name, self._command, (GROWING,))
        present = digest_of(self._root / name)
        return Entry(name, self._command, (digest,) if present in (None, digest) else (digest, str(present)))

    def _record(self, entries: list[Entry]) -> None:
        self._ledger.add([*self._adopted.values(), *entries])
        self._adopted.clear()

    def _obstacle_above(self, name: str) -> str | None:
        """A file or a link that stands where the name needs a folder."""
        for parent in _parents(name):
            if os.path.lexists(self._root / parent) and not _is_folder(self._root / parent):
                return parent
        return None

    def _refusal(self, name: str) -> UsageError:
        entry = self._ledger.entries.get(name)
        if (self._root / name).is_symlink():
            reason = "is a link"
        elif entry is None or FOLDER in entry.digests:
            reason = f"was not written by `envaudit {self._command}`"
        elif entry.command != self._command:
            result = _RESULTS.get(entry.command, f"the result of `envaudit {entry.command}`")
            problem = f"{self.folder} holds {result}, whose {name} would be overwritten"
            return UsageError(f"{problem}; give a different --out")
        else:
            reason = "was changed after envaudit wrote it"
        return UsageError(f"{self.folder / name} {reason}, so it is left alone; move it, or give a different --out")


class _Held(threading.local):
    def __init__(self) -> None:
        self.claims: dict[str, Claim] = {}


_held = _Held()


@contextlib.contextmanager
def claim(folder: Path | None, kind: Kind, continued: Iterable[str] = ()) -> Iterator[Claim]:
    """`continued` names files of ours that the command reads and carries on, so that an edit of them is not lost."""
    wanted = (folder or RUNS).absolute()
    made = [path for path in (wanted, *wanted.parents) if not os.path.lexists(path)]
    if folder is None:
        folder = _new_run_folder()
        made.insert(0, folder.absolute())
    place, claims = os.path.realpath(folder), _held.claims
    if place in claims:
        claims[place]._begin(kind, continued)
        yield claims[place]
        return
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_remove_empty, made)
        with writing(folder):
            ledger = Ledger(folder.absolute())
            held = claims[place] = Claim(folder, kind.command, ledger)
            cleanup.callback(claims.pop, place)
            cleanup.callback(_release, held, ledger)
            held._seal()
            held._begin(kind, continued)
        try:
            yield held
        except BaseException:
            with contextlib.suppress(OSError, StoreError):
                if held._names() == {LOG}:  # with no result, it would only keep other commands out
                    held.remove(LOG)
            raise


def _new_run_folder() -> Path:
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    with writing(RUNS):
        RUNS.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = RUNS / (stamp if number == 1 else f"{stamp}-{number}")
            with contextlib.suppress(FileExistsError):
                folder.mkdir(parents=True)
                break
    return folder


def _release(held: Claim, ledger: Ledger) -> None:
    with contextlib.suppress(OSError), contextlib.closing(ledger):  # on a full disk, the next claim does this
        held._seal()


def _parents(name: str) -> list[str]:
    """The innermost first."""
    return [str(parent) for parent in PurePosixPath(name).parents[:-1]]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _tree(root: Path, name: str) -> Iterator[str]:
    """The name if it exists, and all that lies below it."""
    if os.path.lexists(root / name):
        yield name
    if _is_folder(root / name):
        for inner in sorted(os.listdir(root / name)):
            yield from _tree(root, f"{name}/{inner}")


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()
