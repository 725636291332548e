import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rsistore.campaign.holdout.attempt import holdout
from rsistore.errors import Stopped
from rsistore.ledger.places import Place
from rsistore.ledger.shared_witness import Note, SharedWitness
from rsistore.ledger.witness import Witness
from support import s3
from support.sharing import begun, experiment_of, person, raced, summary, teammate


@pytest.fixture
def frozen(tmp_path):
    first = begun(person(tmp_path / "first"), holdout=f'witness = "{tmp_path / "remote"}"', tasks=24)
    first.run("freeze")
    first.run("push", tmp_path / "remote")
    return first


@pytest.mark.slow
def test_the_holdout_is_spent_for_everyone(frozen, tmp_path):
    mates = [frozen, *(teammate(frozen, tmp_path / name, tmp_path / "remote") for name in "ab")]
    assert sorted(raced(mates, "holdout", "--once")) == [0, 3, 3]
    assert sum(bool(summary(mate).campaign.holdout_consumed) for mate in mates) == 1

    afresh = person(tmp_path / "afresh")  # another store, with the same tasks
    shutil.copytree(frozen.root, afresh.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".rsis"))
    afresh.run("commit", "-m", "baseline")
    assert afresh.error("start", code=3)["kind"] == "holdout_spent"


def test_without_the_witness_it_stays_sealed(frozen, tmp_path):
    before = summary(frozen)
    (tmp_path / "remote").rename(tmp_path / "unmounted")
    assert "is not there" in frozen.error("holdout", "--once", code=4)["message"]
    (tmp_path / "remote").mkdir()
    assert "no record of this campaign" in frozen.error("holdout", "--once", code=4)["message"]
    frozen.edit("rsis.toml", "witness =", "# witness =")
    assert frozen.error("holdout", "--once", code=3)["kind"] == "plan_changed"
    assert summary(frozen) == before
    (tmp_path / "unmounted").rename(tmp_path / "remote")
    frozen.edit("rsis.toml", "# witness =", "witness =").run("holdout", "--once")


@pytest.mark.slow
def test_a_reservation_rolls_forward_only_where_it_was_made(frozen, tmp_path, monkeypatch):
    restored = frozen.copy(tmp_path / "restored")

    def fail(*_):
        raise Stopped("witness", "the disk is full", "")

    monkeypatch.setattr(Witness, "reserve", fail)
    with pytest.raises(Stopped, match="disk is full"):
        holdout(experiment_of(frozen))
    assert restored.error("holdout", "--once", code=3)["kind"] == "holdout_spent"
    frozen.run("holdout", "--once")


class Careless(BaseHTTPRequestHandler):
    """Takes every write, whatever its condition."""

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_request(self, *_):
        self.server.requests += 1


@pytest.fixture
def careless():
    with ThreadingHTTPServer(("127.0.0.1", 0), Careless) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_server_that_ignores_conditions_is_not_used(author, careless):
    author.env.update(s3.variables(careless.server_port))
    assert "ignores conditional writes" in author.error("push", "s3://team/x", code=4)["message"]


def test_without_credentials_nobody_is_asked_for_any(author, careless):
    author.env.update(s3.variables(careless.server_port))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        del author.env[name]
    assert "AWS_ACCESS_KEY_ID" in author.error("push", "s3://team/x", code=4)["hint"]
    assert careless.requests == 0


def test_in_a_folder_every_racing_note_gets_a_number_of_its_own(tmp_path):
    def add(number):
        witness = SharedWitness(Place.made(str(tmp_path / "place"), {}))
        witness.add(lambda: Note(f"plan {number}", "someone", 0))
        return len(witness.notes)

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(add, range(24))) == list(range(1, 25))


def test_a_push_does_not_make_a_witness_of_an_empty_mount_point(frozen, tmp_path):
    (tmp_path / "remote").rename(tmp_path / "unmounted")
    frozen.run("push")
    assert "no record of this campaign" in frozen.error("holdout", "--once", code=4)["message"]
    assert "had no record of this campaign" in frozen.run("freeze").stderr
    assert "had no record" not in frozen.run("freeze").stderr
