"""Where a workflow gets envaudit. No index has it: the name there belongs to another project."""

import base64
import hashlib
import io
import json
import zipfile
from importlib import metadata
from urllib.parse import urlsplit

from envaudit import __version__
from envaudit.core.errors import UsageError
from envaudit.stacks.cache import PACKAGE
from envaudit.stacks.spec import IMAGES


def _distribution() -> metadata.Distribution:
    try:
        return metadata.distribution("rl-envaudit")
    except metadata.PackageNotFoundError as error:
        raise UsageError("this envaudit is not installed, so give its git URL as --source") from error


def installed_address() -> str | None:
    """With its commit, if it was installed from a git URL that needs no login."""
    origin = json.loads(_distribution().read_text("direct_url.json") or "{}")
    address = urlsplit(origin.get("url", ""))
    if "vcs_info" not in origin or address.scheme != "https" or "@" in address.netloc:
        return None
    return f"git+{address.geturl()}@{origin['vcs_info']['commit_id']}"


def bundled_wheel() -> tuple[str, bytes]:
    """The name and content of a wheel of the envaudit that is running. The same files give the same bytes."""
    about = f"rl_envaudit-{__version__}.dist-info"
    files = {}
    for folder, place in ((PACKAGE, "envaudit"), (IMAGES, "envaudit/images")):
        for file in sorted(folder.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                files[f"{place}/{file.relative_to(folder).as_posix()}"] = file.read_bytes()
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{about}/{name}"] = (_distribution().read_text(name) or "").encode()
    files[f"{about}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: envaudit\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    digests = (base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=") for content in files.values())
    record = [
        f"{name},sha256={digest.decode()},{len(files[name])}\n" for name, digest in zip(files, digests, strict=True)
    ]
    files[f"{about}/RECORD"] = "".join([*record, f"{about}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return f"rl_envaudit-{__version__}-py3-none-any.whl", packed.getvalue()
