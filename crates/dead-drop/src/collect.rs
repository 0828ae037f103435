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
    cursor,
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
    cursor: Option<String>,
    unseen: bool,
}

enum Target {
    All,
    /// `None` is text that no store could have issued.
    Id(Option<DepositId>),
}

/// What one look at the store found.
struct Look {
    answer: std::result::Result<Collected, Negative>,
    /// The mailbox's last position before the look.
    position: i64,
}

impl Look {
    /// Whether the caller would take it to mean that there is nothing to collect.
    fn says_nothing_is_here(&self) -> bool {
        match &self.answer {
            Ok(collected) => collected.deposits.is_empty() && collected.next_cursor.is_none(),
            Err(negative) => *negative != Negative::Denied,
        }
    }
}

impl Query {
    fn of(selection: &Selection, terms: &DropTerms) -> Result<Self> {
        if selection.wait_secs > MAX_WAIT_SECS {
            return Err(DropError::Invalid(format!("wait_secs: must be from 0 to {MAX_WAIT_SECS}")));
        }
        let target = selection.id.as_deref().map_or(Target::All, |id| Target::Id(ids::parse(id)));
        let namespace = match (&selection.namespace, &target) {
            (Some(name), _) => NamespaceTag::named(name),
            (None, Target::Id(Some(id))) if NamespaceTag::of(id).listed_in(terms).is_some() => NamespaceTag::of(id),
            (None, _) => NamespaceTag::named(DEFAULT_NAMESPACE),
        };
        Ok(Self { namespace, target, cursor: selection.cursor.clone(), unseen: selection.unseen })
    }

    fn id(&self) -> Option<DepositId> {
        match self.target {
            Target::Id(id) => id,
            Target::All => None,
        }
    }
}

fn page(deposits: Vec<Deposit>, resume_cursor: String, has_more: bool, as_of: Timestamp) -> Collected {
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
        // Mirrors are asked first, so that what has just been left or deleted at one is so here too.
        let look_at = async |holder, mailbox, terms: &DropTerms| {
            let has_caught_up = self.has_caught_up().await?;
            Ok((self.look(holder, mailbox, query, terms).await?, has_caught_up))
        };
        let first_look = async {
            let id = query.id();
            let subject = Subject { namespaces: &[query.namespace], ids: id.as_slice() };
            let holder = self.authorise(source, &proof, Action::Collect, subject, terms).await?;
            let namespace = id.as_ref().map_or(query.namespace, NamespaceTag::of);
            let mailbox = namespace.mailbox(holder, self.engine.keys());
            // Before the look, so that a deposit during it is not missed.
            let waiter = (wait_secs > 0).then(|| self.watch.follow(mailbox));
            Ok((holder, mailbox, waiter, look_at(holder, mailbox, terms).await?))
        };
        let (holder, mailbox, mut waiter, (mut look, mut has_caught_up)) = in_time(first_look).await?;
        while let Some(following) = waiter.as_mut() {
            let can_change = match &look.answer {
                Ok(collected) => collected.deposits.is_empty(),
                Err(_) => matches!(query.target, Target::All),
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
            (look, has_caught_up) = in_time(look_at(holder, mailbox, &*self.terms()?)).await?;
        }
        self.insist_on(has_caught_up || !look.says_nothing_is_here())?;
        Ok(look.answer?)
    }

    async fn look(&self, holder: ClaimKey, mailbox: Digest, query: &Query, terms: &DropTerms) -> Result<Look> {
        let (store, keys) = (self.engine.store(), self.engine.keys());
        let start = query.cursor.as_deref().map_or(Ok(0), |given| cursor::position(given, &mailbox, keys))?;
        let _turn = self.query_turn().await;
        loop {
            let (past, as_of) = (self.read_past(mailbox).await?, now());
            let position = past.last_position(&mailbox)?;
            // The store has been restored from a backup since.
            if (1..start).contains(&position) {
                return Err(cursor::foreign());
            }
            let no = |negative| Ok(Look { answer: Err(negative), position });
            let found = |deposits, end, has_more| {
                Ok(Look { answer: Ok(page(deposits, cursor::at(end, &mailbox, keys), has_more, as_of)), position })
            };
            let selected = match query.target {
                Target::All => store.deposits_in(mailbox, start, query.unseen, PAGE_DEPOSITS + 1, as_of).await?,
                Target::Id(None) => return no(Negative::Absent),
                Target::Id(Some(id)) => match self.select_by_id(id, holder, mailbox, start, terms).await? {
                    Ok(selected) => selected,
                    Err(negative) => return no(negative),
                },
            };
            if selected.is_empty() {
                // With a cursor, the caller has seen the mailbox and asks only whether there is more.
                let asks_for_news =
                    (start > 0 && position > 0) || (query.unseen && self.holds_anything(mailbox).await?);
                return if asks_for_news { found(Vec::new(), start, false) } else { no(past.past_of(&mailbox)?) };
            }

            let mut families = self.read_families(mailbox, &selected, as_of).await?;
            let plan = families.plan(&selected.iter().map(|head| head.id).collect::<Vec<_>>());
            let end = selected.iter().take(plan.covered).map(|head| head.position).fold(start, i64::max);
            let has_more = plan.covered < selected.len();
            if query.unseen && plan.heads.iter().all(|head| head.read_at.is_some()) {
                return found(Vec::new(), end, has_more);
            }
            let ids: Vec<_> = plan.heads.iter().map(|head| head.id).collect();
            self.read_corrections(&mut families, mailbox, &ids, as_of).await?;
            let deposits = self.deliver(plan.heads, &families, as_of).await?;
            // If all were erased meanwhile, an empty page would say that there is nothing.
            if !deposits.is_empty() {
                return found(deposits, end, has_more);
            }
        }
    }

    /// A deposit and then each of its corrections, so that no number of them can hide one. All are beyond `start`.
    async fn select_by_id(
        &self,
        id: DepositId,
        holder: ClaimKey,
        mailbox: Digest,
        start: i64,
        terms: &DropTerms,
    ) -> Result<std::result::Result<Vec<DepositHead>, Negative>> {
        let (store, id_keys, at) = (self.engine.store(), self.read_id_keys().await?, now());
        // Another's concealed id is not even looked up.
        let may_know = negative_for(&id, true, Some(holder), &id_keys, terms) != Negative::Absent;
        let mut selected = if may_know { store.deposits(&[id], at).await? } else { Vec::new() };
        if !selected.iter().any(|head| head.mailbox == mailbox) {
            return Ok(Err(negative_for(&id, !selected.is_empty(), Some(holder), &id_keys, terms)));
        }
        selected.retain(|head| head.position > start);
        selected.extend(store.corrections_after(mailbox, &id, start, PAGE_DEPOSITS + 1, at).await?);
        selected.sort_unstable_by_key(|head| head.position);
        Ok(Ok(selected))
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
        let found = self.engine.store().corrections(mailbox, &ids, LISTED_CORRECTIONS + 1, now).await?;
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
                DropError::Damaged(hex::encode(head.id))
            },
        )
    }
}
