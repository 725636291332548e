import shutil

import pytest

from rsistore.exchange.sync.incoming import fetched
from rsistore.records.base import Kind, object_id
from support.sharing import person, signers

NOTE = object_id(Kind.BLOB, b"evidence\n")


@pytest.fixture
def stranger(started, tmp_path):
    """Has redacted a note in a clone, from which `started` has pulled."""
    started.write({"note": "evidence\n", "other": "a leak\n"}).run("attach", "note")
    started.run("push", tmp_path / "remote")
    stranger = person(tmp_path / "stranger")
    stranger.run("clone", started.root, ".")
    stranger.run("redact", NOTE, "--reason", "spite")
    assert started.json("pull", stranger.root)["not_removed"] == [NOTE]
    return stranger


def test_nothing_carries_it_out_until_its_signer_is_trusted(started, stranger, tmp_path):
    assert "you do not trust who redacted them" in started.run("gc").stderr
    started.run("attach", "other")
    started.run("push")
    with fetched(str(tmp_path / "remote"), {}) as remote:
        assert remote.read(NOTE) == b"evidence\n"
    started.run("redact", object_id(Kind.BLOB, b"a leak\n"), "--reason", "private")
    with started.pack.open("ab") as pack:
        pack.write(b"damage" * 100)
    assert started.json("repair")["damaged_bytes"]
    assert started.run("cat", NOTE).stdout == "evidence\n"

    started.run("key", "--trust", signers(tmp_path, stranger))
    started.run("gc")
    assert NOTE in started.json("verify")["redacted"]


@pytest.mark.slow
def test_a_merge_does_not_sign_it_as_the_users_own(started, stranger, tmp_path):
    mate = person(tmp_path / "mate")
    mate.run("clone", tmp_path / "remote", ".")
    shutil.copy(started.root / "rsis.toml", mate.root)
    mate.commit("meanwhile", {"knows": "7\n"})
    mate.run("push")
    assert started.error("pull", "--merge", code=3)["kind"] == "untrusted"
