"""`verify` exits 5 for a store that was damaged or rewritten, and 0 for one that lost only its index."""

import json
import shutil
from random import Random

import pytest

from rsistore.ledger.keys import own_signer
from rsistore.records.base import ONE, Kind, object_id
from rsistore.store import frames
from support.faults import flip
from support.forgery import forge, forget_witness, records_of


def problems(job):
    found = job.json("verify", code=5)
    assert not found["ok"]
    return {problem["kind"] for problem in found["problems"]}


@pytest.mark.parametrize("share", [0, 0.13, 0.5, 0.77, 1])
def test_a_flipped_byte(finished, share):
    data = bytearray(finished.pack.read_bytes())
    data[int(share * (len(data) - 1))] ^= 1
    finished.pack.write_bytes(data)
    assert (found := problems(finished)) and not found & {"witness", "format"}


@pytest.mark.parametrize("index", ["kept", "deleted"])
@pytest.mark.parametrize("lost", [1, 5000])
def test_a_cut_off_pack(finished, lost, index):
    finished.pack.write_bytes(finished.pack.read_bytes()[:-lost])
    if index == "deleted":
        shutil.rmtree(finished.root / ".rsis" / "index")
    assert problems(finished)
    finished.write({"harness/knows": "3\n"}).refusal("commit", code=5)


def test_a_rolled_back_store(frozen, finished):
    frozen.env["RSIS_HOME"] = str(finished.home)
    found = frozen.json("verify", code=5)
    assert (found["intact"], found["witness"]) == (True, "behind")


def test_deleting_the_index_loses_nothing(frozen):
    def looks():
        return [frozen.json(*command.split()) for command in ("status", "log", "show H1", "verify")]

    before = looks()
    shutil.rmtree(frozen.root / ".rsis" / "index")
    assert looks() == before
    frozen.run("holdout", "--once")
    assert frozen.json("verify")["ok"]


def comparisons(job):
    """The id and record of each comparison's decision, oldest first."""
    decisions = records_of(job, Kind.DECISION).items()
    return [(name, found) for name, found in decisions if found["verdict"]["result"] != "measured"]


def altered_score(job):
    receipts, (_, kept) = records_of(job, Kind.RECEIPT), comparisons(job)[0]
    name = next(name for name in kept["receipts"] if receipts[name]["reward"] == ONE)
    return {name: receipts[name] | {"reward": 0}}


def dropped_discard(job, position=1):
    name, decision = comparisons(job)[position]
    receipts = records_of(job, Kind.RECEIPT).items()
    gone = {name, decision["question"]}
    gone |= {name for name, receipt in receipts if receipt["question"] == decision["question"]}
    entries = records_of(job, Kind.ENTRY).items()
    return dict.fromkeys(gone | {name for name, entry in entries if any(id in str(entry) for id in gone)})


def moved_receipt(job):
    """A loss of one comparison takes the place of a receipt of the next, labelled as that one's."""
    receipts, (_, (_, earlier), (_, later)) = records_of(job, Kind.RECEIPT), comparisons(job)
    moved, replaced = receipts[earlier["receipts"][1]], later["receipts"][1]
    return {replaced: moved | {key: receipts[replaced][key] for key in ("question", "slot")}}


def test_rewriting_with_no_change_is_no_forgery(finished):
    forge(finished, {}, home=finished.home)
    assert finished.json("verify")["witness"] == "matched"


@pytest.mark.parametrize("forgery", [altered_score, dropped_discard, moved_receipt])
def test_a_forgery_without_the_key_breaks_a_signature(finished, forgery):
    forge(finished, forgery(finished))
    forget_witness(finished)
    assert "signature" in problems(finished)


@pytest.mark.parametrize("forgery", [altered_score, dropped_discard, moved_receipt])
def test_a_forgery_with_the_key_breaks_a_rule(finished, forgery):
    forge(finished, forgery(finished), home=finished.home)
    forget_witness(finished)
    assert problems(finished) == {"protocol"}


def test_the_last_discard_dropped_with_the_key_is_caught_by_the_witness(finished):
    forge(finished, dropped_discard(finished, -1), home=finished.home)
    assert problems(finished) == {"witness"}


def test_a_ledger_signed_with_another_key_is_intact_but_not_trusted(finished, tmp_path):
    forge(finished, {}, home=tmp_path / "stranger")
    forget_witness(finished)
    found = finished.json("verify", code=5)
    assert (found["intact"], found["trusted"]) == (True, False)


def assert_asks_for_an_upgrade(job):
    for command in ("verify", "judge", "repair --accept-rollback --accept-loss"):
        error = job.refusal(*command.split(), code=5)
        assert (error["kind"], error["hint"]) == ("format", "upgrade rsistore")


@pytest.mark.parametrize(("frame_type", "codec"), [(40, 0), (Kind.BLOB, 9)])
def test_a_later_releases_frame_is_not_trimmed_as_a_torn_tail(started, frame_type, codec):
    with started.pack.open("ab") as pack:
        pack.write(frames.frame(frame_type, codec, True, "0" * 64, 1, b"x"))
    assert_asks_for_an_upgrade(started)


def judged_by(plan, **gate):
    stage = plan["stages"]["judge"]
    return {"stages": plan["stages"] | {"judge": stage | {"gate": stage["gate"] | gate}}}


@pytest.mark.parametrize(
    "novelty",
    [lambda _: {"novel": 1}, lambda plan: {"harness": plan["harness"] | {"network": "novel"}}],
    ids=["field", "value"],
)
def test_a_later_releases_record_is_never_dropped(started, novelty):
    ((name, plan),) = records_of(started, Kind.PLAN).items()
    forge(started, {name: plan | novelty(plan)}, home=started.home)
    assert_asks_for_an_upgrade(started)


@pytest.mark.parametrize(
    "gate", [{"name": "novel"}, {"version": 99}, {"settings": {"novel": 1}}, {"settings": {"scope": "novel"}}]
)
def test_a_later_releases_gate_asks_for_an_upgrade(finished, gate):
    ((name, plan),) = records_of(finished, Kind.PLAN).items()
    forge(finished, {name: plan | judged_by(plan, **gate)}, home=finished.home)
    assert_asks_for_an_upgrade(finished)


def test_a_record_with_known_names_and_a_wrong_type_is_damage(started):
    ((name, plan),) = records_of(started, Kind.PLAN).items()
    forge(started, {name: plan | {"seed": "novel"}}, home=started.home)
    assert problems(started) == {"malformed"}


@pytest.mark.parametrize("novelty", [{"format": 3}, {"event": {"type": "novel"}}])
def test_a_later_releases_entry_asks_for_an_upgrade_and_is_never_dropped(started, novelty):
    *_, (name, entry) = records_of(started, Kind.ENTRY).items()
    forge(started, {name: entry | novelty}, home=started.home)
    assert_asks_for_an_upgrade(started)


def test_an_unknown_entry_that_nobody_signed_is_damage(started):
    *_, (name, entry) = records_of(started, Kind.ENTRY).items()
    forge(started, {name: entry | {"novel": 1}})
    assert problems(started) == {"malformed"}


def test_a_file_whose_id_is_no_hash_is_damage_that_repair_leaves_alone(started):
    *_, (name, tree) = records_of(started, Kind.TREE).items()
    files = {path: file | {"blob": "z" * 64} for path, file in tree["files"].items()}
    forge(started, {name: tree | {"files": files}}, home=started.home)
    forget_witness(started)
    before = started.pack.read_bytes()
    assert problems(started) == {"missing"}
    started.refusal("repair", "--accept-rollback", "--accept-loss", code=5)
    assert started.pack.read_bytes() == before


def test_repair_takes_no_notice_of_another_stores_later_entry(started):
    signer = own_signer(started.home)
    signed = json.dumps({"format": 3, "store": "0" * 32, "signer": signer.public_key}).encode()
    entry = signed + b"\n" + signer.sign(signed)
    inner = b"".join(frames.object_frames(Kind.ENTRY, object_id(Kind.ENTRY, entry), [entry]))
    start = started.pack.stat().st_size
    started.write({"other.pack": inner + Random(0).randbytes(20_000)}).run("attach", "other.pack")
    started.run("bundle", "-o", "copy.bundle")
    flip(started.pack, start)
    assert inner in started.pack.read_bytes()
    started.run("repair", "--from", "copy.bundle")
    assert started.json("verify")["ok"]
