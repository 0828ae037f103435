//! Stating to each peer what it needs of the authority record, over the federation link.
//!
//! The store is the only memory. Each round states a digest of the whole, and the peer asks for what it lacks, so a lost
//! answer, a new router and a restored backup all heal the same way.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_engine::{Answered, Caller, Exchange};
use switchyard_ephemeral_protocol::{Account, CoreId, ScopeRef, Sha, Signable, Signed, SignedCut, Time};
use switchyard_model::NodeId;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Relay,
    books::NEWS,
    chain::Tip,
    reading::Atlas,
    terms::{Station, Terms},
};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// All that one peer is told: our scopes that have a member there, and our accounts that share a realm with one.
#[derive(Serialize, Deserialize)]
pub(crate) struct Roll {
    pub(crate) tips: Vec<Tip>,
    pub(crate) accounts: Vec<Account>,
}

impl Roll {
    fn of(atlas: &Atlas, own: &Station, peer: &CoreId) -> Self {
        let reaches = |scope: &ScopeRef| atlas.scopes.get(scope).is_some_and(|(_, cut)| cut.has_member_at(peer));
        let shared = || atlas.scopes.iter().filter(|(it, _)| reaches(it) && it.parent().is_none_or(|it| reaches(&it)));
        let tips = shared().map(|(_, (head, _))| &head.tip);
        let mut tips: Vec<_> =
            tips.filter(|it| it.origin.station_id == own.id && it.origin.key == own.key).cloned().collect();
        tips.sort_by(|one, other| one.scope.cmp(&other.scope));
        let members: BTreeSet<_> = shared().flat_map(|(_, (_, cut))| &cut.members).map(|it| &it.account_id).collect();
        let ours = members.into_iter().filter(|account| account.station_id == own.id);
        Self { tips, accounts: ours.filter_map(|account| atlas.accounts.get(account)).cloned().collect() }
    }

    pub(crate) fn digest(&self) -> Sha {
        Sha::of(switchyard_canonical::to_string(self))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Statement {
    pub(crate) issuer: CoreId,
    pub(crate) audience: CoreId,
    pub(crate) issued_at: Time,
    pub(crate) until: Time,
    pub(crate) roll: Sha,
}

impl Signable for Statement {
    const CONTEXT: &'static str = "switchyard.authority.statement.v1";
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Told {
    /// With the roll, once it has been asked for.
    Statement(Box<Signed<Statement>>, Option<Roll>),
    Cuts(Vec<SignedCut>),
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Lacking {
    Nothing,
    Roll,
    Cuts { scope: ScopeRef, after: u64 },
}

/// What a peer last took, and when to tell it again.
struct Round {
    terms: Arc<Terms>,
    version: i64,
    roll: Sha,
    renew_at: Instant,
}

async fn tell(call: &Caller, told: &Told) -> Result<Lacking, String> {
    let answer = call(serde_json::to_vec(told).map_err(|error| error.to_string())?).await?;
    serde_json::from_slice(&answer).map_err(|_| "its answer cannot be read".to_owned())
}

impl Relay {
    async fn state_to(&self, peer: &CoreId, call: &Caller, last: Option<Round>) -> anyhow::Result<Round> {
        // Before the read, so that the word never outlasts what was true by more than its term.
        let (issued_at, terms) = (Time::of(Timestamp::now()), self.terms()?);
        let is_standing = |last: &Round| Instant::now() < last.renew_at && Arc::ptr_eq(&last.terms, &terms);
        let (atlas, last) = (self.atlas().await?, last.filter(is_standing));
        let (version, renew_at) = (atlas.version, Instant::now() + terms.authority_ttl / 3);
        let last = match last {
            Some(last) if last.version == version => return Ok(last),
            other => other,
        };
        let roll = Roll::of(&atlas, &terms.own, peer);
        let (digest, tips) = (roll.digest(), roll.tips.clone());
        if let Some(last) = last.filter(|last| last.roll == digest) {
            return Ok(Round { version, ..last });
        }
        let (issuer, audience, until) = (terms.own.id.clone(), peer.clone(), issued_at.plus(terms.authority_ttl));
        let statement =
            Box::new(Statement { issuer, audience, issued_at, until, roll: digest.clone() }.sign(&self.key));
        let mut lacking = tell(call, &Told::Statement(statement.clone(), None)).await.map_err(anyhow::Error::msg)?;
        if lacking == Lacking::Roll {
            lacking = tell(call, &Told::Statement(statement, Some(roll))).await.map_err(anyhow::Error::msg)?;
        }
        // A long history must not hold up the next renewal, after which the peer asks for the rest.
        while let Lacking::Cuts { scope, after } = &lacking
            && Instant::now() < renew_at
        {
            let last = tips.iter().find(|tip| tip.scope == *scope).map_or(0, |tip| tip.position);
            let cuts = self.page(scope, after.saturating_add(1), last).await?;
            anyhow::ensure!(!cuts.is_empty(), "it asks for cuts that it was not offered");
            lacking = tell(call, &Told::Cuts(cuts)).await.map_err(anyhow::Error::msg)?;
        }
        Ok(Round { terms, version, roll: digest, renew_at })
    }

    async fn keep_informed(self, name: String, call: Caller) {
        let (doorbell, mut last, mut pause) = (self.engine.doorbell(NEWS), None, FIRST_RETRY);
        loop {
            let peer = self.once(|terms| Some(terms.peer_named(&name)?.station.id.clone())).await;
            let rung = doorbell.notified();
            match self.state_to(&peer, &call, last.take()).await {
                Ok(round) => {
                    let wait = self.engine.sweep_interval().min(round.renew_at - Instant::now());
                    (last, pause) = (Some(round), FIRST_RETRY);
                    let _or_it_is_time = timeout(wait, rung).await;
                }
                Err(error) => {
                    // Two operators never switch signals on at the same moment.
                    if pause < LONGEST_RETRY && pause * 2 >= LONGEST_RETRY {
                        tracing::warn!(peer = name, %error, "cannot state the authority record of signals to a peer");
                    }
                    sleep(pause).await;
                    pause = LONGEST_RETRY.min(pause * 2);
                }
            }
        }
    }
}

impl Exchange for Relay {
    fn name(&self) -> &'static str {
        "signals"
    }

    fn answer(&self, peer: String, _: NodeId, request: Vec<u8>) -> BoxFuture<'static, Answered> {
        let relay = self.clone();
        async move {
            let told = serde_json::from_slice(&request).map_err(|_| "this node cannot read that statement")?;
            let lacking = relay.take_told(&peer, told).await.map_err(|error| error.to_string())?;
            serde_json::to_vec(&lacking).map_err(|error| error.to_string())
        }
        .boxed()
    }

    fn converse(&self, peer: String, _: NodeId, call: Caller) -> BoxFuture<'static, ()> {
        self.clone().keep_informed(peer, call).boxed()
    }
}
