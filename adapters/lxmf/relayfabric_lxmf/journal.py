"""What must outlive the process, in SQLite with fsync. Reticulum's threads use it too."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

MAX_WAITING = 16_384
MAX_WAITING_BYTES = 256 << 20
# A propagation node keeps a message for 30 days.
_MEMORY_SECONDS = 31 * 86_400
_MAX_REMEMBERED = 200_000

_SCHEMA = """
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS waiting (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, source BLOB NOT NULL, size INTEGER NOT NULL, facts TEXT NOT NULL,
    packed BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS sends (
    key BLOB PRIMARY KEY, written REAL NOT NULL, is_direct INTEGER NOT NULL, at REAL NOT NULL);
-- One LXMF message, to or from `address`. Only one that we sent has a `key`.
CREATE TABLE IF NOT EXISTS copies (
    id BLOB PRIMARY KEY, address BLOB NOT NULL, message_id TEXT, key BLOB, outcome TEXT, at REAL NOT NULL);
CREATE INDEX IF NOT EXISTS copies_by_key ON copies (key);
CREATE INDEX IF NOT EXISTS copies_by_message ON copies (message_id, address);
CREATE TABLE IF NOT EXISTS announces (at REAL NOT NULL);
"""


@dataclass(frozen=True)
class Waiting:
    seq: int
    source: bytes
    size: int


@dataclass(frozen=True)
class Copy:
    #: The node's.
    message_id: str | None
    #: Whether we sent it to that person alone.
    is_direct: bool


class Journal:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._lock = threading.Lock()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database:
            yield self._database

    def keep(self, source: bytes, packed: bytes, facts: str) -> bool:
        """Whether there was room."""
        with self._transaction() as database:
            count, size = database.execute("SELECT count(*), total(size) FROM waiting").fetchone()
            if count >= MAX_WAITING or size + len(packed) > MAX_WAITING_BYTES:
                return False
            row = (source, len(packed), facts, packed)
            database.execute("INSERT INTO waiting (source, size, facts, packed) VALUES (?, ?, ?, ?)", row)
            return True

    def waiting_after(self, seq: int) -> list[Waiting]:
        with self._transaction() as database:
            rows = database.execute("SELECT seq, source, size FROM waiting WHERE seq > ? ORDER BY seq", (seq,))
            return [Waiting(*row) for row in rows]

    def read(self, seq: int) -> tuple[bytes, str]:
        with self._transaction() as database:
            packed, facts = database.execute("SELECT packed, facts FROM waiting WHERE seq = ?", (seq,)).fetchone()
            return packed, facts

    def release(self, seqs: list[int], received: list[tuple[bytes, bytes, str | None]]) -> None:
        """`received` has the id, the sender and the node's id of those that were verified."""
        with self._transaction() as database:
            database.executemany("DELETE FROM waiting WHERE seq = ?", [(seq,) for seq in seqs])
            rows = [(*row, time.time()) for row in received]
            database.executemany("INSERT OR IGNORE INTO copies (id, address, message_id, at) VALUES (?, ?, ?, ?)", rows)

    def has_seen(self, lxm_id: bytes) -> bool:
        with self._transaction() as database:
            return database.execute("SELECT 1 FROM copies WHERE id = ?", (lxm_id,)).fetchone() is not None

    def copy(self, lxm_id: bytes, address: bytes) -> Copy | None:
        with self._transaction() as database:
            query = "SELECT message_id, is_direct FROM copies LEFT JOIN sends USING (key) WHERE id = ? AND address = ?"
            return next((Copy(row[0], bool(row[1])) for row in database.execute(query, (lxm_id, address))), None)

    def id_of(self, message_id: str, address: bytes) -> bytes | None:
        with self._transaction() as database:
            query = "SELECT id FROM copies WHERE message_id = ? AND address = ? ORDER BY rowid"
            return next((row[0] for row in database.execute(query, (message_id, address))), None)

    def time_of(self, key: bytes, written: float, *, is_direct: bool) -> float:
        """The same for each attempt of a send, and different for two sends, since it is part of a message's id."""
        with self._transaction() as database:
            database.execute("INSERT OR IGNORE INTO sends VALUES (?, ?, ?, ?)", (key, written, is_direct, time.time()))
            query = "SELECT written + rowid % 1000000 / 1e6 FROM sends WHERE key = ?"
            return float(database.execute(query, (key,)).fetchone()[0])

    def note_copy(self, key: bytes, address: bytes, lxm_id: bytes, message_id: str | None, outcome: str | None) -> None:
        with self._transaction() as database:
            row = (lxm_id, address, message_id, key, outcome, time.time())
            database.execute("INSERT OR REPLACE INTO copies VALUES (?, ?, ?, ?, ?, ?)", row)

    def outcomes(self, key: bytes) -> dict[bytes, str]:
        with self._transaction() as database:
            return dict(database.execute("SELECT address, outcome FROM copies WHERE key = ? AND outcome > ''", (key,)))

    def announces_in_the_last_hour(self) -> list[float]:
        with self._transaction() as database:
            query = "SELECT at FROM announces WHERE ? - at BETWEEN 0 AND 3600 ORDER BY at"
            return [row[0] for row in database.execute(query, (time.time(),))]

    def note_announce(self) -> None:
        with self._transaction() as database:
            database.execute("INSERT INTO announces VALUES (?)", (time.time(),))

    def trim(self) -> None:
        with self._transaction() as database:
            for table in ("sends", "copies", "announces"):
                query = f"DELETE FROM {table} WHERE at < ? OR rowid <= (SELECT max(rowid) FROM {table}) - ?"
                database.execute(query, (time.time() - _MEMORY_SECONDS, _MAX_REMEMBERED))
