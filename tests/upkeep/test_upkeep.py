import os
import shutil
from contextlib import closing

import pytest

from rsistore.ledger.reader import reading
from rsistore.ledger.witness import WITNESS_FILE
from rsistore.ledger.writer import writing
from rsistore.records.base import Kind, object_id
from rsistore.store import frames
from rsistore.store.index import Index
from rsistore.store.objects import Store
from support.faults import INDEX, PACK, entries_of, events_of, flip

NOTES = b"some notes on the harness\n"


def span_of(project, matches):
    with closing(Store(project.root / PACK, Index())) as store:
        return next(span for span in store.unindexed() if matches(span))


def damage(project, matches):
    span = span_of(project, matches)
    flip(project.root / PACK, span.end - 1)
    return span.id


def is_notes(span):
    return span.id == object_id(Kind.BLOB, NOTES)


def test_gc_shrinks_the_pack_and_drops_only_what_no_entry_reaches(judged):
    with writing(judged.root / ".rsis", judged.home) as ledger:
        stray = ledger.store.put_bytes(b"left by a killed command")
        ledger.store.commit()
        before = set(ledger.store.starting_with(""))
    done = judged.json("gc")
    with reading(judged.root / ".rsis") as history:
        assert before - set(history.store.starting_with("")) == {stray}
    assert done["dropped"] == 1 and done["bytes_after"] < done["bytes_before"] / 2
    judged.commit("it can be written to", {"knows": "3\n"})
    assert judged.json("verify")["ok"]


def test_a_reader_reads_on_while_gc_replaces_the_pack(judged):
    with reading(judged.root / ".rsis") as history:
        judged.run("gc")
        judged.commit("later", {"knows": "3\n"})
        assert history.store.read(object_id(Kind.BLOB, NOTES)) == NOTES


def test_gc_leaves_a_damaged_pack_alone(judged):
    damage(judged, is_notes)
    before = (judged.root / PACK).read_bytes()
    judged.run("gc", code=5)
    assert (judged.root / PACK).read_bytes() == before


def test_a_redacted_value_is_in_no_object_and_no_dictionary(judged):
    secret = judged.env["LEAKED"] = (judged.root / "logs/0.txt").read_text()[200:240]
    judged.run("gc")
    assert secret.encode() in (judged.root / PACK).read_bytes()  # a dictionary quotes it
    assert judged.json("redact", "--value-of", "LEAKED", "--dry-run")["entry"] is None
    blobs = judged.json("redact", "--value-of", "LEAKED", "-m", f"{secret} leaked")["blobs"]
    assert len(blobs) == 150
    files = [path.read_bytes() for path in (judged.root / ".rsis").rglob("*") if path.is_file()]
    assert not any(secret.encode() in data for data in files)
    assert judged.json("redact", "--value-of", "LEAKED") == {"blobs": [], "entry": None, "warnings": []}
    shutil.rmtree(judged.root / INDEX)
    assert sorted(judged.json("verify")["redacted"]) == blobs
    assert judged.error("cat", "HEAD:logs/0.txt", code=3)["kind"] == "redacted"
    assert judged.error("attach", "logs", code=2)["kind"] == "redacted"


def test_redact_takes_no_record_and_says_when_one_holds_the_value(judged):
    assert judged.error("redact", "HEAD", code=2)["kind"] == "not_a_blob"
    assert judged.error("redact", "--value-of", "NOT_SET", code=2)["kind"] == "usage"
    commit = judged.commit("try hunter2hunter2", {"knows": "3\n"})
    judged.env["LEAKED"] = "hunter2hunter2"
    assert commit[:7] in judged.json("redact", "--value-of", "LEAKED")["warnings"][0]


def test_a_lost_file_is_named_then_accepted_and_can_come_back(judged):
    lost, entries = damage(judged, is_notes), entries_of(judged)
    refused = judged.json("repair", code=5)
    assert [found["id"] for found in refused["lost_objects"]] == [lost] and not refused["lost_entries"]
    assert "notes.txt" in refused["lost_objects"][0]["what"] and "--accept-loss" in refused["error"]["hint"]
    assert judged.json("repair", "--accept-loss")["old_pack"]
    assert judged.json("verify")["lost"] == [lost] and entries_of(judged)[:-1] == entries
    judged.run("commit", "-m", "the work folder still has it")
    assert judged.run("cat", "HEAD:notes.txt").stdout == NOTES.decode()


def test_a_lost_tree_of_attachments_costs_the_entry_that_needs_it_and_no_other(judged):
    entries = entries_of(judged)
    damage(judged, lambda span: span.kind == Kind.TREE and span.end - span.start > 5000)
    done = judged.json("repair", "--accept-rollback")
    assert [(lost["id"], lost["event"]) for lost in done["lost_entries"]] == [(entries[-1], "attached")]
    assert judged.json("verify")["ok"] and entries_of(judged)[:-1] == entries[:-1]


def test_a_lost_receipt_takes_its_verdict_with_it(judged):
    damage(judged, lambda span: span.kind == Kind.RECEIPT)
    assert "decided" in [lost["event"] for lost in judged.json("repair", code=5)["lost_entries"]]
    judged.run("repair", "--accept-rollback")
    status = judged.json("status")
    assert status["refs"]["last_kept"] == status["baseline"] and status["warnings"]
    assert status["trials"] > 0  # the other receipts were adopted
    assert judged.json("judge")["verdict"] == "keep" and judged.json("verify")["ok"]


def test_receipts_that_outlive_their_question_are_passed_over(judged):
    damage(judged, lambda span: span.kind == Kind.QUESTION)
    judged.run("repair", "--accept-rollback")
    assert judged.json("status")["trials"] == 0 and judged.json("verify")["ok"]


@pytest.mark.parametrize("command", ["gc", "repair"])
def test_receipts_that_a_killed_command_had_not_listed_are_kept(judged, command):
    os.truncate(judged.root / PACK, span_of(judged, lambda span: span.kind == Kind.RECEIPT).end)
    shutil.rmtree(judged.root / INDEX)
    (judged.home / WITNESS_FILE).unlink()
    judged.run(command)
    assert len(events_of(judged)[-1].receipts) == 1


def test_repair_fetches_from_the_remote_that_was_pushed_to(judged, tmp_path):
    judged.run("push", tmp_path / "remote")
    entries = entries_of(judged)
    damage(judged, lambda span: span.kind == Kind.RECEIPT)
    (judged.root / PACK).write_bytes((judged.root / PACK).read_bytes()[:-100])
    assert judged.json("repair")["fetched"] == 2
    assert judged.json("verify")["ok"] and entries_of(judged) == entries


@pytest.mark.parametrize("place", ["the label", "a dictionary", "a header"])
def test_some_damage_is_mended_from_the_pack_itself(judged, place):
    judged.run("gc")
    entries, receipt = entries_of(judged), span_of(judged, lambda span: span.kind == Kind.RECEIPT)
    offset = {"the label": 9, "a dictionary": 2 * frames.HEADER_SIZE + 500, "a header": receipt.start + 9}
    flip(judged.root / PACK, offset[place])
    judged.run("verify", code=5)
    assert judged.json("repair")["damaged_bytes"]
    assert judged.json("verify")["ok"] and entries_of(judged) == entries


def test_an_older_copy_goes_on_only_when_the_user_accepts_it(judged, tmp_path):
    older = judged.copy(tmp_path / "older", home=judged.home)
    judged.commit("newer", {"knows": "3\n"})
    assert len(older.json("repair", code=5)["lost_entries"]) == 1
    assert older.json("repair", "--accept-rollback")["accepted_rollback"]
    assert "rolled back" in older.json("verify")["notes"][0]
