//! Handing deposits to their holder.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_drop_protocol::{Action, ClaimKey, Collected, Deposit, MAX_WAIT_SECS, Negative, Proof, Selection};
use switchyard_model::{DEFAULT_NAMESPACE, DropTerms};
use switchyard_store::{DepositHead, DepositId, Digest};
use tokio::time::{Instant, sleep_until};

use crate::{
    DeadDrop, DropError, Result, Source,
    contents::Contents,
    deposit::unknown_namespace,
    ids::{self, NamespaceTag},
    in_time,
    negatives::negative_for,
    now,
    page_plan::{Families, GENERATIONS, LISTED_CORRECTIONS, PAGE_DEPOSITS},
    proof::Subject,
};

/// Once this many deposits are known, no further generation is read.
const ENOUGH_KIN: usize = 1000;

/// A selection, checked.
struct Query {
    /// Where to look. With an id, where a failed proof is answered about.
    namespace: NamespaceTag,
    target: Target,
    unseen: bool,
}

enum Target {
    After(i64),
    /// `None` is text that no store could have issued.
    Id(Option<DepositId>),
}

/// What one look at the store found.
struct Look {
    answer: std::result::Result<Collected, Negative>,
    /// The mailbox's last position before the look.
    position: i64,
}

impl Query {
    fn of(selection: &Selection, terms: &DropTerms) -> Result<Self> {
        let invalid = |detail: &str| DropError::Invalid(detail.to_owned());
        if selection.wait_secs > MAX_WAIT_SECS {
            return Err(invalid(&format!("wait_secs: must be from 0 to {MAX_WAIT_SECS}")));
        }
        let target = match (&selection.id, &selection.cursor) {
            (Some(_), Some(_)) => return Err(invalid("cursor: one id has no pages; send only one of the two")),
            (Some(id), None) => Target::Id(ids::parse(id)),
            (None, None) => Target::After(0),
            (None, Some(cursor)) => {
                let position = cursor.strip_prefix('p').and_then(|number| number.parse().ok());
                Target::After(position.filter(|&at| at >= 0).ok_or_else(|| invalid("cursor: no answer gave this one"))?)
            }
        };
        let namespace = match (&selection.namespace, &target) {
            (Some(name), _) => NamespaceTag::named(name),
            (None, Target::Id(Some(id))) if NamespaceTag::of(id).listed_in(terms).is_some() => NamespaceTag::of(id),
            (None, _) => NamespaceTag::named(DEFAULT_NAMESPACE),
        };
        Ok(Self { namespace, target, unseen: selection.unseen })
    }

    fn id(&self) -> Option<DepositId> {
        match self.target {
            Target::Id(id) => id,
            Target::After(_) => None,
        }
    }
}

fn page(deposits: Vec<Deposit>, position: i64, has_more: bool, as_of: Timestamp) -> Collected {
    let resume_cursor = format!("p{position}");
    Collected { deposits, next_cursor: has_more.then(|| resume_cursor.clone()), resume_cursor, as_of }
}

impl DeadDrop {
    pub async fn collect(&self, source: Source, proof: Proof, selection: Selection) -> Result<Collected> {
        let terms = self.terms()?;
        let query = Query::of(&selection, &terms)?;
        let outcome = self.collect_under(&terms, source, proof, &query, selection.wait_secs).await;
        // A namespace that has been removed still gives its holders what it has. Any other is a slip of the pen.
        if outcome.as_ref().err() == Some(&DropError::Absent) && query.namespace.listed_in(&terms).is_none() {
            return Err(DropError::Invalid(unknown_namespace(&terms)));
        }
        outcome
    }

    async fn collect_under(
        &self,
        terms: &std::sync::Arc<DropTerms>,
        source: Source,
        proof: Proof,
        query: &Query,
        wait_secs: u32,
    ) -> Result<Collected> {
        let deadline = Instant::now() + Duration::from_secs(wait_secs.into());
        let first_look = async {
            let id = query.id();
            let subject = Subject { namespaces: &[query.namespace], ids: id.as_slice() };
            let holder = self.authorise(source, &proof, Action::Collect, subject, terms).await?;
            let namespace = id.as_ref().map_or(query.namespace, NamespaceTag::of);
            let mailbox = namespace.mailbox(holder, self.engine.keys());
            // Before the look, so that a deposit during it is not missed.
            let waiter = (wait_secs > 0).then(|| self.watch.follow(mailbox));
            Ok((holder, mailbox, waiter, self.look(holder, mailbox, query, terms).await?))
        };
        let (holder, mailbox, mut waiter, mut look) = in_time(first_look).await?;
        while let Some(following) = waiter.as_mut() {
            let can_change = match &look.answer {
                Ok(collected) => collected.deposits.is_empty(),
                Err(_) => matches!(query.target, Target::After(_)),
            };
            if !can_change {
                break;
            }
            tokio::select! {
                arrival = following.beyond(look.position) => arrival?,
                () = sleep_until(deadline) => waiter = None,
                () = self.engine.draining() => waiter = None,
            }
            // The service may have been turned off meanwhile.
            look = in_time(self.look(holder, mailbox, query, &*self.terms()?)).await?;
        }
        Ok(look.answer?)
    }

    async fn look(&self, holder: ClaimKey, mailbox: Digest, query: &Query, terms: &DropTerms) -> Result<Look> {
        let _turn = self.query_turn().await;
        loop {
            let (store, as_of) = (self.engine.store(), now());
            let past = self.read_past(mailbox).await?;
            let position = past.last_position(&mailbox)?;
            let no = |negative| Ok(Look { answer: Err(negative), position });
            let (selected, start) = match query.target {
                Target::After(start) => {
                    (store.deposits_in(mailbox, start, query.unseen, PAGE_DEPOSITS + 1, as_of).await?, start)
                }
                Target::Id(None) => return no(Negative::Absent),
                Target::Id(Some(id)) => {
                    let id_keys = self.read_id_keys().await?;
                    // Another's concealed id is not even looked up.
                    let may_know = negative_for(&id, true, Some(holder), &id_keys, terms) != Negative::Absent;
                    let found = if may_know { store.deposits(&[id], as_of).await? } else { Vec::new() };
                    if !found.iter().any(|head| head.mailbox == mailbox) {
                        return no(negative_for(&id, !found.is_empty(), Some(holder), &id_keys, terms));
                    }
                    (found, 0)
                }
            };
            let nothing = || Ok(Look { answer: Ok(page(Vec::new(), start, false, as_of)), position });
            if selected.is_empty() {
                // With a cursor, the caller has seen the mailbox and asks only whether there is more.
                let is_news = start > 0 || (query.unseen && self.holds_anything(mailbox).await?);
                return if is_news { nothing() } else { no(past.past_of(&mailbox)?) };
            }

            let mut families = self.read_families(mailbox, &selected, as_of).await?;
            let plan = families.plan(&selected.iter().map(|head| head.id).collect::<Vec<_>>());
            if query.unseen && plan.heads.iter().all(|head| head.read_at.is_some()) {
                return nothing();
            }
            let ids: Vec<_> = plan.heads.iter().map(|head| head.id).collect();
            self.read_corrections(&mut families, mailbox, &ids, as_of).await?;
            let deposits = self.deliver(plan.heads, &families, as_of).await?;
            // If all were erased meanwhile, an empty page would say that there is nothing.
            if !deposits.is_empty() {
                let end = selected.iter().take(plan.covered).next_back().map_or(start, |head| head.position);
                let end = if query.id().is_some() { start } else { end };
                return Ok(Look { answer: Ok(page(deposits, end, plan.covered < selected.len(), as_of)), position });
            }
        }
    }

    async fn read_families(&self, mailbox: Digest, selected: &[DepositHead], now: Timestamp) -> Result<Families> {
        let mut families = Families::default();
        let mut found = selected.to_vec();
        for generation in 0..=GENERATIONS {
            found.retain(|head| head.mailbox == mailbox && families.heads.insert(head.id, head.clone()).is_none());
            if found.is_empty() || generation == GENERATIONS || families.heads.len() > ENOUGH_KIN {
                break;
            }
            let ids: Vec<_> = found.iter().map(|head| head.id).collect();
            let originals = found.iter().filter_map(|head| head.corrects).filter(|id| !families.heads.contains_key(id));
            found = self.engine.store().deposits(&originals.collect::<Vec<_>>(), now).await?;
            found.extend(self.read_corrections(&mut families, mailbox, &ids, now).await?);
        }
        Ok(families)
    }

    /// Notes and returns the corrections of those of `ids` that have not been asked about.
    async fn read_corrections(
        &self,
        families: &mut Families,
        mailbox: Digest,
        ids: &[DepositId],
        now: Timestamp,
    ) -> Result<Vec<DepositHead>> {
        let ids: Vec<_> = ids.iter().copied().filter(|id| !families.corrections.contains_key(id)).collect();
        let found = self.engine.store().corrections(mailbox, &ids, LISTED_CORRECTIONS, now).await?;
        families.corrections.extend(ids.into_iter().map(|id| (id, Vec::new())));
        for (original, correction) in found.iter().filter_map(|head| Some((head.corrects?, head.id))) {
            families.corrections.entry(original).or_default().push(correction);
        }
        Ok(found)
    }

    /// Reads the deposits, and records that they have been handed out. Any that is gone by now is left out.
    async fn deliver(&self, heads: Vec<DepositHead>, families: &Families, now: Timestamp) -> Result<Vec<Deposit>> {
        let store = self.engine.store();
        let mut sealed = store.deposit_contents(&heads.iter().map(|head| head.id).collect::<Vec<_>>()).await?;
        let fresh: Vec<_> = heads.iter().filter(|head| head.delivered_at.is_none()).map(|head| head.id).collect();
        let delivered = if fresh.is_empty() { Default::default() } else { store.mark_delivered(&fresh, now).await? };
        let mut deposits = Vec::with_capacity(heads.len());
        for mut head in heads {
            head.delivered_at = head.delivered_at.or_else(|| delivered.get(&head.id).copied());
            let (Some(sealed), Some(_)) = (sealed.remove(&head.id), head.delivered_at) else { continue };
            let corrections = families.corrections.get(&head.id).map_or(&[][..], Vec::as_slice);
            deposits.push(self.open(&head, &sealed, corrections)?.1);
        }
        self.metrics.collected.inc_by(deposits.len() as u64);
        Ok(deposits)
    }

    /// One that is damaged is UNKNOWN: to leave it out would say that it is not here.
    pub(crate) fn open(
        &self,
        head: &DepositHead,
        sealed: &[u8],
        corrections: &[DepositId],
    ) -> Result<([u8; 32], Deposit)> {
        let contents = Contents::open(&head.id, sealed, self.engine.keys());
        contents.and_then(|contents| Some((contents.claim_key, contents.into_deposit(head, corrections)?))).ok_or_else(
            || {
                tracing::error!(id = hex::encode(head.id), "a deposit is damaged; take it down to free its claim key");
                DropError::Unavailable
            },
        )
    }
}
