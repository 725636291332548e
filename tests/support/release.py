"""The first release, taken from this repository's history and run with today's dependencies."""

import os
import subprocess
import sys
from pathlib import Path

from support.cli import Project

COMMIT = "8eeb6f7"
ROOT = Path(__file__).parents[2]


def released_files(*paths):
    """A tar archive. It needs a clone with its history."""
    return subprocess.run(
        ["git", "archive", COMMIT, *paths], cwd=ROOT, capture_output=True, check=True
    ).stdout


def install_release(folder):
    subprocess.run(
        ["tar", "-x", "-C", folder], input=released_files("rsistore", "cli", "schemas"), check=True
    )
    return folder


class ReleasedProject(Project):
    """The same folder and home as `project`, where the release's command runs."""

    forks = False

    def __init__(self, project, release):
        super().__init__(project.root, project.home)
        self.env = project.env | {"PYTHONPATH": os.pathsep.join([str(release), str(release / "cli")])}


def python(project, script, *arguments):
    """What a script prints, in the project's folder and with its rsistore."""
    command = [sys.executable, "-c", script, *arguments]
    ended = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout
