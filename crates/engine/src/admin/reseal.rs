//! Putting every stored value under the first storage key, so that the others can be removed.

use std::time::Duration;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use switchyard_api::{Action, Principal, Reseal, Resealed};
use switchyard_keys::{KeyFile, context};
use switchyard_store::Place;
use tokio::time::Instant;

use crate::{Deed, Engine, Error, Result};

/// A value may be a megabyte.
const PAGE: usize = 64;
const TIME_PER_CALL: Duration = Duration::from_millis(500);

/// Sealed, since a cursor that skipped rows would let a key go that is still needed.
#[derive(Default, Serialize, Deserialize)]
struct Pass {
    /// The keys that the store needed when it began.
    needed: String,
    table: usize,
    after: Option<Place>,
    examined: u64,
    resealed: u64,
    unreadable: u64,
}

fn context_of(place: &Place) -> Vec<u8> {
    match place {
        Place::Resource { kind, name } | Place::Revision { kind, name, .. } => context::resource(kind, name),
        Place::Record { key } | Place::Message { id: key } => key.as_bytes().into(),
        Place::Checkpoint { key, .. } => key.clone(),
        Place::Challenge { id, sides } | Place::Link { id, sides } => {
            context::link(*id, &sides.map(uuid::Uuid::into_bytes))
        }
        Place::NativeId { message, .. } => context::native_id(*message),
        Place::Deposit { id } => context::deposit(id),
        Place::Mail { key, .. } => context::mail(key.as_bytes()),
        Place::Authority { key } => context::authority(key.as_bytes()),
        Place::Chunk { key } => context::chunk(key.as_bytes()),
    }
}

impl Engine {
    /// Whether anything may still be under a key other than this router's first.
    pub(super) async fn needs_other_keys(&self) -> Result<bool> {
        Ok(self.store.agreed(KeyFile::Storage.name()).await?.as_ref() != self.keys.storage_fingerprints().first())
    }

    /// Works for a moment. Call it again with its `next` until there is none.
    pub async fn reseal(&self, Reseal { cursor }: Reseal, by: &Principal) -> Result<Resealed> {
        let own = self.keys.storage_fingerprints().first().cloned().unwrap_or_default();
        if let Some(other) = self.live_routers().await?.iter().find(|router| router.storage_keys.first() != Some(&own))
        {
            let remedy = "give every router the same first line in storage.key, and restart it";
            return Err(Error::Conflict(format!("router {} encrypts with another key; {remedy}", other.id)));
        }
        let context = format!("reseal {own}");
        let mut pass = match cursor {
            None => Pass {
                needed: self.store.agreed(KeyFile::Storage.name()).await?.unwrap_or_default(),
                ..Pass::default()
            },
            Some(cursor) => (URL_SAFE_NO_PAD.decode(cursor).ok())
                .and_then(|sealed| serde_json::from_slice(&self.keys.open(context.as_bytes(), &sealed).ok()?).ok())
                .ok_or_else(|| Error::BadRequest("cursor is not the `next` of an earlier answer".to_owned()))?,
        };
        let (deadline, beginnings) = (Instant::now() + TIME_PER_CALL, Place::beginnings());
        while let Some(beginning) = beginnings.get(pass.table).filter(|_| Instant::now() < deadline) {
            self.reseal_page(&mut pass, beginning).await?;
        }
        let Pass { examined, resealed, unreadable, .. } = pass;
        if pass.table < beginnings.len() {
            let cursor = self.keys.seal(context.as_bytes(), serde_json::json!(pass).to_string().as_bytes());
            return Ok(Resealed { examined, resealed, unreadable, next: Some(URL_SAFE_NO_PAD.encode(cursor)) });
        }
        if !self.store.agree_anew(KeyFile::Storage.name(), &pass.needed, &own).await.map_err(Error::after_write)? {
            return Err(Error::Conflict("the keys changed during the pass; start it again".to_owned()));
        }
        let detail = format!("{resealed} values put under the key {own}, and {unreadable} unreadable");
        self.audit([Deed::new(&by.name, Action::SecretRotated, KeyFile::Storage.name(), detail)]).await;
        Ok(Resealed { examined, resealed, unreadable, next: None })
    }

    async fn reseal_page(&self, pass: &mut Pass, beginning: &Place) -> Result<()> {
        let rows = self.store.sealed_after(pass.after.as_ref().unwrap_or(beginning), PAGE).await?;
        let mut changed = Vec::new();
        for (place, sealed) in &rows {
            match self.keys.reseal(&context_of(place), sealed) {
                Ok(resealed) => changed.extend(resealed.map(|resealed| (place, sealed.as_slice(), resealed))),
                Err(_) => pass.unreadable += 1,
            }
        }
        if !changed.is_empty() {
            let _turn = self.store.writer_turn().await;
            self.store.replace_sealed(&changed).await?;
        }
        (pass.examined, pass.resealed) = (pass.examined + rows.len() as u64, pass.resealed + changed.len() as u64);
        pass.after = rows.last().filter(|_| rows.len() == PAGE).map(|(place, _)| place.clone());
        pass.table += usize::from(pass.after.is_none());
        Ok(())
    }
}
