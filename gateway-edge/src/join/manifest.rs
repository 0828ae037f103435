//! The text of the file. Every value is a JSON string, which YAML reads as it is, and none goes into a comment.

use serde_json::json;

use super::links::{Inbound, Links, Outbound};

const HEADER: &str = "\
# Written once by `switchyard-edge join`, and yours to edit. Afterwards run `switchyardctl reload`.
#
# To add a radio, describe its adapter in another file of the configuration:
#
#   plugins:
#     mqtt:
#       plugin: mqtt
#       config: {broker: \"mqtt://localhost\", topics: [\"radio/heard\"]}
#
# Then add \"mqtt:radio/heard\" to the sources of a Route below, and \"mqtt:radio/say\" to the destinations of another.
";

pub(super) fn render(links: &Links) -> String {
    let addresses: Vec<_> = links.addresses.iter().map(ToString::to_string).collect();
    let ingress: Vec<_> = links.inbound.iter().map(|inbound| &inbound.route).collect();
    let mut text = format!(
        "{HEADER}
# The backbone. Only the holder of this key is taken for it, at whatever address.
{}  nodeId: {}
  addresses: {}
  trust: trusted
  # The Routes here that it may send into.
  ingressRoutes: {}
",
        head("FederationPeer", &links.peer),
        json!(links.node_id),
        json!(addresses),
        json!(ingress),
    );
    for Outbound { route, source, far_route } in &links.outbound {
        text += &format!(
            "---\n# To the backbone. While it is out of reach, messages wait here.\n{}  sources: {}\n  destinations: {}\n",
            head("Route", route),
            json!([format!("api:{source}")]),
            json!([format!("fed:{}/{far_route}", links.peer)]),
        );
    }
    for Inbound { route, destination } in &links.inbound {
        let Some(destination) = destination else { continue };
        text += &format!(
            "---\n# From the backbone, which knows this Route by its name. Remove the api: endpoint if nobody reads it.\n\
             {}  destinations: {}\n",
            head("Route", route),
            json!([format!("api:{destination}")]),
        );
    }
    text
}

fn head(kind: &str, name: &str) -> String {
    format!("apiVersion: switchyard.dev/v1alpha1\nkind: {kind}\nmetadata:\n  name: {}\nspec:\n", json!(name))
}
