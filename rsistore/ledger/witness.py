"""A small record outside every store: ledger heads, and which tasks were used or spent.

A store alone cannot notice that it is a copy, or was rolled back. The witness can.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from rsistore.errors import Damaged, Stopped
from rsistore.rules.state import State, TaskHistory, ordinal

WITNESS_FILE = "witness.sqlite"

Standing = Literal["matched", "absent", "behind", "forked"]

_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS heads (store TEXT PRIMARY KEY, seq INTEGER NOT NULL, entry TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS used (fingerprint TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS attempts (
    id TEXT PRIMARY KEY, look INTEGER NOT NULL, started INTEGER NOT NULL, folder BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS claims (attempt TEXT, folder BLOB, claim TEXT, PRIMARY KEY (attempt, folder));
CREATE TABLE IF NOT EXISTS spent (fingerprint TEXT, attempt TEXT, PRIMARY KEY (fingerprint, attempt))
    WITHOUT ROWID;
PRAGMA user_version = 1;
COMMIT;
"""
# It is made on first use, since a witness of the first release lacks it.
_SEALED = "sealed (fingerprint TEXT, root BLOB, PRIMARY KEY (fingerprint, root)) WITHOUT ROWID"


class Head(NamedTuple):
    seq: int
    entry: str


class HoldoutAttempt(NamedTuple):
    look: int
    started: bool
    folder: Path  # of the store that reserved it


def standing(state: State, witnessed: Head | None) -> Standing:
    """A store that has gone on from its witnessed head matches: a crash can fall between the two writes."""
    if witnessed is None:
        return "absent"
    if state.merged.get(witnessed.entry) is not None:
        return "matched"
    if witnessed.seq >= state.summary.entries:
        return "behind"
    return "matched" if state.entries.get(ordinal(witnessed.seq)) == witnessed.entry else "forked"


class Witness:
    """Without `create`, a missing witness reads as an empty one and stays missing."""

    def __init__(self, home: Path, *, create: bool = False) -> None:
        self._path = home / WITNESS_FILE
        if create:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._translated():
            place = self._path if create or self._path.exists() else ":memory:"
            self._db = sqlite3.connect(place, timeout=60, isolation_level=None, check_same_thread=False)
            if self._db.execute("PRAGMA user_version").fetchone() == (0,):
                self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def head(self, store: str | None) -> Head | None:
        rows = self._select("SELECT seq, entry FROM heads WHERE store = ?", store)
        return Head(*rows[0]) if rows else None

    def heads(self) -> dict[str, Head]:
        return {store: Head(seq, entry) for store, seq, entry in self._select("SELECT * FROM heads")}

    def advance_if_at(self, store: str, expected: Head | None, new: Head) -> bool:
        """Compare and swap: false if another copy of the store moved the head first."""
        with self.transaction():
            if self.head(store) != expected:
                return False
            self._db.execute("INSERT OR REPLACE INTO heads VALUES (?, ?, ?)", (store, *new))
            return True

    def histories(self, fingerprints: Iterable[str], *, except_attempt: str = "") -> dict[str, TaskHistory]:
        """What is known of those tasks of which anything is."""
        query = """SELECT EXISTS (SELECT 1 FROM used WHERE fingerprint = ?1),
                          (SELECT count(*) FROM spent WHERE fingerprint = ?1 AND attempt != ?2)"""
        rows = {task: self._select(query, task, except_attempt)[0] for task in fingerprints}
        return {task: TaskHistory(bool(used), looks) for task, (used, looks) in rows.items() if used or looks}

    def mark_used(self, fingerprints: Iterable[str]) -> None:
        with self.transaction():
            self._db.executemany("INSERT OR IGNORE INTO used VALUES (?)", ((task,) for task in fingerprints))

    def mark_sealed(self, root: Path, fingerprints: Iterable[str]) -> None:
        with self.transaction():
            self._db.execute(f"CREATE TABLE IF NOT EXISTS {_SEALED}")
            rows = ((task, bytes(root)) for task in fingerprints)
            self._db.executemany("INSERT OR IGNORE INTO sealed VALUES (?, ?)", rows)

    def sealers(self, fingerprints: Iterable[str]) -> set[Path]:
        """The experiments that ever sealed one of these tasks."""
        if not self._select("SELECT 1 FROM sqlite_master WHERE name = 'sealed'"):
            return set()
        query = "SELECT root FROM sealed WHERE fingerprint = ?"
        roots = {root for task in fingerprints for (root,) in self._select(query, task)}
        return {Path(os.fsdecode(root)) for root in roots}

    def attempt(self, attempt_id: str) -> HoldoutAttempt | None:
        rows = self._select("SELECT look, started, folder FROM attempts WHERE id = ?", attempt_id)
        return HoldoutAttempt(rows[0][0], bool(rows[0][1]), Path(os.fsdecode(rows[0][2]))) if rows else None

    def reserve(self, attempt_id: str, look: int, folder: Path, fingerprints: Iterable[str]) -> None:
        """Spend the tasks. Call it in the `transaction` that found them unspent."""
        self._db.execute(
            "INSERT OR REPLACE INTO attempts VALUES (?, ?, 0, ?)", (attempt_id, look, bytes(folder))
        )
        self._db.executemany(
            "INSERT OR IGNORE INTO spent VALUES (?, ?)", ((task, attempt_id) for task in fingerprints)
        )

    def claim(self, attempt_id: str, folder: Path) -> str | None:
        """The random value by which this copy of the store knows its own note in a shared witness."""
        rows = self._select(
            "SELECT claim FROM claims WHERE attempt = ? AND folder = ?", attempt_id, bytes(folder)
        )
        return rows[0][0] if rows else None

    def make_claim(self, attempt_id: str, folder: Path) -> str:
        """A new one each time, so that a home that was copied after a failed try shares none."""
        claim = os.urandom(16).hex()
        with self.transaction():
            self._db.execute(
                "INSERT OR REPLACE INTO claims VALUES (?, ?, ?)", (attempt_id, bytes(folder), claim)
            )
        return claim

    def mark_started(self, attempt_id: str) -> None:
        with self.transaction():
            self._db.execute("UPDATE attempts SET started = 1 WHERE id = ?", (attempt_id,))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._translated(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def _select(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._translated():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            hint = "check that its folder is writable and its disk has room, or set RSIS_HOME"
            raise Stopped("witness", f"cannot use the witness {self._path}: {error}", hint) from error
        except sqlite3.DatabaseError as error:
            hint = "restore it from a backup; a new witness forgets which holdouts are spent"
            raise Damaged("witness", f"the witness {self._path} is damaged: {error}", hint) from error
