"""Random damage: in a pack it is always reported, and in the index it never misleads."""

import shutil
from collections import Counter
from random import Random

import pytest

from rsistore.audit.verify import verify
from rsistore.ledger.keys import own_keys
from support.faults import INDEX, PACK, amount, entries_of

PAGE = 4096


def corrupt(path, random, at=None):
    data = original = path.read_bytes()
    while data == original:
        start = random.randrange(len(data)) if at is None else at(len(data))
        harm = random.choice(["bit", "bit", "bit", "bytes", "sector", "moved", "cut"])
        if harm == "sector":
            start -= start % 512
        new = {
            "bit": bytes([data[start] ^ 1 << random.randrange(8)]),
            "bytes": random.randbytes(random.randint(1, 64)),
            "sector": bytes(512),
            "moved": data[random.randrange(len(data)) :][:512],
            "cut": b"",
        }[harm][: len(data) - start]
        data = data[:start] + new + (data[start + len(new) :] if new else b"")
    path.write_bytes(data)
    return f"{harm} at {start} of {len(data)}"


@pytest.fixture
def finished(scene_of):
    return scene_of("gc").project


def saver(project, folder):
    saved = shutil.copytree(project.root.parent, folder / "saved")

    def restore():
        for top in (project.root / ".rsis", project.home):
            shutil.rmtree(top)
            shutil.copytree(saved / top.relative_to(project.root.parent), top)

    return restore


@pytest.mark.parametrize("indexed", [True, False], ids=["indexed", "without an index"])
@pytest.mark.parametrize("repacked", [False, True], ids=["as written", "after gc"])
@pytest.mark.slow
def test_all_damage_to_a_pack_is_reported(finished, repacked, indexed, record_property):
    pack, random = finished.root / PACK, Random(f"{repacked}{indexed}")
    if repacked:
        finished.write(
            {f"logs/{n}.txt": f"step {n}: {Random(n % 3).randbytes(1500).hex()}" for n in range(150)}
        )
        finished.run("attach", "logs")
        finished.run("gc")
    if not indexed:
        shutil.rmtree(finished.root / INDEX)
    sound, keys = pack.read_bytes(), own_keys(finished.home)
    assert verify(finished.root / ".rsis", finished.home, keys).ok
    for _ in range(amount(10, 2500)):
        harm = corrupt(pack, random)
        assert not verify(finished.root / ".rsis", finished.home, keys).ok, harm
        pack.write_bytes(sound)
    record_property("faults: pack corruptions", amount(10, 2500))


@pytest.mark.parametrize("repacked", [False, True], ids=["as written", "after gc"])
def test_repair_mends_any_damage_from_a_remote_and_admits_it_without(finished, repacked, tmp_path):
    finished.run("bundle", "-o", tmp_path / "copy.rsis")
    if repacked:
        finished.run("gc")
    restore, random, entries = saver(finished, tmp_path), Random(repacked), entries_of(finished)
    for _ in range(amount(2, 100)):
        print(corrupt(finished.root / PACK, random))
        damaged = (finished.root / PACK).read_bytes()
        alone = finished.run("repair", code=None)
        if alone.returncode:
            assert alone.returncode == 5 and (finished.root / PACK).read_bytes() == damaged
            if random.random() < 0.5 and "--accept" in alone.stderr:
                lost = finished.json("repair", "--accept-loss", "--accept-rollback")
                kept = len(entries) - len(lost["lost_entries"])
                assert finished.json("verify")["ok"] and entries_of(finished)[:kept] == entries[:kept]
                restore()
                continue
            assert finished.json("repair", "--from", tmp_path / "copy.rsis")["fetched"]
        assert finished.json("verify")["ok"] and entries_of(finished) == entries
        restore()


QUESTIONS = [("status",), ("log",), ("show", "H1"), ("cat", "H0:knows"), ("judge",), ("gc",)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(amount(1, 4)))
def test_damage_to_the_index_gives_the_right_answer_or_says_so(finished, seed, tmp_path, record_property):
    """Half of the damage falls on the first bytes of a page, where LMDB keeps its own bookkeeping."""
    restore, random, outcomes = saver(finished, tmp_path), Random(seed), Counter()
    entries = entries_of(finished)

    def ask(question):
        ended = finished.run(*question, "--json", code=None, kill_after=120)
        return ended.returncode, ended.stdout if question != ("gc",) or ended.returncode else ""

    answers = {question: ask(question) for question in QUESTIONS}
    for number in range(amount(6, 250)):
        restore()
        in_header = (
            (lambda size: random.randrange(size) // PAGE * PAGE + random.randrange(160))
            if number % 2
            else None
        )
        harm = corrupt(finished.root / INDEX / "data.mdb", random, in_header)
        for question, answer in answers.items():
            code, text = ask(question)
            assert (code, text) == answer or (code == 5 and "index" in text), (harm, question, code, text)
            outcomes["right" if (code, text) == answer else "reported"] += 1
        finished.run("repair")
        assert entries_of(finished) == entries, harm
    record_property("faults: index corruptions", amount(6, 250))
    for outcome, count in outcomes.items():
        record_property(f"faults: index damage, answers {outcome}", count)
