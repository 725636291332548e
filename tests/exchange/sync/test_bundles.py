import os
import random
from contextlib import closing

import pytest

from rsistore.audit.verify import verify
from rsistore.exchange.sync.bundles import Bundle, bundle
from rsistore.records.base import Kind
from rsistore.records.trials import Decision
from rsistore.store import frames
from rsistore.store.index import Index
from rsistore.store.objects import Store
from support.sharing import experiment_of, key_of, person, signers, summary


@pytest.fixture(scope="module")
def whole(finished, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "evidence"
    finished.run("bundle", "-o", path)
    return path


def spans_of(path):
    with closing(Store(path, Index())) as store:
        return list(store.unindexed())


def blobs_of(path):
    with closing(Store(path, Index())) as store:
        return [
            store.read(span.id) for span in store.unindexed() if span.kind == Kind.BLOB and not span.absence
        ]


def test_a_stranger_verifies_it_with_the_signers_line_and_nothing_is_written(finished, whole, stranger):
    stranger.write({"signers": finished.run("key").stdout})
    found = stranger.json("verify", whole, "--signers", "signers")
    assert (found["ok"], found["intact"], found["trusted"]) == (True, True, True)
    assert found["head"] == summary(finished).tip
    assert found["counts"]["decision"] == 2
    assert not stranger.home.exists()
    assert os.listdir(stranger.root) == ["signers"]


def test_another_key_or_none_leaves_it_intact_and_untrusted(whole, stranger, tmp_path):
    stranger.write({"empty": ""})
    for options in ([], ["--signers", "empty"], ["--signers", signers(tmp_path, person(tmp_path / "other"))]):
        found = stranger.json("verify", whole, *options, code=5)
        assert (found["intact"], found["trusted"], found["error"]["kind"]) == (True, False, "untrusted")


def test_every_byte_of_a_small_bundle_counts(project, tmp_path):
    project.write({"rsis.toml": '[harness]\nrun = "true"\n[suites.s]\ntasks = "t.jsonl"\n'})
    project.commit("one file", {"prompt": "hello " * 40})
    path, keys = tmp_path / "small", [key_of(project)]
    bundle(experiment_of(project), path)
    data = path.read_bytes()
    assert verify(path, tmp_path, keys).ok
    with path.open("r+b", buffering=0) as file:
        for place, byte in enumerate(data):
            os.pwrite(file.fileno(), bytes([byte ^ 1 << place % 8]), place)
            assert not verify(path, tmp_path, keys).intact, place
            os.pwrite(file.fileno(), bytes([byte]), place)


@pytest.mark.slow
def test_one_changed_byte_exits_5(finished, whole, stranger, tmp_path):
    data = whole.read_bytes()
    for place in (0, random.Random(0).randrange(len(data)), len(data) - 1):
        stranger.write({"changed.bundle": data[:place] + bytes([data[place] ^ 0x20]) + data[place + 1 :]})
        found = stranger.json("verify", "changed.bundle", "--signers", signers(tmp_path, finished), code=5)
        assert not found["intact"]
    stranger.run("log", "changed.bundle", code=5)


def test_it_cannot_be_shortened_extended_or_thinned_out_at_whole_objects(finished, whole, tmp_path):
    data, spans = whole.read_bytes(), spans_of(whole)
    entries = [span for span in spans if span.kind == Kind.ENTRY]
    blob = [span for span in spans if span.kind == Kind.BLOB][-1]
    for changed in (
        data[: entries[-2].end],
        data[spans[0].end :],
        data + data[blob.start : blob.end],
        data + b"\0",
        data[: blob.start] + frames.tombstone(blob.id, "withheld") + data[blob.end :],
        b"",
    ):
        (tmp_path / "changed").write_bytes(changed)
        assert not verify(tmp_path / "changed", tmp_path, [key_of(finished)]).intact


def test_reading_commands_give_what_they_give_in_the_store(finished, whole, stranger):
    assert stranger.json("log", whole) == stranger.json("-C", whole, "log") == finished.json("log")
    assert stranger.json("show", whole, "holdout_consumed") == finished.json("show", "holdout_consumed")
    assert stranger.run("cat", "selected:knows", whole).stdout == "60\n"
    assert stranger.error("-C", whole, "freeze", code=3)["kind"] == "bundle"
    assert not stranger.home.exists()


def test_withheld_content_is_gone_and_listed_and_the_verdicts_still_replay(
    finished, whole, stranger, tmp_path
):
    path = stranger.root / "public.bundle"
    made = finished.json("bundle", "-o", path, "--withhold", "Tasks, outputs")
    assert made["withheld_sorts"] == ["feedback", "outputs", "tasks", "trajectories"]
    assert sum(b"apples" in blob for blob in blobs_of(whole)) == 60
    assert len(blobs_of(path)) == 4  # the cover, the script, and two versions of `knows`
    found = stranger.json("verify", path, "--signers", signers(tmp_path, finished))
    assert found["withheld"] == [span.id for span in spans_of(path) if span.absence]
    assert len(found["withheld"]) == made["withheld_blobs"] > 60
    with Bundle(path, tmp_path, {}).reading() as history:
        receipt = history.store.get(summary(finished).campaign.holdout_decision, Decision).receipts[0]
    assert "[withheld]" in stranger.run("show", path, receipt).stdout
    assert stranger.error("clone", path, "copy", code=2)["kind"] == "withheld"
    assert not (stranger.root / "copy").exists()


@pytest.mark.slow
def test_report_reads_a_bundle_that_withholds(finished, stranger):
    bundle(experiment_of(finished), stranger.root / "public.bundle", ["tasks", "outputs"])
    stranger.run("report", "public.bundle", "-o", "report.html")
    assert "count further" in (stranger.root / "report.html").read_text()


def test_sealed_tasks_stay_out_of_it(started, tmp_path):
    bundle(experiment_of(started), tmp_path / "early")
    sealed = started.json("plan")["suites"]["count"]["holdout"]
    assert sum(b"apples" in blob for blob in blobs_of(tmp_path / "early")) == 60 - sealed < 60


def test_it_does_not_overwrite_another_file(author):
    assert "not a bundle" in author.error("bundle", "-o", "tasks.jsonl", code=2)["message"]
    assert "apples" in (author.root / "tasks.jsonl").read_text()


def test_bundling_a_store_that_is_behind_its_witness_warns(author, tmp_path):
    backup = author.copy(tmp_path / "backup")
    author.commit("count further", {"knows": "60\n"})
    assert "behind the head" in author.run("-C", backup.root, "bundle").stderr
    assert "behind the head" not in author.run("bundle").stderr
