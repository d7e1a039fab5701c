"""Turns a project folder into a wheel, without writing into the folder."""

import os
import shutil
import tempfile
from pathlib import Path

from envaudit.core.errors import UsageError
from envaudit.stacks.cache import cached_folder, content_key
from envaudit.stacks.installer import BASE_PYTHON, uv
from envaudit.stacks.origins import name_of
from envaudit.stacks.projects import source_files
from envaudit.stacks.pyproject import Project, project_name

MAX_BYTES = 2 << 30


def project_requirement(folder: Path, extras: str) -> str:
    wheel = project_wheel(folder)
    return f"{wheel.name.partition('-')[0]}{extras} @ {wheel.as_uri()}" if extras else wheel.as_uri()


def project_wheel(folder: Path) -> Path:
    """The wheel's path holds a digest of the sources, so an edit gives a new lock and a new stack."""
    folder = folder.resolve()
    files = source_files(folder)
    if sum((folder / file).stat().st_size for file in files) > MAX_BYTES:
        raise UsageError(f"{folder} holds over {MAX_BYTES >> 30} GB that git does not ignore; give a wheel as --stack")
    tools, indexes = _build_sources(Project(folder))
    digests = (content_key(os.fsencode(file), (folder / file).read_bytes()) for file in files)
    key = content_key(BASE_PYTHON, *tools, *digests)

    def build(output: Path) -> None:
        with tempfile.TemporaryDirectory(dir=output) as temporary:
            scratch = Path(temporary)
            copy = scratch / "source" / folder.name
            copy.mkdir(parents=True)
            for file in files:
                (copy / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(folder / file, copy / file)  # with their times, by which a build tells what is stale
            if (folder / ".git").exists():
                (copy / ".git").symlink_to(folder / ".git")  # for versions that come from tags
            # setuptools packs whatever lies in its build folder, wherever the project has put that.
            (scratch / "setup.cfg").write_text(f"[build]\nbuild_base = {str(scratch / 'build').replace('%', '%%')}\n")
            variables = {"DIST_EXTRA_CONFIG": str(scratch / "setup.cfg")}
            if indexes:
                variables["UV_INDEX"] = " ".join([*indexes, *os.environ.get("UV_INDEX", "").split()])
            # --no-sources leaves pyproject.toml to the backend. uv itself refuses some that pip takes.
            options = ["--wheel", "--no-sources", "--python", BASE_PYTHON, "-o", str(output)]
            if tools:
                (scratch / "tools.txt").write_text("\n".join(tools))
                options += ["--build-constraints", str(scratch / "tools.txt")]
            uv("build", *options, copy, variables=variables, doing=f"building {folder.name}")

    return next(cached_folder("wheels", key, build).glob("*.whl"))


def _build_sources(project: Project) -> tuple[list[str], list[str]]:
    """The sources of what its build requires: requirements with an address, and indexes."""
    required = set(map(name_of, project.tables.get("build-system", {}).get("requires", ())))
    tools, indexes = [], []
    for name, source in project.sources():
        if name not in required:
            continue
        if source.get("workspace"):
            source = {
                "path": next((path for path in project.root.members if project_name(path) == name), project.root.folder)
            }
        inner = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
        if "path" in source:
            path = source["path"]
            tools.append(f"{name} @ {(project_wheel(path) if path.is_dir() else path).as_uri()}")
        elif "git" in source:
            revision = "".join(f"@{source[key]}" for key in ("rev", "tag", "branch") if key in source)
            tools.append(f"{name} @ git+{source['git'].removeprefix('git+')}{revision}{inner}")
        elif "url" in source:
            tools.append(f"{name} @ {source['url']}{inner}")
        else:
            indexes += [index["url"] for index in project.indexes() if index.get("name") == source.get("index")]
    return tools, indexes
