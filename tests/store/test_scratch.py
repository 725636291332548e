"""Temporary folders: a later command removes those of a killed one, and no others."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rsistore.store.scratch import new_scratch_folder

HOLD = """
from rsistore.store.scratch import new_scratch_folder
folder = new_scratch_folder()
(folder / "file").touch()
print(folder, flush=True)
input()
"""


def test_a_killed_commands_folders_go_and_a_live_commands_and_the_users_stay(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()

    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen(
            [sys.executable, "-c", HOLD], env=os.environ | {"TMPDIR": str(temporary)}, **pipes
        )
        return process, Path(process.stdout.readline().strip())

    (killed, abandoned), (live, in_use) = start(), start()
    killed.kill()
    killed.communicate()
    others = [temporary / "rsis-demo-1", tmp_path / "linked"]
    for folder in others:
        folder.mkdir(0o700)
    (link := abandoned.parent.with_suffix(".link")).symlink_to(others[1])
    assert abandoned.exists()

    start()[0].communicate("\n")

    assert not abandoned.parent.exists() and (in_use / "file").exists() and others[1].exists()
    live.communicate("\n")
    assert set(temporary.iterdir()) == {others[0], link}


def test_a_temporary_folder_that_cannot_be_listed_still_serves(tmp_path, monkeypatch):
    def refused(folder):  # as mode 1733 does, but for root too
        raise PermissionError(folder)

    with monkeypatch.context() as patched:
        patched.setattr(tempfile, "tempdir", str(tmp_path))
        patched.setattr(os, "listdir", refused)
        folder = new_scratch_folder()
    assert folder.is_dir() and folder.is_relative_to(tmp_path)
