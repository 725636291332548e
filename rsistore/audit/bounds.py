"""The limits on a pack that travels. They are checked from its headers, before anything expands."""

import os

from rsistore.errors import Damaged
from rsistore.limits import GIB, MIB, size_text
from rsistore.records.base import Kind, short
from rsistore.store import frames

BLOB_BYTES = 4 * GIB
RECORD_BYTES = 64 * MIB
EXPANSION = 1000  # how many times its own size a pack may expand to, beyond one largest blob


def check_bounds(pack: int) -> None:
    size, offset, total = os.fstat(pack).st_size, 0, 0
    while offset < size:
        expanded = 0
        for header in frames.headers_of(pack, offset):
            expanded += header.size
            kind = frames.KINDS[header.type]
            if expanded > (limit := BLOB_BYTES if kind == Kind.BLOB else RECORD_BYTES):
                message = f"{kind.label} {short(header.id)} expands past the limit of {size_text(limit)}"
                raise Damaged("too_large", message, "withhold or redact it where it comes from")
        offset, total = header.end, total + expanded
        if offset > size:
            raise frames.damage(header.offset, "is cut off", "cut_off")
        if total > BLOB_BYTES + EXPANSION * size:
            message = f"a pack of {size_text(size)} expands to more than {EXPANSION:,} times its size"
            raise Damaged("too_large", message, "withhold or redact what is largest where it comes from")
