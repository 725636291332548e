"""Overlay mounts, by which a command sees its folder on top of a base that is never copied or changed."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from threading import Event, Lock

from rsistore.sandboxes.base import Base, Command, Sandbox
from rsistore.store.scratch import scratch_folder


@contextlib.contextmanager
def mount_options(base: Base, folder: Path) -> Iterator[str]:
    """The options of one overlay mount, whose changes go to `folder`."""
    with scratch_folder() as scratch:
        # Links spare the user's paths the escaping of commas and colons, which differs between kernels.
        (scratch / "lower").symlink_to(base.files.absolute())
        (scratch / "upper").symlink_to(folder.absolute())
        (scratch / "work").mkdir()
        try:
            yield f"lowerdir={scratch}/lower,upperdir={scratch}/upper,workdir={scratch}/work"
        finally:
            with contextlib.suppress(OSError):
                os.rmdir(scratch / "work" / "work")  # the kernel's, which only its mounter may open


class OverlayProbe:
    """Finds out by trying, once: it depends on the kernel, its security modules and two file systems."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._lock = sandbox, Lock()
        self._works: bool | None = None if getattr(sandbox, "overlays", False) else False

    def works_for(self, base: Base) -> bool:
        with self._lock:
            if self._works is None:
                with scratch_folder() as folder:
                    self._sandbox.execute(Command(": >written", folder, timeout=60, base=base), Event())
                    self._works = (folder / "written").exists()
            return self._works
