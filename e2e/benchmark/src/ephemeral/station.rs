//! A backbone with a relay at its default rates, and with the load's route.

use std::{ffi::OsStr, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use switchyard_api::{Applied, PeerList};
use switchyard_ephemeral_client::{Device, Setup};

use crate::{
    load::{Load, SINK, SOURCE},
    node::{Router, one_route},
    options::Options,
    port::Port,
    process::ProcessGroup,
    resource::resource,
};

struct Member {
    router: Router,
    public: Port,
    links: Port,
}

/// Never empty. Peers and the source reach the first, and the sink is at the last.
pub(super) struct Station(Vec<Member>);

impl Station {
    pub(super) async fn start(dir: &Path, names: &[&'static str], args: &[&OsStr], options: &Options) -> Result<Self> {
        let mut members = Vec::new();
        for name in names {
            let (public, links, mut config) = (Port::reserve()?, Port::reserve()?, one_route());
            config["federation"] = json!({"listen": links.address});
            let address = public.address.to_string();
            let args = [args, &[OsStr::new("--public-listen"), OsStr::new(&address)]].concat();
            members.push(Member {
                router: Router::start(&options.switchyardd()?, dir, name, config, &args).await?,
                public,
                links,
            });
        }
        for member in members.iter().filter(|_| names.len() > 1) {
            member.router.joined(names.len()).await?;
        }
        let station = Self(members);
        let signals = json!({"serviceId": format!("did:web:{}", station.name()), "url": station.url(0)});
        station.apply(resource("PublicService", "signals", json!({"type": "signals", "signals": signals}))).await?;
        Ok(station)
    }

    /// The last, if there are fewer.
    fn at(&self, index: usize) -> &Member {
        &self.0[index.min(self.0.len() - 1)]
    }

    fn name(&self) -> &'static str {
        self.at(0).router.process.name
    }

    fn url(&self, index: usize) -> String {
        format!("http://{}", self.at(index).public.address)
    }

    async fn apply(&self, resource: Value) -> Result<()> {
        let applied: Applied = self.at(0).router.admin.post("/v1/resources", &json!([resource])).await?;
        for member in &self.0 {
            member.router.serves(applied.generation).await?;
        }
        Ok(())
    }

    async fn as_peer(&self, is_dialled: bool) -> Result<Value> {
        let Member { router, links, .. } = self.at(0);
        let (node, status): (PeerList, Value) =
            (router.admin.json("/v1/federation").await?, router.admin.json("/v1/signals").await?);
        let addresses = Vec::from_iter(is_dialled.then_some(links.address));
        Ok(resource(
            "FederationPeer",
            self.name(),
            json!({"nodeId": node.node_id, "addresses": addresses, "signals": status["station"]}),
        ))
    }

    pub(super) async fn link(&self, other: &Self) -> Result<()> {
        other.apply(self.as_peer(false).await?).await?;
        self.apply(other.as_peer(true).await?).await
    }

    /// An authorised one, at the router of that index.
    pub(super) async fn device(&self, folder: &Path, index: usize) -> Result<Device> {
        let device = Device::create(folder, Setup { urls: vec![self.url(index)], ca_file: None }, None).await?;
        self.at(0).router.admin.post::<Value>("/v1/signals/devices", &json!({"card": device.card()?})).await?;
        Ok(device)
    }

    pub(super) async fn attach(&self) -> Result<Load> {
        Load::attach(&self.at(0).router.plugin_socket(SOURCE), &self.at(1).router.plugin_socket(SINK), 1).await
    }

    pub(super) fn groups(&self) -> Vec<ProcessGroup> {
        self.0.iter().map(|member| member.router.process).collect()
    }

    pub(super) async fn stop(self) -> Result<()> {
        for member in self.0 {
            member.router.stop().await.context("stopping")?;
        }
        Ok(())
    }
}
