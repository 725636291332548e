"""Bundles and remotes that no rsistore would write. A trusted key signs each, so only its fault counts."""

import json
import resource
from contextlib import closing

import pytest
import zstandard

from rsistore.audit.covers import Cover, contents_of
from rsistore.audit.trees import leads_out
from rsistore.exchange.sync.bundles import frames_of
from rsistore.exchange.sync.remotes import PushStep, Remote
from rsistore.ledger.keys import own_signer
from rsistore.ledger.places import Place
from rsistore.ledger.reach import reachable
from rsistore.ledger.writer import writing
from rsistore.limits import MIB
from rsistore.records.base import FORMAT, Kind, object_id
from rsistore.records.events import Committed
from rsistore.records.snapshots import Commit, File, Tree
from rsistore.store import frames
from rsistore.store.index import Index
from rsistore.store.objects import Store
from support.sharing import person, signers, summary, teammate

TEXT = b"some text"
BLOB = object_id(Kind.BLOB, TEXT)
ZEROS = zstandard.compress(bytes(frames.CHUNK))
ZSTD = 1


def zeros(blob, chunks, kind=Kind.BLOB):
    more, last = (frames.frame(kind, ZSTD, last, blob, frames.CHUNK, ZEROS) for last in (False, True))
    return more * (chunks - 1) + last


# A tree's files (text is a link, a number a claimed size), frames in place of BLOB's, and the error's kind.
FAULTS = {
    "a path upwards": ({"../../outside": None}, None, "unsafe_path"),
    "a path into the store": ({".rsis/remote": None}, None, "unsafe_path"),
    "a link upwards": ({"link": "../.."}, None, "unsafe_path"),
    "a link out through another": ({"a/b/up": "../..", "a/b/out": "up/.."}, None, "unsafe_path"),
    "a false size in a tree": ({"file": 3}, None, "malformed"),
    "a wrong hash": ({"file": None}, frames.pack_frame(Kind.BLOB, BLOB, b"some test", True), "hash"),
    "a false length": ({"file": None}, frames.frame(Kind.BLOB, ZSTD, True, BLOB, 1000, ZEROS), "pack"),
    "a blob of 80 GiB": ({"file": None}, zeros(BLOB, 10_000), "too_large"),
    "a record of 200 MiB": ({"file": None}, zeros(BLOB, 25, Kind.TREE), "too_large"),
    "many blobs of 2 GiB": ({"file": None}, b"".join(zeros(f"{n:064x}", 256) for n in range(9)), "too_large"),
    "an unsigned redaction": ({"file": None}, frames.tombstone(BLOB, "redacted"), "missing"),
}
EVERYDAY = ("a path upwards", "a wrong hash", "a blob of 80 GiB")


def publish(maker, files, replacement, cover_type=Cover, version=FORMAT):
    """Write a bundle and a remote of one commit, with none of the checks of `bundle` and `push`."""
    with writing(maker.root / ".rsis", maker.home, create=True) as ledger:
        store, tree = ledger.store, {}
        for path, given in files.items():
            data, mode = (given.encode(), "link") if isinstance(given, str) else (TEXT, "file")
            tree[path] = File(store.put_bytes(data), mode, given if isinstance(given, int) else len(data))
        tip = ledger.append(Committed(store.put(Commit(store.put(Tree(tree)), (), "unsound", 0)), True))
        pack = b"".join(
            replacement if one == BLOB and replacement else b"".join(frames_of(store, [(one, None)]))
            for one in reachable(store, [tip])
        )
    maker.write({"pack": pack})
    with closing(Store(maker.root / "pack", Index())) as written:
        contents = contents_of((span.id, span.absence) for span in written.unindexed())
    signer = own_signer(maker.home)
    cover = cover_type(version, tip, contents, (), 0, signer.public_key).signed_by(signer)
    maker.write({"bundle": frames.pack_frame(Kind.BLOB, object_id(Kind.BLOB, cover), cover, True) + pack})
    remote = Remote(Place.made(str(maker.root / "remote"), {}))
    with (maker.root / "pack").open("rb") as file:
        remote.append_if_at(
            0, PushStep(FORMAT, summary(maker).store, (tip,), remote.upload(file.fileno(), len), 0)
        )


def capped(project, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 * MIB, 400 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    with project.spawn(*arguments, "--json", preexec_fn=cap) as process:
        printed, errors = process.communicate()
    assert "Traceback" not in errors, errors
    return process.returncode, json.loads(printed).get("error", {}).get("kind")


@pytest.mark.parametrize(
    "fault", [name if name in EVERYDAY else pytest.param(name, marks=pytest.mark.slow) for name in FAULTS]
)
def test_it_is_refused_under_a_cap_on_memory_and_time_and_nothing_is_written(fault, stranger, tmp_path):
    files, replacement, kind = FAULTS[fault]
    maker = person(tmp_path / "maker")
    publish(maker, files, replacement)
    trusted, before = signers(tmp_path, maker), sorted(tmp_path.rglob("*"))
    assert capped(stranger, "verify", maker.root / "bundle", "--signers", trusted) == (5, kind)
    assert capped(stranger, "clone", maker.root / "remote", "copy", "--signers", trusted) == (5, kind)
    assert sorted(tmp_path.rglob("*")) == before


def test_the_same_without_a_fault_is_accepted(stranger, tmp_path):
    maker = person(tmp_path / "maker")
    publish(maker, {"a/file": None, "link": "a/../a/file"}, None)
    assert capped(stranger, "verify", maker.root / "bundle", "--signers", signers(tmp_path, maker)) == (
        0,
        None,
    )
    assert capped(stranger, "clone", maker.root / "remote", "copy") == (0, None)
    assert (stranger.root / "copy/harness/link").read_bytes() == TEXT


class LaterCover(Cover, frozen=True):
    novel: int = 1


@pytest.mark.parametrize("novelty", [{"version": FORMAT + 1}, {"cover_type": LaterCover}])
def test_a_later_releases_bundle_is_told_from_a_damaged_one(novelty, stranger, tmp_path):
    maker = person(tmp_path / "maker")
    publish(maker, {"file": None}, None, **novelty)
    trusted = signers(tmp_path, maker)
    assert capped(stranger, "verify", maker.root / "bundle", "--signers", trusted) == (5, "format")


def test_links_are_followed_as_the_system_does():
    assert leads_out("a", {"a": "/etc"})
    assert leads_out("b", {"a": ".", "b": "a/.."})
    assert not leads_out("b", {"a": "x/y", "b": "a/../.."})
    assert not leads_out("a", {"a": "b", "b": "a"})


@pytest.mark.slow
def test_a_damaged_remote_leaves_the_store_as_it_was(author, tmp_path):
    remote = tmp_path / "remote"
    author.run("push", remote)
    mate, old = teammate(author, tmp_path / "mate", remote), set(remote.glob("*/*"))
    author.commit("more", {"knows": "9\n"})
    author.run("push")
    part, step = sorted(set(remote.glob("*/*")) - old)
    sound_part, sound_step = part.read_bytes(), step.read_text()
    pack = mate.root / ".rsis/packs/000001.pack"
    before = pack.read_bytes()

    def refusal():
        code, kind = capped(mate, "pull")
        assert (code, pack.read_bytes()) == (5, before)
        return kind

    part.write_bytes(sound_part[:-1] + bytes([sound_part[-1] ^ 1]))
    assert refusal() == "hash"
    with part.open("r+b") as file:
        file.truncate(2000 * MIB)
    assert refusal() == "too_large"
    part.unlink()
    (tmp_path / "elsewhere").write_bytes(sound_part)
    part.symlink_to(tmp_path / "elsewhere")
    assert refusal() == "unsafe_path"
    (tmp_path / "elsewhere").replace(part)
    step.write_text(sound_step.replace(part.name, "../../elsewhere"))
    assert refusal() == "malformed"
    step.write_text(sound_step)
    assert mate.json("pull")["entries"] == 1
