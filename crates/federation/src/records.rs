//! What routers share through the store: JSON, sealed, under a keyed hash of its name.

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use switchyard_engine::{Engine, Error, Result};
use switchyard_store::{Digest, Record};

/// How often a change is tried again when another router's came first.
const RACES: usize = 8;

pub(crate) trait Kept: Serialize + DeserializeOwned {
    const KIND: &'static str;

    /// No earlier than by the local clock.
    fn forget_at(&self) -> Option<Timestamp> {
        None
    }
}

fn key<T: Kept>(engine: &Engine, name: &[u8]) -> Digest {
    engine.keys().digest([b"peer record", T::KIND.as_bytes(), name])
}

fn open<T: Kept>(engine: &Engine, key: &Digest, sealed: &[u8]) -> Result<T> {
    let value = engine.keys().open(key, sealed).ok().and_then(|json| serde_json::from_slice(&json).ok());
    value.ok_or_else(|| Error::Internal(format!("a stored record of the kind {} cannot be read", T::KIND)))
}

fn seal<T: Kept>(engine: &Engine, key: Digest, value: &T) -> Record<'static> {
    let sealed = engine.keys().seal(&key, serde_json::json!(value).to_string().as_bytes());
    Record { kind: T::KIND, key, sealed, forget_at: value.forget_at() }
}

pub(crate) async fn get<T: Kept>(engine: &Engine, name: &[u8]) -> Result<Option<T>> {
    let key = key::<T>(engine, name);
    engine.store().record(key).await?.map(|sealed| open(engine, &key, &sealed)).transpose()
}

/// One that is damaged is left out, so that it cannot take the others with it.
pub(crate) async fn all<T: Kept>(engine: &Engine) -> Result<Vec<T>> {
    let records = engine.store().records(T::KIND).await?;
    let readable = |(key, sealed): &(Digest, Vec<u8>)| {
        open(engine, key, sealed).inspect_err(|error| tracing::warn!("{error}")).ok()
    };
    Ok(records.iter().filter_map(readable).collect())
}

pub(crate) async fn put<T: Kept>(engine: &Engine, name: &[u8], value: &T) -> Result<()> {
    Ok(engine.store().put_record(&seal(engine, key::<T>(engine, name), value)).await?)
}

pub(crate) async fn delete<T: Kept>(engine: &Engine, name: &[u8]) -> Result<()> {
    Ok(engine.store().delete_record(key::<T>(engine, name)).await?)
}

/// Stores what `change` makes of a record as it is at that moment, and returns it.
pub(crate) async fn update<T: Kept>(
    engine: &Engine,
    name: &[u8],
    change: impl Fn(Option<T>) -> Result<T>,
) -> Result<T> {
    let key = key::<T>(engine, name);
    for _ in 0..RACES {
        let before = engine.store().record(key).await?;
        let value = change(before.as_ref().map(|sealed| open(engine, &key, sealed)).transpose()?)?;
        if engine.store().swap_record(before.as_deref(), &seal(engine, key, &value)).await? {
            return Ok(value);
        }
    }
    Err(Error::Unavailable("other routers are changing the same record; try again".to_owned()))
}

/// Every record of a kind, read again only when one has changed.
pub(crate) struct Followed<T> {
    version: Option<(i64, i64)>,
    pub(crate) records: Vec<T>,
}

impl<T: Kept> Followed<T> {
    pub(crate) fn new() -> Self {
        Self { version: None, records: Vec::new() }
    }

    /// Returns whether they have changed.
    pub(crate) async fn refresh(&mut self, engine: &Engine) -> Result<bool> {
        let version = Some(engine.store().records_version(T::KIND).await?);
        if version == self.version {
            return Ok(false);
        }
        (self.records, self.version) = (all(engine).await?, version);
        Ok(true)
    }
}
