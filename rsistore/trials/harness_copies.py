"""A fresh copy of a harness for each trial, with what its setup command made."""

import shutil
import threading
from pathlib import Path

from rsistore.records.base import digest
from rsistore.records.snapshots import Tree
from rsistore.sandboxes.base import Command, Exit, Sandbox
from rsistore.store.files import hash_file
from rsistore.store.scratch import remove_folder
from rsistore.store.snapshots import check_out
from rsistore.trials.base import TrialContext

SETUP_SECONDS = 1800


class SetupFailed(Exception):
    def __init__(self, ended: Exit) -> None:
        self.ended = ended


class HarnessCopies:
    def __init__(self, context: TrialContext, sandbox: Sandbox) -> None:
        self._context, self._sandbox = context, sandbox
        self._lock = threading.Lock()
        self._built: dict[str, Path] = {}

    def lay_out(self, tree_id: str, folder: Path, stop: threading.Event) -> tuple[Path, ...]:
        """Write the harness to `folder`. Returns the host folders that it links to."""
        tree = self._context.source.get(tree_id, Tree)
        check_out(self._context.source, tree, folder)
        if not self._context.plan.harness.setup:
            return ()
        with self._lock:
            if tree_id not in self._built:
                self._built[tree_id] = self._set_up(tree, stop)
        _overlay(self._built[tree_id], folder, set(_made_list(self._built[tree_id]).read_text().split("\0")))
        return (self._built[tree_id],)

    def _set_up(self, tree: Tree, stop: threading.Event) -> Path:
        from pathspec import GitIgnoreSpec

        context, settings = self._context, self._context.plan.harness
        patterns = GitIgnoreSpec.from_lines(settings.setup_inputs)
        inputs = {path: file for path, file in tree.files.items() if patterns.match_file(path)}
        # The path is in the key because a virtual environment does not survive a move.
        key = digest(settings.setup, settings.sandbox, context.plan.images, inputs, str(context.cache))
        built = context.cache / "setup" / key[:16]
        if not _made_list(built).exists():
            remove_folder(built)
            check_out(context.source, tree, built)
            command = Command(settings.setup, built, SETUP_SECONDS, env=context.passed, needs_network=True)
            ended = self._sandbox.execute(command, stop)
            if ended.ending != "exited":
                raise SetupFailed(ended)
            draft = built.with_suffix(".new")
            draft.write_text("\0".join(_made_below(built, "", tree)))
            draft.replace(_made_list(built))
        return built


def _made_list(built: Path) -> Path:
    return built.with_suffix(".made")


def _is_environment(path: Path) -> bool:
    return path.name == "node_modules" or (path / "pyvenv.cfg").exists()


def _made_below(folder: Path, lead: str, tree: Tree) -> list[str]:
    """What the setup command added or changed. An environment counts as one thing."""
    made = []
    for path in folder.iterdir():
        name = lead + path.name
        if path.name == "__pycache__":
            continue
        if path.is_dir() and not path.is_symlink() and not _is_environment(path):
            made += _made_below(path, f"{name}/", tree)
        elif name not in tree.files or (
            not path.is_symlink() and hash_file(path)[0] != tree.files[name].blob
        ):
            made.append(name)
    return made


def _overlay(built: Path, folder: Path, made: set[str]) -> None:
    """Environments are large, so they are linked. All else is copied."""
    for name in made - {""}:
        source, target = built / name, folder / name
        if target.is_dir():
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        if source.is_dir() and not source.is_symlink():
            target.symlink_to(source)
        else:
            shutil.copy2(source, target, follow_symlinks=False)
