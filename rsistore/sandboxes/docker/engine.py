"""The connection to the Docker engine, and the labels by which containers are found again."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import docker
from docker.errors import DockerException
from urllib3.exceptions import HTTPError

from rsistore.errors import Stopped

OWNER_LABEL = "rsistore.owner"
PID_LABEL = "rsistore.pid"


class SandboxFault(Exception):
    """A container could not do what it was asked to."""


# The errors of `requests`, which the SDK lets through, are OSErrors.
FAILURES = (SandboxFault, DockerException, HTTPError, OSError)


def explain(error: Exception) -> str:
    """The innermost cause, which the SDK buries under the names of its HTTP libraries."""
    cause: BaseException = error
    while not isinstance(cause, SandboxFault) and not getattr(cause, "explanation", None):
        if not (inner := cause.__cause__ or cause.__context__):
            break
        cause = inner
    return str(getattr(cause, "explanation", None) or cause)


@contextlib.contextmanager
def needing_engine() -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        hint = "start Docker and check that `docker info` works, then run the same command again"
        raise Stopped("sandbox", f"the Docker engine is not available: {explain(error)}", hint) from error


def connect(environ: Mapping[str, str]) -> docker.APIClient:
    with needing_engine():
        api = docker.from_env(environment=dict(environ), timeout=300, max_pool_size=256).api
    if api.base_url != "http+docker://localhost":
        hint = "point DOCKER_HOST at a Unix socket, or unset it"
        raise Stopped("sandbox", "the Docker engine must run on this machine, to share its folders", hint)
    return api


def labels(owner: str) -> dict[str, str]:
    return {OWNER_LABEL: owner, PID_LABEL: str(os.getpid())}


def remove_leftovers(api: docker.APIClient, owner: str) -> None:
    """Removes this owner's containers, but for those of an rsis that still runs."""
    for container in api.containers(all=True, filters={"label": f"{OWNER_LABEL}={owner}"}):
        if not _alive(int(container["Labels"].get(PID_LABEL, 0))):
            with contextlib.suppress(docker.errors.APIError):  # the engine is removing it already
                api.remove_container(container["Id"], v=True, force=True)


def compose_container(api: docker.APIClient, service: str, folder: Path) -> str | None:
    """The running container of a Compose service whose project lies below `folder`."""
    for container in api.containers(filters={"label": f"com.docker.compose.service={service}"}):
        project = container["Labels"].get("com.docker.compose.project.working_dir", "")
        if Path(project).resolve().is_relative_to(folder.resolve()):
            return str(container["Id"])
    return None


def _alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return pid > 0
