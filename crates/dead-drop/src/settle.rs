//! Marking deposits read, deleting them and taking them down.

use std::collections::HashMap;

use jiff::Timestamp;
use switchyard_drop_protocol::{Action, ClaimKey, IdOutcome, IdResult, MAX_IDS, Outcomes, Proof, Rule, Takedown};
use switchyard_store::{DepositHead, DepositId, DropTx, TOTALS};

use crate::{
    DeadDrop, DropError, Result, Source,
    books::{Books, MIRRORING, Removal},
    ids::{self, NamespaceTag},
    in_time,
    mirror::mirrors,
    negatives::negative_for,
    now,
    proof::Subject,
};

/// Each id is repeated in the answer.
const MAX_ID_BYTES: usize = 256;

fn check_ids(ids: &[String]) -> Result<Vec<DepositId>> {
    if !(1..=MAX_IDS).contains(&ids.len()) || ids.iter().any(|id| id.len() > MAX_ID_BYTES) {
        return Err(DropError::Invalid(format!("ids: must be 1 to {MAX_IDS} ids of deposits")));
    }
    Ok(ids.iter().filter_map(|id| ids::parse(id)).collect())
}

/// A store that has not caught up with its mirrors cannot say that an id is not here: it may be on its way.
fn outcomes(
    ids: Vec<String>,
    as_of: Timestamp,
    has_caught_up: bool,
    result: impl Fn(&DepositId) -> IdResult,
) -> Outcomes {
    let known = |id: DepositId| match result(&id) {
        IdResult::Absent | IdResult::Expired if !has_caught_up => IdResult::Unknown,
        result => result,
    };
    let outcome = |id: String| IdOutcome { result: ids::parse(&id).map_or(IdResult::Absent, known), id };
    Outcomes { outcomes: ids.into_iter().map(outcome).collect(), as_of }
}

/// Those of `ids` that have not expired, locked.
async fn live(tx: &mut DropTx, ids: &[DepositId], now: Timestamp) -> Result<HashMap<DepositId, DepositHead>> {
    Ok(tx.deposits(ids).await?.into_iter().filter(|head| head.expires_at > now).map(|head| (head.id, head)).collect())
}

impl DeadDrop {
    pub async fn mark_read(&self, source: Source, proof: Proof, ids: Vec<String>) -> Result<Outcomes> {
        in_time(self.settle(source, proof, Action::Read, ids)).await
    }

    pub async fn delete(&self, source: Source, proof: Proof, ids: Vec<String>) -> Result<Outcomes> {
        in_time(self.settle(source, proof, Action::Delete, ids)).await
    }

    async fn settle(&self, source: Source, proof: Proof, action: Action, given: Vec<String>) -> Result<Outcomes> {
        let (terms, mut ids) = (self.terms()?, check_ids(&given)?);
        let namespaces: Vec<_> =
            terms.namespaces.iter().map(|namespace| NamespaceTag::named(&namespace.name)).collect();
        let holder =
            self.authorise(source, &proof, action, Subject { namespaces: &namespaces, ids: &ids }, &terms).await?;

        let has_caught_up = self.has_caught_up().await?;
        let (_turn, as_of) = (self.query_turn().await, now());
        let id_keys = self.read_id_keys().await?;
        let negative =
            |id: &DepositId, is_here| IdResult::from(negative_for(id, is_here, Some(holder), &id_keys, &terms));
        // Another's concealed id is not even looked up.
        ids.retain(|id| negative(id, true) != IdResult::Absent);
        let mut tx = self.engine.store().begin_drop().await?;
        let here = live(&mut tx, &ids, as_of).await?;
        let own = || here.values().filter(|head| self.is_filed_under(head, holder));

        let (done, removal) = match action {
            Action::Delete => (IdResult::Deleted, Removal::Deleted),
            Action::Read | Action::Collect => (IdResult::Read, Removal::ReadOnce),
        };
        let (erased, kept): (Vec<_>, Vec<_>) = own().partition(|head| head.once || action == Action::Delete);
        if !kept.is_empty() {
            tx.mark_read(&kept.iter().map(|head| head.id).collect::<Vec<_>>(), as_of).await?;
        }
        self.erase(tx, &erased, removal).await?;
        Ok(outcomes(given, as_of, has_caught_up, |id| match here.get(id) {
            Some(head) if self.is_filed_under(head, holder) => done,
            other => negative(id, other.is_some()),
        }))
    }

    fn is_filed_under(&self, head: &DepositHead, claim_key: ClaimKey) -> bool {
        head.mailbox == NamespaceTag::of(&head.id).mailbox(claim_key, self.engine.keys())
    }

    /// An operator's deletion, which is counted in public.
    pub async fn take_down(&self, Takedown { ids: given, rule }: Takedown) -> Result<Outcomes> {
        if !Rule::OF_CONTENT.contains(&rule) {
            let rules = Rule::OF_CONTENT.map(Rule::as_str).join(", ");
            return Err(DropError::Invalid(format!("rule: expected one of {rules}")));
        }
        let (ids, has_caught_up) = (check_ids(&given)?, self.has_caught_up().await?);
        let (id_keys, as_of) = (self.read_id_keys().await?, now());
        let mut tx = self.engine.store().begin_drop().await?;
        let here = live(&mut tx, &ids, as_of).await?;
        self.erase(tx, &here.values().collect::<Vec<_>>(), Removal::TakenDown(rule)).await?;
        tracing::info!(%rule, deposits = here.len(), "took deposits down");
        Ok(outcomes(given, as_of, has_caught_up, |id| match here.contains_key(id) {
            true => IdResult::Deleted,
            false if id_keys.iter().any(|key| key.issued(id)) => IdResult::Expired,
            false => IdResult::Absent,
        }))
    }

    /// Erases `heads`, gives back their room, and commits.
    pub(crate) async fn erase(
        &self,
        mut tx: DropTx,
        heads: &[&DepositHead],
        removal: Removal,
    ) -> switchyard_store::Result<()> {
        if heads.is_empty() {
            return tx.commit().await;
        }
        let accounts = heads.iter().map(|head| head.mailbox).chain([TOTALS, MIRRORING]).collect();
        let mut books = Books::open(tx.accounts(accounts).await?, now())?;
        self.remove(&mut tx, &mut books, &heads.iter().map(|head| (*head, removal)).collect::<Vec<_>>()).await?;
        self.finish(tx, books).await?;
        self.metrics.count_removals(removal.name(), heads.len() as u64);
        Ok(())
    }

    /// `books` must have been asked for the mailboxes of `removals`, and for the account of mirroring.
    pub(crate) async fn remove(
        &self,
        tx: &mut DropTx,
        books: &mut Books,
        removals: &[(&DepositHead, Removal)],
    ) -> switchyard_store::Result<()> {
        if removals.is_empty() {
            return Ok(());
        }
        // A mirror that has been let go still has its copies, and may be taken back.
        let may_have_copies = books.mirroring()?.is_some() || mirrors(&self.engine.served()).next().is_some();
        let mut tombstones = Vec::new();
        for &(head, removal) in removals {
            books.release(head, removal)?;
            // A claim that was withdrawn must not look current again because its correction went first. A correction
            // that the holder or the operator removes is itself withdrawn.
            if matches!(removal, Removal::Expired | Removal::ReadOnce) {
                tx.note_outlived(head).await?;
            }
            // Every copy expires by itself.
            if may_have_copies && removal != Removal::Expired {
                tombstones.push(removal.tombstone(head.id, head.share, head.expires_at));
            }
        }
        tombstones.iter().try_for_each(|tombstone| books.bury(tombstone))?;
        tx.bury(&tombstones).await?;
        tx.erase(&removals.iter().map(|(head, _)| head.id).collect::<Vec<_>>()).await
    }
}
