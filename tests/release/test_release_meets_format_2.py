"""The first release asks for an upgrade where it meets format 2, changes nothing, and otherwise works on."""

import shutil

import pytest
from msgspec.structs import replace

from rsistore.ledger.writer import writing
from rsistore.records.base import Kind
from rsistore.records.events import Recorded
from rsistore.records.trials import Receipt
from support.cli import Project
from support.forgery import records_of
from support.plugins import with_plugins
from support.release import ROOT, python

pytestmark = pytest.mark.slow

REPAIR = "repair --accept-loss --accept-rollback"
RELEASED_GATE = '[gate]\npolicy = "paired"\n'  # the default needs format 2


def assert_asks_for_an_upgrade(old, *commands):
    def packs():
        return [pack.read_bytes() for pack in old.root.glob(".rsis/packs/*")]

    before = packs()
    for command in commands:
        error = old.error(*command.split(), code=5)
        assert (command, error["kind"], error["hint"]) == (command, "format", "upgrade rsistore")
        assert packs() == before


@pytest.fixture
def started(job):
    job.set_up(more=RELEASED_GATE).run("start")
    job.commit("know more", {"knows": "55\n"})
    return job


@pytest.fixture
def later(started):
    """Its last entry has format 1, and the index covers the one of format 2 before it."""
    started.run("push", started.root.parent / "remote")
    with writing(started.root / ".rsis", started.home) as ledger:
        ledger.append(Recorded((), 0), min_format=2)
    started.commit("next", {"knows": "56\n"})
    return started


def test_it_is_the_release_that_runs(released, project, release):
    script = "import rsis, rsistore; print(rsis.__file__, rsistore.__file__)"
    assert [path.startswith(str(release)) for path in python(released(project), script).split()] == [True] * 2


def test_the_stored_experiment_of_format_2_is_no_damage(released, tmp_path):
    folder = shutil.copytree(ROOT / "fixtures/format-2/experiment", tmp_path / "experiment")
    assert_asks_for_an_upgrade(
        released(Project(folder, tmp_path / "home")), "verify", "log", "repair", REPAIR
    )


def test_a_store_needs_format_2_from_its_first_use_of_a_plugin(released, job):
    old = released(with_plugins(job))
    assert old.json("verify")["ok"]
    job.run("run")  # on a draft of the plan
    job.commit("more", {"words.txt": "red\n"})
    entries = records_of(job, Kind.ENTRY).values()
    formats = {(entry["event"]["type"], entry["format"]) for entry in entries}
    assert formats == {("committed", 1), ("asked", 2), ("recorded", 2)}  # outputs stored before grading
    assert_asks_for_an_upgrade(old, "verify", "log", "gc", REPAIR)


def test_the_index_does_not_hide_an_entry_of_format_2(released, later):
    later.write({"harness/knows": "57\n"})
    reading = ("verify", "status", "log", "show HEAD", "bundle -o a.bundle", "push", "pull")
    writes = ("commit -m more", "judge", "gc", "redact HEAD:knows", REPAIR, "repair --from ../remote")
    assert_asks_for_an_upgrade(released(later), *reading, *writes)
    assert later.json("verify")["ok"]


def test_receipts_that_a_kill_left_unlisted_are_not_dropped(released, started):
    started.run("run")
    *_, known = records_of(started, Kind.RECEIPT)
    with writing(started.root / ".rsis", started.home) as ledger:
        for attempt in range(1, 150):  # more than `verify` lists problems for
            ledger.add_to_batch(replace(ledger.store.get(known, Receipt), ending="novel", attempt=attempt))
    assert_asks_for_an_upgrade(released(started), "verify", "status", "gc", REPAIR)


def test_a_bundle_or_a_remote_of_format_2_is_not_taken_in(released, later, tmp_path):
    remote, bundle = later.root.parent / "remote", tmp_path / "later.bundle"
    mate = released(Project(tmp_path / "mate", tmp_path / "mate-home"))
    mate.run("clone", remote, ".")
    later.run("push")
    later.run("bundle", "-o", bundle)
    commands = ("pull", "pull --merge", "push", f"pull {bundle}", f"pull {later.root}", f"verify {bundle}")
    assert_asks_for_an_upgrade(mate, *commands, f"clone {remote} ../second")
    assert mate.json("verify", "--signers", signers(later))["ok"]

    upgraded = Project(mate.root, mate.home)
    assert upgraded.json("pull")["head"] == later.json("verify", bundle)["head"]


def signers(project):
    path = project.root.parent / "allowed_signers"
    path.write_text(project.run("key").stdout)
    return path


def test_the_two_take_turns_on_a_store_that_needs_nothing_new(released, job, tmp_path):
    old = released(job)
    job.set_up(more=f'{RELEASED_GATE}[holdout]\nrepeats = 1\nwitness = "{tmp_path / "witness"}"').run("start")
    old.commit("know more", {"knows": "55\n"})
    assert job.json("judge")["verdict"] == "keep"
    job.commit("know less", {"knows": "1\n"})
    assert old.json("judge")["verdict"] == "discard"
    job.run("push", tmp_path / "remote")
    job.run("gc")
    old.run("freeze")
    old.run("push")
    assert job.json("holdout", "--once")["suites"]["count"]["finding"] == "gain"
    job.run("bundle", "-o", "all.bundle")
    assert old.json("verify")["ok"] and old.json("verify", "all.bundle")["ok"] and job.json("verify")["ok"]
    assert {entry["format"] for entry in records_of(job, Kind.ENTRY).values()} == {1}
