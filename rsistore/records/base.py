"""Ids, kinds and the one encoding of hashed records."""

from collections.abc import Iterator
from decimal import Decimal
from enum import IntEnum
from typing import Annotated, ClassVar, TypeVar

import msgspec
from blake3 import blake3

from rsistore.errors import Damaged
from rsistore.records.unknown_names import refuse_unknown_names

FORMAT = 2  # the highest that this release reads; each entry gets the lowest that holds it

# Hashed records hold no floats: rewards and their differences are millionths, money is billionths.
ONE = 1_000_000
DOLLAR = 1_000_000_000

ID_PATTERN = r"^[0-9a-f]{64}$"
Id = Annotated[str, msgspec.Meta(pattern=ID_PATTERN)]
Count = Annotated[int, msgspec.Meta(ge=0)]
Reward = Annotated[int, msgspec.Meta(ge=0, le=ONE)]


class Kind(IntEnum):
    """An object's type. The number goes in its frame and the name goes in its id."""

    BLOB = 1
    TREE = 2
    COMMIT = 3
    PLAN = 4
    QUESTION = 5
    RECEIPT = 6
    DECISION = 7
    ENTRY = 8
    CHARGE = 9
    PROPOSAL = 10
    IMPORT = 11

    @property
    def label(self) -> str:
        return self.name.lower()


class Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A piece of a record."""


class Record(Part, frozen=True):
    """An object with an id of its own."""

    kind: ClassVar[Kind]

    def links(self) -> Iterator[str | None]:
        """The ids of the objects that must be stored for this one to be whole."""
        return iter(())


R = TypeVar("R", bound=Record)

_encoder = msgspec.json.Encoder(order="sorted")
_TAGS = {kind: kind.label.encode() + b"\0" for kind in Kind}


def encode(value: object) -> bytes:
    return _encoder.encode(value)


def decode(data: bytes, record_type: type[R], object_id: str) -> R:
    try:
        return msgspec.json.decode(data, type=record_type)
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        message = f"{record_type.kind.label} {short(object_id)}: {error}"
        # It matched its id, so it was written so. For an entry, the signature decides.
        if record_type.kind != Kind.ENTRY:
            refuse_unknown_names(data, record_type, message)
        raise Damaged("malformed", message) from error


def hasher(kind: Kind) -> blake3:
    return blake3(_TAGS[kind])


def object_id(kind: Kind, data: bytes) -> str:
    return hasher(kind).update(data).hexdigest()


def record_id(record: Record) -> str:
    return object_id(record.kind, encode(record))


def digest(*parts: object) -> str:
    """A hash of some plain values, for keys and seeds."""
    return blake3(encode(parts)).hexdigest()


def short(object_id: str | None) -> str:
    return object_id[:7] if object_id else "none"


def scaled(value: float | Decimal, unit: int = ONE) -> int:
    return round(value * unit)
