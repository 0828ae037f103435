//! Making a page of a peer's changes this store's own. Each step may be repeated, so a crash at any line loses nothing.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use futures_util::future::join_all;
use switchyard_drop_protocol::{Hex, Rule};
use switchyard_model::DropTerms;
use switchyard_store::{DepositHead, DepositId, StoredDeposit, TOTALS, Tombstone};

use super::{
    Fault,
    follow::Link,
    merge::{self, Here, Miss, Step},
    scope::Scope,
    wire::{self, Change, Copied, MAX_CHANGES, MAX_COPIES_BYTES, Request},
};
use crate::{
    DeadDrop,
    books::{Books, MIRRORING, Removal, TOMBSTONE_BYTES},
    contents::Contents,
    deposit::Draft,
    ids::NamespaceTag,
    now,
};

/// A quarter of the reviews that a router has under way.
const CONCURRENT_REVIEWS: usize = 16;

/// The work on one page.
pub(super) struct Applying<'a> {
    pub(super) drop: &'a DeadDrop,
    pub(super) link: &'a Link,
    pub(super) scope: &'a Scope,
    pub(super) terms: &'a Arc<DropTerms>,
    pub(super) missed: BTreeSet<Miss>,
}

/// A copy, after review.
enum Reviewed {
    Accepted(StoredDeposit),
    /// The peer learns of it as a takedown, so that the two do not differ for good.
    Refused(Tombstone, Rule),
}

impl Applying<'_> {
    /// Returns why any was left out. States and deletions come first, so that nothing that is left out holds one up.
    pub(super) async fn apply(mut self, mut changes: Vec<Change>) -> Result<BTreeSet<Miss>, Fault> {
        let mut seen = HashSet::new();
        changes.retain(|change| !self.scope.withholds(&change.id()));
        let is_sound = |change: &Change| self.scope.issuer_of(&change.id()).is_some() && seen.insert(change.id());
        if changes.len() > MAX_CHANGES || !changes.iter().all(is_sound) {
            return Err(Fault::Malformed("peer's list of changes"));
        }
        if changes.is_empty() {
            return Ok(self.missed);
        }
        let (mut wanted, mut room) = self.merge(&changes).await?;
        wanted.sort_unstable_by_key(|head| (head.accepted_at, head.id));
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for head in wanted {
            if head.size > room {
                self.miss(Miss::NoRoom);
                continue;
            }
            if bytes + head.size > MAX_COPIES_BYTES {
                self.copy(std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
            (room, bytes) = (room - head.size, bytes + head.size);
            batch.push(head);
        }
        self.copy(batch).await?;
        Ok(self.missed)
    }

    fn miss(&mut self, miss: Miss) {
        self.drop.metrics.count_miss(miss, 1);
        self.missed.insert(miss);
    }

    /// Only the store's total applies, as in an import: each deposit has had its source's limits where it was left.
    fn room(&self, books: &Books) -> u64 {
        let left = self.terms.max_total_bytes.saturating_sub(books.totals.allowance.used);
        if self.drop.engine.has_disk_room() { left } else { 0 }
    }

    fn has_room_for(&mut self, bytes: u64, books: &Books) -> bool {
        let fits = bytes <= self.room(books);
        if !fits {
            self.miss(Miss::NoRoom);
        }
        fits
    }

    /// Commits all that needs no contents. Returns the deposits that do, and the room that is left for them.
    async fn merge(&mut self, changes: &[Change]) -> Result<(Vec<DepositHead>, u64), Fault> {
        let ids: Vec<_> = changes.iter().map(Change::id).collect();
        let mut tx = self.drop.engine.store().begin_drop().await?;
        let held: HashMap<_, _> = tx.deposits(&ids).await?.into_iter().map(|head| (head.id, head)).collect();
        let (buried, at) = (tx.buried(&ids).await?, now());
        let (mut advanced, mut erased, mut unseen, mut wanted) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (change, id) in changes.iter().zip(&ids) {
            let absent = if buried.contains(id) { Here::Buried } else { Here::Nothing };
            match merge::step(change, held.get(id).map_or(absent, Here::Held), self.terms, at) {
                Ok(Step::Nothing) => {}
                Ok(Step::Advance(head)) => advanced.push(head),
                Ok(Step::Erase(head, removal)) => erased.push((head, removal)),
                Ok(Step::Bury(tombstone)) => unseen.push(tombstone),
                Ok(Step::Fetch(head)) => wanted.push(head),
                Err(miss) => self.miss(miss),
            }
        }

        let accounts = erased.iter().map(|(head, _)| head.mailbox).chain([TOTALS, MIRRORING]).collect();
        let mut books = Books::open(tx.accounts(accounts).await?, at)?;
        tx.set_states(&advanced).await?;
        let erased: Vec<_> = erased.iter().map(|(head, removal)| (head, *removal)).collect();
        self.drop.remove(&mut tx, &mut books, &erased).await?;
        let mut tombstones = Vec::new();
        for tombstone in unseen {
            if self.has_room_for(TOMBSTONE_BYTES, &books) {
                books.bury(&tombstone)?;
                tombstones.push(tombstone);
            }
        }
        tx.bury(&tombstones).await?;
        let room = self.room(&books);
        self.drop.finish(tx, books).await?;

        let metrics = &self.drop.metrics;
        erased.iter().for_each(|(_, removal)| metrics.count_removals(removal.name(), 1));
        metrics.count_mirrored("state", advanced.len());
        metrics.count_mirrored("removal", erased.len() + tombstones.len());
        Ok((wanted, room))
    }

    async fn copy(&mut self, heads: Vec<DepositHead>) -> Result<(), Fault> {
        if heads.is_empty() {
            return Ok(());
        }
        let answer = self.link.ask(&Request::Copies { ids: heads.iter().map(|head| head.id.into()).collect() }).await?;
        // A deposit's size counts more overhead than its encoding has.
        let limit = heads.iter().map(|head| head.size as usize).sum();
        let copies: Vec<Copied> = wire::decode(&answer, limit, "peer's list of copies")?;
        let mut copies: HashMap<DepositId, _> = copies.into_iter().map(|it| (it.id.into(), it.contents)).collect();
        let mut checked = Vec::new();
        for head in heads {
            // It has gone from the peer since, and a later page says how.
            let Some(contents) = copies.remove(&head.id) else { continue };
            let check = |contents| merge::check(&head, &contents, self.scope, self.terms).map(|()| contents);
            match contents.ok_or(Miss::Damaged).and_then(check) {
                Ok(contents) => checked.push((head, contents)),
                Err(miss) => self.miss(miss),
            }
        }

        let (mut checked, mut reviewed) = (checked.into_iter().peekable(), Vec::new());
        while checked.peek().is_some() {
            let reviews = checked.by_ref().take(CONCURRENT_REVIEWS).map(|(head, contents)| self.review(head, contents));
            for outcome in join_all(reviews).await {
                match outcome {
                    Ok(copy) => reviewed.push(copy),
                    Err(miss) => self.miss(miss),
                }
            }
        }
        self.store(reviewed).await
    }

    /// This store's page promises its own review of all that it holds, whatever the peer's has found.
    async fn review(&self, mut head: DepositHead, contents: Contents) -> Result<Reviewed, Miss> {
        let reviewed = async {
            let draft = Draft { contents, corrects: head.corrects, ttl: None, once: head.once };
            let draft = draft.searched().await.map_err(|refusal| refusal.rule)?;
            if draft.is_open() && self.terms.reviewer_url.is_some() {
                // One timeout for a page is enough: the deletions of the next one are waiting.
                if self.missed.contains(&Miss::Unreviewed) {
                    return Err(Rule::ReviewerUnavailable);
                }
                self.drop.reviewer.review(&draft.contents, self.terms).await.map_err(|refusal| refusal.rule)?;
            }
            Ok(draft.contents)
        };
        match reviewed.await {
            Ok(contents) => {
                let keys = self.drop.engine.keys();
                head.mailbox = NamespaceTag::of(&head.id).mailbox(Hex(contents.claim_key), keys);
                Ok(Reviewed::Accepted(StoredDeposit { sealed: contents.seal(&head.id, keys), head }))
            }
            Err(Rule::ReviewerUnavailable) => Err(Miss::Unreviewed),
            Err(rule) => {
                Ok(Reviewed::Refused(Removal::TakenDown(rule).tombstone(head.id, None, head.expires_at), rule))
            }
        }
    }

    async fn store(&mut self, reviewed: Vec<Reviewed>) -> Result<(), Fault> {
        if reviewed.is_empty() {
            return Ok(());
        }
        let (mut ids, mut accounts) = (Vec::new(), vec![TOTALS, MIRRORING]);
        for copy in &reviewed {
            match copy {
                Reviewed::Accepted(StoredDeposit { head, .. }) => {
                    ids.push(head.id);
                    accounts.push(head.mailbox);
                }
                Reviewed::Refused(tombstone, _) => ids.push(tombstone.id),
            }
        }
        // Asked again under the lock: another peer or router may have brought or deleted any of them meanwhile.
        let mut tx = self.drop.engine.store().begin_drop().await?;
        let mut settled = tx.buried(&ids).await?;
        settled.extend(tx.deposits(&ids).await?.into_iter().map(|head| head.id));
        let (at, mut copied, mut tombstones, mut rules) = (now(), 0, Vec::new(), Vec::new());
        let mut books = Books::open(tx.accounts(accounts).await?, at)?;
        for (copy, _) in reviewed.into_iter().zip(ids).filter(|(_, id)| !settled.contains(id)) {
            match copy {
                Reviewed::Accepted(deposit) => {
                    if deposit.head.expires_at > at && self.has_room_for(deposit.head.size, &books) {
                        books.enter(deposit)?;
                        copied += 1;
                    }
                }
                Reviewed::Refused(tombstone, rule) => {
                    if self.has_room_for(TOMBSTONE_BYTES, &books) {
                        books.bury(&tombstone)?;
                        tombstones.push(tombstone);
                        rules.push(rule);
                    }
                }
            }
        }
        tx.bury(&tombstones).await?;
        self.drop.finish(tx, books).await?;
        rules.into_iter().for_each(|rule| self.drop.note_refusal(rule));
        self.drop.metrics.count_mirrored("copy", copied);
        Ok(())
    }
}
