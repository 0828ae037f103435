use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use switchyard_drop_protocol as dead_drop;
use switchyard_ephemeral_protocol as ephemeral;
use switchyard_mail_protocol as mail;

use crate::{json, problem::Problem};

const ENVELOPE: &str = include_str!("../../../crates/ephemeral-protocol/src/example.json");
const OTHERS: &str = include_str!("public_bodies.txt");
const NOW: &str = "2026-01-01T00:00:01Z";
/// Whatever the body was.
const MAX_DETAIL_CHARS: usize = 600;

/// As the listeners read a body.
fn body<T: DeserializeOwned>(data: &[u8]) -> Option<T> {
    let text = json::trimmed(data);
    let refused = |Problem(detail): &Problem| assert!(detail.chars().count() < MAX_DETAIL_CHARS, "{detail}");
    json::count_values(text).and_then(|_| json::parse(text)).inspect_err(refused).ok()
}

fn check_dead_drop(data: &[u8], text: &str) {
    let _any_outcome = (
        body::<dead_drop::NewDeposit>(data),
        body::<dead_drop::Collect>(data),
        body::<dead_drop::ProvenIds>(data),
        text.parse::<dead_drop::Nonce>(),
    );
}

fn check_mail(data: &[u8], text: &str, now: Timestamp) {
    let _any_outcome = (
        body::<mail::Signed<mail::Passport>>(data).map(|it| it.verify()),
        body::<mail::Signed<mail::Revocation>>(data).map(|it| it.verify()),
        body::<mail::Signed<mail::ContactRequest>>(data).map(|it| it.verify(now)),
        body::<mail::Signed<mail::Snapshot>>(data).map(|it| it.verify()),
        mail::Envelope::read(text).map(|it| it.verify(Some(now))),
        mail::RequestProof::parse(text).map(|it| it.is_timely(now)),
    );
    let _any_outcome = (
        body::<mail::NymRequest>(data),
        body::<mail::Enrolment>(data).map(|it| it.delegation.proof(now)),
        body::<mail::NewDelegation>(data).map(|it| it.delegation.proof(now)),
        body::<mail::DelegationEnd>(data),
        body::<mail::Composition>(data),
        body::<mail::Marking>(data),
        body::<mail::Acceptance>(data),
        body::<mail::Rejection>(data),
        body::<mail::ContactChange>(data),
        body::<mail::Restoration>(data),
    );
    if let Ok(address) = text.parse::<mail::Address>() {
        assert_eq!(address.as_str().parse(), Ok(address));
    }
}

fn check_signals(data: &[u8], text: &str, now: Timestamp) {
    let key = ephemeral::PublicKey::of(&SigningKey::from_bytes(&[7; 32]));
    if let Ok(signal) = ephemeral::Signal::parse(data) {
        assert_eq!(ephemeral::Signal::parse(signal.text().as_bytes()).unwrap().digest(), signal.digest());
        if signal.check_alone(now).is_ok() && signal.check_signature(&key).is_ok() {
            assert_eq!(signal.text(), ENVELOPE.trim_end(), "an envelope has been forged");
        }
    }
    let lines =
        text.lines().filter_map(|line| line.split_once(": ")).map(|(name, it)| (name.to_owned(), it.to_owned()));
    let call = ephemeral::Call {
        method: "GET",
        base_url: "http://a",
        target: "/",
        headers: ephemeral::Headers(lines.collect()),
    };
    let _any_outcome = (
        call.signature(&["@method"]).map(|it| it.verify(&key, now, ephemeral::Call::PEER_LIFETIME)),
        call.headers.has_digest_of(b""),
        ephemeral::RelayRequest::parse(data),
        ephemeral::Frame::parse(data),
        ephemeral::Card::find_all(text),
        body::<ephemeral::NewScope>(data),
        body::<ephemeral::Amendment>(data),
        body::<ephemeral::SignedCut>(data).map(|it| it.verified().is_some()),
    );
}

pub fn check(data: &[u8]) {
    let (text, now) = (String::from_utf8_lossy(data), NOW.parse().unwrap());
    check_dead_drop(data, &text);
    check_mail(data, &text, now);
    check_signals(data, &text, now);
}

/// One that the parser refuses would teach the fuzzer nothing.
fn seed<T: DeserializeOwned>(value: &Value) -> Vec<u8> {
    let text = value.to_string().into_bytes();
    assert!(body::<T>(&text).is_some(), "{value}");
    text
}

fn participants_requests() -> Vec<Vec<u8>> {
    let (key, now) = (SigningKey::from_bytes(&[7; 32]), NOW.parse().unwrap());
    let passport = OTHERS.split("\n\n").find(|it| it.contains("capability-passport")).unwrap();
    let passport: Value = serde_json::from_str(passport).unwrap();
    let (participant, home) = (&passport["issuer/participant_id"], passport["node_id"].as_str().unwrap());
    let (id, proxy): (mail::DelegationId, _) = ("delegation:key:a".parse().unwrap(), home["node:".len()..].parse());
    let (home, until): (mail::NodeDid, _) = (home.parse().unwrap(), now + jiff::SignedDuration::from_hours(1));
    let delegation = mail::Delegation::to_home(&key, id.clone(), proxy.unwrap(), home.clone(), now, until);
    let revocation = mail::Revocation::of_delegation(id.clone(), home, &key, now);
    let (to, limits) = ("ann@example.org", json!({"per_day": 1, "max_bytes": 2}));
    let grants = json!([{"to": to, "passport": passport, "revocation": revocation}]);
    let contact =
        json!({"participant": participant, "handle": to, "status": "active", "limits": limits, "grants": grants});
    let group = "ak:event:AcQ2MvZfmCaIYGubvYIxTVKv5pVhHTwq8kLyFkf39W0u";
    vec![
        seed::<mail::NymRequest>(&json!({"delegation_id": id})),
        seed::<mail::Enrolment>(&json!({"invite": "a", "vault_key": "a", "delegation": delegation})),
        seed::<mail::NewDelegation>(&json!({"delegation": delegation})),
        seed::<mail::DelegationEnd>(&json!({"revocation": revocation})),
        seed::<mail::Composition>(&json!({"id": "message:a", "to": to, "parent": "message:b", "body": "a"})),
        seed::<mail::Marking>(&json!({"ids": ["message:a"], "read": true, "retention": "archive"})),
        seed::<mail::Acceptance>(&json!({"passport": passport, "limits": limits})),
        seed::<mail::Rejection>(&json!({"block": true})),
        seed::<mail::ContactChange>(&json!({"revocations": [revocation], "blocked": false, "limits": limits})),
        seed::<mail::Restoration>(
            &json!({"version": 1, "contacts": [contact], "held": [{"to": to, "passport": passport}]}),
        ),
        seed::<ephemeral::NewScope>(&json!({"name": "a", "group_state_ref": group})),
    ]
}

pub fn seeds() -> Vec<Vec<u8>> {
    let signal = ephemeral::Signal::parse(ENVELOPE.as_bytes()).unwrap();
    let relay = ephemeral::RelayRequest::text(&signal.realm_id, [&signal]);
    [ENVELOPE, &relay].into_iter().chain(OTHERS.split("\n\n")).map(Vec::from).chain(participants_requests()).collect()
}
