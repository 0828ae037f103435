//! Real groups and real keys, with one thing wrong at a time. In each case the ciphertext is one that would open.

use std::time::{Duration, Instant};

use ed25519_dalek::SigningKey;
use serde_json::json;
use switchyard_ephemeral_protocol::*;

use super::*;
use crate::{
    mls::{Epoch, Identity},
    scope::Record,
};

fn identity(seed: u8, account: &str) -> Identity {
    let key = SigningKey::from_bytes(&[seed; 32]);
    Identity { leaf: Leaf::new(account.parse().unwrap(), DeviceId::random(), PublicKey::of(&key)), key }
}

/// Ann at A sends, and Bob at B receives.
struct Pair {
    ann: Identity,
    bob: Identity,
    anns_epoch: Epoch,
    cut: Cut,
    bobs: Scope,
    now: Timestamp,
}

fn pair() -> Pair {
    let (now, authority) = (Timestamp::now(), SigningKey::from_bytes(&[9; 32]));
    let ann = identity(1, "ak:did_core:key:ann@ak:did_core:web:a");
    let bob = identity(2, "ak:did_core:key:bob@ak:did_core:web:b");
    let (package, Leaf { account_id, device_id, key, .. }) = (bob.package(now).unwrap(), bob.leaf.clone());
    let card = Card { account_id, device_id, key, key_package: package.message.clone() };
    let (group, handshake, leaves) = ann.commit(&ann.found().unwrap(), |_| true, &[card]).unwrap();

    let station_id = ann.leaf.account_id.station_id.clone();
    let origin = Origin { station_id: station_id.clone(), key: PublicKey::of(&authority), salt: Sha::of("") };
    let member =
        |it: &Leaf| Member { account_id: it.account_id.clone(), joined: 1, may_moderate: false, parent_joined: None };
    let cut = Cut {
        scope: ScopeRef::Realm { realm_id: origin.realm_id() },
        origin,
        position: 1,
        previous: None,
        at: Time::of(now),
        name: "ops".parse().unwrap(),
        status: Status::Active,
        generation: 0,
        owner: ann.leaf.account_id.clone(),
        members: leaves.iter().map(member).collect(),
        basis: Basis {
            suite: SUITE.to_owned(),
            epoch: 1,
            group_state_ref: group.state_ref.clone(),
            rekey_pending: false,
        },
        circles: Vec::new(),
        handshake: None,
    };
    let (signed, mut record) = (SignedCut::new(cut, Some(handshake), &authority), Record::default());
    let cut = signed.cut.content.clone();
    let forged = SignedCut::new(cut.clone(), signed.handshake.clone(), &ann.key);
    assert!(record.take((&cut.scope, &forged), &bob, &[], None).is_err());
    record.take((&cut.scope, &signed), &bob, &[package], None).unwrap();

    let Leaf { account_id, device_id, key, authorization_ref } = ann.leaf.clone();
    let later = Time::of(now).plus(Duration::from_secs(60));
    let devices = vec![Device { device_id, key, authorization_ref, generation: 0, valid_until: later, revoked: false }];
    let bobs = Scope {
        epoch: Some(bob.epoch(record.group.as_ref().unwrap(), &cut.scope).unwrap()),
        record,
        standing: Standing::Current,
        accounts: [(account_id.clone(), Account { account_id, generation: 0, devices })].into(),
        version: None,
        stations: [(station_id, later)].into(),
        asked_at: Instant::now(),
    };
    Pair { anns_epoch: ann.epoch(&group, &cut.scope).unwrap(), ann, bob, cut, bobs, now }
}

impl Pair {
    fn heading(&self) -> Heading {
        Heading {
            realm_id: self.cut.scope.realm_id().clone(),
            scope_ref: self.cut.scope.clone(),
            sender_actor_id: self.ann.leaf.account_id.clone().into(),
            sender_device_id: Some(self.ann.leaf.device_id.clone()),
            authority_commit_id: self.cut.id(),
            parent_realm_authority_commit_id: None,
            signal_class: Class::Session,
            sent_at: self.cut.at,
            expires_at: self.cut.at.plus(Duration::from_secs(30)),
        }
    }

    fn sealed(&self, heading: &Heading) -> EncryptedPayload {
        let content = json!({"kind": "ak.typing", "payload_sequence": 7});
        cipher::seal(&self.anns_epoch.root, &self.ann.leaf, heading, &self.cut.basis, &content).unwrap()
    }

    /// The frame vouches for Ann's leaf as it is now, but for what `tamper` does.
    fn deliver(
        &self,
        heading: Heading,
        payload: EncryptedPayload,
        tamper: fn(&mut DeliveryAuthority),
    ) -> Result<u64, Discard> {
        let (ann, bob) = (&self.ann.leaf, &self.bob.leaf.account_id);
        let method = ann.account_id.principal_id.url(ann.device_id.as_str());
        let key = SenderKey {
            actor: heading.sender_actor_id.clone(),
            verification_method: method.clone(),
            public_key_b64u: ann.key,
            authorization_ref: ann.authorization_ref.clone(),
        };
        let mut told = DeliveryAuthority { recipient_account_id: bob.clone(), key };
        tamper(&mut told);
        let signal =
            Signal::of(&json!(Envelope::sign(heading, payload, method, &self.ann.key)), Code::JsonInvalid).unwrap();
        let sender = signer(bob, &signal, &told, self.now)?;
        open(bob, (&signal, &sender), (&self.bobs, None), self.now).map(|received| received.sequence)
    }

    fn send(&self) -> Result<u64, Discard> {
        self.deliver(self.heading(), self.sealed(&self.heading()), |_| {})
    }

    fn anns_account(&mut self) -> &mut Account {
        self.bobs.accounts.values_mut().next().unwrap()
    }

    fn leaves(&mut self) -> &mut Vec<Leaf> {
        &mut self.bobs.epoch.as_mut().unwrap().leaves
    }
}

fn after(change: impl FnOnce(&mut Pair)) -> Discard {
    let mut pair = pair();
    assert_eq!(pair.send(), Ok(7));
    change(&mut pair);
    pair.send().unwrap_err()
}

#[test]
fn a_frame_must_name_this_account_and_the_envelopes_sender() {
    let pair = pair();
    let tampering: [fn(&mut DeliveryAuthority); 3] = [
        |told| told.recipient_account_id.station_id = told.key.actor.account().station_id.clone(),
        |told| told.key.actor = told.recipient_account_id.clone().into(),
        |told| told.key.verification_method = "did:key:ann#other".parse().unwrap(),
    ];
    for tamper in tampering {
        assert_eq!(pair.deliver(pair.heading(), pair.sealed(&pair.heading()), tamper), Err(Discard::Misaddressed));
    }
}

#[test]
fn another_member_who_has_the_groups_secret_cannot_pass_for_the_sender() {
    assert_eq!(after(|pair| pair.ann.key = pair.bob.key.clone()), Fault::Signature.into());
    let with_a_station_that_vouches =
        |pair: &mut Pair| (pair.ann.key, pair.ann.leaf.key) = (pair.bob.key.clone(), pair.bob.leaf.key);
    assert_eq!(after(with_a_station_that_vouches), Fault::UnknownDevice.into());
    let and_states_that_key = |pair: &mut Pair| {
        with_a_station_that_vouches(pair);
        pair.anns_account().devices[0].key = pair.bob.leaf.key;
    };
    assert_eq!(after(and_states_that_key), Discard::Leaf);
}

#[test]
fn a_device_that_is_not_trusted_now_is_refused_though_its_leaf_is_there() {
    assert_eq!(after(|pair| pair.anns_account().devices[0].revoked = true), Discard::Revoked);
    assert_eq!(after(|pair| pair.anns_account().generation = 1), Discard::Revoked);
    assert_eq!(after(|pair| pair.anns_account().devices[0].valid_until = pair.cut.at), Fault::Device.into());
    assert_eq!(after(|pair| pair.bobs.accounts.clear()), Fault::UnknownDevice.into());
    assert_eq!(after(|pair| pair.bobs.stations.values_mut().for_each(|it| *it = pair.cut.at)), Fault::Stale.into());
    let revoked_and_then_denied = |pair: &mut Pair| {
        pair.anns_account().devices[0].revoked = true;
        pair.bobs.record.revoked = pair.bobs.dead_leaves();
        pair.anns_account().devices[0].revoked = false;
    };
    assert_eq!(after(revoked_and_then_denied), Discard::Revoked);
}

#[test]
fn the_same_principal_at_another_station_is_somebody_else() {
    let moved = |pair: &mut Pair| pair.ann.leaf.account_id.station_id = pair.bob.leaf.account_id.station_id.clone();
    assert_eq!(after(moved), Fault::UnknownDevice.into());
}

#[test]
fn exactly_one_leaf_is_the_sender_with_that_authorisation() {
    assert_eq!(after(|pair| pair.leaves().clear()), Discard::Leaf);
    assert_eq!(after(|pair| pair.leaves().extend_from_within(..)), Discard::Leaf);
    assert_eq!(after(|pair| pair.leaves()[0].authorization_ref = EventId::of("")), Discard::Leaf);
    assert_eq!(after(|pair| pair.ann.leaf.device_id = DeviceId::random()), Fault::UnknownDevice.into());
}

#[test]
fn only_this_scopes_group_at_its_winning_state_counts() {
    assert_eq!(after(|pair| pair.bobs.standing = Standing::Forked), Fault::Forked.into());
    let other_group =
        |pair: &mut Pair| pair.bobs.epoch = pair.bob.epoch(&pair.bob.found().unwrap(), &pair.cut.scope).ok();
    assert_eq!(after(other_group), Fault::Basis.into());
    let other_scope = |pair: &mut Pair| {
        let circle = pair.cut.scope.circle(CircleId::of(""));
        pair.anns_epoch = pair.bob.epoch(pair.bobs.record.group.as_ref().unwrap(), &circle).unwrap();
    };
    assert_eq!(after(other_scope), Discard::Cipher);

    let pair = pair();
    let mut payload = pair.sealed(&pair.heading());
    payload.keying.key_ref.group_state_ref = EventId::of("a commit that lost").to_string();
    assert_eq!(pair.deliver(pair.heading(), payload, |_| {}), Err(Fault::Basis.into()));
}

#[test]
fn the_heading_is_bound_to_the_ciphertext_and_judged_anew() {
    let pair = pair();
    let changed = |change: fn(&mut Heading), is_sealed_anew: bool| {
        let mut heading = pair.heading();
        change(&mut heading);
        let payload = if is_sealed_anew { pair.sealed(&heading) } else { pair.sealed(&pair.heading()) };
        pair.deliver(heading, payload, |_| {}).unwrap_err()
    };
    assert_eq!(changed(|it| it.signal_class = Class::Setup, false), Discard::Cipher);
    assert_eq!(changed(|it| it.signal_class = Class::Moderation, true), Fault::Class.into());
    assert_eq!(changed(|it| it.sender_device_id = None, true), Fault::Device.into());
    assert_eq!(changed(|it| it.authority_commit_id = CommitId::of(""), true), Fault::UnknownCut.into());
    assert_eq!(after(|pair| pair.now += Duration::from_secs(30)), Fault::Expired.into());
}

#[test]
fn a_newcomer_whose_cut_is_ahead_of_the_head_may_still_pass() {
    let pair = pair();
    let joined = Cut { position: 2, ..pair.cut.clone() };
    let head = Cut { members: Vec::new(), ..pair.cut.clone() };
    let (heading, ann) = (Heading { authority_commit_id: joined.id(), ..pair.heading() }, &pair.ann);
    let (payload, method) = (pair.sealed(&heading), ann.leaf.account_id.principal_id.url(ann.leaf.device_id.as_str()));
    let signal = Signal::of(&json!(Envelope::sign(heading, payload, method, &ann.key)), Code::JsonInvalid).unwrap();

    let [named, current] = [&joined, &head].map(|own| Streams { own, parent: None });
    assert_eq!(admit(&signal, named, current), Err(Fault::UnknownCut));
}

#[test]
fn a_plaintext_has_a_known_kind_and_a_sequence() {
    let wrong = [
        json!({"kind": "ak.other", "payload_sequence": 1}),
        json!({"kind": "ak.typing"}),
        json!({"kind": "ak.typing", "payload_sequence": -1}),
        json!({"kind": "ak.typing", "payload_sequence": 1, "level": 0.5}),
        json!(["ak.typing", 1]),
    ];
    assert!(wrong.iter().all(|content| cipher::sequence_of(content).is_err()));
}
