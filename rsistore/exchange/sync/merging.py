"""Joining a history that has diverged to the remote's, so that no trial of either is lost.

The remote's entries stand. This store's events are recorded again after them, and go through the rules like
any others. Where both sides moved the campaign they cannot be: then the harnesses are recorded again, and
the rest is set aside. Either way, a last entry keeps the originals as they were signed.
"""

from collections.abc import Collection, Iterator, Sequence

from rsistore.errors import Refused
from rsistore.ledger.reach import reachable
from rsistore.ledger.reader import History, read_entry
from rsistore.ledger.writer import Ledger
from rsistore.records import events
from rsistore.records.base import Kind
from rsistore.records.proposals import Proposal

# What means the same wherever in a history it stands.
_PORTABLE = (
    events.Committed,
    events.Attached,
    events.Imported,
    events.Redacted,
    events.RollbackAccepted,
    events.Merged,
)


def check_redactions(own: History, shared: int, trusted_keys: Collection[str]) -> None:
    """A merge signs this store's entries again, which would make a stranger's redaction the user's own."""
    for entry, _ in own.redactions():
        if entry.seq >= shared and entry.signer not in trusted_keys:
            message = f"a merge would sign entry {entry.seq}, a redaction by a key that you do not trust"
            hint = f"if you trust {entry.signer}, use `rsis key --trust FILE`; or clone the remote afresh"
            raise Refused("untrusted", message, hint)


def may_replay(ledger: Ledger, own: History, entries: Sequence[str], theirs: Sequence[str]) -> bool:
    """Nobody signs for another's campaign work, or changes the terms under the other side's."""
    moves = [
        entry
        for entry in (read_entry(own.store, one) for one in entries)
        if not isinstance(entry.event, _PORTABLE)
    ]
    if any(entry.signer != ledger.public_key for entry in moves):
        return False
    return not any(isinstance(entry.event, events.Started | events.Amended) for entry in moves) or all(
        isinstance(read_entry(ledger.store, one).event, (*_PORTABLE, events.Labelled)) for one in theirs
    )


def merge(
    ledger: Ledger, own: History, entries: Sequence[str], seen: set[str], *, replay: bool
) -> events.Merged:
    """Append `entries` of `own` to the ledger. With `replay`, raises Refused if an event no longer fits."""
    originals: list[str] = []
    aside: dict[Kind | None, dict[str, None]] = {
        kind: {} for kind in (Kind.QUESTION, Kind.RECEIPT, Kind.CHARGE, None)
    }
    for entry_id in entries:
        for one in reachable(own.store, [entry_id], seen):
            if one != entry_id:
                ledger.store.copy_from(own.store, one)
        originals.append(ledger.store.put_bytes(own.store.read(entry_id, Kind.ENTRY)))
        entry = read_entry(own.store, entry_id)
        event = entry.event
        if replay or isinstance(event, _PORTABLE):
            ledger.append(event, min_format=entry.format)
            continue
        for commit in _candidates(own, event):
            ledger.append(events.Committed(commit, moves_head=False))
        for link in filter(None, event.links()):
            aside.get(own.store.kind_of(link), aside[None])[link] = None
    merged = events.Merged(tuple(entries), tuple(originals), *map(tuple, aside.values()))
    ledger.append(merged)
    return merged


def _candidates(own: History, event: events.AnyEvent) -> Iterator[str]:
    if isinstance(event, events.Proposed):
        yield from own.store.get(event.proposal, Proposal).commits
