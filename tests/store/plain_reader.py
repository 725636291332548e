"""A reader of formats 1 and 2, written from docs/reference/format.md. It imports nothing of rsistore."""

import base64
import hashlib
import json
import struct
import zlib

import zstandard
from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

NAMES = "blob tree commit plan question receipt decision entry charge proposal import".split()  # noqa: SIM905
TOMBSTONES = {3: "redacted", 4: "withheld", 5: "lost"}


def objects_in(pack):
    """Each object's id, type and bytes. A tombstone has its reason as its type."""
    at, dictionaries, chunks = 0, {}, []
    while at < len(pack):
        magic, kind, codec, last, raw_id, size, stored, crc, own = struct.unpack_from(
            ">4sBBB32sIIII", pack, at
        )
        payload = pack[at + 55 : at + 55 + stored]
        assert (magic, own, crc) == (b"RSIS", zlib.crc32(pack[at : at + 51]), zlib.crc32(payload))
        at += 55 + stored
        if kind == 254:
            dictionary = zstandard.ZstdCompressionDict(payload)
            dictionaries[dictionary.dict_id()] = dictionary
        elif codec in TOMBSTONES:
            yield raw_id.hex(), TOMBSTONES[codec], None
        elif kind != 255:
            if codec:
                dictionary = (
                    dictionaries[zstandard.get_frame_parameters(payload).dict_id] if codec == 2 else None
                )
                payload = zstandard.ZstdDecompressor(dictionary).decompress(payload)
            assert len(payload) == size
            chunks.append(payload)
            if last:
                name, data, chunks = NAMES[kind - 1], b"".join(chunks), []
                assert blake3(name.encode() + b"\0" + data).digest() == raw_id
                yield raw_id.hex(), name, data


def signed_record(data):
    def s(value):
        return len(value).to_bytes(4) + value

    text, _, armoured = data.partition(b"\n")
    record, envelope = json.loads(text), base64.b64decode(armoured)
    key, signature = base64.b64decode(record["signer"].split()[1]), envelope[-64:]
    shared = s(b"rsistore") + s(b"") + s(b"sha512")
    assert envelope == b"SSHSIG\0\0\0\1" + s(key) + shared + s(s(b"ssh-ed25519") + s(signature))
    Ed25519PublicKey.from_public_bytes(key[-32:]).verify(
        signature, b"SSHSIG" + shared + s(hashlib.sha512(text).digest())
    )
    return record


def refs_in(pack):
    """Checks the chain. The ref `tip` is its last entry."""
    refs, seq = {}, 0
    for entry_id, name, data in objects_in(pack):
        if name != "entry":
            continue
        entry = signed_record(data)
        assert entry["format"] in (1, 2)
        assert (entry["seq"], entry["parents"]) == (seq, [refs["tip"]] if seq else [])
        event, refs["tip"], seq = entry["event"], entry_id, seq + 1
        if event["type"] == "committed" and event["moves_head"]:
            refs["HEAD"] = event["commit"]
        if event["type"] == "started":
            refs |= {"frozen_candidate": None, "holdout_consumed": None}
        if sign_off := event.get("sign_off"):
            refs[sign_off["ref"]] = sign_off["new"]
    return refs


def cover_of(bundle):
    (_, _, data), *rest = objects_in(bundle)
    cover = signed_record(data)
    lines = "".join(f"{found} {name if content is None else 'present'}\n" for found, name, content in rest)
    assert cover["contents"] == blake3(lines.encode()).hexdigest()
    return cover
