//! Between the books and the store: keyed hashes, sealing, the lock, and the codes.

use std::sync::atomic::Ordering;

use jiff::Timestamp;
use switchyard_api::Happening;
use switchyard_engine::{Audience, Pair, Person, Result, Saying};
use switchyard_routing::Meter;
use switchyard_store::{Digest, LinkChange, LinkTx, PairRow};

use crate::{
    Identities,
    books::{Books, Challenge, Change, Link},
    limits::{Allowance, CODE_DIGITS, CODE_LIFETIME},
    name::skeleton,
    words,
};

/// What a request may need from the store.
pub(crate) struct Concerns<'a> {
    pub(crate) asker: &'a Person,
    /// The name that it asks for, if it starts a link.
    pub(crate) name: Option<&'a str>,
    pub(crate) allowances: Vec<Allowance>,
}

/// An id that JSON's readers all keep exact.
pub(crate) fn challenge_id(random: u64) -> i64 {
    (random >> 11) as i64
}

pub(crate) fn to_person(person: &Person) -> Audience {
    Audience::Person { adapter: person.adapter.clone(), native_ref: person.native_ref.clone() }
}

impl Identities {
    pub(crate) async fn load(&self, tx: &mut LinkTx, concerns: Concerns<'_>) -> Result<Books> {
        let asker = concerns.asker.key(self.engine.keys());
        let challenges = tx.challenges_of(asker).await?;
        let names = challenges.iter().map(|row| row.name).chain(concerns.name.map(|name| self.name_key(name)));
        let names: Vec<_> = names.collect();
        let mut links = Vec::from_iter(tx.link_of(asker).await?);
        if !names.is_empty() {
            links.extend(tx.links_named(&names).await?);
        }
        let keys: Vec<_> = concerns.allowances.iter().map(|allowance| self.meter_key(allowance)).collect();
        let states = tx.records(&keys).await?;
        let meter = |(allowance, key)| Some((allowance, Meter::decode(states.get(&key)?)));
        let link = |row: &PairRow| Some(Link { id: row.id, pair: self.engine.open_pair(row)? });
        let challenge =
            |row: &PairRow| Some(Challenge { id: row.id, expires_at: row.at, state: self.engine.open_pair(row)? });
        Ok(Books {
            link_count: if concerns.name.is_some() { tx.count_links().await? } else { 0 },
            now: Timestamp::now(),
            links: links.iter().filter_map(link).collect(),
            challenges: challenges.iter().filter_map(challenge).collect(),
            meters: concerns.allowances.into_iter().zip(keys).filter_map(meter).collect(),
            changes: Vec::new(),
        })
    }

    pub(crate) fn store_changes(&self, books: &Books) -> Vec<LinkChange> {
        let keys = self.engine.keys();
        let row = |id, pair: &Pair, at| {
            let sides = pair.sides.each_ref().map(|side| side.key(keys));
            PairRow { id, sides, name: self.name_key(&pair.name), at, sealed: Vec::new() }
        };
        let in_store = |change: &Change| match change {
            Change::EraseAllOf(person) => LinkChange::EraseAllOf(person.key(keys)),
            Change::AddLink(Link { id, pair }) => {
                LinkChange::AddLink(self.engine.seal_pair(row(*id, pair, books.now), pair))
            }
            Change::PutChallenge(Challenge { id, expires_at, state }) => {
                LinkChange::PutChallenge(self.engine.seal_pair(row(*id, &state.pair, *expires_at), state))
            }
            Change::EraseChallenge(id) => LinkChange::EraseChallenge(*id),
            Change::PutMeter(allowance, meter) => {
                let (key, forget_at) = (self.meter_key(allowance), meter.clears_at());
                LinkChange::PutRecord { key, state: meter.encode(), forget_at }
            }
            Change::EraseMeter(allowance) => LinkChange::EraseRecord(self.meter_key(allowance)),
        };
        books.changes.iter().map(in_store).collect()
    }

    /// When it returns, what was erased has left SQLite's files too, unless a long read delays that.
    pub(crate) async fn commit(&self, tx: LinkTx, changes: &[LinkChange]) -> switchyard_store::Result<()> {
        let committed = tx.commit(changes).await;
        if changes.iter().any(|change| matches!(change, LinkChange::EraseAllOf(_) | LinkChange::EraseChallenge(_))) {
            self.owes_scrub.store(true, Ordering::SeqCst);
            self.scrub().await;
        }
        for change in changes.iter().filter(|_| committed.is_ok()) {
            if let LinkChange::AddLink(PairRow { id, .. }) = change {
                self.links_verified.inc();
                self.engine.emit(|| Happening::LinkVerified { link_id: *id });
            }
        }
        committed
    }

    /// A keyed hash, so that it need not be stored and a repeated request sends the same one.
    pub(crate) fn code(&self, challenge: i64, to: &Person) -> String {
        let hash = self.engine.keys().short_digest(["link code", &challenge.to_string(), &to.adapter, &to.native_ref]);
        format!("{:0CODE_DIGITS$}", hash % 10_u64.pow(CODE_DIGITS as u32))
    }

    pub(crate) async fn send_codes(&self, challenge: &Challenge) -> Result<()> {
        let Pair { sides: [requester, target], name } = &challenge.state.pair;
        for side in challenge.awaited() {
            let other = if side == requester { target } else { requester };
            let text = words::challenge(&other.adapter, name, &self.code(challenge.id, side));
            self.say(to_person(side), text, self.notice_key("challenge", challenge.id, side)).await?;
        }
        Ok(())
    }

    pub(crate) async fn confirm(&self, link: i64, side: &Person) -> Result<()> {
        self.say(to_person(side), words::CONFIRMATION.to_owned(), self.notice_key("confirmation", link, side)).await
    }

    /// Says nothing to a person whose adapter is known to have no direct messages.
    pub(crate) async fn say(&self, to: Audience, text: String, once: Digest) -> Result<()> {
        if let Audience::Person { adapter, .. } = &to
            && self.engine.sends_direct(adapter).await? == Some(false)
        {
            return Ok(());
        }
        self.engine.say(Saying { to, text, ttl: CODE_LIFETIME, once: Some(once) }).await
    }

    fn notice_key(&self, kind: &str, id: i64, to: &Person) -> Digest {
        self.engine.keys().digest(["link notice", kind, &id.to_string(), &to.adapter, &to.native_ref])
    }

    fn name_key(&self, name: &str) -> Digest {
        self.engine.keys().digest(["link name", &skeleton(name)])
    }

    fn meter_key(&self, allowance: &Allowance) -> Digest {
        self.engine.keys().digest(["command allowance", &serde_json::json!(allowance).to_string()])
    }
}
