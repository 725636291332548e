"""Rewrites a store as someone would who knows its format: every hash is right afterwards."""

import json
import re
import shutil
from contextlib import closing

from rsistore.ledger.keys import own_signer
from rsistore.records.base import Kind, encode, object_id
from rsistore.store import frames
from rsistore.store.index import Index
from rsistore.store.objects import Store

_ID = re.compile(rb"[0-9a-f]{64}")


def objects_of(job):
    """The kind, id and bytes of each object, oldest first."""
    with closing(Store(job.pack, Index())) as store:
        return [(span.kind, span.id, store.read(span.id, span.kind)) for span in store.unindexed()]


def records_of(job, kind):
    found = objects_of(job)
    return {name: json.loads(data.partition(b"\n")[0]) for its, name, data in found if its == kind}


def forge(job, changes, *, home=None):
    """`changes` maps an id to a new record, or to None to drop it. Entries are signed with `home`'s key.

    With no `home`, they keep their old signatures.
    """
    signer, renamed, chain, pack = home and own_signer(home), {}, [], []
    for kind, name, data in objects_of(job):
        if kind != Kind.BLOB:
            text, _, signature = data.partition(b"\n")
            if (record := changes.get(name, json.loads(text))) is None:
                continue
            data = _ID.sub(lambda found: renamed.get(found[0], found[0]), encode(record))
        if kind == Kind.ENTRY:
            entry = json.loads(data) | {"seq": len(chain), "parents": chain[-1:]}
            text = encode(entry | {"signer": signer.public_key} if signer else entry)
            data = text + b"\n" + (signer.sign(text) if signer else signature)
            chain.append(object_id(kind, data))
        renamed[name.encode()] = object_id(kind, data).encode()
        pack += frames.object_frames(kind, object_id(kind, data), [data])
    job.pack.write_bytes(b"".join(pack))
    shutil.rmtree(job.root / ".rsis" / "index")


def forget_witness(job):
    for path in job.home.glob("witness*"):
        path.unlink()
