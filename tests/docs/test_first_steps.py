"""What a newcomer does first: install, see the demo, and improve the default template."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")

pytestmark = pytest.mark.slow


def output(*command, **options):
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def wheel(folder):
    """Built from the source archive, as a release is."""
    output(UV, "build", "--python", sys.executable, "--out-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=pytest.mark.long)])
def test_the_demo_passes_once_installed_outside_the_checkout(tmp_path, source):
    venv, pinned = tmp_path / "venv", CHECKOUT / "constraints.txt"
    output(UV, "venv", "--python", sys.executable, venv)
    output(UV, "pip", "install", "--python", venv, "--constraints", pinned, source(tmp_path / "dist"))
    env = {"PATH": f"{venv / 'bin'}:{os.defpath}", "HOME": str(tmp_path / "home")}

    def run(*command):
        return output(*command, cwd=tmp_path, env=env)

    assert run("python", "-c", "import rsistore; print(rsistore.__file__)").startswith(str(venv))
    shown = run("rsis", "demo", "tour")
    assert (shown.count("KEEP") >= 1, shown.count("DISCARD") >= 2) == (True, True)
    assert json.loads(run("rsis", "-C", "tour", "verify", "--json"))["ok"]
    assert not (tmp_path / "home").exists()  # the demo has a key and witness of its own

    templates = CHECKOUT / "cli" / "rsis" / "templates"
    tracked = output("git", "ls-files", cwd=templates).splitlines()
    installed = next(venv.glob("lib/*/site-packages/rsis/templates"))
    assert [name for name in tracked if not (installed / name).exists()] == []


@pytest.mark.long
def test_the_default_template_has_a_gain_for_a_first_loop_to_find(project):
    for command in ("init", "commit -m baseline", "start"):
        project.run(*command.split())
    assert "keep" in [played["verdict"] for played in project.json("loop", "--rounds", 3)["rounds"]]
    project.run("freeze")
    assert project.json("holdout", "--once", "--check")["suites"]["messages"]["finding"] == "gain"


@pytest.mark.long
def test_one_command_of_the_readme_installs_it_and_runs_the_demo(tmp_path):
    command = re.search(r"```sh\n(uvx .*)\n", (CHECKOUT / "README.md").read_text("utf-8"))[1]
    output("git", "clone", "-q", CHECKOUT, tmp_path / "clone")
    env = {**os.environ, "PATH": f"{UV.parent}:{os.defpath}", "UV_PYTHON": sys.executable}
    assert "KEEP" in output("sh", "-c", command, cwd=tmp_path / "clone", env=env)
