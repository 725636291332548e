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

_HANG_SECONDS = 900
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "TMPDIR", "RAY_")


def can_fork(env):
    """Not if the test depends on how Python starts, or runs several commands at once."""

    def at_start(variables):
        return {name: value for name, value in variables.items() if name.startswith(_READ_AT_START)}

    ours = at_start(os.environ)
    ours.pop("PYTHONDONTWRITEBYTECODE", None)
    return at_start(env) == ours and threading.current_thread() is threading.main_thread()


def run_forked(arguments, cwd, env, **faults):
    """The faults: `kill_after` seconds, `file_limit` bytes, and `crashes` (see support.power)."""
    job = {"arguments": [str(word) for word in arguments], "cwd": str(cwd), "env": env, **faults}
    server = _server()
    print(json.dumps(job), file=server.stdin, flush=True)
    return subprocess.CompletedProcess(arguments, *json.loads(server.stdout.readline()))


@cache
def _server():
    path = filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(path), "OPENBLAS_NUM_THREADS": "1"}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, "-m", "support.forking"], env=env, text=True, **pipes)
    atexit.register(server.communicate)
    return server


def _serve():
    from rsis.main import rsis

    for name in rsis.list_commands(None):
        rsis.get_command(None, name)
    for module in ("pathspec", "cryptography.hazmat.primitives.serialization.ssh", "scipy.special"):
        import_module(module)
    for module in ("ledger.keys", "gates.forecast", "campaign.loop", "reports.page"):
        import_module(f"rsistore.{module}")
    gc.freeze()
    for line in sys.stdin:
        print(json.dumps(_outcome(json.loads(line))), flush=True)


def _outcome(job):
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        if not (pid := os.fork()):
            os._exit(_run(job, stdout, stderr))
        if not select.select([child := os.pidfd_open(pid)], [], [], job.get("kill_after", _HANG_SECONDS))[0]:
            os.kill(pid, signal.SIGKILL)
        os.close(child)
        ended = os.waitpid(pid, 0)
        texts = [os.pread(log.fileno(), 2**26, 0).decode(errors="replace") for log in (stdout, stderr)]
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
