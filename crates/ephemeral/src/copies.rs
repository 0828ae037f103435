//! Verified copies of what peers state. Nothing here is ever edited but by its issuer's word.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use switchyard_engine::{Chore, Error, Result};
use switchyard_ephemeral_protocol::{Account, CoreId, Device, SKEW, Signed, SignedCut};
use switchyard_model::limits::AUTHORITY_TTLS;

use crate::{
    Relay,
    books::{Books, Holder, Word},
    chain::{Head, MAX_SCOPES, MAX_STATION_BYTES},
    devices::MAX_DEVICES,
    edits::{MAX_MEMBERS, ensure},
    issuing::{Lacking, Roll, Statement, Told},
    terms::{Station, Terms},
};

/// How long copies outlast their issuer's word.
const MEMORY: Duration = Duration::from_secs(7 * 86_400);
const TIDY_INTERVAL: Duration = Duration::from_secs(3600);

fn lacking(heads: impl IntoIterator<Item = Head>) -> Lacking {
    let behind = heads.into_iter().filter(Head::lacks_cuts).min_by_key(|head| head.tip.position - head.position);
    behind.map_or(Lacking::Nothing, |head| Lacking::Cuts { scope: head.tip.scope, after: head.position })
}

fn check(signed: &Signed<Statement>, issuer: &Station, terms: &Terms) -> Result<()> {
    let (statement, latest) = (&signed.content, Timestamp::now() + SKEW);
    ensure(statement.issuer == issuer.id, "the serviceId that this node has for you is another")?;
    ensure(statement.audience == terms.own.id, "the serviceId that you have for this node is not its own")?;
    ensure(signed.is_by(&issuer.key), "the publicKey that this node has for you is another")?;
    let is_timely =
        statement.issued_at.get() <= latest && statement.until <= statement.issued_at.plus(*AUTHORITY_TTLS.end());
    ensure(is_timely, "the statement's times are out of range; check the clocks")
}

fn check_roll(roll: &Roll, issuer: &Station) -> Result<()> {
    let devices: usize = roll.accounts.iter().map(|account| account.devices.len().max(1)).sum();
    ensure(roll.tips.len() <= MAX_SCOPES && devices <= MAX_DEVICES, "the statement has too many scopes or devices")?;
    let are_its_scopes = roll.tips.iter().all(|tip| {
        tip.origin.station_id == issuer.id
            && tip.origin.key == issuer.key
            && tip.origin.realm_id() == *tip.scope.realm_id()
    });
    let are_its_accounts = roll.accounts.iter().all(|account| account.account_id.station_id == issuer.id);
    ensure(are_its_scopes && are_its_accounts, "a station states only its own realms and accounts")
}

/// A station that is restored from a backup must not bring a device back.
fn keeping_revocations(mut account: Account, known: &Account) -> Account {
    let was_dead = |was: &Device| was.revoked || was.generation != known.generation;
    for device in account.devices.iter_mut().filter(|device| device.generation == account.generation) {
        device.revoked |= known.device(&device.device_id).is_some_and(was_dead);
    }
    account
}

impl Books<'_> {
    /// Makes the copies from `issuer` those of `roll`, and no others.
    async fn replace(&mut self, issuer: &CoreId, roll: Roll) -> Result<()> {
        let heads = self.list::<Head>(issuer).await?;
        let mut heads: HashMap<_, _> = heads.into_iter().map(|head| (head.tip.scope.clone(), head)).collect();
        for tip in roll.tips {
            match heads.remove(&tip.scope) {
                Some(head) if head.tip == tip => {}
                Some(mut head) => {
                    let is_held = self.get::<SignedCut>(&tip.id).await?.is_some();
                    head.take_tip(tip, is_held);
                    self.put(&head).await?;
                }
                None => _ = self.put(&Head::awaiting(tip)).await?,
            }
        }
        for scope in heads.keys() {
            self.erase_scope(scope).await?;
        }
        let holders = self.list::<Holder>(issuer).await?;
        let mut known: HashMap<_, _> =
            holders.into_iter().map(|it| (it.account.account_id.clone(), it.account)).collect();
        for account in roll.accounts {
            let before = known.remove(&account.account_id);
            let account = before.iter().fold(account, keeping_revocations);
            if before.as_ref() != Some(&account) {
                self.put(&Holder { account, labels: Default::default() }).await?;
            }
        }
        for id in known.keys() {
            self.delete::<Holder>(id).await?;
        }
        Ok(())
    }

    async fn take_cuts(&mut self, issuer: &CoreId, cuts: Vec<SignedCut>) -> Result<()> {
        let mut heads = self.list::<Head>(issuer).await?;
        let mut total: u64 = heads.iter().map(|head| head.bytes).sum();
        for signed in cuts {
            let cut = signed.verified().filter(|cut| cut.members.len() <= MAX_MEMBERS);
            let found = cut.and_then(|cut| Some((heads.iter_mut().find(|head| head.tip.scope == cut.scope)?, cut)));
            let (head, cut) = found.ok_or_else(|| Error::Conflict("a cut is not one that you may state".to_owned()))?;
            let bytes = serde_json::json!(signed).to_string().len() as u64;
            total += bytes;
            // Scopes may end beyond the limit.
            ensure(total <= 2 * MAX_STATION_BYTES, "your scopes are over this node's limit")?;
            let is_taken = head.take_cut(cut, &cut.id(), bytes);
            ensure(is_taken || head.is_forked, "a cut is not the next of its scope")?;
            self.put(head).await?;
            if !is_taken {
                break;
            }
            self.put(&signed).await?;
        }
        Ok(())
    }
}

impl Relay {
    pub(crate) async fn take_told(&self, peer: &str, told: Told) -> Result<Lacking> {
        let terms = self.terms()?;
        let unnamed = || Error::Forbidden("this node's FederationPeer for you has no `signals`".to_owned());
        let issuer = &terms.peer_named(peer).ok_or_else(unnamed)?.station;
        let mut books = self.change().await?;
        match told {
            Told::Cuts(cuts) => books.take_cuts(&issuer.id, cuts).await?,
            Told::Statement(signed, roll) => {
                check(&signed, issuer, &terms)?;
                let (Statement { issued_at, until, roll: digest, .. }, last) =
                    (signed.content, books.get::<Word>(&issuer.id).await?);
                ensure(
                    last.as_ref().is_none_or(|last| last.issued_at <= issued_at),
                    "this node has a later statement",
                )?;
                match roll {
                    Some(roll) => {
                        ensure(roll.digest() == digest, "the roll is not the one that is signed")?;
                        check_roll(&roll, issuer)?;
                        books.replace(&issuer.id, roll).await?;
                    }
                    None if last.is_some_and(|last| last.roll == digest) => {}
                    None => return Ok(Lacking::Roll),
                }
                books
                    .put(&Word { station_id: issuer.id.clone(), key: issuer.key, issued_at, until, roll: digest })
                    .await?;
            }
        }
        let heads = books.list::<Head>(&issuer.id).await?;
        books.commit().await.map(|()| lacking(heads))
    }

    async fn forget_silent_stations(&self) -> Result<()> {
        let is_silent = |word: &Word| word.until.plus(MEMORY).get() < Timestamp::now();
        for station in self.list::<Word>(None).await?.into_iter().filter(is_silent).map(|word| word.station_id) {
            let mut books = self.change().await?;
            if station != self.terms()?.own.id && books.get::<Word>(&station).await?.as_ref().is_some_and(is_silent) {
                books.replace(&station, Roll { tips: Vec::new(), accounts: Vec::new() }).await?;
                books.delete::<Word>(&station).await?;
                books.commit().await?;
            }
        }
        Ok(())
    }
}

pub(crate) async fn forget_the_silent(relay: Relay) {
    let mut chore = Chore::new("erase what former peers stated of signals");
    loop {
        relay.once(|_| Some(())).await;
        chore.report(&relay.forget_silent_stations().await);
        tokio::time::sleep(TIDY_INTERVAL).await;
    }
}
