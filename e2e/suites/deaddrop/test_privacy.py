"""No caller's address and no presented public key is stored or logged."""

import base64
import socket

from harness import Key
from harness.drop import solve
from suites.deaddrop.parts import Site, forged, verdict


def spellings(raw):
    """Of bytes, in a log, a database file or a dump."""
    return [raw, raw.hex().encode(), raw.hex().upper().encode(), base64.b64encode(raw)[:-4], str(list(raw)).encode()]


def test_addresses_and_public_keys_leave_no_trace(lab, kind, key):
    site = Site.start(lab, kind, env={"RUST_LOG": "debug"})
    drop = site.configure(perSource=[{"messages": 3, "period": "24h"}], workBits=2, trustedProxies=["127.0.50.1"])
    direct = drop.from_address("127.201.173.219")
    proxied = drop.from_address("127.0.50.1").with_header("X-Forwarded-For", "198.51.100.219")
    stranger, content, description = Key(), b"the words of the payload", "the words of the description"

    for caller in (direct, proxied):
        kept, deleted, _ = (caller.put(key, content, description=description) for _ in range(3))
        work = caller.offer(key).json["work"]
        caller.with_header("Proof-Of-Work", solve(work)).with_header("Idempotency-Key", "my own name").put(key)
        caller.collect(key)
        assert caller.read(key, kept) + caller.delete(key, deleted) == ["READ", "DELETED"]
        assert verdict(caller.post("collect", forged(caller, key))) == "DENIED"
        assert verdict(caller.post("collect", stranger.prove(caller.nonce(key.claim)))) == "DENIED"
        assert verdict(caller.ask("collect", stranger)) == "ABSENT"
        assert caller.post("collect", key.prove("not a nonce")).status == 401
        assert caller.post("collect", key.prove("") | {"signature": key.public}).status == 422
        assert caller.request("GET", f"/v1/drop/challenge?public_key={key.public}").status in (400, 422)
        with caller.listeners[0].connect() as stream:
            stream.sendall(b"\x16\x03\x01 not HTTP\r\n\r\n")
            stream.recv(1024)

    logs = "".join(node.log + node.stdout for node in site.nodes).encode()
    metrics = "".join(node.api.metrics().text for node in site.nodes).encode()
    told = logs + metrics
    kept = site.stored_bytes() + site.api.request("GET", "/v1/dead-drop/export").body
    assert b"ready" in logs and b"relayfabric_" in metrics and key.claim.encode() in kept

    personal = [b"127.201.173", b"198.51.100", b"my own name"]
    personal += [form for each in (key, stranger) for form in spellings(bytes.fromhex(each.public))]
    for address in ("127.201.173.219", "127.201.173.0", "198.51.100.219", "198.51.100.0"):
        personal += spellings(socket.inet_aton(address))[:2]
    assert [trace for trace in personal if trace in told or trace in kept] == []
    private = [description.encode(), *spellings(content), *spellings(bytes.fromhex(key.claim))]
    assert [trace for trace in private if trace in told] == []
