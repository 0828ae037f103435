"""Attachments are stored once, encrypted, within a quota, apart from NATS, and for no longer than their messages."""

import base64
import os
from concurrent.futures import ThreadPoolExecutor

from harness import policy, quota, sightings, wait_equal, wait_for
from suites.policy.parts import DELIVERED, Site, file, plain

KIB, MIB = 1 << 10, 1 << 20
BRIDGE = plain("r", "a:in api:in", "b:out")
INBOX = plain("inbox", "api:in", "api:out")


def stored(site):
    """The bytes of all pieces, before encryption. It also checks the store's running total."""
    ((actual, total),) = site[0].sql("SELECT (SELECT coalesce(sum(size), 0) FROM chunks), bytes FROM chunk_totals")
    assert actual == total
    return int(actual)


def inline(name, data):
    return file(name, base64.b64encode(data).decode())


def upload(node, data):
    return node.api.request("POST", "/v1/attachments", body=data)


def named(answer):
    return {"filename": "f.bin", "mime": "a/b", "id": answer.ok()["id"]}


def test_the_same_content_is_stored_once_and_encrypted_and_each_message_keeps_its_own_name(site):
    site.apply(plain("r", "a:in api:in", "b:one b:two"))
    data = os.urandom(700 * KIB)

    site.plugin("a").submit("in", "hi", attachments=[file("first", data), file("second", data)])
    site.send("api:in", "hi", at=1, attachments=[inline("third", data)])

    assert stored(site) == len(data)
    wait_equal(lambda: site[0].metric("attachment_bytes"), len(data))
    dump = site[0].stored_bytes()
    assert len(data) < len(dump) and sightings([data[:32], data[-32:]], {"the store": dump}) == []
    site.restart(kill=False)
    b = site.plugin("b", at=2, attachments=True)
    got = [each for _ in range(4) for each in b.next()["attachments"]]
    assert sorted(got, key=lambda each: each["filename"]) == [
        file(name, data) for name in ("first", "second", "third") for _ in range(2)
    ]


def test_an_upload_to_one_router_is_downloaded_from_another(site):
    site.apply(INBOX)
    data = os.urandom(3 * MIB + 1)

    uploaded = upload(site[0], data)
    site.send("api:in", "hi", at=1, attachments=[named(uploaded)])

    assert (uploaded.status, uploaded.json["size"]) == (201, len(data))
    (delivery,) = site[2].api.pull("out", wait_secs=50, attachments="reference")
    (reference,) = delivery["attachments"]
    assert (reference["filename"], reference["size"], "data" in reference) == ("f.bin", len(data), False)
    assert site[2].api.request("GET", f"/v1/attachments/{reference['id']}").body == data
    assert site[2].api.with_token(None).request("GET", f"/v1/attachments/{reference['id']}").status == 401


def test_an_upload_is_stored_as_it_arrives(lone):
    data = os.urandom(4 * MIB)
    head = f"POST /v1/attachments HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"

    with lone[0].socket_api.connect() as stream:
        stream.sendall(head.encode() + data[: 3 * MIB])
        wait_for(lambda: stored(lone) >= 2 * MIB, what="the first pieces")
        stream.sendall(data[3 * MIB :])
        assert stream.recv(12) == b"HTTP/1.1 201"

    assert stored(lone) == len(data)


def test_downloads_that_nobody_reads_do_not_hold_whole_files(lone):
    data = os.urandom(8 * MIB)
    request = f"GET /v1/attachments/{upload(lone[0], data).ok()['id']} HTTP/1.1\r\nHost: localhost\r\n\r\n"
    before = lone[0].peak_memory()

    streams = [lone[0].socket_api.connect() for _ in range(24)]
    for stream in streams:
        stream.sendall(request.encode())
    for stream in streams:
        assert stream.recv(12) == b"HTTP/1.1 200"
        assert stream.recv(KIB) and stream.recv(KIB)

    assert lone[0].peak_memory() - before < len(streams) * len(data) / 2
    for stream in streams:
        stream.close()


def test_an_upload_that_is_too_large_and_an_id_that_is_made_up_are_refused(lab):
    site = Site.start(lab, "sqlite", {"max_attachment_bytes": 1000})
    site.apply(INBOX)
    real = named(upload(site[0], bytes(1000)))
    middle = len(real["id"]) // 2
    forged = real["id"][:middle] + ("a" if real["id"][middle] != "a" else "b") + real["id"][middle + 1 :]

    assert upload(site[0], bytes(1001)).status == 413
    for made_up in (forged, "nonsense"):
        assert site.offer("api:in", "hi", attachments=[real | {"id": made_up}]).json["code"] == "MALFORMED"
        assert site.api.request("GET", f"/v1/attachments/{made_up}").status in (400, 404)


def test_the_quota_on_storage_is_exact_across_routers(site):
    site.apply(BRIDGE, quota("disk", maxStoredBytes=100 * KIB))
    contents = [os.urandom(10 * KIB) for _ in range(30)]

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda at: site.send("api:in", "hi", at, attachments=[inline("f", contents[at])]), range(30)))

    assert stored(site) == 100 * KIB
    b = site.plugin("b", attachments=True)
    assert sorted(b.wait_bodies(30)) == ["hi"] * 10 + ["hi\n[dropped f: cas budget exceeded]"] * 20
    kept = [each["data"] for send in b.sends for each in send["attachments"]]
    assert len(kept) == 10 and set(kept) <= set(contents)
    assert upload(site[1], os.urandom(KIB)).status >= 400
    site.send("api:in", "no new bytes", attachments=[inline("f", kept[0])])
    assert b.wait_bodies(31)[-1] == "no new bytes" and stored(site) == 100 * KIB


def test_content_is_collected_when_its_last_message_goes(lab, kind):
    site = Site.start(lab, kind, {"retention_secs": 1})
    site.apply(BRIDGE, plain("slow", "api:slow", "away:out"))
    shared, single = os.urandom(3 * KIB), os.urandom(5 * KIB)
    site.send("api:slow", "waits", attachments=[inline("f", shared)])
    site.send("api:in", "goes", attachments=[inline("f", shared), inline("g", single)])
    assert stored(site) == 8 * KIB

    site.plugin("b", attachments=True)
    wait_equal(lambda: stored(site), 3 * KIB)

    assert site.plugin("away", attachments=True).next()["attachments"] == [file("f", shared)]
    wait_equal(lambda: stored(site), 0)


def test_a_refused_message_and_a_duplicate_store_nothing(lone):
    lone.apply(BRIDGE, quota("q", ingress=[{"messages": 1, "period": "1h"}]))
    lone.send("api:in", "hi", id="1")

    for source, fields in [("api:nowhere", {}), ("api:in", {"id": "1"}), ("api:in", {"id": "2"})]:
        lone.offer(source, "hi", attachments=[inline("f", os.urandom(KIB))], **fields)

    assert stored(lone) == 0 and lone.api.queue() == {"pending": 1}


def test_attachments_do_not_cross_nats(trio):
    trio.apply(BRIDGE)
    b = trio.plugin("b", attachments=True)

    def has_crossed():
        # Small enough to fit in a hand-off, if it were put there.
        data = os.urandom(60 * KIB)
        trio.wait_fate(trio.send("api:in", "hi", at=1, attachments=[inline("f", data)]), DELIVERED)
        assert b.next()["attachments"] == [file("f", data)]
        return trio[0].metric("handoff_envelopes_total", direction="received") >= 3

    with trio.cluster.nats.client() as spy:
        spy.subscribe("switchyard.>")
        wait_for(has_crossed, what="hand-offs to cross JetStream")
        payloads = [payload for _, payload in spy.messages()]

    assert payloads and sum(map(len, payloads)) < 30 * KIB


def test_a_file_that_no_copy_may_carry_is_not_stored(lone):
    no_files = policy("no-files", {"sources": ["a:in"]}, attachments="reject")
    banned = policy("banned", {"sources": ["api:in"]}, action="deny")
    lone.apply(BRIDGE, no_files, banned, quota("disk", maxStoredBytes=MIB))
    b = lone.plugin("b", attachments=True)

    lone.send("api:in", "hi", attachments=[inline("f", os.urandom(KIB))])
    lone.plugin("a").submit("in", "hi", attachments=[file("f", os.urandom(KIB))])

    assert b.next()["body"] == "hi\n[attachment omitted]"
    assert stored(lone) == 0
