"""Builds, lists and prunes our images. A tag is a digest of all that goes in, so an unchanged one is only looked up."""

import json
import re
import shutil
import tarfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from docker.errors import APIError

from envaudit import __version__
from envaudit.core.errors import StackError, UsageError
from envaudit.core.secrets import without_credentials
from envaudit.core.text import slug
from envaudit.stacks.cache import PACKAGE, code_digest, content_key, scratch_folder, turn
from envaudit.stacks.docker.engine import REPOSITORY, Engine, Label, asking, connect, failure, image_id, obtain_base
from envaudit.stacks.installer import Spare, forget_addresses, install, without_failed_builds
from envaudit.stacks.locks import heavy_part, light_part, lock_digest, lock_of, sparing
from envaudit.stacks.pythons import installed_python, minor_of, python_of
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import IMAGES, StackSpec, shipped_families
from envaudit.stacks.uv import BASE_PYTHON

_VALGRIND, _RENDERING, _PACKAGES, _SYSTEM, _WORKER = range(5)
"""The stages of the Dockerfile."""
_OFFLINE = {"network_mode": "none", "use_config_proxy": False}
_ROLES = ("stack", "system", "packages", "torch", "rendering", "valgrind", "base")
"""Each is built on the next."""
_Fill = Callable[[Path], dict[Label, str]]
"""Writes a build's files into a folder, and returns the image's labels."""


@dataclass(frozen=True)
class Image:
    tag: str
    id: str
    can_use_gpu: bool = False


def stages() -> list[str]:
    """The instructions of the Dockerfile's stages, without their FROM lines."""
    lines = (line for line in (IMAGES / "Dockerfile").read_text().splitlines() if not line.startswith("#"))
    return re.split(r"^FROM .*$", "\n".join(lines), flags=re.MULTILINE)[1:]


def worker_digest() -> str:
    return content_key(stages()[_WORKER], code_digest())


class ImageBuilder:
    def __init__(self, base: str | None, say: Say) -> None:
        self.engine, self.say = connect(), say
        self.base = obtain_base(self.engine, base, say)

    def image(self, spec: StackSpec) -> Image:
        if spec.interpreter is not None:
            raise UsageError(f"{spec.name} is an interpreter, which always runs as it is; it cannot become an image")
        base = self.base
        if spec.python not in (None, minor_of(base.python)):
            raise StackError(f"{spec.name} needs Python {spec.python}, and the base has {base.python}; see --base")
        lock = lock_of(spec, base.uv_options)
        return without_failed_builds(lock, partial(self._image, spec), sparing(spec, self.say))

    def _image(self, spec: StackSpec, lock: str) -> Image:
        base, family = self.base, spec.family
        own = json.dumps({"modules": family.modules if family else [], "groups": family.groups if family else []})
        below = valgrind_key = content_key(base.id, stages()[_VALGRIND])
        if _has_mujoco(lock):
            below = content_key(valgrind_key, stages()[_RENDERING])
        packages_key = content_key(below, without_credentials(lock), stages()[_PACKAGES])
        packages_tag = f"{REPOSITORY}/packages:{packages_key}"
        system = _system_packages(spec)
        system_tag = f"{REPOSITORY}/system:{content_key(packages_key, system, stages()[_SYSTEM])}"
        parent_tag = system_tag if system else packages_tag
        name = slug(spec.name) if family else "stack"
        tag = f"{REPOSITORY}/{name}:{content_key(parent_tag, worker_digest(), own)}"
        heavy = heavy_part(lock)

        def add_torch(folder: Path) -> dict[Label, str]:
            return {
                Label.ROLE: "torch",
                Label.PACKAGES: " ".join(self._install(folder, heavy, "torch", lambda *_: False)),
            }

        def add_packages(folder: Path) -> dict[Label, str]:
            versions = self._install(folder, light_part(lock), spec.name, sparing(spec, self.say))
            versions = sorted([*versions, *(line.split()[0] for line in heavy.splitlines() if line[0] != "-")])
            facts = {Label.LOCK: lock_digest(lock), Label.PYTHON: base.python, Label.PACKAGES: " ".join(versions)}
            return {Label.ROLE: "packages", **facts}

        def add_worker(folder: Path) -> dict[Label, str]:
            for file in PACKAGE.rglob("*.py"):
                copy = folder / "worker" / "envaudit" / file.relative_to(PACKAGE)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
            (folder / "worker" / "family.json").write_text(own)
            is_varied = spec.release or spec.with_torch or spec.added
            is_plain = family and not is_varied and system == " ".join(sorted(family.system))
            facts = {Label.FAMILY: family.name if family and is_plain else "", Label.PARENT: parent_tag}
            return {Label.ROLE: "stack", Label.WORKER: worker_digest(), Label.VERSION: __version__, **facts}

        if (identity := image_id(self.engine, tag)) is not None:
            return Image(tag, identity, _can_use_gpu(lock))
        valgrind_tag = f"{REPOSITORY}/valgrind:{valgrind_key}"
        parent = self._build("Valgrind", valgrind_tag, base.id, _VALGRIND, lambda _: {Label.ROLE: "valgrind"})
        if _has_mujoco(lock):
            rendering_tag = f"{REPOSITORY}/rendering:{below}"
            parent = self._build("OSMesa", rendering_tag, parent, _RENDERING, lambda _: {Label.ROLE: "rendering"})
        if heavy:  # a layer of its own below the other packages, which every stack with this torch shares
            torch_tag = f"{REPOSITORY}/torch:{content_key(below, without_credentials(heavy), stages()[_PACKAGES])}"
            parent = self._build("torch", torch_tag, parent, _PACKAGES, add_torch)
        parent = self._build(f"the packages of {spec.name}", packages_tag, parent, _PACKAGES, add_packages)
        if system:
            marks = {Label.ROLE: "system", Label.PARENT: packages_tag}
            parent = self._build(system, system_tag, parent, _SYSTEM, lambda _: marks, system)
        return Image(
            tag, self._build(f"the image of {spec.name}", tag, parent, _WORKER, add_worker), _can_use_gpu(lock)
        )

    def _install(self, folder: Path, lock: str, name: str, spare: Spare) -> list[str]:
        """Installs on the host, where proxies, certificates and index passwords are set up already."""
        site = folder / "packages" / "lib" / f"python{self.base.python.rpartition('.')[0]}" / "site-packages"
        options = (*self.base.uv_options, "--target", str(site))
        version = minor_of(self.base.python)
        python = installed_python(version)
        try:
            install(lock, "--python", python or BASE_PYTHON, *options, doing=f"installing {name}", spare=spare)
        except StackError as error:  # a package without a wheel must be built with the image's Python
            if python is not None or "built wheel" not in str(error):
                raise
            install(lock, "--python", python_of(version), *options, doing=f"installing {name}", spare=spare)
        shutil.rmtree(site / "bin", ignore_errors=True)  # scripts that name the host's interpreter
        forget_addresses(site)
        return sorted(info.stem.replace("-", "==").replace("_", "-").lower() for info in site.glob("*.dist-info"))

    def _build(self, title: str, tag: str, parent: str, stage: int, fill: _Fill, system: str = "") -> str:
        """Returns the image's id. Only one that installs with apt is built with a network."""
        engine, say = self.engine, self.say
        with turn(slug(tag)):
            if (found := image_id(engine, tag)) is not None:
                return found
            started = time.monotonic()
            say(f"Building {title}")
            # Docker keeps the proxy's variables out of an image's history.
            uses_apt = stage in (_VALGRIND, _RENDERING, _SYSTEM)
            options = {"rm": True, "forcerm": True, "buildargs": {"SYSTEM": system} if system else {}}
            options.update({} if uses_apt else _OFFLINE)
            building = f"building {title}"
            dockerfile = f"FROM {parent}{stages()[stage]}"
            output: list[str] = []
            with scratch_folder() as folder, asking(building), _context(folder, tag, dockerfile, fill) as file:
                for event in engine.build(fileobj=file, custom_context=True, tag=tag, decode=True, **options):
                    if "error" in event:
                        raise failure(building, f"{''.join(output)[-500:]} {event['error']}")
                    text = event.get("stream", "")
                    if step := re.match(r"Step (\d+/\d+) : (COPY|RUN)", text):
                        doing = {"COPY": "copying", "RUN": "installing" if uses_apt else "compiling"}[step[2]]
                        say(f"  {title}, step {step[1]}: {doing}")
                    output = [] if text.startswith("Step") else [*output, text]
                say(f"Built {tag} in {time.monotonic() - started:.0f} s")
                return str(engine.inspect_image(tag)["Id"])


def _can_use_gpu(lock: str) -> bool:
    """By NVIDIA's libraries, which the CUDA builds of torch and JAX bring, or by a package that has its own."""
    return re.search(r"^(nvidia-|jax-cuda|cupy|warp-lang|torch==\S+\+cu)", lock, re.MULTILINE) is not None


def _has_mujoco(lock: str) -> bool:
    return re.search(r"^mujoco==", lock, re.MULTILINE) is not None


def _system_packages(spec: StackSpec) -> str:
    names = set(spec.family.system if spec.family else ())
    if spec.with_video:
        names.add("ffmpeg")
    return " ".join(sorted(names))


def _context(folder: Path, tag: str, dockerfile: str, fill: _Fill) -> BinaryIO:
    files = folder / "context"
    files.mkdir()
    # One instruction for all labels: the API's own would add a step for each.
    label = " ".join(f"{key}={_quoted(value)}" for key, value in {**fill(files), Label.TAG: tag}.items())
    (files / "Dockerfile").write_text(f"{dockerfile}\nLABEL {label}\n")
    with tarfile.open(folder / "context.tar", "w", dereference=True) as archive:
        for path in sorted(files.iterdir()):
            archive.add(path, path.name, filter=_for_everyone)
    return (folder / "context.tar").open("rb")


def _quoted(value: str) -> str:
    return '"' + re.sub(r'([\\"$])', r"\\\1", " ".join(value.split())) + '"'


def _for_everyone(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Whatever the host's umask, the container's user must be able to read it."""
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    entry.mode = 0o755 if entry.isdir() or entry.mode & 0o100 else 0o644
    entry.mtime = int(entry.mtime)
    return entry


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
        images = engine.images(filters={"label": Label.TAG})
    locks = {name: lock_digest(lock_of(StackSpec(name, family=family))) for name, family in shipped_families().items()}
    ours = list(filter(_has_our_tag, images))
    ours.sort(key=lambda image: (_ROLES.index(image["Labels"][Label.ROLE]), -image["Created"]))
    entries, families, parents = [], set(), set()
    unbuilt = set(locks.values())  # the newest packages of these are kept for the next build
    for image in ours:
        marks = image["Labels"]
        tag, role, family, lock = (marks.get(key, "") for key in (Label.TAG, Label.ROLE, Label.FAMILY, Label.LOCK))
        if role == "stack":
            is_newest = family and family not in families and locks.get(family, lock) == lock
            current = bool(is_newest) and marks[Label.WORKER] == worker_digest()
            if current:
                families.add(family)
                parents.add(marks[Label.PARENT])
        else:
            current = (
                role in ("base", "valgrind", "rendering") or tag in parents or (role == "packages" and lock in unbuilt)
            )
            if current and role == "system":
                parents.add(marks[Label.PARENT])
        if current:
            unbuilt.discard(lock)
        python, packages = marks.get(Label.PYTHON, ""), marks.get(Label.PACKAGES, "").split()
        entries.append(Entry(tag, image["Id"], role, family, image["Size"], python, lock, packages, current))
    return entries


def _has_our_tag(image: dict[str, Any]) -> bool:
    """Podman puts a registry's name before each."""
    tags = {re.sub(r"^(localhost|docker\.io)/", "", tag) for tag in image["RepoTags"] or ()}
    return image["Labels"][Label.TAG] in tags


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
