"""Against a real S3-compatible server."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rsistore.ledger.places import Place
from rsistore.limits import MIB
from support import s3
from support.sharing import begun, person, raced, signers, summary, teammate

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3.minio(tmp_path_factory.mktemp("minio")) as variables:
        yield variables


@pytest.fixture
def remote(request):
    return f"s3://{s3.BUCKET}/{request.node.name}"


@pytest.fixture
def pushed(author, server, remote):
    author.env.update(server)
    author.run("push", remote)
    return author


def test_the_server_honours_conditional_writes_under_contention(server, remote):
    place = Place(remote, server)
    with ThreadPoolExecutor(8) as pool:
        for name in map(str, range(100)):
            won = list(pool.map(place.create, [name] * 8, [bytes([n]) for n in range(8)]))
            assert won.count(True) == 1
            assert place.read(name, 1) == bytes([won.index(True)])


def test_of_eight_clones_racing_for_one_holdout_one_runs_it(server, remote, tmp_path):
    first = begun(person(tmp_path / "first", server), holdout=f'witness = "{remote}"')
    first.commit("count further", {"knows": "60\n"})
    for command in (["judge"], ["freeze"], ["push", remote]):
        first.run(*command)
    clones = [teammate(first, tmp_path / str(n), remote) for n in range(8)]
    codes = raced(clones, "holdout", "--once")
    assert sorted(codes) == [0] + [3] * 7
    winner = clones[codes.index(0)]
    assert [summary(clone) == summary(first) for clone in clones] == [clone is not winner for clone in clones]
    assert first.error("holdout", "--once", code=3)["kind"] == "holdout_spent"
    winner.run("push")
    first.run("pull")
    assert first.json("show", "holdout_consumed")["holdout"]["suites"]["count"]["finding"] == "gain"


def test_of_two_racing_pushes_one_wins(pushed, remote, tmp_path):
    pair = [pushed, teammate(pushed, tmp_path / "mate", remote)]
    for turn in range(3):
        for side, project in enumerate(pair):
            project.commit("racing", {f"file{side}": str(turn)})
        codes = raced(pair, "push")
        assert sorted(codes) == [0, 3]
        loser, winner = pair[codes.index(3)], pair[codes.index(0)]
        loser.run("pull", "--merge")
        loser.run("push")
        winner.run("pull")
        assert summary(winner) == summary(loser)
    assert len(pushed.json("log")["commits"]) == 7


def test_a_killed_push_leaves_the_remote_valid_and_resumes(pushed, server, remote, tmp_path):
    before, parts = summary(pushed), Place(f"{remote}/parts", server)._store
    pushed.write({"large": random.Random(0).randbytes(100 * MIB)}).run("attach", "large")
    with pushed.spawn("push") as pushing:
        while len(parts.list().collect()) < 3 and pushing.poll() is None:
            time.sleep(0.005)
        pushing.kill()
    assert pushing.returncode == -9
    reader = teammate(pushed, tmp_path / "reader", remote)
    assert summary(reader) == before
    assert 0 < pushed.json("push")["bytes"] < 85 * MIB
    reader.run("pull")
    assert reader.json("verify", "--signers", signers(tmp_path, pushed))["head"] == summary(pushed).tip


def test_the_holdout_stays_sealed_while_the_server_refuses(server, remote, tmp_path):
    project = begun(person(tmp_path, server), holdout=f'witness = "{remote}"', tasks=24)
    project.run("freeze")
    project.env["AWS_SECRET_ACCESS_KEY"] = "a mistyped secret"
    assert "SignatureDoesNotMatch" in project.error("holdout", "--once", code=4)["message"]
    assert not summary(project).campaign.holdout_consumed
    project.env.update(server)
    assert "NoSuchBucket" in project.error("push", "s3://absent/x", code=4)["message"]
    project.run("holdout", "--once")
