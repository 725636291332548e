"""The real `rsis` command, in a process forked from one that has imported litellm, which takes seconds."""

import multiprocessing
import os
import signal
import subprocess
import tempfile
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

from support.cli import Project


class WarmProject(Project):
    """It has none of the host's keys or model addresses."""

    forks = False  # its own `spawn` does

    def __init__(self, root, home):
        super().__init__(root, home)
        hosts = [name for name in self.env if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL"))]
        self.env = {name: value for name, value in self.env.items() if name not in hosts}

    def spawn(self, *arguments):
        return _Forked([str(argument) for argument in arguments], self.root, self.env)


class _Forked:
    """As much of Popen as tests need."""

    def __init__(self, arguments, root, env):
        self._folder = tempfile.TemporaryDirectory()
        self._logs = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        self._process = _context().Process(target=_run, args=(arguments, root, env, *self._logs))
        self._process.start()
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self.wait()
        self._folder.cleanup()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("rsis", timeout)
        return self.returncode

    def communicate(self, timeout=None):
        self.wait(timeout)
        return [log.read_text() if log.exists() else "" for log in self._logs]


@cache
def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["support.preloaded"])
    # In Python 3.11 the server does not take over sys.path.
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):
        forkserver.ensure_running()
    return context


def _run(*arguments):
    from support.preloaded import run_rsis

    run_rsis(*arguments)
