"""What a backbone's own operator can read: its store and its hand-offs, opened with its storage key."""

import struct
from collections.abc import Callable, Iterable
from uuid import UUID

import cbor2
from nacl.bindings import crypto_aead_xchacha20poly1305_ietf_decrypt

from harness.cluster import Cluster

#: For each table, the SQL that names a row, and what a value is bound to under that name.
_CONTEXTS: dict[str, tuple[str, Callable[[str], bytes]]] = {
    "messages": ("id", lambda name: UUID(name).bytes),
    "chunks": ("key", lambda name: b"chunk " + UUID(name).bytes),
    "peer_records": ("key", lambda name: UUID(name).bytes),
    "authority_records": ("key", lambda name: b"authority " + UUID(name).bytes),
    "resources": ("kind || '/' || name", lambda name: f"resource {name}".encode()),
    "resource_history": ("kind || '/' || name", lambda name: f"resource {name}".encode()),
    **{
        f"mail_{layer}": ("key", lambda name: b"mail " + UUID(name).bytes)
        for layer in ("records", "envelopes", "index", "facts", "vault")
    },
}


def opened_tables(cluster: Cluster) -> dict[str, list[bytes]]:
    """Every encrypted value in the database, by table. One that does not open is an error."""
    sql, opened = cluster.database.sql, {}
    for (table,) in sql("SELECT table_name FROM information_schema.columns WHERE column_name = 'sealed'"):
        if sql(f"SELECT 1 FROM {table} LIMIT 1"):
            assert table in _CONTEXTS, f"there is no recipe here to open the rows of {table}"
            name, context = _CONTEXTS[table]
            rows = sql(f"SELECT {name}, encode(sealed, 'hex') FROM {table} WHERE sealed IS NOT NULL")
            opened[table] = [_open(cluster, context(name), bytes.fromhex(sealed)) for name, sealed in rows]
    return opened


def opened_hand_offs(cluster: Cluster, published: Iterable[tuple[str, bytes]]) -> list[bytes]:
    """What routers handed to one another's lanes, given the subjects and payloads that crossed NATS.

    After each hand-off come its envelopes, which are encrypted a second time, with their ids in front.
    """
    opened = []
    for subject, payload in published:
        if subject.startswith("switchyard.") and (lane := subject.partition(".lane.")[2].replace("~", ".")):
            opened.append(hand_off := _open(cluster, f"hand-off {lane}".encode(), payload))
            for delivery in cbor2.loads(hand_off)[2]:
                message = struct.pack(">QQ", *delivery[1])
                opened.append(message + _open(cluster, message, delivery[6]))
    return opened


def _open(cluster: Cluster, context: bytes, sealed: bytes) -> bytes:
    key = bytes.fromhex((cluster.keys_dir / "storage.key").read_text())
    # A byte for the format, and then the nonce.
    return crypto_aead_xchacha20poly1305_ietf_decrypt(sealed[25:], context, sealed[1:25], key)
