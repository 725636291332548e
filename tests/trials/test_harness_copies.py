"""What `setup` made: each trial has it, none changes it for another, and its cache has a bound."""

import os
import shutil
import threading
from contextlib import closing, contextmanager

import pytest

from rsistore import limits
from rsistore.records.snapshots import Tree
from rsistore.sandboxes import bubblewrap
from rsistore.sandboxes.base import Command
from rsistore.store.folders import Selection, find_files
from rsistore.store.scratch import scratch_folder
from rsistore.store.secrets import Secrets
from rsistore.store.snapshots import store_tree
from rsistore.trials.harness_copies import HarnessCopies
from rsistore.trials.setup_cache import SetupCache
from support.containers import BASE_IMAGE, CONFINING, SYSTEM_PATH, docker, eventually, write_files
from support.harbor import open_trials

OLD_KERNEL = pytest.param("bwrap without overlays", marks=pytest.mark.slow)
each_way = pytest.mark.parametrize("kind", ["process", *CONFINING, OLD_KERNEL])


@pytest.fixture
def harness(kind, tmp_path, monkeypatch):
    """Gives a function that runs a command in a fresh copy of a harness with this `setup` and these files."""
    if kind == "bwrap without overlays":
        monkeypatch.setattr(bubblewrap, "_OVER_BASE", ("/bin/false",))
    root, sandbox = tmp_path / "a, b", kind.split()[0]

    @contextmanager
    def harness(setup, more=""):
        write_files(root, {"tasks.jsonl": '{"id": "task", "input": "1", "target": "1"}'})
        toml = f"setup = '''{setup}'''\n{more}\n" + f'image = "{BASE_IMAGE}"' * (kind == "docker")
        with (
            open_trials(
                root, sandbox=sandbox, toml=toml, tasks="tasks.jsonl", environ={"PATH": SYSTEM_PATH}
            ) as trials,
            closing(HarnessCopies(trials.executor.context, trials.executor.sandbox)) as copies,
        ):

            def run(script, files=(("note", "first\n"),)):
                shutil.rmtree(root / "harness")
                found = find_files(write_files(root / "harness", dict(files)), Selection())
                tree, stop = store_tree(trials.executor.context.source, found, Secrets({})), threading.Event()
                with scratch_folder() as folder, copies.laid_out(tree, folder, stop) as (readable, base):
                    assert bool(base) == (kind in ("bwrap", "docker"))
                    command = Command(f"set -e; {script}", folder, 60, readable=readable, base=base)
                    ended = trials.executor.sandbox.execute(command, stop)
                assert (ended.ending, ended.stderr) == ("exited", b""), ended
                return ended.stdout.decode()

            yield run

    return harness


@each_way
def test_a_trial_may_change_all_that_setup_made_and_the_next_starts_clean(harness, tmp_path):
    (outside := tmp_path / "outside" / "b").mkdir(parents=True)
    (outside / "mine").touch()
    setup = """mkdir -p node_modules/a node_modules/b node_modules/empty; echo 1 >node_modules/a/index
        echo 2 >node_modules/b/index; ln -s a/index node_modules/link; echo 3 >loose; echo 4 >>note"""
    look = "find . -printf '%p %y %m\\n' | sort; cat node_modules/*/index node_modules/link loose note"
    change = f"""cp -p node_modules/a/index was; echo 9 >node_modules/a/index
        touch -r was node_modules/a/index
        rm -r node_modules/b loose; ln -s '{outside}' node_modules/b; mkdir node_modules/.cache
        chmod 500 node_modules/empty; echo 9 >note"""
    with harness(setup) as run:
        first, second = (run(f"{look}; {change}") for _ in range(2))
    assert first == second and first.endswith("1\n2\n1\n3\nfirst\n4\n")
    assert "./node_modules/empty d" in first and os.listdir(outside) == ["mine"]


@each_way
def test_a_virtual_environment_runs_the_trials_own_code_and_takes_its_writes(harness):
    setup = """python3 -m venv --without-pip .venv
        echo "$PWD/src" >"$(echo .venv/lib/*/site-packages)/own.pth"
        printf '#!/bin/sh\\nexec "%s/.venv/bin/python" "$@"\\n' "$PWD" >.venv/bin/tool
        chmod +x .venv/bin/tool"""
    script = """ls src; ls .venv | grep -c installed || :
        .venv/bin/tool -B -c 'import own, sys; open(sys.prefix + "/installed", "w")'; ls .venv/installed"""
    with harness(setup, "setup_inputs = []") as run:
        assert (
            run(script, {"src/own.py": "print(1)", "src/old": ""}) == "old\nown.py\n0\n1\n.venv/installed\n"
        )
        assert run(script, {"src/own.py": "print(2)"}) == "own.py\n0\n2\n.venv/installed\n"


@pytest.mark.parametrize("kind", ["process"])
def test_a_copy_is_used_again_with_its_bytecode_and_a_link_in_its_place_is_not_followed(harness, tmp_path):
    (outside := tmp_path / "outside" / "made").mkdir(parents=True)
    files, look = {"src/note": ""}, "ls src/made; stat -c %z src/made/file"
    with harness("mkdir src/made; touch src/made/file") as run:
        first = run(f"{look}; mkdir src/made/__pycache__", files)
        second = run(f"{look}; rm -r src; ln -s '{outside.parent}' src", files)
        assert sorted(second.splitlines()) == sorted([*first.splitlines(), "__pycache__"])
        assert outside.exists() and run("ls src/made", files) == "file\n"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["docker"])
def test_an_overlays_volume_goes_with_its_container(harness):
    with harness("touch made") as run:
        (options,) = [line for line in run("cat /proc/mounts").splitlines() if "/lower,upperdir" in line]
    lower = options.partition("lowerdir=")[2].partition(",")[0]
    eventually(
        lambda: lower not in docker("volume", "inspect", *docker("volume", "ls", "-q").split(), check=False)
    )


@pytest.mark.parametrize(
    ("limit", "value", "kept"), [("SETUP_RESULTS", 6, 6), ("SETUP_BYTES", 550, 5), ("SETUP_BYTES", 1, 4)]
)
def test_the_cache_keeps_what_was_used_last_and_what_is_in_use(tmp_path, monkeypatch, limit, value, kept):
    monkeypatch.setattr(limits, limit, value)
    write_files(tmp_path, {"released/file": "", "released.made": "file"})
    cache, built = SetupCache(tmp_path), []

    def using(key):
        return cache.using(
            key, Tree({}), lambda place: built.append(write_files(place, {"file": bytes(100)}).name)
        )

    with using("held") as held:
        for number in range(10):
            with using(f"key{number}"), using("often"):
                for lock in tmp_path.glob("*.lock"):  # the clock of files is too coarse for this pace
                    os.utime(lock, (0, lock.stat().st_mtime - 1))
        assert (held.files / "file").exists()
    left = {name.partition(".")[0] for name in os.listdir(tmp_path)}
    assert left == {"", "held", "often", *(f"key{9 - age}" for age in range(kept - 1))}
    assert len(built) == 12
