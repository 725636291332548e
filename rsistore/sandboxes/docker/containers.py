"""A container that waits for commands, and that lives no longer than the process that made it."""

import contextlib
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import docker
from docker.types import LogConfig, Mount

from rsistore import limits
from rsistore.sandboxes.base import KILLED, Exit, elapsed_ms
from rsistore.sandboxes.docker import streams
from rsistore.sandboxes.docker.engine import FAILURES, SandboxFault

ROOT = "0"
_DYING_CHECKS = 5

# It ends with its input, which closes when rsis dies. While it waits for the subshell, it reaps orphans.
_KEEPER = "while (while read -r _; do :; done); [ $? -gt 128 ]; do :; done"
# The SDK drops output that arrives with the engine's HTTP headers, so a command waits for a first line.
# The dot shows that it started: the engine reports its own failures as if they were the command's.
_STARTER = 'read -r _ && printf . && exec "$@"'
_LIST_PROCESSES = 'cd /proc && for pid in [0-9]*; do [ "$pid" = $$ ] || printf "%s " "$pid"; done'
# All are stopped first, so that none can fork away. Spared are the listed processes, the session of
# process 1, and their children. The children of the killed pass to process 1, for the next round.
_FREEZE = "kill -s STOP -- -1 2>/dev/null || :"
_END_PROCESSES = f"""
{_FREEZE}; cd /proc; quiet_rounds=0
while [ $quiet_rounds -lt 2 ]; do
  quiet_rounds=$((quiet_rounds + 1))
  for pid in [0-9]*; do
    case " $1 $$ " in *" $pid "*) continue;; esac
    state=Z parent= session=
    while read -r key value _; do
      case $key in State:) state=$value;; PPid:) parent=$value;; NSsid:) session=$value; break;; esac
    done <"$pid/status"
    if [ "$session" != 1 ] && [ "$parent" -le 1 ]; then
      kill -s KILL "$pid"
      [ "$state" = Z ] || quiet_rounds=0
    fi
  done
done 2>/dev/null
kill -s CONT -- -1 2>/dev/null; cd /
"""


class ScriptFailed(SandboxFault):
    """The container runs, but a command could not be started in it, or housekeeping failed."""


@dataclass(frozen=True)
class ContainerSpec:
    image: str
    network: str  # none, bridge or host
    memory_mb: int
    processes: int | None
    cpus: float | None = None
    mounts: Sequence[Mount] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    folder: str | None = None
    user: str | None = None
    keeps_entrypoint: bool = False


class Container:
    def __init__(self, api: docker.APIClient, identifier: str, spec: ContainerSpec) -> None:
        self.api = api
        self.id = identifier
        self._memory_mb = spec.memory_mb
        self._network = spec.network

    def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        stop: Event,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        user: str | int | None = None,
        folder: str | None = None,
    ) -> Exit:
        """What is cut short or left behind runs on, until `end_processes` or the container's end."""
        started = time.monotonic()
        execution = self.api.exec_create(
            self.id,
            ["sh", "-c", _STARTER, "sh", *argv],
            stdin=True,
            environment=dict(env or {}),
            user="" if user is None else str(user),
            workdir=folder,
        )["Id"]
        with streams.take_socket(self.api.exec_start(execution, socket=True)) as line:
            ending, stdout, stderr = streams.converse(
                line, b"\n" + stdin, started + timeout, stop, 1 + limits.OUTPUT_BYTES
            )
        if not ending and not stdout.startswith(b"."):
            cause = (stdout + stderr).decode(errors="replace").strip() or "is there an `sh` in the image?"
            self._require_running()
            raise ScriptFailed(f"a command could not be started in the container: {cause}")
        code = None
        while not ending:
            if (state := self.api.exec_inspect(execution))["Running"]:  # it only closed its streams
                ending = streams.cut_short(started + timeout, stop)
                time.sleep(0.005)
            else:
                code = state["ExitCode"]
                ending = "exited" if code == 0 else "crashed"
        result = Exit(ending, code, stdout[1:], stderr, elapsed_ms(started))
        if code != KILLED:
            return result
        self._require_running()
        return result.out_of_memory(self._memory_mb)

    def script(self, text: str, *arguments: str) -> str:
        """Runs a short piece of housekeeping as root, which has to succeed."""
        argv = ["sh", "-c", text, "sh", *arguments]
        result = self.run(argv, timeout=60, stop=Event(), user=ROOT, folder="/")
        if result.ending == "timeout":
            raise SandboxFault("the container did not answer within a minute")
        if result.ending != "exited":
            cause = result.stderr.decode(errors="replace").strip() or result.ending
            raise ScriptFailed(f"the container could not be prepared: {cause}")
        return result.stdout.decode(errors="replace")

    def survey(self, place: str) -> tuple[str, bool]:
        """The processes that now run, for `end_processes` to spare, and whether `place` exists."""
        listing = self.script(f'{_LIST_PROCESSES}; [ ! -e "$1" ] || printf +', place)
        return listing.removesuffix("+"), listing.endswith("+")

    def terminate_processes(self) -> None:
        with contextlib.suppress(*FAILURES):  # it may have just ended
            self.script("kill -s TERM -- -1")

    def freeze_processes(self) -> None:
        self.script(_FREEZE)

    def end_processes(self, spared: str, then: str) -> None:
        """`then` is a script to run afterwards."""
        self.script(_END_PROCESSES + then, spared)

    def working_folder(self) -> str:
        return str(self._config()["WorkingDir"] or "/")

    def default_user(self) -> str:
        return str(self._config()["User"] or ROOT)

    def variables(self) -> dict[str, str]:
        """The image's, and the proxies that Docker's client configuration adds to every container."""
        return dict(each.partition("=")[::2] for each in self._config()["Env"] or ())

    def move_to(self, network: str) -> None:
        if network != self._network:
            self.api.disconnect_container_from_network(self.id, self._network)
            self.api.connect_container_to_network(self.id, network)
            self._network = network

    def _config(self) -> Any:
        return self.api.inspect_container(self.id)["Config"]

    def _require_running(self) -> None:
        """The engine calls a dying container running for a moment, but it no longer lists its processes."""
        for _ in range(_DYING_CHECKS):
            if not self.api.top(self.id)["Processes"]:
                raise SandboxFault("the container stopped before its work was done")
            time.sleep(0.1)


@contextlib.contextmanager
def fresh_container(
    api: docker.APIClient, spec: ContainerSpec, labels: dict[str, str]
) -> Iterator[Container]:
    memory = spec.memory_mb * limits.MIB
    keeper = ["sh", "-c", _KEEPER]
    with attached(
        api,
        spec.image,
        {
            "entrypoint": None if spec.keeps_entrypoint else keeper,
            "command": keeper if spec.keeps_entrypoint else None,
            "environment": dict(spec.env),
            "working_dir": spec.folder,
            "user": spec.user,
            "labels": labels,
        },
        {
            "network_mode": spec.network,
            "mounts": list(spec.mounts),
            "mem_limit": memory,
            "memswap_limit": memory,
            "pids_limit": spec.processes,
            "nano_cpus": round(spec.cpus * 10**9) if spec.cpus else None,
        },
    ) as (identifier, _):
        yield Container(api, identifier, spec)


@contextlib.contextmanager
def attached(
    api: docker.APIClient, image: str, options: dict[str, Any], host: dict[str, Any], *, read: bool = False
) -> Iterator[tuple[str, socket.socket]]:
    """Starts a container with a socket to its input. On leaving, all in it is dead; the engine removes it."""
    host_config = api.create_host_config(auto_remove=True, log_config=LogConfig(type="none"), **host)
    identifier = api.create_container(image, stdin_open=True, host_config=host_config, **options)["Id"]
    with contextlib.ExitStack() as stack:
        try:
            wanted = {"stream": 1, "stdin": 1, "stdout": int(read), "stderr": int(read)}
            line = stack.enter_context(streams.take_socket(api.attach_socket(identifier, wanted)))
            api.start(identifier)
            yield identifier, line
        finally:
            try:
                api.kill(identifier)
            except FAILURES:
                with contextlib.suppress(*FAILURES):
                    api.remove_container(identifier, v=True, force=True)
