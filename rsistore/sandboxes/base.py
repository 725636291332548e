"""What every sandbox takes and gives."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import NamedTuple, Protocol

from rsistore import limits
from rsistore.records.settings import HarnessSettings, role_variable
from rsistore.records.trials import Ending, Isolation

POLL_SECONDS = 0.05  # how soon a running command notices `stop`
KILLED = 137  # the exit code after SIGKILL
HARNESS_IMAGE = "harness"  # the key in Plan.images for `harness.image` or `harness.dockerfile`
CONFINED_HOME = "/home/sandbox"  # not below /tmp, where Codex refuses to put its own programs

LOOPBACK = "127.0.0.1"

Address = tuple[str, int]

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")


class GatewayAccess(NamedTuple):
    """The gateway's address on the host, and one caller's token."""

    host: str
    port: int
    token: str
    model: str
    roles: Mapping[str, str] = {}  # each role's model
    proxy: str | None = None  # for all that does not go to the gateway

    def variables(self, passed: Collection[str] = ()) -> dict[str, str]:
        """A command that is `passed` a key of its own for Gemini keeps it, and calls Google itself."""
        origin = f"http://{self.host}:{self.port}"
        gemini = {
            "GOOGLE_GEMINI_BASE_URL": origin,
            "GEMINI_API_BASE": f"{origin}/v1beta",
            "GEMINI_API_KEY": self.token,
        }
        models = {"RSIS_MODEL": self.model} | {role_variable(role): name for role, name in self.roles.items()}
        ids = {f"{key}_ID": name.split("/", 1)[-1].removeprefix("responses/") for key, name in models.items()}
        proxies = dict.fromkeys(_PROXY_VARIABLES, self.proxy) if self.proxy else {}
        return {
            **proxies,
            **around_proxies(self.host, proxies),
            **({} if "GEMINI_API_KEY" in passed or "GOOGLE_API_KEY" in passed else gemini),
            **models,
            **ids,
            "OPENAI_BASE_URL": f"{origin}/v1",
            "OPENAI_API_BASE": f"{origin}/v1",
            "OPENAI_API_KEY": self.token,
            "ANTHROPIC_BASE_URL": origin,
            "ANTHROPIC_API_BASE": origin,
            "ANTHROPIC_API_KEY": self.token,
        }

    @property
    def address(self) -> Address:
        return self.host, self.port


def around_proxies(host: str, variables: Mapping[str, str]) -> dict[str, str]:
    """What to add to a command's `variables` if they name a proxy, which could not reach `host`."""
    if {"http_proxy", "https_proxy", "all_proxy"}.isdisjoint(map(str.lower, variables)):
        return {}
    exempt = variables.get("no_proxy") or variables.get("NO_PROXY") or ""
    if exempt != "*" and host not in exempt.split(","):
        exempt = f"{exempt},{host}".lstrip(",")
    return {"no_proxy": exempt, "NO_PROXY": exempt}


@dataclass
class ListeningCommand:
    """Marks a command that is a server.

    A sandbox with a network of its own opens the same address on the host, once the command listens at it.
    Before that, a sandbox sets `terminate` to a function that sends SIGTERM to the command's processes.
    """

    address: Address
    terminate: Callable[[], object] | None = None


class Base(NamedTuple):
    """Files that a command finds in its working folder and may change, though the originals never do."""

    files: Path
    place: Path  # the working folder's path inside the sandbox


@dataclass(frozen=True)
class Command:
    """A shell command, and all of the host that it is given.

    The sandbox adds PATH, HOME, the locale, a TMPDIR of its own, the gateway's variables, and
    RSIS_HARNESS, RSIS_OUTPUT, RSIS_WORKSPACE and RSIS_STATE, which name its folders as the command sees them.
    """

    run: str
    folder: Path  # the working folder; what the command writes there is on the host afterwards
    timeout: float
    stdin: bytes = b""
    env: Mapping[str, str] = field(default_factory=dict)
    output: Path | None = None
    readable: tuple[Path, ...] = ()  # host folders that it may read, at their own paths
    access: GatewayAccess | None = None
    needs_network: bool = False  # for a setup command, whatever the plan says of trials
    base: Base | None = None  # lies under `folder`; only for a sandbox in which `OverlayProbe` works
    workspace: Path | None = None
    state: Path | None = None  # the environment's
    environment: Address | None = None  # where the trial's environment listens on the host
    service: ListeningCommand | None = None

    @property
    def reachable(self) -> dict[str, Address]:
        """The host's addresses that it reaches even without a network, by what listens there."""
        named = {"gateway": self.access and self.access.address, "environment": self.environment}
        return {name: address for name, address in named.items() if address}

    @property
    def writable(self) -> dict[str, Path]:
        """The host folders besides `folder` that it may write, at their own paths, by their variables."""
        named = {"RSIS_OUTPUT": self.output, "RSIS_WORKSPACE": self.workspace, "RSIS_STATE": self.state}
        return {name: folder.absolute() for name, folder in named.items() if folder}

    @property
    def place(self) -> Path:
        """The working folder, as the command sees it."""
        return (self.base.place if self.base else self.folder).absolute()

    def variables(self, given: Mapping[str, str] | None = None) -> dict[str, str]:
        """For a sandbox that shows the gateway where the host has it, and itself sets those in `given`."""
        environment = self.service.address if self.service else self.environment
        host = self.access.host if self.access else environment and environment[0]
        return {
            **self.env,
            **({"RSIS_ENVIRONMENT_URL": "http://{}:{}".format(*environment)} if environment else {}),
            **(self.access.variables(self.env) if self.access else {}),
            **(around_proxies(host, {**(given or {}), **self.env}) if host else {}),
            "RSIS_HARNESS": str(self.place),
            **{name: str(folder) for name, folder in self.writable.items()},
        }


class Exit(NamedTuple):
    """`ending` is exited, crashed, timeout, output_limit, interrupted, or not_run with a `fault`.

    "exited" means with code 0, and "crashed" with another; a signal's code is 128 + its number.
    """

    ending: Ending
    code: int | None
    stdout: bytes
    stderr: bytes  # its end, at most KEPT_LOG_BYTES
    elapsed_ms: int
    fault: str | None = None  # the sandbox's own failure, which is not the command's doing

    @classmethod
    def failed(cls, fault: str, started: float) -> "Exit":
        return cls("not_run", None, b"", b"", elapsed_ms(started), fault)

    def out_of_memory(self, memory_mb: int) -> "Exit":
        """Says so in the log, since a process that is killed cannot."""
        note = f"\nrsis: killed, probably for passing the memory limit of {memory_mb} MB\n"
        return self._replace(stderr=(self.stderr + note.encode())[-limits.KEPT_LOG_BYTES :])


@dataclass(frozen=True)
class SandboxContext:
    """What a sandbox's class is given when a command first needs it."""

    harness: HarnessSettings
    environ: Mapping[str, str]  # the host's variables, of which a command may see only a few
    owner: str  # names the store, for the labels of containers
    images: Mapping[str, str] = field(default_factory=dict)
    hidden: Sequence[Path] = ()  # what a confining sandbox must keep out of reach
    root: Path = Path()  # where relative mounts start


class Sandbox(Protocol):
    """Runs shell commands. Many threads may call `execute` at once.

    A class that keeps commands from the host's files says so with `confines = True`, and one
    that can put a command's `base` under its folder with `overlays = True`.
    """

    @property
    def isolation(self) -> Isolation: ...

    def execute(self, command: Command, stop: Event) -> Exit:
        """Returns once all children have ended. Setting `stop` interrupts the command promptly."""

    def close(self) -> None: ...


def elapsed_ms(started: float) -> int:
    return round((time.monotonic() - started) * 1000)


def home_variables(home: str) -> dict[str, str]:
    return {"HOME": home, "XDG_CACHE_HOME": f"{home}/.cache"}


def inherited(environ: Mapping[str, str]) -> dict[str, str]:
    """The few host variables that a command on the host gets without asking."""
    return {
        name: value
        for name, value in environ.items()
        if name in {"PATH", "HOME", "LANG", "TZ", "USER"} or name.startswith("LC_")
    }
