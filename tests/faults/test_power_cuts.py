"""A crash at each write and sync point, with the unsynced bytes kept, dropped or torn."""

import shutil
from itertools import product
from random import Random

import pytest

from support.faults import COMMANDS, amount
from support.power import points_in

WATCHED = ["experiment/.rsis", "home", "remote", "trials"]
FATES = ["kept", "dropped", "torn"]


def recorded_points(scene, log, skip=None):
    crashes = {"folder": str(scene.folder), "watched": WATCHED, "log": str(log), "skip": skip}
    scene.project.run(*scene.command, crashes=crashes)
    return list(points_in(log))


def reboot(scene, disk):
    scene.reset()
    for top in WATCHED:
        shutil.rmtree(scene.folder / top, ignore_errors=True)
    for name, data in disk.items():
        (scene.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (scene.folder / name).write_bytes(data)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_a_power_cut_leaves_a_store_that_verifies_and_carries_on(scene_of, name, tmp_path, record_property):
    scene, random = scene_of(name), Random(name)
    cases = list(product(recorded_points(scene, tmp_path / "points")[:-1], FATES))
    cases = amount(random.sample(cases, min(len(cases), 6)), cases)
    for point, fate in cases:
        print(f"after {point.after}, with the rest {fate}")
        reboot(scene, point.disk(fate, random))
        scene.check_standing()
        scene.finish()
    record_property("faults: crashes", len(cases))


@pytest.mark.parametrize("name", amount(["commit", "gc"], COMMANDS))
def test_what_a_command_acknowledged_survives_a_power_cut(scene_of, name, tmp_path):
    scene = scene_of(name)
    end = recorded_points(scene, tmp_path / "points")[-1]
    for fate in FATES:
        reboot(scene, end.disk(fate, Random(0)))
        scene.check_finished()


def test_the_model_of_the_disk_notices_a_missing_sync(scene_of, tmp_path):
    scene = scene_of("commit")
    end = recorded_points(scene, tmp_path / "points", skip="fsync")[-1]
    reboot(scene, end.disk("dropped", Random(0)))
    assert scene.project.json("verify", code=5)["witness"] == "behind"
