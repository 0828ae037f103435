//! What would become of a made-up message here. Nothing is stored, counted or spent.

use std::collections::BTreeMap;

use jiff::Timestamp;
use switchyard_api::{PluginStatus, PolicyTest, Rehearsal};
use switchyard_keys::Keys;
use switchyard_model::{AdapterSpec, Route, Settings};
use switchyard_rehearsal::{Backbone, rehearse};
use switchyard_routing::{Outlet, RouteTable, World};

use crate::{Engine, Error, Result, Served, outlet_of};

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
    pub async fn rehearse(&self, test: &PolicyTest) -> Result<Rehearsal> {
        self.read_adapters_elsewhere().await?;
        let served = self.served();
        let live =
            Live { served: &served, keys: &self.keys, world: &self.world(&served), plugins: self.known_plugins() };
        rehearse(&live, test, Timestamp::now()).map_err(|fault| Error::BadRequest(fault.to_string()))
    }
}
