//! What was done, and what to do next.

use std::{path::Path, time::Duration};

use anyhow::Result;
use switchyard_client::{Address, Client, Request, Target};
use switchyard_model::{NodeId, Settings, layout::ADMIN_SOCKET};

use super::links::Links;
use crate::{args::Places, site::Site};

const UNIT: &str = "/usr/lib/systemd/system/switchyard-edge.service";
const RELOAD_DEADLINE: Duration = Duration::from_secs(20);

pub(super) struct Outcome {
    done: String,
    /// For `switchyardctl`.
    trials: Vec<String>,
}

pub(super) enum Running {
    No,
    WithTheBackbone,
    /// And why not.
    Without(String),
}

pub(super) fn written(path: &Path, links: &Links) -> Outcome {
    let mut done = format!("Joined {} as {}, and wrote {}.\n", links.peer, shown(&links.known_as), path.display());
    for inbound in links.inbound.iter().filter(|inbound| inbound.destination.is_none()) {
        done += &format!("The backbone may send into the Route {}, which was already here.\n", inbound.route);
    }
    if links.inbound.is_empty() && links.outbound.is_empty() {
        done += "The backbone has no routes for this edge yet. Add them to that file once it has.\n";
    }
    let endpoint = |name: &String| quoted(&format!("api:{name}"));
    let send = links.outbound.first().map(|outbound| format!("send {} Hello", endpoint(&outbound.source)));
    let arrivals = links.inbound.iter().find_map(|inbound| inbound.destination.as_ref());
    Outcome { done, trials: send.into_iter().chain(arrivals.map(|name| format!("tail {}", endpoint(name)))).collect() }
}

pub(super) fn kept(peer: &str, missing: &[String]) -> Outcome {
    let mut done = format!("Joined {peer} again. It was already in the configuration, so no file was changed.\n");
    if !missing.is_empty() {
        done += "The configuration lacks these, which you may want to add:\n";
        done.extend(missing.iter().map(|lack| format!("  {lack}\n")));
    }
    Outcome { done, trials: Vec::new() }
}

/// Has an edge that is running without `backbone` read its files again.
pub(super) async fn reload(data_dir: &Path, backbone: NodeId) -> Running {
    let socket = data_dir.join(ADMIN_SOCKET);
    if tokio::net::UnixStream::connect(&socket).await.is_err() {
        return Running::No;
    }
    let attempt = async {
        let mut client = Client::new(Target::new(vec![Address::Socket(socket)], None)?);
        if !knows(&mut client, backbone).await? {
            client.call(&Request::post("/v1/reload", &serde_json::json!({}))?).await?;
        }
        knows(&mut client, backbone).await
    };
    match tokio::time::timeout(RELOAD_DEADLINE, attempt).await {
        Ok(Ok(true)) => Running::WithTheBackbone,
        Ok(Ok(false)) => Running::Without("it was started with another --config".to_owned()),
        Ok(Err(error)) => Running::Without(shown(&error.to_string())),
        Err(_) => Running::Without("it does not answer".to_owned()),
    }
}

async fn knows(client: &mut Client, backbone: NodeId) -> Result<bool> {
    Ok(client.federation().await?.peers.iter().any(|peer| peer.name.is_some() && peer.node_id == Some(backbone)))
}

pub(super) fn conclusion(places: &Places, site: &Site, node_id: &str, outcome: &Outcome, running: Running) -> String {
    let flag = |name: &str, path: &Path| format!(" --{name} {}", quoted(&path.to_string_lossy()));
    let mut flags: String = places.config.iter().map(|path| flag("config", path)).collect();
    flags.extend(places.data_dir.iter().map(|dir| flag("data-dir", dir)));
    flags.extend(places.keys_dir.iter().map(|dir| flag("keys-dir", dir)));
    let (start, mut ctl) = match flags.is_empty() && Path::new(UNIT).exists() {
        true => ("sudo systemctl restart switchyard-edge".to_owned(), "sudo switchyardctl".to_owned()),
        false => (format!("switchyard-edge run{flags}"), "switchyardctl".to_owned()),
    };
    if site.data_dir != Settings::default().data_dir {
        ctl += &flag("socket", &site.data_dir.join(ADMIN_SOCKET));
    }
    let next = match running {
        Running::No => format!("Start it:\n\n  {start}\n\nThen try:"),
        Running::WithTheBackbone => "It is running, and has this backbone in force. Try:".to_owned(),
        Running::Without(why) => {
            format!("It is running without this backbone: {why}. Start it again:\n\n  {start}\n\nThen try:")
        }
    };
    let trials: String = outcome.trials.iter().map(|trial| format!("  {ctl} {trial}\n")).collect();
    format!("{}This edge is {node_id}.\n\n{next}\n\n  {ctl} federation\n{trials}", outcome.done)
}

/// Text from another node, made harmless to a terminal.
pub(super) fn shown(text: &str) -> String {
    text.chars().take(300).flat_map(char::escape_debug).collect()
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| shown(word), String::from)
}
