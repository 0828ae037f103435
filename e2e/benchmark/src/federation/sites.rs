//! A real edge and its backbone, each with the other's node id pinned.

use std::{
    ffi::OsStr,
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use switchyard_api::{Applied, PeerList, PeerStatus};
use switchyard_model::{LinkTransport, NodeId};

use crate::{
    load::{ENDPOINT, SINK, SOURCE},
    node::{Router, eventually},
    options::Options,
    port::Port,
    resource::resource,
};

/// The backbone's route that edges send into.
pub(super) const UPLINK: &str = "up";
const EDGE: &str = "edge";
const BACKBONE: &str = "backbone";

/// Starts the backbone, or starts it again. It has the load's two adapters, and takes links at `port`.
pub(super) async fn start_backbone(dir: &Path, port: &Port, args: &[&OsStr], options: &Options) -> Result<Router> {
    let config = json!({
        "plugins": {SOURCE: {"enabled": true}, SINK: {"enabled": true}},
        "federation": {"listen": port.address},
    });
    Router::start(&options.switchyardd()?, dir, BACKBONE, config, args).await
}

pub(super) async fn apply(router: &Router, resources: &[Value]) -> Result<()> {
    let applied: Applied = router.admin.post("/v1/resources", &json!(resources)).await?;
    router.serves(applied.generation).await
}

pub(super) async fn peers(router: &Router) -> Result<PeerList> {
    router.admin.json("/v1/federation").await
}

pub(super) async fn only_peer(router: &Router) -> Result<PeerStatus> {
    peers(router).await?.peers.into_iter().next().with_context(|| format!("{} has no peer", router.process.name))
}

/// Waits until the node's one peer is connected.
pub(super) async fn linked(router: &Router, transport: LinkTransport) -> Result<()> {
    eventually(async || {
        let peer = only_peer(router).await?;
        let is_linked = peer.connected && peer.transport == Some(transport);
        ensure!(is_linked, "{} has no link over {transport}: {peer:?}", router.process.name);
        Ok(())
    })
    .await
}

/// An edge with one adapter, whose messages all go to the backbone's sink.
pub(super) struct EdgePlan {
    pub adapter: &'static str,
    pub adapter_spec: Value,
    pub transport: LinkTransport,
    /// The backbone's, or a relay's.
    pub dials: SocketAddr,
    pub is_sealed: bool,
}

impl EdgePlan {
    /// Returns once both sides have the link.
    pub(super) async fn start(&self, dir: &Path, backbone: &Router, options: &Options) -> Result<Router> {
        let (program, data_dir) = (options.edge()?, dir.join(EDGE));
        let config = self.write_config(dir, peers(backbone).await?.node_id)?;
        let verb = |verb| {
            let mut command = Router::command(&program);
            // As in the package's systemd unit.
            command.env("MALLOC_ARENA_MAX", "2");
            command.arg(verb).arg("--config").arg(&config).arg("--data-dir").arg(&data_dir);
            command
        };

        let id = verb("id").stdout(Stdio::piped()).spawn().context("cannot start the edge")?.wait_with_output().await?;
        ensure!(id.status.success(), "`switchyard-edge id` failed ({})", id.status);
        let id = String::from_utf8_lossy(&id.stdout).trim().to_owned();
        let mut route = json!({"destinations": [format!("{SINK}:{ENDPOINT}")]});
        if self.is_sealed {
            route["origins"] = json!([id]);
        }
        let peer = resource("FederationPeer", EDGE, json!({"nodeId": id, "ingressRoutes": [UPLINK]}));
        apply(backbone, &[peer, resource("Route", UPLINK, route)]).await?;

        let edge = Router::launch(verb("run"), EDGE, data_dir.clone()).await?;
        linked(&edge, self.transport).await?;
        linked(backbone, self.transport).await?;
        Ok(edge)
    }

    fn write_config(&self, dir: &Path, backbone: NodeId) -> Result<PathBuf> {
        let peer = json!({
            "nodeId": backbone,
            "trust": "trusted",
            "addresses": [format!("{}://{}", self.transport, self.dials)],
        });
        let mut route = json!({
            "sources": [format!("{}:{ENDPOINT}", self.adapter)],
            "destinations": [format!("fed:{BACKBONE}/{UPLINK}")],
        });
        if self.is_sealed {
            (route["securityMode"], route["sealedTo"]) = (json!("sealed"), json!(backbone));
        }
        let manifests = [
            resource("Adapter", self.adapter, self.adapter_spec.clone()),
            resource("FederationPeer", BACKBONE, peer),
            resource("Route", "to-backbone", route),
        ];
        let path = dir.join("edge.yaml");
        fs::write(&path, json!(manifests).to_string())?;
        Ok(path)
    }
}
