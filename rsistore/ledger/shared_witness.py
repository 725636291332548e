"""A witness that a team shares: which tasks anyone has used or spent.

It is a numbered log of notes at a place. A writer reads them all and creates the next number, so of those
who race for one holdout, each but the first finds the winner's note. It holds hashes only.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from rsistore.errors import Damaged
from rsistore.ledger.places import Place, numbered
from rsistore.records.base import Count, Part, encode
from rsistore.rules.state import TaskHistory

_LOG = "witness"


class Note(Part, frozen=True):
    """A note with a `claim` spends tasks. The claim is a random value that only its maker has kept."""

    plan: str
    signer: str
    time_ms: Count
    used: tuple[str, ...] = ()
    spent: tuple[str, ...] = ()
    attempt: str | None = None
    claim: str | None = None


class SharedWitness:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.notes: list[Note] = []
        self._catch_up()

    def knows(self, plan: str) -> bool:
        return any(note.plan == plan for note in self.notes)

    def claimed(self, attempt: str) -> Note | None:
        return next((note for note in self.notes if note.attempt == attempt), None)

    def histories(self, fingerprints: Iterable[str], *, except_attempt: str = "") -> dict[str, TaskHistory]:
        """What is known of those tasks of which anything is."""
        used = {task for note in self.notes for task in note.used}
        looks: dict[str, int] = defaultdict(int)
        for note in self.notes:
            for task in note.spent if note.attempt != except_attempt else ():
                looks[task] += 1
        known = (task for task in fingerprints if task in used or task in looks)
        return {task: TaskHistory(task in used, looks[task]) for task in known}

    def add(self, next_note: Callable[[], Note | None]) -> None:
        """`next_note` is asked again whenever someone else wrote first, until it raises or has no more."""
        while note := next_note():
            known = len(self.notes)
            if self.place.create(numbered(_LOG, known), encode(note)):
                self.notes.append(note)
                return
            self._catch_up(at_least=known + 1)

    def _catch_up(self, at_least: int = 0) -> None:
        """Reads by number, so that a gap in the log shows as a missing note."""
        end = max(at_least, len(self.place.numbers(_LOG)))
        with ThreadPoolExecutor(8) as pool:
            self.notes += pool.map(self._note, range(len(self.notes), end))

    def _note(self, number: int) -> Note:
        try:
            return self.place.document(_LOG, number, Note)
        except Damaged as damage:
            if damage.kind == "format":
                raise
            hint = "restore it from a backup; a new witness forgets which holdouts are spent"
            raise Damaged("witness", f"the shared witness is damaged: {damage.message}", hint) from damage
