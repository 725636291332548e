"""From what is sound in a damaged pack to the longest history that still holds."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from rsistore.errors import Damaged, RsisError
from rsistore.ledger.reach import links_of
from rsistore.ledger.reader import read_entry, split_entry
from rsistore.records.base import ID_PATTERN, Kind
from rsistore.records.events import Entry
from rsistore.store.salvage import Salvage


def sound_entries(salvage: Salvage, store_id: str | None) -> dict[str, Entry]:
    """The entries of one store whose signatures hold. An attached bundle could bring in another's."""
    entries, later = {}, {}
    for entry_id in (found for found, kind in salvage.sound.items() if kind == Kind.ENTRY):
        try:
            entries[entry_id] = read_entry(salvage, entry_id, check_signature=True)
        except Damaged as damage:
            if damage.kind == "format" and not salvage.is_guess(entry_id):
                later[split_entry(salvage.read(entry_id, Kind.ENTRY))[0]] = damage
    if entries and not store_id:
        store_id = Counter(entry.store for entry in entries.values()).most_common(1)[0][0]
    for signed, refusal in later.items():
        if (store_id or "").encode() in signed:  # whatever a later release calls the field
            raise refusal
    return {entry_id: entry for entry_id, entry in entries.items() if entry.store == store_id}


def add_missing_entries(salvage: Salvage, entries: dict[str, Entry], heads: Iterable[str]) -> None:
    """Only those that this store is known to have had. What a remote has beyond them is for `rsis pull`."""
    wanted = [*heads, *(parent for entry in entries.values() for parent in entry.parents)]
    while wanted:
        if (entry_id := wanted.pop()) not in entries:
            with suppress(Damaged):
                entries[entry_id] = read_entry(salvage, entry_id, check_signature=True)
                wanted += entries[entry_id].parents


def longest_chain(entries: dict[str, Entry]) -> list[str]:
    rooted: dict[str, str | None] = {}  # with its parent
    for entry_id, entry in sorted(entries.items(), key=lambda item: item[1].seq):
        if all(parent in rooted for parent in entry.parents):
            rooted[entry_id] = next(iter(entry.parents), None)
    chain, last = [], next(reversed(rooted), None)
    while last:
        chain.append(last)
        last = rooted[last]
    return chain[::-1]


class Layout:
    """The objects of a mended pack, each after all that it names. A tombstone stands for one that is gone."""

    def __init__(self, salvage: Salvage, chain: Sequence[str]) -> None:
        self._salvage = salvage
        self.order: dict[str, None] = {}
        self.missing: dict[str, str] = {}  # with the object that names it
        for entry_id in chain:
            self._place(entry_id)
        # What is left may be receipts that a killed command had not listed yet, or work past a lost entry.
        for object_id, kind in salvage.sound.items():
            if kind != Kind.ENTRY and object_id not in self.order and not salvage.is_guess(object_id):
                try:
                    if all(link in self.order for link in links_of(salvage, object_id) if link):
                        self.order[object_id] = None
                except RsisError as error:
                    if error.kind == "format":
                        raise

    def _place(self, entry_id: str) -> None:
        path = [(entry_id, self._links(entry_id))]
        while path:
            parent, links = path[-1]
            if (link := next((link for link in links if link not in self.order), None)) is None:
                self.order[path.pop()[0]] = None
                continue
            if link not in self._salvage:
                self._salvage.give_up(link)
            if self._salvage.absence(link):
                self.missing[link] = parent
            path.append((link, self._links(link)))

    def _links(self, object_id: str) -> Iterator[str]:
        with suppress(RsisError):  # the replay will stop at the entry that needs what cannot be read here
            links = links_of(self._salvage, object_id)
            yield from (link for link in links if link and re.fullmatch(ID_PATTERN, link))
