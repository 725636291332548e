"""Writing a stored workspace to a folder. A repository gets a history of one commit, and nothing else."""

import hashlib
import threading
from contextlib import suppress
from pathlib import Path

from rsistore.errors import Damaged
from rsistore.records.base import digest
from rsistore.records.snapshots import Tree, Workspace
from rsistore.store.snapshots import ObjectSource, check_out
from rsistore.workspaces.agent_files import AgentFiles
from rsistore.workspaces.git import MODES, finish_git, git, start_git
from rsistore.workspaces.trees import Files, files_of, stays_inside

_AUTHOR = b"rsistore <rsistore@localhost> 946684800 +0000"
_CONFIG = "[core]\n\trepositoryformatversion = 0\n[user]\n\tname = rsistore\n\temail = rsistore@localhost\n"
# A file is checked out as it is stored, whatever .gitattributes asks for.
_ATTRIBUTES = "* -text -ident -filter -working-tree-encoding\n"


class Checkouts:
    """Git's objects are made once, in `scratch`. Each workspace gets a pack of its own commit's alone."""

    def __init__(self, source: ObjectSource, scratch: Path) -> None:
        self._source, self._shared = source, scratch
        self._lock = threading.Lock()
        self._repository = GitCommits(source, scratch)
        self._commits: dict[str, str] = {}

    def write(self, workspace: Workspace, folder: Path, agent: AgentFiles | None = None) -> Files:
        """`agent` is in the commit too, so Git shows no edit, and cannot bring the older files back."""
        files, key = files_of(self._source, workspace.tree), workspace.tree
        if agent:
            files, key = agent.put_in(files), digest(key, agent.files)
        if not workspace.git:
            check_files(self._source, files)
            check_out(self._source, Tree(files), folder)
            return files
        with self._lock:
            if key not in self._commits:
                check_files(self._source, files)
                self._commits[key] = self._repository.add(files)
        commit, own = self._commits[key], _empty_repository(folder)
        (own / "refs" / "heads" / "main").write_text(f"{commit}\n")
        objects = str(self._shared / ".git" / "objects")
        filling = start_git(
            folder, "read-tree", "--reset", "-u", commit, ours=True, GIT_OBJECT_DIRECTORY=objects
        )
        try:
            pack = ["pack-objects", "-q", "--revs", "--window=0", str(own / "objects" / "pack" / "pack")]
            git(self._shared, *pack, stdin=f"{commit}\n".encode(), ours=True)
        finally:
            finish_git(filling, folder)
        return files


def check_files(source: ObjectSource, files: Files) -> None:
    """`verify` checks each part of a workspace, and this checks them together."""
    links = (path for path, file in files.items() if file.mode == "link")
    leaving = [path for path in links if not stays_inside(path, source.read(files[path].blob))]
    if unsafe := leaving or Tree(files).unsafe_paths():
        raise Damaged("unsafe_path", f"a workspace holds the unsafe path {unsafe[0]!r:.200}")


class GitCommits:
    """A new repository at `folder`, in which each commit has a branch of its own and no parent."""

    def __init__(self, source: ObjectSource, folder: Path) -> None:
        self._source, self._folder = source, folder
        self._blobs: dict[str, bytes] = {}  # Git's name for each that it has
        self._count = 0

    def add(self, files: Files) -> str:
        if not self._folder.exists():
            _empty_repository(self._folder)
        # Without deltas, no object of one commit is stored in terms of another's.
        settings = ["-c", "core.compression=1", "-c", "fastimport.unpackLimit=0"]
        importing = start_git(self._folder, *settings, "fast-import", "--quiet", "--depth=0", ours=True)
        names, lines = dict(self._blobs), []
        with importing, suppress(BrokenPipeError):
            assert importing.stdin
            for path, file in files.items():
                if file.blob not in names:
                    data = self._source.read(file.blob)
                    names[file.blob] = hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest().encode()
                    importing.stdin.write(b"blob\ndata %d\n%b\n" % (len(data), data))
                quoted = path.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n").encode()
                lines.append(b'M %b %b "%b"\n' % (MODES[file.mode], names[file.blob], quoted))
            branch = b"refs/heads/%d" % self._count
            head = b"commit %b\nmark :1\ncommitter %b\ndata 14\nInitial state\n" % (branch, _AUTHOR)
            printed = finish_git(importing, self._folder, b"".join([head, *lines, b"\nget-mark :1\n"]))
            self._blobs, self._count = names, self._count + 1
            return printed.decode().strip()
        raise OSError(0, "Git ended while it was given a workspace")


def _empty_repository(folder: Path) -> Path:
    own = folder / ".git"
    for name in ("objects/pack", "refs/heads", "info"):
        (own / name).mkdir(parents=True)
    (own / "HEAD").write_text("ref: refs/heads/main\n")
    (own / "config").write_text(_CONFIG)
    (own / "info" / "attributes").write_text(_ATTRIBUTES)
    return own
