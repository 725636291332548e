"""What each parser must do with any bytes at all. tests/fuzz runs these, seeded and under atheris."""

import re
import struct
import tempfile
import zlib
from contextlib import closing, suppress
from pathlib import Path

from rsistore.audit.covers import Cover, contents_of, replayed_bundle
from rsistore.audit.replay import Replay
from rsistore.errors import Damaged, RsisError
from rsistore.ledger.keys import own_signer
from rsistore.ledger.reach import reachable
from rsistore.ledger.reader import reading
from rsistore.proposers.replies import Unreadable, read_edit
from rsistore.records.base import FORMAT, Kind, object_id
from rsistore.store import frames
from rsistore.store.index import Index
from rsistore.store.objects import Store
from rsistore.store.salvage import Salvage
from rsistore.trials.verifiers.judge_replies import read_reply
from rsistore.upkeep import mending
from support.faults import PACK, started

REPLIES = [
    '<hypothesis>shorter</hypothesis>\n<file path="a.md">\nnew text\n</file>\n'
    '<file path="b.py">\n```py\nx\n```\n</file>',
    "<think>hm</think>Try this.\n````markdown\ntext\n```sh\nls\n```\n````\nDone.",
    '<think>x</think>{"feedback": "fine", "reward": 0.5} {"reward": "1e-3", "feedback": [null]}',
]


def make_seeds(folder):
    """A small campaign, as a pack before and after gc, and as a list of its objects."""
    project = started(folder)
    project.commit("better", {"knows": "999\n"})
    for command in (["judge"], ["freeze"], ["holdout", "--once"], ["redact", "H0:knows"]):
        project.run(*command)
    with reading(project.root / ".rsis") as history:
        store = history.store
        kinds = {found: store.kind_of(found) for found in reachable(store, history.state.entries.below())}
        listed = [
            b"%d %s %s" % (kind, found.encode(), b"" if store.absence(found) else store.read(found, kind))
            for found, kind in kinds.items()
        ]
    ends = [place for place, kind in enumerate(kinds.values(), 1) if kind == Kind.ENTRY]
    packs = [(project.root / PACK).read_bytes()]
    project.write({f"logs/{n}": f"step {n} " + "".join(map(str, range(n % 3, 700))) for n in range(150)})
    project.run("attach", "logs")
    project.run("gc")
    project.run("bundle", "-o", folder / "bundle")
    packs.append((project.root / PACK).read_bytes())
    return {
        "pack": [*packs, *(pack[:6000] for pack in packs)],
        "bundle": [
            b"\0".join(listed),
            (folder / "bundle").read_bytes(),
            *(b"\0".join(listed[:end]) for end in ends[:4]),
        ],
        "reply": [reply.encode() for reply in REPLIES],
    }


def pack(data):
    """With its checksums made good, or nearly every change would stop at the first of them."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(_with_checksums(data) if len(data) % 4 else data)
        file.flush()
        with closing(Store(Path(file.name), Index())) as store:
            replay = Replay(store)
            sound = set(store.starting_with("")) if not replay.problems else set()
        with closing(Salvage(Path(file.name))) as salvage:
            assert all(found in salvage for found in sound), "repair would drop what verify accepts"
            mending.Layout(salvage, mending.longest_chain(mending.sound_entries(salvage, None)))


def _with_checksums(data):
    mended, at = bytearray(data), 0
    while (at := mended.find(b"RSIS", at)) >= 0 and at + 55 <= len(mended):
        end = at + 55 + int.from_bytes(mended[at + 43 : at + 47])
        struct.pack_into(">I", mended, at + 47, zlib.crc32(mended[at + 55 : end]))
        struct.pack_into(">I", mended, at + 51, zlib.crc32(mended[at : at + 51]))
        at = end if end <= len(mended) else at + 1
    return mended


def bundle(data, home):
    """Bytes as they are, or a list of objects that someone with a key has hashed and signed anew."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(data if data.startswith(b"RSIS") else _forged(data, own_signer(home)))
        file.flush()
        with suppress(RsisError), replayed_bundle(Path(file.name)) as (_, replay):
            if replay.problems:
                raise Damaged(replay.problems[0].kind, replay.problems[0].message)
            try:
                list(reachable(replay.store, replay.state.entries.below()))
            except RsisError as error:
                raise AssertionError(f"a bundle verifies, and is not whole: {error}") from error


def _forged(data, signer):
    renamed, objects, packed, head = {}, [], [], "0" * 64
    for listed in data.split(b"\0"):
        if not (found := re.fullmatch(rb"(\d\d?) ([0-9a-f]{64}) (.*)", listed, re.DOTALL)):
            continue
        kind, old = frames.KINDS.get(int(found[1]), Kind.BLOB), found[2]
        content = re.sub(rb"[0-9a-f]{64}", lambda link: renamed.get(link[0], link[0]), found[3])
        if not content:
            objects.append((old.decode(), "redacted"))
            packed.append(frames.tombstone(old.decode(), "redacted"))
            continue
        if kind == Kind.ENTRY:
            signed = re.sub(rb"ssh-ed25519 [\w+/]+", signer.public_key.encode(), content.partition(b"\n")[0])
            content = signed + b"\n" + signer.sign(signed)
        new = object_id(kind, content)
        renamed[old], head = new.encode(), new if kind == Kind.ENTRY else head
        objects.append((new, None))
        packed += frames.object_frames(kind, new, [content])
    cover = Cover(FORMAT, head, contents_of(objects), (), 0, signer.public_key).signed_by(signer)
    return b"".join([*frames.object_frames(Kind.BLOB, object_id(Kind.BLOB, cover), [cover]), *packed])


def reply(data):
    """A proposer's edit, and a rubric's grade."""
    text = data.decode(errors="replace")
    for editable in (["a.md"], ["a.md", "b.py"]):
        with suppress(Unreadable):
            files = read_edit(text, editable).files
            assert files and all(content in text for content in files.values()), "text was made up"
    grade = read_reply(text, "reward", "the output")
    assert grade is None or all(isinstance(part, str) for part in grade)
