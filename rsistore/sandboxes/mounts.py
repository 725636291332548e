"""Which of the host's files a confined command sees."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rsistore.errors import BadInput

ETC = Path("/etc")

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "nix/store", "etc/ld.so.cache")
# Only what programs need in order to run: the rest of /etc holds passwords and host keys.
_SETTINGS = (
    "alternatives ca-certificates fonts gai.conf group hosts java* localtime mime.types nsswitch.conf "
    "os-release passwd pki/ca-trust pki/tls/cert* protocols python3* resolv.conf services ssl/cert* "
    "ssl/openssl.cnf"
)
_INSTALLED = ("bin", "lib", "lib64", "libexec", "include", "ssl", "pyvenv.cfg")
_INTERPRETERS = ("python", "python3", "node", "ruby", "java")
_AGENTS = ("claude", "codex")  # their installers put a link on PATH


def system() -> list[Path]:
    return [path for name in _SYSTEM if (path := Path("/", name)).exists()]


def copy_settings(folder: Path, hidden: Sequence[Path]) -> list[Path]:
    """Makes `folder` a small /etc, so that one mount does for many. Returns what needs a mount of its own."""
    uncopied = []
    for path in (path for pattern in _SETTINGS.split() for path in ETC.glob(pattern) if path.exists()):
        copy = folder / path.relative_to(ETC)
        if path.name == "resolv.conf" or masks([path], hidden):  # it changes with the network
            uncopied.append(path)
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        with suppress(PermissionError, shutil.Error):  # a harness could not have read that either
            shutil.copytree(path, copy, symlinks=True) if path.is_dir() else shutil.copy(path, copy)
    return uncopied


def own_python() -> tuple[str, list[Path]]:
    """The interpreter that runs rsistore, and its installation without the virtual environment."""
    executable = Path(sys.executable).resolve()
    return str(executable), list(_installation(executable.parent, None))


def programs(search_path: str, home: Path | None) -> Iterator[Path]:
    """The folders on PATH with their libraries, and the installations that their interpreters link to."""
    for folder in map(Path, search_path.split(os.pathsep)):
        if not folder.is_absolute():
            continue
        yield from _installation(folder, home)
        for name in _INTERPRETERS:
            link = folder / name
            while os.path.islink(link) and os.path.exists(link):
                link = Path(os.path.normpath(link.parent.resolve() / link.readlink()))
                yield from _installation(link.parent, home)
        for name in _AGENTS:
            yield from _linked_agent(folder / name)


def _linked_agent(link: Path) -> Iterator[Path]:
    """The program alone, or Codex's package: the folder around it may hold the user's login."""
    while os.path.islink(link) and os.path.exists(link):
        link = Path(os.path.normpath(link.parent.resolve() / link.readlink()))
        package = link.parent.parent
        yield package if os.path.exists(package / "codex-package.json") else link


def _installation(folder: Path, home: Path | None) -> Iterator[Path]:
    """Never a whole prefix: ~/.local and ~/.cargo keep credentials beside their `bin`."""
    prefix = folder.parent
    if home and home.is_relative_to(folder):
        return
    if folder.name == "shims" and not (home and home.is_relative_to(prefix)):
        parts = [prefix]  # pyenv and its like: a shim runs the manager, which picks a version
    elif folder.name == "bin":
        parts = [prefix / name for name in _INSTALLED]
    else:
        parts = [folder]
    yield from filter(os.path.exists, parts)


def outermost(paths: Iterable[Path]) -> list[Path]:
    """Without those that another of them already shows."""
    kept: list[Path] = []
    for path in sorted(set(paths)):
        if not (kept and path.is_relative_to(kept[-1])):
            kept.append(path)
    return kept


def requested(mounts: Sequence[str], root: Path, hidden: Sequence[Path]) -> list[Path]:
    """The paths of `harness.mounts`."""
    paths = [Path(os.path.abspath(root / os.path.expanduser(mount))) for mount in mounts]
    for mount, path in zip(mounts, paths, strict=True):
        if not path.exists():
            raise BadInput("config", f"`harness.mounts`: {mount} does not exist", f"looked for {path}")
        if path == Path("/") or path.resolve() in {each.resolve() for each in hidden}:
            message = f"`harness.mounts`: {mount} holds what the harness must not see"
            raise BadInput("config", message, "mount only the folders that it needs")
    return paths


def masks(shown: Iterable[Path], hidden: Sequence[Path]) -> list[Path]:
    """Where, inside the sandbox, something hidden would show through something shown."""
    secrets = [path.resolve() for path in hidden if path.exists()]
    found = []
    for path in shown:
        real = path.resolve()
        below = outermost(secret for secret in secrets if secret.is_relative_to(real))
        found += [path / secret.relative_to(real) for secret in below]
    return sorted(set(found))
