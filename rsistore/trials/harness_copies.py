"""A fresh copy of a harness for each trial, with what its setup command made."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from rsistore import limits
from rsistore.records.base import digest
from rsistore.records.snapshots import Tree
from rsistore.sandboxes.base import Base, Command, Exit, Sandbox
from rsistore.sandboxes.overlays import OverlayProbe
from rsistore.store.scratch import remove_folder
from rsistore.store.snapshots import check_out
from rsistore.trials.base import TrialContext
from rsistore.trials.folder_copies import FolderCopies
from rsistore.trials.setup_cache import SetupCache

SETUP_SECONDS = 1800

_SCRIPT_BYTES = 1 * limits.MIB
# The files of a virtual environment that name the folder in which it was made.
_NAMING_THEIR_PLACE = ("bin/*", "lib/*/site-packages/*.pth", "lib/*/site-packages/__editable__*.py")


class SetupFailed(Exception):
    def __init__(self, ended: Exit) -> None:
        self.ended = ended


class HarnessLayout(NamedTuple):
    """What a `Command` in the harness's folder needs, under the same names."""

    readable: tuple[Path, ...] = ()
    base: Base | None = None


class HarnessCopies:
    def __init__(self, context: TrialContext, sandbox: Sandbox) -> None:
        self._context, self._sandbox = context, sandbox
        self._cache, self._overlays = SetupCache(context.cache / "setup"), OverlayProbe(sandbox)
        # Compiling a large package takes seconds. Code that is confined must not leave bytecode for others.
        self._copies = FolderCopies(keeps_bytecode=not sandbox.isolation.confined)

    @contextmanager
    def laid_out(
        self,
        tree_id: str,
        folder: Path,
        stop: threading.Event,
        how: Literal["overlay", "copy", "link"] = "overlay",
    ) -> Iterator[HarnessLayout]:
        """The harness in `folder`, a scratch folder. Nothing that is done to it reaches a later one.

        What setup made comes as an overlay if the sandbox can do that, and otherwise as a copy. With
        `link`, for a folder that is uploaded to a container, environments are links that cannot be written.
        """
        tree = self._context.source.get(tree_id, Tree)
        check_out(self._context.source, tree, folder)
        if not self._context.plan.harness.setup:
            yield HarnessLayout()
            return
        with ExitStack() as stack:
            base = stack.enter_context(
                self._cache.using(self._key(tree), tree, lambda place: self._set_up(tree, place, stop))
            )
            if how == "link":
                _link_environments(base, folder)
                yield HarnessLayout(readable=(base.place,))
            elif how == "overlay" and self._overlays.works_for(base):
                _uncover(base.files, folder)
                yield HarnessLayout(base=base)
            else:
                copy_made(base, folder, self._copies, stack)
                yield HarnessLayout(readable=(base.place,))

    def close(self) -> None:
        self._copies.close()

    def _key(self, tree: Tree) -> str:
        context, settings = self._context, self._context.plan.harness
        inputs = _setup_inputs(tree, settings.setup_inputs)
        # The path is in the key because a virtual environment does not survive a move.
        return digest(settings.setup, settings.sandbox, context.plan.images, inputs, str(context.cache))[:16]

    def _set_up(self, tree: Tree, place: Path, stop: threading.Event) -> None:
        context = self._context
        check_out(context.source, tree, place)
        run = context.plan.harness.setup or ""
        command = Command(run, place, SETUP_SECONDS, env=context.passed, needs_network=True)
        if (ended := self._sandbox.execute(command, stop)).ending != "exited":
            raise SetupFailed(ended)


def copy_made(base: Base, folder: Path, copies: FolderCopies, stack: ExitStack) -> None:
    """Give `folder` a copy of what a setup command made, until `stack` closes."""
    owner = (base.files, base.files.stat().st_ctime_ns)  # an entry that was built again is another
    for name in _additions(base.files, folder):
        source, target = base.files / name, folder / name
        if _is_folder(source):
            stack.enter_context(copies.placed(owner, source, target))
        else:
            shutil.copy2(source, target, follow_symlinks=False)
    for marker in (*folder.glob("*/pyvenv.cfg"), *folder.glob("*/*/pyvenv.cfg")):
        _relocate(marker.parent, base.place, folder.absolute())


def _setup_inputs(tree: Tree, patterns: tuple[str, ...]) -> object:
    from pathspec import GitIgnoreSpec

    wanted = GitIgnoreSpec.from_lines(patterns)
    return {path: file for path, file in tree.files.items() if wanted.match_file(path)}


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _uncover(made: Path, folder: Path) -> None:
    """Remove each of the harness's files in whose place setup left something else."""
    for path in folder.iterdir():
        if _is_folder(path) and _is_folder(made / path.name):
            _uncover(made / path.name, path)
        elif os.path.lexists(made / path.name):
            remove_folder(path) if _is_folder(path) else path.unlink()


def _additions(made: Path, folder: Path) -> list[str]:
    """The outermost files and folders that `folder` is to get from `made`, with their places cleared."""
    _uncover(made, folder)
    pending, found = os.listdir(made), []
    while pending:
        if (folder / (name := pending.pop())).exists():
            pending += [f"{name}/{child}" for child in os.listdir(made / name)]
        else:
            found.append(name)
    return found


def _link_environments(base: Base, folder: Path) -> None:
    pending = _additions(base.files, folder)
    while pending:
        source = base.files / (name := pending.pop())
        if not _is_folder(source):
            shutil.copy2(source, folder / name, follow_symlinks=False)
        elif source.name == "node_modules" or (source / "pyvenv.cfg").exists():
            (folder / name).symlink_to(base.place / name)
        else:
            (folder / name).mkdir()
            pending += [f"{name}/{child}" for child in os.listdir(source)]


def _relocate(environment: Path, old: Path, new: Path) -> None:
    """Or its scripts would run the cached environment, and install into it."""
    inside = new.resolve()
    for path in (path for pattern in _NAMING_THEIR_PLACE for path in environment.glob(pattern)):
        if path.is_symlink() or not path.is_file() or not path.resolve().is_relative_to(inside):
            continue
        text = path.read_bytes() if path.stat().st_size < _SCRIPT_BYTES else b""
        if bytes(old) in text and b"\0" not in text:
            path.write_bytes(text.replace(bytes(old), bytes(new)))
