//! Values that an adapter keeps with the node, such as a cursor. They may name people, so they are sealed.

use std::collections::BTreeMap;

use switchyard_store::Checkpoint;

use crate::{Engine, Item, Result};

impl Engine {
    /// An item that sets one of an adapter's checkpoints, or with no value deletes it.
    pub fn checkpoint(&self, adapter: &str, key: &str, value: Option<&str>) -> Item {
        let digest = self.keys.digest(["checkpoint", adapter, key]);
        let sealed = value.map(|value| self.keys.seal(&digest, serde_json::json!([key, value]).to_string().as_bytes()));
        Item::Checkpoint(Checkpoint { lane: adapter.into(), key: digest, sealed })
    }

    pub(super) async fn load_checkpoints(&self, adapter: &str) -> Result<BTreeMap<String, String>> {
        let open = |(digest, sealed): (Vec<u8>, Vec<u8>)| {
            let entry = self.keys.open(&digest, &sealed).ok().and_then(|json| serde_json::from_slice(&json).ok());
            if entry.is_none() {
                tracing::warn!(adapter, "a stored checkpoint is damaged, and is left out");
            }
            entry
        };
        Ok(self.store.checkpoints(adapter).await?.into_iter().filter_map(open).collect::<BTreeMap<String, String>>())
    }
}
