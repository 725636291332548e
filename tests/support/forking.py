"""The real `rsis` command, forked from a process that has imported it, so that many runs are cheap."""

import atexit
import gc
import json
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from functools import cache
from importlib import import_module
from pathlib import Path

_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "TMPDIR", "RAY_")
_PRELOADED = (
    "pathspec",
    "cryptography.hazmat.primitives.asymmetric.ed25519",
    "scipy.special",
    "rsistore.ledger.keys",
    "rsistore.gates.forecasting.policies",
    "rsistore.campaign.search.loop",
    "rsistore.reports.html.page",
)

_asking = threading.Lock()


def can_fork(env):
    """Not if the test depends on how Python starts, or runs several commands at once."""

    def at_start(variables):
        return {name: value for name, value in variables.items() if name.startswith(_READ_AT_START)}

    ours = at_start(os.environ)
    ours.pop("PYTHONDONTWRITEBYTECODE", None)
    return at_start(env) == ours and threading.current_thread() is threading.main_thread()


class Forked:
    """As much of Popen as tests need. With `warm`, the gateway is loaded already.

    The faults: `file_limit` bytes, and `crashes` (see support.power).
    """

    def __init__(self, arguments, cwd, env, *, warm=False, **faults):
        self._folder, self._warm, self.returncode = tempfile.TemporaryDirectory(), warm, None
        self._logs = [os.path.join(self._folder.name, name) for name in ("stdout", "stderr")]
        job = {"arguments": [str(word) for word in arguments], "cwd": str(cwd), "env": env, **faults}
        self.pid = _ask(warm, job | {"logs": self._logs})
        self._ended = os.pidfd_open(self.pid)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self.wait()
        os.close(self._ended)
        self._folder.cleanup()

    def poll(self, seconds=0):
        if self.returncode is None and select.select([self._ended], [], [], seconds)[0]:
            self.returncode = _ask(self._warm, {"reap": self.pid})
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired("rsis", timeout)
        return self.returncode

    def communicate(self, timeout=None):
        self.wait(timeout)
        return [Path(log).read_bytes().decode(errors="replace") for log in self._logs]


def _ask(warm, request):
    with _asking:
        server = _server(warm)
        print(json.dumps(request), file=server.stdin, flush=True)
        return int(server.stdout.readline())


@cache
def _server(warm):
    path = filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(path), "OPENBLAS_NUM_THREADS": "1"}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-m", "support.forking", *["warm"] * warm]
    server = subprocess.Popen(command, env=env, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(server.communicate)
    return server


def _preload(warm):
    from rsis.main import rsis

    for name in rsis.list_commands(None):
        rsis.get_command(None, name)
    for module in _PRELOADED:
        import_module(module)
    if warm:
        import_module("rsistore.gateway.server")
    gc.freeze()


def _serve():
    for job in map(json.loads, sys.stdin):
        if "reap" in job:
            print(os.waitstatus_to_exitcode(os.waitpid(job["reap"], 0)[1]), flush=True)
            continue
        logs = [os.open(log, os.O_WRONLY | os.O_CREAT) for log in job["logs"]]
        if not (pid := os.fork()):
            os._exit(_run(job, logs))
        for log in logs:
            os.close(log)
        print(pid, flush=True)


def _run(job, logs):
    from rsis.main import main

    for number, fd in enumerate((os.open(os.devnull, os.O_RDONLY), *logs)):
        os.dup2(fd, number)
    os.chdir(job["cwd"])
    os.environ.clear()
    os.environ.update(job["env"])
    sys.argv = ["rsis", *job["arguments"]]
    if "file_limit" in job:
        resource.setrlimit(resource.RLIMIT_FSIZE, (job["file_limit"], job["file_limit"]))
    recorder = import_module("support.power").Recorder(**job["crashes"]) if "crashes" in job else None
    try:
        main()
    except SystemExit as leaving:
        if recorder:
            recorder.point("the end")
        return leaving.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


if __name__ == "__main__":
    _preload(warm=sys.argv[1:] == ["warm"])
    _serve()
