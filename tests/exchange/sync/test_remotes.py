import random
import shutil
from contextlib import closing

import pytest

from rsistore.audit.looks import OTHER_LOOK
from rsistore.errors import Damaged, Stopped
from rsistore.exchange.sync import remotes
from rsistore.exchange.sync.incoming import fetched
from rsistore.exchange.sync.pulling import clone
from rsistore.exchange.sync.pushing import push
from rsistore.ledger.places import Place
from rsistore.records.base import Kind, object_id
from rsistore.records.events import Recorded
from rsistore.records.trials import Receipt
from rsistore.store.index import Index
from rsistore.store.objects import Store
from support.sharing import experiment_of, person, signers, summary, teammate


@pytest.fixture
def remote(author, tmp_path):
    push(experiment_of(author), str(tmp_path / "remote"))
    return tmp_path / "remote"


@pytest.fixture
def mate(author, remote, tmp_path):
    return teammate(author, tmp_path / "mate", remote)


def receipts_of(project):
    with experiment_of(project).reading() as history:
        events = (history.entry(seq)[1].event for seq in range(history.state.summary.entries))
        return {receipt for event in events if isinstance(event, Recorded) for receipt in event.receipts}


def test_work_goes_round_and_only_what_is_missing_is_sent(author, mate, remote, tmp_path):
    mate.commit("count further", {"knows": "60\n"})
    assert mate.json("push")["entries"] == 1
    first, second = sorted(remote.glob("parts/*"), key=lambda part: -part.stat().st_size)
    with closing(Store(second, Index())) as sent:
        assert [span.kind for span in sent.unindexed()] == [Kind.BLOB, Kind.TREE, Kind.COMMIT, Kind.ENTRY]
    assert author.json("push") | {"head": 0} == {
        "remote": str(remote),
        "head": 0,
        "entries": 0,
        "bytes": 0,
        "behind": 1,
    }
    first.unlink()  # so a pull that asked for it would fail
    assert author.json("pull")["entries"] == 1
    assert (author.root / "harness/knows").read_text() == "60\n"
    assert summary(author) == summary(mate)
    assert author.json("verify", "--signers", signers(tmp_path, author, mate))["witness"] == "matched"


@pytest.mark.slow
def test_a_pull_leaves_uncommitted_work_and_can_insist_on_signers(author, mate, tmp_path):
    mate.commit("theirs", {"knows": "60\n"})
    push(experiment_of(mate))
    before = summary(author)
    assert author.error("pull", "--signers", signers(tmp_path, author), code=5)["kind"] == "untrusted"
    assert summary(author) == before
    author.write({"harness/knows": "mine\n"})
    assert "rsis restore HEAD" in author.run("pull").stderr
    assert (author.root / "harness/knows").read_text() == "mine\n"


@pytest.mark.slow
def test_a_merge_records_the_trials_again_where_only_one_side_judged(author, mate, tmp_path):
    theirs = mate.commit("an idea", {"knows": "9\n"})
    push(experiment_of(mate))
    kept = author.commit("count further", {"knows": "60\n"})
    author.run("judge")
    paid_for = receipts_of(author)
    for command in ("push", "pull"):
        assert "rsis pull --merge" in author.error(command, code=3)["hint"]
    assert author.json("pull", "--merge")["set_aside_trials"] == 0
    push(experiment_of(author))
    mate.run("pull")
    assert receipts_of(mate) == paid_for
    assert summary(mate).campaign.last_kept == kept
    assert theirs in [commit["commit"] for commit in mate.json("log")["commits"]]
    author.run("verify", "--signers", signers(tmp_path, author, mate))


@pytest.mark.slow
def test_a_merge_sets_trials_aside_where_both_sides_judged(author, mate, stranger, tmp_path):
    theirs = mate.commit("theirs", {"knows": "60\n"})
    author.commit("mine", {"knows": "59\n"})
    for side in (mate, author):
        side.run("judge")
    push(experiment_of(mate))
    own, both = receipts_of(author), receipts_of(author) | receipts_of(mate)
    assert author.json("pull", "--merge")["set_aside_trials"] == len(own) > 0
    push(experiment_of(author))
    clone(experiment_of(stranger), str(tmp_path / "remote"))
    with experiment_of(stranger).reading() as history:
        assert all(history.store.get(receipt, Receipt) for receipt in both)
        assert history.state.summary.spent.trials == len(both)
        assert history.state.summary.campaign.last_kept == theirs
    notes = author.json("verify", "--signers", signers(tmp_path, author, mate))["notes"]
    assert f"set {len(own)} trials aside" in notes[0]
    assert author.json("judge")["verdict"] == "discard"


@pytest.mark.slow
def test_a_holdout_that_ran_beside_a_teammates_commit_keeps_its_result(author, mate):
    mate.commit("meanwhile", {"knows": "9\n"})
    push(experiment_of(mate))
    author.run("freeze")
    report = author.json("holdout", "--once")
    author.run("pull", "--merge")
    push(experiment_of(author))
    mate.run("pull")
    assert mate.json("show", "holdout_consumed")["holdout"] == report


@pytest.mark.slow
def test_a_holdout_that_is_set_aside_stays_spent(author, mate, tmp_path):
    mate.commit("theirs", {"knows": "60\n"})
    mate.run("judge")
    push(experiment_of(mate))
    author.run("freeze")
    decision = author.json("holdout", "--once")["decision"]
    assert author.json("pull", "--merge")["set_aside_trials"]
    assert author.error("show", decision, code=3)["kind"] == "set_aside"
    push(experiment_of(author))
    mate.run("pull")
    mate.run("freeze")
    assert mate.error("holdout", "--once", code=3)["kind"] == "holdout_spent"
    mate.run("verify", "--signers", signers(tmp_path, author, mate))


@pytest.mark.slow
def test_a_holdout_that_both_sides_opened_is_not_called_a_first_look(author, mate, tmp_path):
    for side in (mate, author):
        side.run("freeze")
        assert "first look" in side.run("holdout", "--once").stdout
    push(experiment_of(mate))
    author.run("pull", "--merge")
    shown = author.run("show", "holdout_consumed").stdout
    assert "first look" not in shown and f"caveat: {OTHER_LOOK}" in shown
    notes = author.json("verify", "--signers", signers(tmp_path, author, mate))["notes"]
    assert f"in campaign 1, {OTHER_LOOK}" in notes


@pytest.mark.slow
def test_two_copies_under_one_home_take_turns(author, remote, tmp_path):
    other = person(tmp_path / "other", {"RSIS_HOME": str(author.home)})
    shutil.copytree(author.root, other.root, dirs_exist_ok=True)
    other.commit("elsewhere", {"knows": "9\n"})
    other.run("push")
    assert "rsis pull" in author.error("freeze", code=5)["hint"]
    author.run("pull")
    author.run("freeze")


def test_a_push_and_a_clone_resume(author, stranger, tmp_path, monkeypatch):
    monkeypatch.setattr(remotes, "PART_BYTES", 4096)
    author.commit("large", {"noise": random.Random(0).randbytes(40_000)})
    remote, done = tmp_path / "remote", []

    def fails_once_at_the_fifth_part(method):
        def failing(place, name, *rest):
            if name.startswith("parts/"):
                done.append((method, name))
                if sum(earlier == method for earlier, _ in done) == 5:
                    raise Stopped("unreachable", "the line dropped", "")
            return method(place, name, *rest)

        return failing

    for name in ("replace", "read"):
        monkeypatch.setattr(Place, name, fails_once_at_the_fifth_part(getattr(Place, name)))
    for transfer, project in ((push, author), (clone, stranger)):
        with pytest.raises(Stopped):
            transfer(experiment_of(project), str(remote))
        transfer(experiment_of(project), str(remote))
    assert len(done) == 2 * (len(list(remote.glob("parts/*"))) + 1)
    assert summary(stranger) == summary(author)


@pytest.mark.slow
def test_a_redaction_reaches_the_remote_and_the_other_copies(author, mate, remote, tmp_path):
    secret = b"a customer's address\n"
    blob = object_id(Kind.BLOB, secret)
    author.write({"note": secret}).run("attach", "note")
    push(experiment_of(author))
    mate.run("pull")
    author.run("redact", blob, "--reason", "private")
    push(experiment_of(author))
    with fetched(str(remote), {}) as held:
        assert held.absence(blob) == "redacted"
    mate.write({".rsis/torn/tail": secret})
    assert "redacts 1 blob: private" in mate.run("pull", "--signers", signers(tmp_path, author)).stdout
    files = [path for path in (*remote.rglob("*"), *(mate.root / ".rsis").rglob("*")) if path.is_file()]
    assert not [path for path in files if secret in path.read_bytes()]
    assert mate.json("verify", "--signers", signers(tmp_path, author))["redacted"] == [blob]


@pytest.mark.slow
def test_a_strangers_redaction_removes_nothing_even_beside_a_trusted_one(author, mate, tmp_path):
    author.write({"notes/one": "first\n", "notes/two": "second\n"}).run("attach", "notes")
    first, second = (object_id(Kind.BLOB, text) for text in (b"first\n", b"second\n"))
    friend = teammate(author, tmp_path / "friend", author.root)
    push(experiment_of(author))
    mate.run("pull")
    mate.run("redact", first, "--reason", "spite")
    push(experiment_of(mate))
    said = author.run("pull").stdout
    assert "redacts 1 blob: spite" in said and "this copy keeps 1 redacted blob" in said
    friend.run("pull", tmp_path / "remote")
    friend.run("redact", second, "--reason", "private")
    friend.run("push", tmp_path / "remote")
    pulled = author.json("pull", "--signers", signers(tmp_path, friend))
    assert [one["blobs"] for one in pulled["redactions"]] == [[second]]
    assert pulled["not_removed"] == [first]
    assert author.run("cat", first).stdout == "first\n"
    assert author.json("verify", code=5)["redacted"] == [second]


@pytest.mark.slow
@pytest.mark.parametrize("both", [False, True])
def test_a_redaction_that_is_not_pushed_yet_survives_a_merge(author, mate, remote, tmp_path, both):
    blob = object_id(Kind.BLOB, b"a leak\n")
    author.write({"note": "a leak\n"}).run("attach", "note")
    author.run("push")
    mate.run("pull")
    author.commit("meanwhile", {"knows": "16\n"})
    for project in (mate, author)[: 1 + both]:
        project.run("redact", blob, "--reason", "private")
    author.run("push")
    mate.run("pull", "--merge")
    mate.run("push")
    with fetched(str(remote), {}) as held:
        assert held.absence(blob) == "redacted"
    assert mate.json("verify", "--signers", signers(tmp_path, author, mate))["redacted"] == [blob]


def test_a_remote_of_a_later_format_is_refused(author, remote, stranger):
    (remote / "rsistore.json").write_text('{"format":2,"novel":true}')
    for transfer, project in ((push, author), (clone, stranger)):
        with pytest.raises(Damaged, match="upgrade rsistore"):
            transfer(experiment_of(project), str(remote))


@pytest.mark.slow
def test_a_bundle_can_be_cloned(finished, stranger):
    finished.run("bundle", "-o", stranger.root / "study.bundle")
    stranger.run("clone", "study.bundle")
    assert (stranger.root / "study/harness/knows").read_text() == "60\n"


@pytest.mark.slow
def test_wrong_places_are_named(author, remote, stranger, tmp_path):
    stranger.write({"rsis.toml": (author.root / "rsis.toml").read_text()}).commit("another", {"file": "x"})
    assert stranger.error("push", code=2)["message"] == "this store has no remote yet"
    assert stranger.error("push", remote, code=3)["kind"] == "unrelated"
    assert "holds other files" in stranger.error("push", author.root, code=2)["message"]
    assert "is a remote" in stranger.error("-C", tmp_path, "clone", "remote", code=2)["message"]
    assert "does not exist" in stranger.error("clone", tmp_path / "nowhere", code=2)["message"]
    assert "s3://bucket/path" in stranger.error("push", "ftp://127.0.0.1/x", code=2)["hint"]
