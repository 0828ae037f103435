//! Peers, invites, discovery and sealing keys. What a peer wrote is printed only as a table's cell, which escapes it.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use jiff::Timestamp;
use switchyard_api::{Advertisement, Discovery, NewInvite, PeerList, PeerStatus, Provenance};
use switchyard_client::{Client, Request};
use switchyard_model::{FederationPeerSpec, MessageId, NodeId, PeerAddress, Period, ServiceCost};

use crate::{
    output::{self, Format},
    table::{Table, list, optional, time},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Without one, list the peers
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Give origins a new key to seal to; what is on its way still opens
    RotateKey,
}

#[derive(clap::Args)]
pub(crate) struct InviteArgs {
    /// The FederationPeer that the edge becomes
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    peer: String,
    /// Where the edge is to dial; may be repeated [default: the node's federation.addresses]
    #[arg(long = "address", value_name = "HOST:PORT", value_delimiter = ',')]
    addresses: Vec<PeerAddress>,
    /// How long it can be used, up to 30d [default: 24h]
    #[arg(long, value_name = "TIME")]
    ttl: Option<Period>,
}

pub(super) async fn run(mut client: Client, format: Format, args: Args) -> Result<()> {
    match args.verb {
        None => format.show(&client.call(&Request::get("/v1/federation")).await?, peers_table),
        Some(Verb::RotateKey) => output::print(&format.document(&client.rotate_sealing_key().await?, |keys| {
            format!("the sealing key is now {}; {} earlier key(s) still open messages\n", keys.current, keys.retained)
        })?),
    }
}

/// Standard output has the invite alone, so that it can be piped to `switchyard-edge join -`.
pub(super) async fn invite(mut client: Client, format: Format, args: InviteArgs) -> Result<()> {
    let request = NewInvite { addresses: args.addresses.iter().map(ToString::to_string).collect(), ttl: args.ttl };
    let invited = client.invite(&args.peer, &request).await?;
    output::print(&format.document(&invited, |invited| format!("{}\n", invited.invite))?)?;
    if format == Format::Table {
        output::note(format_args!(
            "One edge can join as {} with this secret, until {}. There, run `switchyard-edge join -` and paste it.",
            invited.peer,
            time(invited.expires_at)
        ));
    }
    Ok(())
}

pub(super) async fn discovery(mut client: Client, format: Format) -> Result<()> {
    format.show(&client.call(&Request::get("/v1/discovery")).await?, adverts_table)
}

fn peers_table(PeerList { node_id, sealed_key, peers }: PeerList) -> String {
    let mut node = Table::headless();
    node.row([&"node id", &node_id]).row([&"sealed key", &sealed_key]);
    let mut table = Table::new(["NAME", "NODE", "TRUST", "LINK", "LAST SEEN", "BACKLOG", "ROUTER", "DETAIL"]);
    for peer in peers {
        table.row([
            &optional(peer.name.as_ref()),
            &optional(peer.node_id.map(abridged)),
            &peer.trust,
            &link(&peer),
            &optional(peer.last_seen.map(time)),
            &peer.backlog,
            &optional(peer.router),
            &optional(peer.detail.or(peer.invite_expires_at.map(|at| format!("invited until {}", time(at))))),
        ]);
    }
    format!("{node}\n{table}")
}

fn link(peer: &PeerStatus) -> String {
    match (peer.connected, peer.transport) {
        (true, Some(transport)) => transport.to_string(),
        (true, None) => "up".to_owned(),
        (false, _) => "down".to_owned(),
    }
}

/// Enough to tell nodes apart in a table, and not enough to pin one.
fn abridged(id: NodeId) -> String {
    format!("{id:.19}…")
}

fn adverts_table(Discovery { mode, our_advert, peers }: Discovery) -> String {
    let mut table = Table::new(["NODE", "NAME", "SERVICES", "PROTOCOLS", "SECURITY", "EXPIRES", "OFFERS"]);
    let ours = our_advert.map(|advert| ("this node".to_owned(), advert));
    for (node, advert) in ours.into_iter().chain(peers.into_iter().map(|advert| (abridged(advert.node_id), advert))) {
        let Advertisement { name, services, protocols, security, expires, offers, .. } = advert;
        let modes = [("translate", security.translate), ("signed", security.signed), ("sealed", security.sealed)];
        table.row([
            &node,
            &name,
            &list(services.iter().filter(|(_, is_on)| **is_on).map(|(service, _)| service)),
            &list(protocols.keys()),
            &list(modes.iter().filter(|(_, is_on)| *is_on).map(|(mode, _)| mode)),
            &optional(Timestamp::from_second(expires).ok().map(time)),
            &list(offers.iter().map(|(service, cost)| offer(service, cost))),
        ]);
    }
    format!("mode  {mode}\n\n{table}")
}

fn offer(service: &str, ServiceCost { metered, bandwidth, latency }: &ServiceCost) -> String {
    format!("@{service} ({}{bandwidth} bandwidth, {latency} latency)", if *metered { "metered, " } else { "" })
}

/// For `get`.
pub(super) fn summary(spec: &FederationPeerSpec) -> String {
    let mut terms = vec![spec.trust().to_string(), spec.node_id().map_or("joins by invite".to_owned(), abridged)];
    terms.extend((!spec.addresses.is_empty()).then(|| format!("at {}", list(&spec.addresses))));
    terms.extend((!spec.ingress_routes.is_empty()).then(|| format!("sends into {}", list(&spec.ingress_routes))));
    terms.extend(spec.sealed_only.then(|| "sealed only".to_owned()));
    terms.join(", ")
}

/// For `trace`, with whole ids: they are the evidence.
pub(super) fn add_provenance(message: &mut Table<2>, provenance: &Provenance, local_id: MessageId) {
    message.row([&"origin", &format_args!("{} (signature verified)", provenance.origin)]);
    if provenance.id != local_id {
        message.row([&"origin's id", &provenance.id]);
    }
    for attested in &provenance.attestations {
        message.row([&"attested by", &format_args!("{} at {}", attested.node_id, time(attested.at))]);
    }
    if provenance.opened {
        message.row([&"sealed", &"to this node, which opened it"]);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    const HOSTILE: &str = "x\u{1b}[2J\nforged\u{202e}";

    fn assert_harmless(text: &str, lines: usize) {
        assert_eq!(text.lines().count(), lines, "{text}");
        assert!(text.contains("forged") && !text.contains(['\u{1b}', '\u{202e}']), "{text:?}");
    }

    #[test]
    fn what_a_peer_wrote_stays_in_its_cell() {
        let id = NodeId([0xab; 32]);
        let peer = json!({"node_id": id, "trust": "seen", "connected": false, "backlog": 0, "detail": HOSTILE});
        let peers = peers_table(from_value(json!({"node_id": id, "sealed_key": "", "peers": [peer]})).unwrap());
        assert_harmless(&peers, 5);
        assert!(peers.contains("rf:abababababababab…"), "{peers}");

        let advert = json!({
            "rf_version": 1, "node_id": id, "name": HOSTILE, "expires": i64::MAX,
            "services": {HOSTILE: true}, "offers": {HOSTILE: {}},
            "protocols": {HOSTILE: {"rx": true, "tx": true, "text": true, "files": false}},
            "security": {"translate": true, "signed": true, "sealed": false},
        });
        assert_harmless(&adverts_table(from_value(json!({"mode": "public", "peers": [advert]})).unwrap()), 4);
    }
}
