//! Matching this router's keys to its store.

use std::path::{Path, PathBuf};

use switchyard_keys::{KeyError, KeyFile, Keys};
use switchyard_store::Store;

use crate::catalog::ROUTER_SILENCE;

const CLUSTER_ID: &str = "cluster_id";

pub struct Founded {
    pub keys: Keys,
    /// Keeps two backbones that share a NATS apart.
    pub cluster_id: String,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("{0} is not the key that this store was set up with; every router of a cluster needs the same keys")]
    WrongKey(PathBuf),
    #[error(
        "{0} lacks a key that the store still needs; put it back on a second line, and run `switchyardctl keys reseal`"
    )]
    DroppedKey(PathBuf),
    #[error(
        "router {0} could not read what this one would encrypt; first add the new key to the end of its storage.key"
    )]
    UnsharedKey(String),
    #[error(transparent)]
    Store(#[from] switchyard_store::Error),
}

/// Loads the keys, or creates them for a new store, and refuses keys other than those that the store knows.
pub async fn found(store: &Store, keys_dir: &Path) -> Result<Founded, StartError> {
    // A lone node may be given another alias key or identity. In a cluster that would split its senders in two.
    let must_match = |file| store.is_shared() || file == KeyFile::Index;
    let known = store.agree_on(&[]).await?;
    let keys = Keys::load(keys_dir, |file| !known.contains_key(file.name()))?;

    let cluster_id = format!("{:08x}", rand::random::<u32>());
    let fingerprints = || keys.fingerprints().iter().filter(|(file, _)| must_match(*file));
    let proposed = fingerprints().map(|(file, fingerprint)| (file.name(), fingerprint.as_str()));
    let storage = keys.storage_fingerprints().first().map(|first| (KeyFile::Storage.name(), first.as_str()));
    let proposed: Vec<_> = proposed.chain(storage).chain([(CLUSTER_ID, cluster_id.as_str())]).collect();
    let mut agreed = store.agree_on(&proposed).await?;
    if let Some((file, _)) = fingerprints().find(|(file, fingerprint)| agreed.get(file.name()) != Some(fingerprint)) {
        return Err(StartError::WrongKey(keys_dir.join(file.name())));
    }
    agree_on_storage_keys(store, keys.storage_fingerprints(), &keys_dir.join(KeyFile::Storage.name())).await?;
    Ok(Founded { keys, cluster_id: agreed.remove(CLUSTER_ID).unwrap_or(cluster_id) })
}

/// The store lists each key that anything in it may be under. A router must have them all, and adds its first to the list.
async fn agree_on_storage_keys(store: &Store, own: &[String], file: &Path) -> Result<(), StartError> {
    let (name, Some(first)) = (KeyFile::Storage.name(), own.first()) else { return Ok(()) };
    loop {
        let needed = store.agreed(name).await?.unwrap_or_default();
        let held: Vec<_> = needed.split(' ').map(|key| own.iter().any(|own| own == key)).collect();
        if held.contains(&false) {
            let error = if held.contains(&true) { StartError::DroppedKey } else { StartError::WrongKey };
            return Err(error(file.to_owned()));
        }
        if needed.split(' ').any(|key| key == first) {
            return Ok(());
        }
        let mut others = store.routers_besides("").await?.into_iter();
        if let Some(other) = others.find(|it| it.silent_for < ROUTER_SILENCE && !it.storage_keys.contains(first)) {
            return Err(StartError::UnsharedKey(other.id));
        }
        if store.agree_anew(name, &needed, &format!("{needed} {first}")).await? {
            return Ok(());
        }
    }
}
