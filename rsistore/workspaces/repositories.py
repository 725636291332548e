"""The files of a user's repository at a commit. It is only ever read."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from rsistore import limits
from rsistore.errors import BadInput
from rsistore.records.base import Kind, object_id
from rsistore.records.snapshots import File, Mode
from rsistore.workspaces.git import MODES, GitFailed, git, read_objects
from rsistore.workspaces.trees import Files, is_too_large, stays_inside, too_large

_MODE_OF: dict[bytes, Mode] = {bits: mode for mode, bits in MODES.items()}
_SUBMODULE = b"160000"
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\n(?:ext-.*\n)*oid sha256:(\w{64})\n"
)


class Repository:
    """Submodules and LFS files count as ordinary files. A link that leads out is left out."""

    def __init__(self, folder: Path) -> None:
        try:
            found = git(folder, "rev-parse", "--git-common-dir", "--is-shallow-repository", "--show-cdup")
        except GitFailed as failed:
            hint = "name a clone on this machine; rsistore fetches nothing"
            cause = failed.message.rpartition(f"{folder}: ")[2]
            raise BadInput("git", f"{folder} is no Git repository that can be read: {cause}", hint) from None
        git_folder, shallow, up = [*found.decode().splitlines(), ""][:3]
        self.folder, self.git_folder = (folder / up).resolve(), (folder / git_folder).resolve()
        self.is_shallow = shallow == "true"
        self._listed: dict[bytes, tuple[str, File] | None] = {}  # by the line of `git ls-tree`
        self._names: dict[str, bytes] = {}  # Git's name for each blob
        self._submodules: dict[str, Repository] = {}

    def commit(self, revision: str) -> str:
        try:
            found = git(self.folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except (GitFailed, ValueError):
            message = f"{self.folder} has no commit {revision!r:.80}"
            if revision == "HEAD":
                raise BadInput(
                    "revision", f"{self.folder} has no commit yet", "give one with a history"
                ) from None
            if self.is_shallow:
                raise BadInput("revision", f"{message}: it is a shallow clone", self.deepen) from None
            raise BadInput("revision", message, "fetch it, or correct the name") from None
        return found.decode().strip()

    def ancestor_among(self, revisions: Collection[str]) -> str | None:
        """The one from which all the others descend, if there is one."""
        commits = {self.commit(revision): revision for revision in revisions}
        listed = git(
            self.folder, "rev-list", "--topo-order", "--parents", "--stdin", stdin="\n".join(commits).encode()
        )
        history = [line.split() for line in listed.decode().splitlines()][::-1]
        first = next(commit for commit, *_ in history if commit in commits)
        later = {first}
        for commit, *parents in history:
            if not later.isdisjoint(parents):
                later.add(commit)
        return commits[first] if later >= commits.keys() else None

    @property
    def deepen(self) -> str:
        return f"run `git fetch --unshallow` in {self.folder}"

    def files(self, revision: str) -> Files:
        commit = self.commit(revision)
        lines = git(self.folder, "ls-tree", "-rz", "--full-tree", commit).split(b"\0")[:-1]
        what = f"{self.folder} at {commit[:7]}"
        if len(lines) > limits.WORKSPACE_FILES:
            raise too_large(what)
        new = [line for line in lines if line not in self._listed]
        self._read_listed([line for line in new if not line.startswith(_SUBMODULE)], what)
        files = dict(filter(None, map(self._listed.get, lines)))
        for line in new:
            if line.startswith(_SUBMODULE):
                _, name, path = _parsed(line, what)
                files |= {f"{path}/{inner}": file for inner, file in self._submodule(path, name).items()}
        if is_too_large(files):
            raise too_large(what)
        return files

    def contents(self, blobs: Collection[str]) -> Iterator[bytes]:
        """The content of those blobs that `files` has named, in any order."""
        for _, data in read_objects(self.folder, [self._names[b] for b in blobs if b in self._names]):
            if data is not None:
                yield self._without_pointer(data, "a file")
        for submodule in self._submodules.values():
            yield from submodule.contents(blobs)

    def _read_listed(self, lines: list[bytes], what: str) -> None:
        waiting: dict[bytes, list[tuple[bytes, Mode, str]]] = defaultdict(list)
        for line in lines:
            bits, name, path = _parsed(line, what)
            waiting[name].append((line, _MODE_OF.get(bits, "file"), path))
        for name, data in read_objects(self.folder, waiting):
            where = f"{waiting[name][0][2]} of {what}"
            if data is None:
                hint = "if it is a partial clone, clone it again without `--filter`"
                raise BadInput("git", f"the content of {where} is not in the repository", hint)
            data = self._without_pointer(data, where)
            self._names[blob := object_id(Kind.BLOB, data)] = name
            for line, mode, path in waiting[name]:
                is_kept = ".rsis" not in path.split("/") and (mode != "link" or stays_inside(path, data))
                self._listed[line] = (path, File(blob, mode, len(data))) if is_kept else None

    def _without_pointer(self, data: bytes, where: str) -> bytes:
        if not (pointer := _LFS_POINTER.match(data)):
            return data
        name = pointer[1].decode()
        if not (path := self.git_folder / "lfs" / "objects" / name[:2] / name[2:4] / name).is_file():
            hint = f"run `git lfs fetch --all` in {self.folder}"
            raise BadInput("lfs", f"{where} is in Git LFS, and has not been fetched", hint)
        return path.read_bytes()

    def _submodule(self, path: str, commit: bytes) -> Files:
        missing = BadInput(
            "submodule",
            f"the submodule {path} of {self.folder} is not there at its commit {commit.decode()[:7]}",
            f"run `git submodule update --init --recursive` in {self.folder}, and fetch that commit",
        )
        if path not in self._submodules:
            places = [self.folder / path / ".git", self.git_folder / "modules" / path]
            if not (place := next((place for place in places if place.exists()), None)):
                raise missing
            self._submodules[path] = Repository(place.parent if place.name == ".git" else place)
        try:
            return self._submodules[path].files(commit.decode())
        except BadInput as error:
            raise (missing if error.kind == "revision" else error) from None


def _parsed(line: bytes, what: str) -> tuple[bytes, bytes, str]:
    head, _, path = line.partition(b"\t")
    bits, _, name = head.split()
    try:
        return bits, name, path.decode()
    except UnicodeError:
        raise BadInput("file", f"the name {path!r} in {what} is not UTF-8", "use another commit") from None
