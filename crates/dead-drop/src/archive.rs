//! An operator's export and import. An archive does not depend on the store's engine or on its keys.

use std::collections::HashSet;

use switchyard_drop_protocol::{Archive, ArchivedDeposit, Hex, Imported, MAX_ARCHIVE_DEPOSITS};
use switchyard_store::{DepositHead, StoredDeposit, TOTALS};

use crate::{
    DeadDrop, DropError, Result,
    books::{Books, ID_KEYS, MIRRORING},
    contents::Contents,
    ids::{self, IdKey, MAX_ID_KEYS, NamespaceTag},
    now,
};

/// Even as base64, and with every character of its text escaped, this fits an import.
const PAGE_BYTES: u64 = 4 << 20;

impl DeadDrop {
    /// The page after `cursor`. Exporting changes nothing, and the drop stays open meanwhile.
    pub async fn export(&self, cursor: Option<&str>) -> Result<Archive> {
        let after = cursor.map_or(Some([0; 32]), ids::parse);
        let after = after.ok_or_else(|| DropError::Invalid("cursor: no page gave this one".to_owned()))?;
        let store = self.engine.store();
        let mut heads = store.deposits_after(&after, MAX_ARCHIVE_DEPOSITS + 1, now()).await?;
        let mut bytes = 0;
        let fitting = heads.iter().take(MAX_ARCHIVE_DEPOSITS).take_while(|head| {
            bytes += head.size;
            bytes <= PAGE_BYTES
        });
        let taken = fitting.count().max(1);
        let has_more = taken < heads.len();
        heads.truncate(taken);

        let mut sealed = store.deposit_contents(&heads.iter().map(|head| head.id).collect::<Vec<_>>()).await?;
        let archived = |head: &DepositHead| {
            let opened = self.open(head, &sealed.remove(&head.id)?, &[]);
            Some(opened.map(|(claim_key, deposit)| ArchivedDeposit { claim_key: Hex(claim_key), deposit }))
        };
        Ok(Archive {
            deposits: heads.iter().filter_map(archived).collect::<Result<_>>()?,
            id_keys: self.read_id_keys().await?.iter().map(|key| Hex(key.bytes)).collect(),
            next_cursor: heads.last().filter(|_| has_more).map(|head| Hex(head.id).to_string()),
        })
    }

    /// Only the store's total applies: each of these was admitted once already.
    pub async fn import(&self, archive: Archive) -> Result<Imported> {
        if archive.deposits.len() > MAX_ARCHIVE_DEPOSITS || archive.id_keys.len() > MAX_ID_KEYS + 1 {
            let detail = format!("an import takes up to {MAX_ARCHIVE_DEPOSITS} deposits from {MAX_ID_KEYS} stores");
            return Err(DropError::Invalid(detail));
        }
        let id_keys: Vec<_> = archive.id_keys.iter().map(|key| IdKey::new(key.0)).collect();
        let restore = |(index, archived)| {
            self.restore(archived, &id_keys).map_err(|fault| DropError::Invalid(format!("deposits[{index}].{fault}")))
        };
        let deposits = archive.deposits.into_iter().enumerate().map(restore).collect::<Result<Vec<_>>>()?;
        let (max_total_bytes, at) = (self.terms().unwrap_or_default().max_total_bytes, now());

        let mut tx = self.engine.store().begin_drop().await?;
        let ids: Vec<_> = deposits.iter().map(|deposit| deposit.head.id).collect();
        let mut here: HashSet<_> = tx.deposits(&ids).await?.into_iter().map(|head| head.id).collect();
        let buried = tx.buried(&ids).await?;
        let accounts =
            deposits.iter().map(|deposit| deposit.head.mailbox).chain([TOTALS, ID_KEYS, MIRRORING]).collect();
        let mut books = Books::open(tx.accounts(accounts).await?, at)?;
        self.learn(&mut books, &id_keys)?;
        let mut imported = Imported::default();
        for deposit in deposits {
            let head = &deposit.head;
            if here.contains(&head.id) {
                imported.already_here += 1;
            } else if head.expires_at <= at || buried.contains(&head.id) {
                imported.expired += 1;
                books.remember(head.mailbox)?;
            } else if books.totals.allowance.used + head.size > max_total_bytes || !self.engine.has_disk_room() {
                imported.no_room += 1;
            } else {
                imported.imported += 1;
                here.insert(head.id);
                books.enter(deposit)?;
            }
        }
        self.finish(tx, books).await?;
        Ok(imported)
    }

    fn learn(&self, books: &mut Books, id_keys: &[IdKey]) -> Result<()> {
        let (mut known, claims) = (books.id_keys()?, books.mirroring()?.unwrap_or_default().claims);
        for key in id_keys {
            // A mirror's deposits do not become this store's own, to be passed on, by going through an export.
            let is_a_mirrors = claims.iter().any(|claim| claim.key == key.bytes);
            if key.bytes != self.id_key.bytes && !known.contains(&key.bytes) && !is_a_mirrors {
                known.push(key.bytes);
            }
        }
        if known.len() + claims.len() > MAX_ID_KEYS {
            return Err(DropError::Invalid(format!("id_keys: one store takes the deposits of {MAX_ID_KEYS} others")));
        }
        books.set_id_keys(&known);
        Ok(())
    }

    fn restore(
        &self,
        ArchivedDeposit { claim_key, deposit }: ArchivedDeposit,
        id_keys: &[IdKey],
    ) -> std::result::Result<StoredDeposit, String> {
        let namespace = NamespaceTag::named(&deposit.namespace);
        let belongs =
            |id: &_| NamespaceTag::of(id) == namespace && id_keys.iter().any(|key| key.issued_to(id, claim_key));
        let id =
            ids::parse(&deposit.id).filter(belongs).ok_or("id: it was not issued to this claim key and namespace")?;
        let corrects = deposit.supersedes.map(|id| ids::parse(&id).ok_or("supersedes: it is not an id")).transpose()?;
        let contents = Contents {
            claim_key: claim_key.0,
            namespace: deposit.namespace,
            tier: deposit.tier.as_str().to_owned(),
            basis: deposit.basis.as_str().to_owned(),
            measured_by: deposit.measured_by,
            scope: deposit.scope,
            description: deposit.description,
            payload: deposit.payload.0,
        };
        contents.check_texts()?;
        let head = DepositHead {
            id,
            mailbox: namespace.mailbox(claim_key, self.engine.keys()),
            position: 0,
            corrects,
            outlived: deposit.superseded_by.first().and_then(|id| ids::parse(id)),
            size: contents.size(),
            share: None,
            once: deposit.once,
            accepted_at: deposit.accepted_at,
            delivered_at: deposit.delivered_at,
            read_at: deposit.read_at,
            expires_at: deposit.expires_at,
        };
        Ok(StoredDeposit { head, sealed: contents.seal(&id, self.engine.keys()) })
    }
}
