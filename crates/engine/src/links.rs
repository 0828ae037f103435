//! What the engine knows of identity links: how one is sealed, and the name that it gives a sender. The identity
//! service makes and erases them.

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use switchyard_keys::{Keys, context};
use switchyard_model::RouteSpec;
use switchyard_store::{Digest, PairRow};

use crate::{Engine, Served};

/// One identity on one network.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Person {
    pub adapter: String,
    pub native_ref: String,
}

// By hand, so that a native identifier cannot reach a log through `{:?}`.
impl fmt::Debug for Person {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Person").field("adapter", &self.adapter).finish_non_exhaustive()
    }
}

impl Person {
    /// What the store finds its link by.
    pub fn key(&self, keys: &Keys) -> Digest {
        keys.digest(["person", &self.adapter, &self.native_ref])
    }
}

/// Two identities, and the name under which both appear.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    pub sides: [Person; 2],
    pub name: String,
}

impl Engine {
    pub fn seal_pair(&self, row: PairRow, contents: &impl Serialize) -> PairRow {
        let sealed =
            self.keys.seal(&context::link(row.id, &row.sides), &serde_json::to_vec(contents).unwrap_or_default());
        PairRow { sealed, ..row }
    }

    /// `None` if the row is damaged, or holds something else.
    pub fn open_pair<T: DeserializeOwned>(&self, row: &PairRow) -> Option<T> {
        serde_json::from_slice(&self.keys.open(&context::link(row.id, &row.sides), &row.sealed).ok()?).ok()
    }

    /// The name on a sender's verified link. Ask only about a sender whom its network has authenticated.
    pub(crate) async fn linked_name(&self, adapter: &str, sender: &str) -> switchyard_store::Result<Option<String>> {
        let person = Person { adapter: adapter.to_owned(), native_ref: sender.to_owned() };
        let link = self.store.link_of(person.key(&self.keys)).await?;
        Ok(link.and_then(|row| self.open_pair::<Pair>(&row)).map(|pair| pair.name))
    }

    /// Whether an adapter can write to one person. Nobody knows while it is not attached.
    pub async fn sends_direct(&self, adapter: &str) -> crate::Result<Option<bool>> {
        let known = || match self.known_plugins().get(adapter) {
            Some(status) => status.capabilities.map(|capabilities| capabilities.direct_messages),
            None => Some(false),
        };
        if known().is_none() {
            self.read_adapters_elsewhere().await?;
        }
        Ok(known())
    }
}

impl Served {
    pub fn routes_in_force(&self) -> impl Iterator<Item = &RouteSpec> {
        let routes = self.resources.values().filter_map(|(_, resource)| resource.as_route());
        routes.filter(|route| self.routes.get(&route.metadata.name).is_some()).map(|route| &route.spec)
    }
}
