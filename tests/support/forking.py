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
import time
import traceback
from functools import cache
from importlib import import_module
from pathlib import Path

from support.cli import Project

_HANG_SECONDS = 600
_COMMANDS = "commit start judge loop freeze holdout verify status log show cat gc redact repair push"


class ForkedProject(Project):
    def run(self, *arguments, code=0, **faults):
        """The faults: `kill_after` seconds, `file_limit` bytes, and `crashes` (see support.power)."""
        job = {
            "arguments": [str(word) for word in arguments],
            "cwd": str(self.root),
            "env": self.env,
            **faults,
        }
        server = _server()
        print(json.dumps(job), file=server.stdin, flush=True)
        ended = subprocess.CompletedProcess(arguments, *json.loads(server.stdout.readline()))
        assert "Traceback (most recent call last)" not in ended.stderr, ended.stderr
        assert code in (None, ended.returncode), f"exit {ended.returncode}\n{ended.stdout}\n{ended.stderr}"
        return ended


@cache
def _server():
    path = filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(path)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, "-m", "support.forking"], env=env, text=True, **pipes)
    atexit.register(server.communicate)
    return server


def _serve():
    lazy = ["pathspec", "cryptography.hazmat.primitives.serialization.ssh", "rsistore.ledger.keys"]
    for module in ("rsis.main", *lazy, *(f"rsis.commands.{name}" for name in _COMMANDS.split())):
        import_module(module)
    gc.freeze()
    for line in sys.stdin:
        job = json.loads(line)
        if "scipy.special" not in sys.modules and job["arguments"][0] in ("start", "holdout", "verify"):
            import_module("scipy.special")
        print(json.dumps(_outcome(job)), flush=True)


def _outcome(job):
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        if not (pid := os.fork()):
            os._exit(_run(job, stdout, stderr))
        deadline = time.monotonic() + job.get("kill_after", _HANG_SECONDS)
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            if time.monotonic() >= deadline:
                os.kill(pid, signal.SIGKILL)
            select.select([], [], [], 0.002)
        texts = [os.pread(log.fileno(), 2**24, 0).decode(errors="replace") for log in (stdout, stderr)]
    return [os.waitstatus_to_exitcode(ended[1]), *texts]


def _run(job, stdout, stderr):
    from rsis.main import main

    for number, fd in enumerate((os.open(os.devnull, os.O_RDONLY), stdout.fileno(), stderr.fileno())):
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
    _serve()
