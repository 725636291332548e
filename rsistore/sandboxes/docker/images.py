"""Finds or builds images. A built image is named after its sources, so it is built once."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import docker
from blake3 import blake3
from docker.utils.build import exclude_paths

from rsistore.errors import Stopped
from rsistore.store.folders import is_litter

_LOG_LINES = 15
_LOCAL_PREFIX = "rsistore-"  # no registry has these, so none is asked
_LOCAL_PARENT = re.compile(rf"^\s*FROM\s+({_LOCAL_PREFIX}[\w.:-]+)", re.IGNORECASE | re.MULTILINE)


def find(api: docker.APIClient, name: str) -> str | None:
    try:
        return str(api.inspect_image(name)["Id"])  # type: ignore[no-untyped-call]
    except docker.errors.NotFound:
        return None


def find_or_pull(api: docker.APIClient, name: str, announce: Callable[[str], object] = str) -> str:
    try:
        if found := find(api, name):
            return found
        if name.startswith(_LOCAL_PREFIX):
            raise _not_made(name)
        announce(name)
        errors = [line["error"] for line in api.pull(name, stream=True, decode=True) if "error" in line]
        if found := find(api, name):
            return found
    except docker.errors.APIError as error:
        errors = [error.explanation]
    except docker.errors.InvalidRepository as error:
        errors = [error]
    message = (
        f"the image {name} is not on this machine and could not be pulled: {errors[-1] if errors else ''}"
    )
    raise Stopped("image", message, f"check the name, then build it or try `docker pull {name}`")


def find_or_build(
    api: docker.APIClient,
    dockerfile: Path,
    timeout: float | None,
    environ: Mapping[str, str],
    announce: Callable[[str], object],
) -> str:
    """The Dockerfile's folder is the build context."""
    context = dockerfile.parent
    tag = f"rsistore-built:{_digest(context, _context_files(dockerfile), dockerfile.name)}"
    if found := find(api, tag):
        return found
    for parent in _LOCAL_PARENT.findall(dockerfile.read_text("utf-8-sig", "replace")):
        if not find(api, parent):
            raise _not_made(parent)
    # The SDK has only the old builder, which knows neither `RUN --mount` nor here-documents.
    if not (program := shutil.which("docker", path=environ.get("PATH"))):
        raise Stopped("sandbox", f"`docker` is not on PATH, and {dockerfile} must be built", "install it")
    announce(str(dockerfile))
    hint = f"`docker build {context} -f {dockerfile}` shows the whole log"
    try:
        build = subprocess.run(
            [
                program,
                "build",
                "--force-rm",
                "--tag",
                tag,
                "--file",
                dockerfile.absolute(),
                context.absolute(),
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environ,
            timeout=timeout,
            text=True,
            errors="replace",
        )
    except subprocess.TimeoutExpired as error:
        raise Stopped("image", f"{dockerfile} was not built within {timeout:g} seconds", hint) from error
    if not (found := find(api, tag)):
        log = "\n".join(build.stdout.strip().splitlines()[-_LOG_LINES:])
        # A build often fails for want of a network, so this is an outage and not a mistake in the input.
        raise Stopped("image", f"{dockerfile} could not be built:\n{log}", hint)
    return found


def _not_made(name: str) -> Stopped:
    hint = (
        f"run `docker pull python:3.13-slim && docker tag python:3.13-slim {name}`, "
        "or `make base-image` in rsistore's source"
    )
    return Stopped("image", f"the image {name} has not been made on this machine", hint)


def _digest(root: Path, names: Iterable[str], salt: str) -> str:
    """A hash of the names, the contents and the executable bits."""
    whole = blake3(os.fsencode(salt))
    for name in sorted(names):
        path = root / name
        if path.is_symlink():
            content = b"link " + os.fsencode(path.readlink())
        elif path.is_file():
            content = b"file %d " % (path.stat().st_mode & 0o100) + blake3().update_mmap(path).digest()
        else:
            content = b"folder"
        whole.update(b"\0" + os.fsencode(name) + b"\0" + blake3(content).digest())
    return whole.hexdigest(16)


def _context_files(dockerfile: Path) -> set[str]:
    ignore = dockerfile.parent / ".dockerignore"
    lines = ignore.read_text("utf-8-sig", "replace").splitlines() if ignore.is_file() else []
    patterns = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    names = exclude_paths(str(dockerfile.parent), patterns, dockerfile.name)
    return {name for name in names if not is_litter(name)}  # which would give the image another id
