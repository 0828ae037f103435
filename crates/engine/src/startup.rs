//! Matching this router's keys to its store.

use std::path::{Path, PathBuf};

use switchyard_keys::{KeyError, KeyFile, Keys};
use switchyard_store::Store;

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
    #[error(transparent)]
    Store(#[from] switchyard_store::Error),
}

/// Loads the keys, or creates them for a new store, and refuses keys other than those that the store knows.
pub async fn found(store: &Store, keys_dir: &Path) -> Result<Founded, StartError> {
    // A lone node may be given another alias key or identity. In a cluster that would split its senders in two.
    let must_match = |file| store.is_shared() || matches!(file, KeyFile::Storage | KeyFile::Index);
    let known = store.agree_on(&[]).await?;
    let keys = Keys::load(keys_dir, |file| !known.contains_key(file.name()))?;

    let cluster_id = format!("{:08x}", rand::random::<u32>());
    let fingerprints = || keys.fingerprints().iter().filter(|(file, _)| must_match(*file));
    let proposed = fingerprints().map(|(file, fingerprint)| (file.name(), fingerprint.as_str()));
    let mut agreed = store.agree_on(&proposed.chain([(CLUSTER_ID, cluster_id.as_str())]).collect::<Vec<_>>()).await?;
    if let Some((file, _)) = fingerprints().find(|(file, fingerprint)| agreed.get(file.name()) != Some(fingerprint)) {
        return Err(StartError::WrongKey(keys_dir.join(file.name())));
    }
    Ok(Founded { keys, cluster_id: agreed.remove(CLUSTER_ID).unwrap_or(cluster_id) })
}
