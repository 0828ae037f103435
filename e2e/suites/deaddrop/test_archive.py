"""An operator moves every deposit to another store, with other keys and the other engine."""

import pytest

from harness import Key
from suites.deaddrop.parts import KIB, Site, forged, ids, in_parallel, other_id, verdict, wait_verdict


def export(api):
    pages = [api.get("/v1/dead-drop/export")]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(api.get("/v1/dead-drop/export", cursor=cursor))
    return pages


def restore(api, pages):
    for page in pages:
        api.post("/v1/dead-drop/import", page)


def exported_deposits(api):
    return sorted((each for page in export(api) for each in page["deposits"]), key=lambda each: each["id"])


@pytest.mark.parametrize("old_kind, new_kind", [("sqlite", "cluster"), ("cluster", "sqlite")])
def test_deposits_keep_their_ids_states_and_times_in_a_new_store(lab, key, old_kind, new_kind):
    old_site, new_site = Site.start(lab, old_kind), Site.start(lab, new_kind)
    old, hidden, uncollected, bulky = old_site.configure(), Key(), Key(), Key()
    original = old.put(key, key.seal(b"first"), tier="sealed", basis="verified", scope="here", measured_by="me")
    once, gone = old.put(key, once=True, description="burn it"), old.put(key)
    old.put(key, supersedes=original, ttl_secs=3600)
    concealed, fresh = old.put(hidden, namespace="concealed"), old.put(uncollected)
    in_parallel(lambda _: old.put(bulky, bytes(256 * KIB), tier="sealed"), range(20), 4)
    old.delete(key, gone)
    old.collect(key)
    old.read(key, original)
    before = old.collect(key)

    pages = export(old_site.api)
    assert len(pages) > 1
    restore(new_site.api, pages)
    restore(new_site.api, pages)

    assert exported_deposits(new_site.api) == exported_deposits(old_site.api)
    new = new_site.configure(maxTtl="1h")
    assert new.stats()["held"] == old.stats()["held"] == 25
    assert new.collect(key) == before
    assert ids(new.collect(uncollected, unseen=True)) == [fresh]
    assert ids(new.collect(hidden, namespace="concealed")) == [concealed]
    assert verdict(new.post("collect", forged(new, hidden) | {"namespace": "concealed"})) == "ABSENT"
    assert new.read(hidden, original) + new.read(key, concealed) == ["DENIED", "ABSENT"]
    assert new.read(key, once, gone, other_id(gone)) == ["READ", "EXPIRED", "ABSENT"]
    assert new.read(key, once) == ["EXPIRED"]

    later = new.put(key, supersedes=original)
    assert later in new.collect(key, id=original)[0]["superseded_by"]


def test_an_import_revives_nothing_that_has_expired(lab, site, key):
    old_site = Site.start(lab, "sqlite")
    old = old_site.configure()
    brief = old.put(key, ttl_secs=3)
    pages = export(old_site.api)
    assert ids(pages[0]["deposits"]) == [brief]
    wait_verdict(old, key, "EXPIRED")

    restore(site.api, pages)

    new = site.configure()
    assert verdict(new.ask("collect", key, id=brief)) == verdict(new.ask("collect", key)) == "EXPIRED"


def test_a_damaged_archive_is_refused(lab, key):
    old_site, new_site = Site.start(lab, "sqlite"), Site.start(lab, "sqlite")
    old_site.configure().put(key)
    (page,) = export(old_site.api)
    (deposit,) = page["deposits"]
    damage = [
        {"id": "x"},
        {"id": other_id(deposit["id"])},
        {"claim_key": "00"},
        {"payload": "!"},
        {"expires_at": "soon"},
    ]

    for body in [{}, page | {"id_keys": ["zz"]}, *(page | {"deposits": [deposit | each]} for each in damage)]:
        assert new_site.api.request("POST", "/v1/dead-drop/import", json=body).status in (400, 422), body

    assert exported_deposits(new_site.api) == []
    assert old_site.api.request("GET", "/v1/dead-drop/export?cursor=%00").status in (400, 422)
