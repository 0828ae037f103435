//! What would become of a made-up message here. Nothing is stored, counted or spent.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use switchyard_api::{PluginStatus, PolicyTest, Rehearsal};
use switchyard_keys::Keys;
use switchyard_model::{AdapterSpec, Kind, Owner, Resource, Route, Settings, Severity, validate};
use switchyard_rehearsal::{Backbone, rehearse};
use switchyard_routing::{Outlet, RouteTable, World};

use crate::{Engine, Error, Result, Served, error::in_range, outlet_of};

const MAX_DRAFTS: usize = 100;

struct Live<'a> {
    served: &'a Served,
    keys: &'a Keys,
    world: &'a dyn World,
    plugins: BTreeMap<String, PluginStatus>,
}

impl Backbone for Live<'_> {
    fn table(&self) -> &RouteTable {
        self.served.routes()
    }

    fn settings(&self) -> &Settings {
        self.served.settings()
    }

    fn routes(&self) -> impl Iterator<Item = &Route> {
        self.served.owned().filter_map(|(_, resource)| resource.as_route())
    }

    fn adapter(&self, name: &str) -> Option<&AdapterSpec> {
        self.served.adapter(name)
    }

    fn alias(&self, adapter: &str, sender: &str, route: &str) -> String {
        let style = self.table().alias_style(adapter);
        self.keys.alias(adapter, sender, route, style.prefix, style.length)
    }

    fn is_up(&self, adapter: &str) -> bool {
        self.world.is_up(adapter)
    }

    fn outlet(&self, adapter: &str) -> Option<Outlet> {
        let status = self.plugins.get(adapter).filter(|status| status.capabilities.is_some())?;
        Some(outlet_of(status, self.adapter(adapter)?.transport_limits(adapter)))
    }
}

impl Engine {
    async fn with_drafts(&self, drafts: Vec<Resource>) -> Result<Arc<Served>> {
        in_range("the number of drafts", drafts.len(), 0, MAX_DRAFTS)?;
        if drafts.iter().any(|draft| !matches!(draft.kind(), Kind::Route | Kind::Policy | Kind::Quota)) {
            return Err(Error::BadRequest("drafts may be Routes, Policies and Quotas".to_owned()));
        }
        let engine = self.clone();
        let arrange = move || {
            let mut faults = validate(&drafts, Owner::Api);
            faults.retain(|fault| fault.severity == Severity::Error);
            if faults.is_empty() {
                Ok(Arc::new(engine.served().with(&drafts, &engine.keys)))
            } else {
                Err(Error::Invalid(faults))
            }
        };
        tokio::task::spawn_blocking(arrange).await.map_err(|_| Error::stopping())?
    }

    pub async fn rehearse(&self, test: &PolicyTest) -> Result<Rehearsal> {
        self.read_adapters_elsewhere().await?;
        let served = if test.drafts.is_empty() { self.served() } else { self.with_drafts(test.drafts.clone()).await? };
        let live =
            Live { served: &served, keys: &self.keys, world: &self.world(&served), plugins: self.known_plugins() };
        rehearse(&live, test, Timestamp::now()).map_err(|fault| Error::BadRequest(fault.to_string()))
    }
}
