"""A real device behind a station that passes it anything. crates/ephemeral-client tests each check by itself too."""

import base64
import json
from types import SimpleNamespace

import pytest

from harness.ephemeral import Signer, moment
from harness.mail import base64url
from suites.signals.stations import Doorway, Person, Station


@pytest.fixture
def rig(lab):
    home, doorway = Station(lab, "home"), Doorway(lab)
    doorway.behind = home.node.public
    ann, bob, cat = Person(home, "ann"), Person(home, "bob", url=doorway.url), Person(home, "cat")
    ann.ctl("create", "ops")
    ann.ctl("add", "ops", bob.card, cat.card)
    # Another device of Bob's account gets the very frames that his would.
    tap = home.handset(bob.account.partition("@")[0]).subscribe()

    def captured(sender, *texts):
        count = len(tap.frames())
        for text in texts:
            sender.say("ops", text, "--class", "setup")
        tap.wait(count + len(texts))
        return tap.frames()[count:]

    def deliver(*frames):
        for frame in frames:
            doorway.frames.put(frame)

    return SimpleNamespace(**locals())


def signer_of(person):
    return Signer(
        base64.urlsafe_b64decode(json.loads((person.folder / "device/device.json").read_text())["secret_key"] + "=")
    )


def test_a_replay_and_a_stale_sequence_are_not_shown_even_after_a_restart(rig):
    one, two, three, four = rig.captured(rig.ann, "1", "2", "3", "4")
    listener = rig.bob.listen("--count", 2)
    rig.deliver(one, one, three)
    assert listener.texts(2) == ["1", "3"] and listener.discards(1) == ["signal_exact_envelope_replay"]
    assert listener.process.wait() == 0

    rig.doorway.frames.put(None)
    rig.doorway.frames = type(rig.doorway.frames)()
    listener = rig.bob.listen()
    rig.deliver(two, three, four)
    assert listener.texts(1) == ["4"] and listener.discards(2) == ["signal_payload_sequence_stale"] * 2


def test_whatever_is_changed_on_the_way_is_discarded_and_raises_no_high_water(rig):
    early, late = rig.captured(rig.ann, "early", "late")
    envelope, told, forger = late["envelope"], late["delivery_authority"], Signer()
    payload = envelope["encrypted_payload"] | {"ciphertext": "A" * 64}
    vouched = told | {"key": told["key"] | {"public_key_b64u": base64url(forger.public)}}
    elsewhere = told["recipient_account_id"] | {"station_id": "ak:did_core:web:other.example"}
    frames = [
        ("signal_refused (proof)", {"envelope": envelope | {"expires_at": moment(-1, envelope["expires_at"])}}),
        ("signal_refused (proof)", {"envelope": envelope | {"encrypted_payload": payload}}),
        ("signal_refused (signature)", {"envelope": forger.prove(envelope)}),
        (
            "signal_refused (signature)",
            {"envelope": signer_of(rig.cat).prove(envelope | {"encrypted_payload": payload})},
        ),
        ("signal_refused (unknown-device)", {"envelope": forger.prove(envelope), "delivery_authority": vouched}),
        ("decryption_failed", {"envelope": signer_of(rig.ann).prove(envelope | {"expires_at": moment(60)})}),
        ("frame_misaddressed", {"delivery_authority": told | {"recipient_account_id": elsewhere}}),
        ("frame_invalid", {"envelope": envelope | {"payload": {"kind": "ak.typing"}}}),
        ("frame_invalid", {"cursor": 1}),
    ]
    listener = rig.bob.listen()
    rig.deliver(*(late | change for _, change in frames), early, late)
    assert listener.texts(2) == ["early", "late"] and listener.discards(len(frames)) == [why for why, _ in frames]


def test_a_revoked_device_is_refused_before_its_leaf_is_removed(rig):
    (before,), (control,) = rig.captured(rig.cat, "signed before the revocation"), rig.captured(rig.ann, "control")
    rig.home.node.ctl("signals", "device", "revoke", rig.cat.id)
    assert rig.cat.fails("send", "ops", "typing")[0] == 5
    assert f"{rig.cat.id}  revoked" in rig.ann.ctl("members", "ops").stdout

    listener = rig.bob.listen()
    rig.deliver(before, control)
    assert listener.texts(1) == ["control"] and listener.discards(1) == ["device_revoked"]

    assert "is revoked" in rig.ann.fails("add", "ops", rig.cat.card)[1]
    (old_epoch,) = rig.captured(rig.ann, "of the old epoch")
    assert len(rig.ann.json("rekey", "ops")["members"]) == 2
    rig.deliver(*rig.captured(rig.ann, "of the new"), old_epoch)
    assert listener.discards(2)[1:] == ["signal_refused (basis)"] and listener.texts(2) == ["control", "of the new"]
