"""The real `rsis` command, run as a user would in a folder of their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.forking import Forked, can_fork

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"

# Prints the answer to "N word" for the N below the number in the file `knows`. A shell starts in 1 ms.
COUNTING_HARNESS = (
    'read n word; read knows <knows; if [ "$n" -lt "$knows" ]; then echo "$n"; else echo no; fi\n'
)


def shared_data(name):
    if not (path := SHARED_DATA / name).exists():
        pytest.skip(f"{name} is other people's data, and is not beside the checkout")
    return path


class Project:
    """An experiment's folder, and the home that holds its user's key and witness."""

    forks = True  # whether `run` may skip Python's start

    def __init__(self, root, home):
        self.root, self.home = Path(root), Path(home)
        self.root.mkdir(parents=True, exist_ok=True)
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        self.env = {**os.environ, "RSIS_HOME": str(home), "PATH": path}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling would double the cost of each command

    def copy(self, folder, *, home=None):
        """The same experiment in `folder`, with a copy of the key and witness or else with `home`."""
        shutil.copytree(self.root, folder / "experiment", symlinks=True)
        return type(self)(folder / "experiment", home or shutil.copytree(self.home, folder / "home"))

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        return self.write({name: text.replace(old, new, 1)})

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def spawn(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", "rsis", *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.root, env=self.env, text=True, **(pipes | options))

    def run(self, *arguments, code=0, kill_after=None, **faults):
        """Fails unless the command exits with `code`, or with anything if that is None."""
        forks = faults or kill_after or (self.forks and can_fork(self.env))
        with Forked(arguments, self.root, self.env, **faults) if forks else self.spawn(*arguments) as process:
            try:
                if kill_after and process.poll(kill_after) is None:
                    process.kill()
                stdout, stderr = process.communicate(timeout=900)
            finally:
                process.kill()
        assert "Traceback (most recent call last)" not in stderr, stderr
        assert code in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def json(self, *arguments, code=0):
        return json.loads(self.run(*arguments, "--json", code=code).stdout)

    def error(self, *arguments, code):
        return self.json(*arguments, code=code)["error"]

    def commit(self, message, files=()):
        """Write files into the harness, and commit them."""
        self.write({f"harness/{name}": content for name, content in dict(files).items()})
        return self.json("commit", "-m", message)["commit"]


class WarmProject(Project):
    """For commands that call a model. It has none of the host's keys or model addresses."""

    forks = False  # its own `spawn` does

    def __init__(self, root, home):
        super().__init__(root, home)
        hosts = [name for name in self.env if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL"))]
        self.env = {name: value for name, value in self.env.items() if name not in hosts}

    def spawn(self, *arguments):
        return Forked(arguments, self.root, self.env, warm=True)


def counting_files(*, tasks=60, knows=15, harness="", more=""):
    """A quick experiment whose score is about knows / tasks. `harness` and `more` extend rsis.toml."""
    rows = (json.dumps({"id": f"t{n}", "input": f"{n} apples", "target": str(n)}) for n in range(tasks))
    return {
        "rsis.toml": f'[harness]\nrun = ". ./answer.sh"\n{harness}\n'
        f'[suites.count]\ntasks = "tasks.jsonl"\n{more}\n',
        "tasks.jsonl": "\n".join(rows) + "\n",
        "harness/answer.sh": COUNTING_HARNESS,
        "harness/knows": f"{knows}\n",
    }
