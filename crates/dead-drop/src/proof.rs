//! Handing out nonces, and taking proofs.

use std::sync::Arc;

use switchyard_drop_protocol::{Action, Challenge, ClaimKey, Nonce, Proof};
use switchyard_model::DropTerms;
use switchyard_routing::after;
use switchyard_store::DepositId;

use crate::{DeadDrop, DropError, Result, Source, books::NoEntry, committer::Job, ids::NamespaceTag, now, tickets};

/// What a request asks about. It decides what a failed proof is told.
pub(crate) struct Subject<'a> {
    pub(crate) namespaces: &'a [NamespaceTag],
    pub(crate) ids: &'a [DepositId],
}

fn purpose(nonce: &Nonce) -> [&[u8]; 4] {
    [b"nonce", nonce.store.as_bytes(), &nonce.claim_key.0, nonce.action.as_str().as_bytes()]
}

impl DeadDrop {
    /// What nonces call this store. It never comes from a request, or another store could have them name itself.
    pub(crate) fn name(&self, terms: &DropTerms) -> String {
        let by_identity = || self.engine.keys().node_id().replace(':', "-").chars().take(19).collect();
        terms.authority.clone().unwrap_or_else(by_identity)
    }

    /// Reads nothing and writes nothing, so it is the same for every claim key and works without the store.
    pub fn challenge(&self, claim_key: ClaimKey, action: Action) -> Result<Challenge> {
        let (terms, as_of) = (self.terms()?, now());
        let expires_at = after(as_of, terms.nonce_ttl);
        let mut nonce = Nonce { store: self.name(&terms), claim_key, action, ticket: String::new() };
        nonce.ticket = tickets::issue(self.engine.keys(), &purpose(&nonce), expires_at, rand::random());
        Ok(Challenge { nonce: nonce.to_string(), expires_at, as_of })
    }

    /// Spends the proof's nonce, and returns the claim key that it proves.
    pub(crate) async fn authorise(
        &self,
        source: Source,
        proof: &Proof,
        action: Action,
        subject: Subject<'_>,
        terms: &Arc<DropTerms>,
    ) -> Result<ClaimKey> {
        let (keys, at) = (self.engine.keys(), now());
        let recognise = |nonce: Nonce| Some((tickets::recognise(keys, &purpose(&nonce), &nonce.ticket)?, nonce));
        let Some((ticket, nonce)) = proof.nonce.parse().ok().and_then(recognise) else {
            return Err(DropError::Nonce("the nonce is not exactly as this store issued it"));
        };
        if nonce.action != action {
            return Err(DropError::Nonce("the nonce is for another action"));
        }
        if ticket.expires_at <= at {
            return Err(DropError::Nonce("the nonce has expired"));
        }
        let (is_valid, meter) = (proof.holds_for(nonce.claim_key), source.meter("proofs", at, keys));
        match self.committer.run(Job::Proof { nonce: ticket, is_valid, meter, terms: terms.clone() }).await? {
            Ok(_) if is_valid => Ok(nonce.claim_key),
            Ok(_) => Err(self.tell_stranger(nonce.claim_key, subject, terms).await?.into()),
            Err(NoEntry::OverRate { wait, .. }) => Err(DropError::TooManyProofs(wait)),
            Err(NoEntry::Spent | NoEntry::Full(_)) => Err(DropError::Nonce("the nonce has been used")),
        }
    }
}
