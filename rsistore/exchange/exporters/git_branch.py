"""A commit and its ancestors as a Git branch, through `git fast-import`. No work folder is touched."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from rsistore.errors import BadInput, Damaged
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import resolve_commit
from rsistore.queries.texts import visible
from rsistore.records.snapshots import Commit, Tree
from rsistore.store.objects import Store

_MODES = {"file": "100644", "executable": "100755", "link": "120000"}


def export_branch(
    history: History, rev: str, repository: Path, branch: str, harness: Path | None = None
) -> int:
    """Returns how many commits the branch got from the store. The same lineage gives the same Git commits.

    If the folder `harness` lies in the repository, the branch grows from the Git revision that the first
    commit noted, and changes that folder alone.
    """
    line = _lineage(history.store, resolve_commit(history, rev))
    if branch.startswith("-") or _git(Path(), "check-ref-format", f"refs/heads/{branch}").returncode:
        raise BadInput("git", f"{branch!r} cannot name a Git branch", "see `git help check-ref-format`")
    base, folder = _footing(repository, harness, line[0][1])
    with tempfile.TemporaryFile() as script:
        script.writelines(_script(history.store, line, branch, base, folder))
        script.seek(0)
        _prepare(repository, branch)
        imported = _git(repository, "fast-import", "--quiet", "--done", stdin=script.fileno())
    if imported.returncode:
        message = f"Git did not write the branch {branch}: {imported.stderr.strip()}"
        raise BadInput("git", message, "if that branch holds other commits, name a new one with `--branch`")
    return len(line)


def repository_around(folder: Path) -> Path:
    if not (top := _git(folder, "rev-parse", "--show-toplevel").stdout.removesuffix("\n")):
        raise BadInput(
            "git", f"{folder} is not in a Git repository", "name one, or a new folder, with `--to`"
        )
    return Path(top)


def _lineage(store: Store, tip: str) -> list[tuple[str, Commit]]:
    line = [(tip, store.get(tip, Commit))]
    while parents := line[-1][1].parents:
        line.append((parents[0], store.get(parents[0], Commit)))
    return line[::-1]


def _footing(repository: Path, harness: Path | None, first: Commit) -> tuple[str | None, PurePosixPath]:
    """The Git commit that the branch grows from, and where in it the harness is."""
    if harness and first.git_revision and harness.is_relative_to(repository := repository.resolve()):
        revision = f"{first.git_revision}^{{commit}}"
        if base := _git(
            repository, "rev-parse", "-q", "--verify", "--end-of-options", revision
        ).stdout.strip():
            return base, PurePosixPath(harness.relative_to(repository))
    return None, PurePosixPath()


def _prepare(repository: Path, branch: str) -> None:
    if not repository.exists() or not any(repository.iterdir()):
        repository.mkdir(parents=True, exist_ok=True)
        _git(repository, "init", "--quiet")
    elif not (repository / ".git").exists() and not (repository / "HEAD").is_file():
        hint = "give a repository's top folder, or a new or empty one"
        raise BadInput("git", f"{repository} is not a Git repository", hint)
    elif f"branch refs/heads/{branch}\n" in _git(repository, "worktree", "list", "--porcelain").stdout:
        raise BadInput("git", f"the branch {branch} is checked out", "switch to another, or use `--branch`")


def _script(
    store: Store, line: list[tuple[str, Commit]], branch: str, base: str | None, folder: PurePosixPath
) -> Iterator[bytes]:
    before = Tree({})
    for commit_id, commit in line:
        tree = store.get(commit.tree, Tree)
        if unsafe := tree.unsafe_paths():
            raise Damaged("unsafe_path", f"a tree holds the unsafe path {unsafe[0]!r}")
        message = f"{visible(commit.message).strip()}\n\nRsis-Commit: {commit_id}\n".encode()
        yield f"commit refs/heads/{branch}\ncommitter rsistore <> {commit.time_ms // 1000} +0000\n".encode()
        yield b"data %d\n%b" % (len(message), message)
        if base and not commit.parents:
            yield f"from {base}\n".encode()
        # Removals come first, since a file may have become a folder.
        for path in sorted(before.changed_paths(tree), key=tree.files.__contains__):
            quoted = '"' + "".join(f"\\{byte:03o}" for byte in str(folder / path).encode()) + '"'
            if file := tree.files.get(path):
                yield f"M {_MODES[file.mode]} inline {quoted}\n".encode()
                yield b"data %d\n" % sum(len(chunk) for chunk in store.stream(file.blob))
                yield from store.stream(file.blob)
                yield b"\n"
            else:
                yield f"D {quoted}\n".encode()
        before = tree
    yield b"done\n"


def _git(folder: Path, *arguments: str, stdin: int = subprocess.DEVNULL) -> subprocess.CompletedProcess[str]:
    try:
        command = ["git", "-C", str(folder), *arguments]
        return subprocess.run(command, stdin=stdin, capture_output=True, text=True, errors="surrogateescape")
    except FileNotFoundError as error:
        raise BadInput("git", "Git is not installed", "install it, and run the command again") from error
