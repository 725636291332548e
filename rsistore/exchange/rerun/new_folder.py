"""Writing stored trees into the new folder. All that names a file here is a stranger's text."""

import re
from functools import cached_property
from pathlib import Path

from rsistore import limits
from rsistore.audit.bounds import BLOB_BYTES, EXPANSION
from rsistore.errors import Damaged
from rsistore.exchange.rerun.missing import Missing
from rsistore.queries.wording import paths_text
from rsistore.records.snapshots import Tree
from rsistore.store.objects import Store
from rsistore.store.snapshots import check_out
from rsistore.workspaces.checkouts import GitCommits, check_files
from rsistore.workspaces.trees import Files

ASK_AUTHOR = "ask the author for a bundle that has them"
REPOSITORY = "repository"

_BYTES_OF_A_FILE = 4 * limits.KIB  # on disk, however little it holds
_BYTES_OF_A_NAME = 128  # in one of Git's trees


class NewFolder:
    """Paths start at `root`. `missing` gathers what could not be written."""

    def __init__(self, root: Path, source: Store) -> None:
        self.root, self.source, self.missing = root, source, list[Missing]()
        self._room = BLOB_BYTES + EXPANSION * source.end
        self._taken: set[str] = set()
        self._written: dict[str, str] = {}

    def free_path(self, folder: str, name: str, ending: str = "") -> str:
        """A path that nothing else has, also where file names ignore case."""
        plain = re.sub(r"[^A-Za-z0-9_]+", "-", name)[:64].strip("-") or "unnamed"
        if f"{folder}/{plain}".lower() in self._taken:
            plain = f"{plain}.{len(self._taken)}"
        self._taken.add(f"{folder}/{plain}".lower())
        return f"{folder}/{plain}{ending}"

    def absent(self, files: Files) -> dict[str, str]:
        """Why each file that has no content here has none."""
        return {path: why for path, file in files.items() if (why := self.source.absence(file.blob))}

    def present(self, tree_id: str, what: str) -> Tree:
        """The tree without its absent files, which are noted as missing from `what`."""
        files = self.source.get(tree_id, Tree).files
        if absent := self.absent(files):
            named = paths_text([f"{path} ({why})" for path, why in absent.items()])
            hint = "write them yourself, or ask the author"
            self.missing.append(Missing("files", f"{what} lacks {named}", hint, list(absent)))
        return Tree({path: file for path, file in files.items() if path not in absent})

    def program(self, folder: str, name: str, tree_id: str, what: str) -> str:
        """Write a grader or an environment, and give its path."""
        self.write(path := self.free_path(folder, name), self.present(tree_id, what))
        return path

    def write(self, path: str, tree: Tree) -> None:
        self._spend(tree.size + _BYTES_OF_A_FILE * len(tree.files))
        check_out(self.source, tree, self.root / path)

    def workspace(self, name: str, key: str, files: Files, *, is_git: bool) -> str:
        """A folder's path, or a commit of `REPOSITORY`. Tasks that give the same `key` share it."""
        if (key := f"{is_git}/{key}") not in self._written:
            check_files(self.source, files)
            if is_git:
                self._spend(_BYTES_OF_A_FILE + _BYTES_OF_A_NAME * len(files))
                self._written[key] = self._commits.add(files)
            else:
                self._written[key] = self.free_path("workspaces", name)
                self.write(self._written[key], Tree(files))
        return self._written[key]

    @cached_property
    def _commits(self) -> GitCommits:
        return GitCommits(self.source, self.root / REPOSITORY)

    def _spend(self, size: int) -> None:
        """Many tasks can name one large tree."""
        self._room -= size
        if self._room < 0:
            message = (
                f"its files take more than {limits.size_text(BLOB_BYTES)} plus {EXPANSION:,} times its size"
            )
            raise Damaged("too_large", message, "ask the author for the tasks as files")
