"""Following a Markdown page as its reader would, in one shell.

A `sh` block is typed. `python` blocks with no `sh` between them are one script. A block marked `file=PATH` is
saved there. A `text` block is what is printed, ids aside. `<!-- not run: why -->` skips the next block.
"""

import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]

_BLOCK = re.compile(r"(<!-- not run: [^\n]*-->\n+)?^```(\w*) ?([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_ID = re.compile(r"\b(?:[0-9a-f]{7}|[0-9a-f]{12})\b")


class Block(NamedTuple):
    language: str
    mark: str
    text: str


def blocks_of(page):
    found, skipping = [], False
    for skip, *block in _BLOCK.findall((ROOT / page).read_text("utf-8")):
        skipping = bool(skip) or (skipping and block[0] == "text")
        if not skipping:
            found.append(Block(*block))
    return found


def follow(blocks, project):
    """Runs the blocks in the project's folder, and returns what they printed."""
    steps, python = ["set -eo pipefail"], []
    for block in [*blocks, Block("sh", "", "")]:
        if block.mark.startswith("file="):
            steps.append(_save(block.mark.removeprefix("file="), block.text))
        elif block.language == "python":
            python.append(block.text)
        elif block.language == "sh":
            if python:
                script = str(project.root.parent / f"script_{len(steps)}.py")
                steps += [_save(script, "\n".join(python)), f"python {shlex.quote(script)}"]
            steps, python = [*steps, block.text], []
    # With no key, no page can reach a real provider.
    env = {name: value for name, value in project.env.items() if not name.endswith(("_KEY", "_TOKEN"))}
    ended = subprocess.run(
        ["bash", "-c", "\n".join(steps)],
        cwd=project.root,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert ended.returncode == 0, f"exit {ended.returncode}\n{ended.stdout}\n{ended.stderr}"
    return ended.stdout


def lines_not_printed(blocks, printed):
    """The lines of the `text` blocks that were not printed, in their order."""
    rest, missing = _plain_lines(printed), []
    for line in _plain_lines("".join(block.text for block in blocks if block.language == "text")):
        if line in rest:
            rest = rest[rest.index(line) + 1 :]
        else:
            missing.append(line)
    return missing


def _plain_lines(text):
    return [" ".join(_ID.sub("ID", line).split()) for line in text.splitlines() if line.strip(" …")]


def _save(path, text):
    return (
        f"mkdir -p {shlex.quote(str(Path(path).parent))}; printf %s {shlex.quote(text)} >{shlex.quote(path)}"
    )
