//! Answering a mirror.

use switchyard_model::DropTerms;
use switchyard_store::{DepositId, DropChange, TOTALS};

use super::{
    Fault, Peer,
    scope::Scope,
    wire::{self, Change, Copied, Id, MAX_CHANGES, MAX_COPIES_BYTES, MAX_REQUEST_BYTES, Page, Request},
};
use crate::{
    DeadDrop,
    books::{Books, ID_KEYS, MIRRORING},
    contents::Contents,
    ids::NamespaceTag,
    now,
};

/// A stretch of this store's changes, whoever's they are.
#[derive(Default)]
struct Stretch {
    changes: Vec<(i64, DropChange)>,
    cursor: i64,
    is_last: bool,
}

impl DeadDrop {
    pub(super) async fn answer_peer(&self, peer: &Peer, request: &[u8]) -> Result<Vec<u8>, Fault> {
        let terms = self.terms_with(peer, &self.engine.served()).ok_or(Fault::NotOptedIn)?;
        let request = wire::decode(request, MAX_REQUEST_BYTES, "request")?;
        let _turn = self.mirror_turns.acquire().await;
        match request {
            Request::Changes { after } => Ok(wire::encode(&self.page_for(peer, after, &terms).await?)),
            Request::Copies { ids } => Ok(wire::encode(&self.copies_for(peer, ids).await?)),
        }
    }

    async fn read_scope(&self, peer: &Peer) -> Result<Scope, Fault> {
        Ok(self.scope(peer, &self.read_mirroring().await?)?)
    }

    pub(crate) async fn read_mirroring(&self) -> switchyard_store::Result<Books> {
        Books::open(self.engine.store().drop_accounts(vec![ID_KEYS, MIRRORING]).await?, now())
    }

    async fn page_for(&self, peer: &Peer, after: i64, terms: &DropTerms) -> Result<Page, Fault> {
        let Stretch { changes, cursor, is_last } = self.stretch_after(after).await?;
        // Read second, so that it has the key of every deposit that was read.
        let scope = self.read_scope(peer).await?;
        let changes = changes.into_iter().map(|(_, change)| match change {
            DropChange::Held(head) => Change::held(&head, NamespaceTag::of(&head.id).is_concealed(terms)),
            DropChange::Gone(tombstone) => Change::gone(tombstone),
        });
        Ok(Page {
            id_key: self.id_key.bytes.into(),
            shared_keys: scope.keys().map(Into::into).collect(),
            changes: changes.filter(|change| scope.issuer_of(&change.id()).is_some()).collect(),
            cursor,
            is_last,
        })
    }

    async fn stretch_after(&self, after: i64) -> switchyard_store::Result<Stretch> {
        let store = self.engine.store();
        // In this order, a change is either still pending at the first read or counted by the second.
        let has_pending = store.has_pending_changes().await?;
        let last = self.read_mirroring().await?.mirroring()?.unwrap_or_default().revision;
        if after > last {
            // This store has been restored from a backup. Nothing is numbered, so a repeat is told to start over too.
            return Ok(Stretch::default());
        } else if after == last && !has_pending {
            return Ok(Stretch { changes: Vec::new(), cursor: last, is_last: true });
        }

        let mut tx = store.begin_drop().await?;
        let mut books = Books::open(tx.accounts(vec![TOTALS, MIRRORING]).await?, now())?;
        let mut mirroring = books.mirroring()?.unwrap_or_default();
        // Revisions keep up with the clock. After a restore, what one mirror has numbered is beyond the others' cursors.
        let base = mirroring.revision.max(now().as_microsecond());
        let numbered = tx.number_changes(base, MAX_CHANGES).await?;
        if numbered.count > 0 {
            mirroring.revision = base + numbered.count;
            books.set_mirroring(&mirroring);
        }
        let changes = tx.changes_after(after, MAX_CHANGES).await?;
        self.finish(tx, books).await?;
        let cut_at = changes.get(MAX_CHANGES - 1).map(|(revision, _)| *revision);
        let is_last = numbered.is_all && cut_at.is_none();
        Ok(Stretch { changes, cursor: cut_at.unwrap_or(mirroring.revision), is_last })
    }

    async fn copies_for(&self, peer: &Peer, ids: Vec<Id>) -> Result<Vec<Copied>, Fault> {
        let (store, scope) = (self.engine.store(), self.read_scope(peer).await?);
        let ids: Vec<DepositId> = ids.into_iter().map(Into::into).collect();
        if ids.len() > MAX_CHANGES || ids.iter().any(|id| scope.issuer_of(id).is_none()) {
            return Err(Fault::Malformed("list of ids"));
        }
        let heads = store.deposits(&ids, now()).await?;
        if heads.len() > 1 && heads.iter().map(|head| head.size).sum::<u64>() > MAX_COPIES_BYTES {
            return Err(Fault::Malformed("list of ids"));
        }
        let sealed = store.deposit_contents(&heads.iter().map(|head| head.id).collect::<Vec<_>>()).await?;
        let copied = |(id, sealed): (DepositId, Vec<u8>)| Copied {
            id: id.into(),
            contents: Contents::open(&id, &sealed, self.engine.keys()),
        };
        Ok(sealed.into_iter().map(copied).collect())
    }
}
