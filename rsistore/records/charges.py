"""What model calls cost."""

from collections.abc import Iterator
from typing import Literal

from rsistore.records.base import Count, Id, Kind, Record


class Charge(Record, frozen=True):
    """A call's worst case, stored before the call is made; or, with `settles`, what it then cost."""

    kind = Kind.CHARGE

    role: Literal["harness", "verifier", "proposer", "environment"]
    nonce: str
    tokens: Count
    nano_usd: Count | None
    settles: Id | None = None

    def links(self) -> Iterator[str | None]:
        yield self.settles
