"""A harness that is an agent's instructions, skills and settings, where they lie in a repository."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from rsistore.records.snapshots import Tree
from rsistore.store.ignores import path_matcher
from rsistore.workspaces.trees import Files


class AgentFiles:
    """The harness's files that match `patterns`. They take the place of all that match in a workspace."""

    def __init__(self, patterns: Sequence[str], harness: Tree) -> None:
        self._matches = path_matcher(patterns)
        self.files = {path: file for path, file in harness.files.items() if self._matches(path)}
        self._folders = {str(parent) for path in self.files for parent in PurePosixPath(path).parents}
        self._below = tuple(f"{path}/" for path in self.files)

    def covers(self, path: str) -> bool:
        """That includes a file where the harness has a folder, and the reverse."""
        return self._matches(path) or path in self._folders or path.startswith(self._below)

    def put_in(self, workspace: Files) -> Files:
        return {path: file for path, file in workspace.items() if not self.covers(path)} | self.files
