"""Running Git with none of the user's settings that could change what it reads or writes."""

import os
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from rsistore.errors import BadInput
from rsistore.records.snapshots import Mode

MODES: dict[Mode, bytes] = {"file": b"100644", "executable": b"100755", "link": b"120000"}

# Reading a partial clone would otherwise fetch into it.
_READ_ONLY = {"GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


class GitFailed(BadInput):
    def __init__(self, folder: Path, said: bytes) -> None:
        cause = said.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        super().__init__("git", f"Git failed in {folder}: {cause}", "check the repository with `git fsck`")


def start_git(
    folder: Path, *arguments: str, stdin: int | None = None, ours: bool = False, **variables: str
) -> subprocess.Popen[bytes]:
    """`ours` is for a repository that rsistore made. The user's own needs their `safe.directory`."""
    # In a hook, Git's variables name another repository.
    kept = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith("GIT_CONFIG")}
    try:
        return subprocess.Popen(
            ["git", "-C", str(folder), *arguments],
            stdin=subprocess.PIPE if stdin is None else stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=kept | _READ_ONLY | (_NO_SETTINGS if ours else {}) | variables,
            start_new_session=True,  # Ctrl-C is for rsis to act on
        )
    except FileNotFoundError:
        raise BadInput("git", "`git` is not on PATH", "install Git; a task with a `repo` needs it") from None


def finish_git(process: subprocess.Popen[bytes], folder: Path, stdin: bytes = b"") -> bytes:
    stdout, stderr = process.communicate(stdin)
    if process.returncode:
        raise GitFailed(folder, stderr)
    return stdout


def git(folder: Path, *arguments: str, stdin: bytes = b"", ours: bool = False) -> bytes:
    return finish_git(start_git(folder, *arguments, ours=ours), folder, stdin)


def read_objects(folder: Path, names: Collection[bytes]) -> Iterator[tuple[bytes, bytes | None]]:
    """Each object with its content, or with None if the repository lacks it."""
    if not names:
        return
    with tempfile.TemporaryFile() as asked:
        asked.writelines(name + b"\n" for name in names)
        asked.seek(0)
        with start_git(folder, "cat-file", "--batch", "--buffer", stdin=asked.fileno()) as process:
            assert process.stdout
            for name in names:
                size = process.stdout.readline().rpartition(b" ")[2].strip()
                yield name, process.stdout.read(int(size) + 1)[:-1] if size.isdigit() else None
