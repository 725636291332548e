"""A full disk, a store that cannot be written, and eight processes at once."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rsistore.audit import verify
from rsistore.ledger.keys import own_keys
from support.cli import Project
from support.containers import require
from support.faults import INDEX, PACK, amount, entries_of, events_of


@pytest.mark.parametrize("name", amount(["commit"], ["commit", "judge", "holdout"]))
def test_a_pack_that_cannot_grow_stops_the_command_and_loses_nothing(scene_of, name):
    scene = scene_of(name)
    for room in amount([0, 300], range(0, 900, 30)):
        scene.reset()
        limit = (scene.project.root / PACK).stat().st_size + room
        stopped = scene.project.run(*scene.command, "--json", code=4, file_limit=limit)
        assert json.loads(stopped.stdout)["error"]["hint"]
        scene.check_standing()
        scene.finish()


def test_gc_without_room_leaves_the_store_as_it_was(scene_of):
    project = scene_of("gc").project
    before = (project.root / PACK).read_bytes()
    assert "make room" in project.run("gc", code=4, file_limit=4096).stderr
    assert (project.root / PACK).read_bytes() == before
    assert os.listdir(project.root / PACK.parent) == [PACK.name]


def in_bwrap(project, mounts, script):
    require("bwrap")
    command = ["bwrap", "--dev-bind", "/", "/", *map(str, mounts), "sh", "-c", script]
    return subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", amount(["judge"], ["commit", "judge", "holdout", "gc", "redact"]))
def test_a_full_disk_stops_the_command_and_loses_nothing(scene_of, name, tmp_path):
    """The store is copied to a small file system that has so many pages left, and back afterwards."""
    scene, codes = scene_of(name), set()
    for pages in amount([0, 3, 200], [*range(16), 24, 32, 200]):
        scene.reset()
        store, aside = scene.project.root / ".rsis", tmp_path / f"{pages}"
        store.rename(aside)
        script = f"""cp -a {aside}/. .rsis && rm -r {aside}
            head -c {pages * 4096} /dev/zero >.rsis/room
            cat /dev/zero >.rsis/filler 2>/dev/null; rm .rsis/room
            rsis {" ".join(scene.command)}; code=$?
            rm .rsis/filler; cp -a .rsis {aside}; exit $code"""
        ended = in_bwrap(scene.project, ["--size", 4 * 2**20, "--tmpfs", store], script)
        assert ended.returncode in (0, 4) and "Traceback" not in ended.stderr, ended.stderr
        codes.add(ended.returncode)
        aside.replace(store)
        scene.check_standing()
        scene.finish()
    assert codes == {0, 4}


@pytest.mark.slow
@pytest.mark.parametrize("index", ["kept", "deleted"])
def test_a_read_only_store_answers_and_refuses_to_write(scene_of, index):
    project = scene_of("gc").project.write({"harness/knows": "5\n"})
    if index == "deleted":
        (project.root / INDEX / "data.mdb").unlink()
    mounts = ["--ro-bind", project.root, project.root]
    for question in ("status", "log", "verify", "cat H0:knows"):
        ended = in_bwrap(project, mounts, f"rsis {question}")
        assert (ended.returncode, ended.stdout) == (0, project.run(*question.split()).stdout), ended.stderr
    for change in ("commit -m more", "gc", "repair"):
        ended = in_bwrap(project, mounts, f"rsis {change}")
        assert ended.returncode == 2 and "read-only" in ended.stderr, ended.stderr


WORKER = """
import os, sys
from pathlib import Path
from rsistore.audit.verify import verify
from rsistore.experiment.handle import Experiment
from rsistore.experiment.work_folder import attach
from rsistore.ledger.keys import own_keys
from rsistore.upkeep.gc import collect

experiment, (role, rounds) = Experiment(Path.cwd(), Path(os.environ["RSIS_HOME"]), os.environ), sys.argv[1:]
for number in range(int(rounds)):
    if role == "gc":
        collect(experiment)
    elif role == "verify":
        found = verify(experiment.folder, experiment.home, own_keys(experiment.home))
        assert found.ok, found.problems
    elif role == "read":
        with experiment.reading() as history:
            for seq in range(history.state.summary.entries):
                assert history.entry(seq)[1].seq == seq
    else:
        Path(f"{role}-{number}").write_text(f"{role} {number}")
        attach(experiment, Path(f"{role}-{number}"))
"""


@pytest.mark.slow
def test_eight_processes_write_repack_and_read_at_once(scene_of):
    project, rounds = scene_of("gc").project, amount(5, 60)
    before, writers = len(entries_of(project)), ["a", "b", "c", "d", "e"]
    options = {"cwd": project.root, "env": project.env, "stderr": subprocess.PIPE, "text": True}
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, role, str(rounds * (10 if role == "read" else 1))], **options
        )
        for role in (*writers, "gc", "verify", "read")
    ]
    assert [(worker.communicate()[1], worker.returncode) for worker in workers] == [("", 0)] * 8
    assert len({event.tree for event in events_of(project)[before:]}) == len(writers) * rounds
    assert project.json("verify")["ok"]


def test_a_repack_between_the_index_and_the_pack_is_no_damage(finished, tmp_path, monkeypatch):
    project, opened = finished.copy(tmp_path), []
    project.run("attach", Path(verify.__file__).parents[1] / "rules")  # which `gc` packs tighter

    def store_after_a_repack(*arguments, real=verify.Store):
        if opened:
            project.run("gc")
        opened.append(real(*arguments))
        return opened[-1]

    monkeypatch.setattr(verify, "Store", store_after_a_repack)
    found = verify.verify(project.root / ".rsis", project.home, own_keys(project.home))
    assert found.problems == [] and opened[1].end < opened[0].end


@pytest.mark.slow
def test_of_eight_attempts_at_once_one_opens_the_holdout(scene_of):
    scene = scene_of("holdout")
    attempts = [Project(scene.project.root, scene.project.home).spawn(*scene.command) for _ in range(8)]
    for attempt in attempts:
        attempt.communicate()
    assert sorted(attempt.returncode for attempt in attempts) == [0, *[3] * 7]
    scene.finish(repeated_trials=0)
