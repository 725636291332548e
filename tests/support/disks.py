"""A small file system of a test's own, for commands that are to find their temporary folder's disk full."""

import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from support.containers import require

SIZE = 4 * 2**20


class SmallDisk:
    def __init__(self, path):
        self.path, self._filler = path, path / "filler"

    def fill(self):
        with suppress(OSError), self._filler.open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(2**18))

    def make_room(self):
        self._filler.unlink(missing_ok=True)


@contextmanager
def small_disk(folder):
    """The tmpfs is mounted in a namespace that only a helper is in, and reached through that one's root."""
    require("bwrap")
    folder.mkdir()
    mounts = ["--dev-bind", "/", "/", "--size", str(SIZE), "--tmpfs", str(folder)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bwrap", *mounts, "sh", "-c", "echo $$; exec cat"], **pipes) as helper:
        yield SmallDisk(Path(f"/proc/{int(helper.stdout.readline())}/root{folder}"))
