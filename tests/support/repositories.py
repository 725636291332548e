"""Small Git repositories with a history to mine."""

import json
import os
import shutil
import subprocess
from pathlib import Path

PYTEST = "python -m pytest -q -p no:cacheprovider {tests}"
WITHOUT_PLUGINS = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTEST}"  # which would take most of its time
SHELL = "sh run.sh {tests}"

_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


def git(folder, *arguments):
    command = ["git", "-C", str(folder), "-c", "protocol.file.allow=always", *map(str, arguments)]
    return subprocess.run(command, env=_ENVIRONMENT, check=True, capture_output=True).stdout.decode("latin-1")


def write(folder, files):
    """None deletes a file, a Path makes a link, and a script is executable."""
    for name, content in files.items():
        path = Path(folder, name)
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        elif content is not None:
            path.write_bytes(data := content if isinstance(content, bytes) else content.encode())
            path.chmod(0o755 if data.startswith(b"#!") else 0o644)


def contents(folder):
    """What `write` would take to make the folder, without .git."""
    found = (path for path in Path(folder).rglob("*") if ".git" not in path.relative_to(folder).parts)
    return {
        str(path.relative_to(folder)): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in found
        if path.is_symlink() or path.is_file()
    }


class Repo:
    def __init__(self, folder, files=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        git(folder, "init", "-q", "-b", "main")
        self.first = files and self.commit("Begin", files)

    def commit(self, message, files):
        write(self.folder, files)
        git(self.folder, "add", "-A")
        git(self.folder, "commit", "-q", "--allow-empty-message", "-m", message)
        return git(self.folder, "rev-parse", "HEAD").strip()


def shell_history(folder, tasks, others=()):
    """Each commit mends one script, with a line `solved-N`, and adds its test, with a line `hidden-N`."""
    broken = {f"bin/say{n}.sh": "echo wrong\n" for n in range(tasks)} | dict(others)
    repo = Repo(
        folder, {"run.sh": 'for t; do sh "$t" || exit 1; done\n', "tests/test_old.sh": ":\n", **broken}
    )
    for n in range(tasks):
        test = f'[ "$(sh bin/say{n}.sh)" = {n} ] || {{ echo hidden-{n}-; exit 1; }}\n'
        files = {f"bin/say{n}.sh": f"echo {n} # solved-{n}-\n", f"tests/test_say{n}.sh": test}
        repo.commit(f"{n} is what its script must print", files)
    return repo


def python_history(folder):
    """Two commits mend a function each."""
    files = {
        "calc/add.py": "def add(a, b):\n    return a - b\n",
        "calc/half.py": "def half(a):\n    return a\n",
    }
    repo = Repo(folder, {**files, "calc/__init__.py": "", "tests/test_old.py": "def test_old():\n    pass\n"})
    for name, body, call in (("add", "a + b", "add(1, 2) == 3"), ("half", "a / 2", "half(4) == 2")):
        source = files[f"calc/{name}.py"].rpartition("return")[0] + f"return {body}\n"
        test = f"from calc.{name} import {name}\n\n\ndef test_{name}():\n    assert {call}\n"
        files |= {f"calc/{name}.py": source, f"tests/test_{name}.py": test}
        repo.commit(f"Make {name} give the right number", files)
    return repo


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
