//! Verbs about the node as a whole.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use hyper::{Method, StatusCode};
use serde_json::Value;
use switchyard_api::{Admitting, ConveyorState, PluginStatus, Probe, Reloaded, RouteList, Status};
use switchyard_client::{Address, Client, Failure, Request, Target};

use super::queue::counts_table;
use crate::{
    args::Misuse,
    output::{self, Format, escape},
    table::{Table, list, optional, word},
};

type Plugins = BTreeMap<String, PluginStatus>;

pub(super) async fn status(mut client: Client, format: Format) -> Result<()> {
    let answer = client.call(&Request::get("/v1/status")).await?;
    let plugins = match format {
        Format::Table => client.call(&Request::get("/v1/plugins")).await?.parse()?,
        _ => Plugins::new(),
    };
    format.show(&answer, |status: Status| describe(&status, &plugins))
}

fn describe(status: &Status, plugins: &Plugins) -> String {
    let health = match (status.admitting, status.conveyor) {
        (Admitting::Nothing, _) => "full: it takes no messages",
        (Admitting::Emergencies, _) => "nearly full: it takes only emergencies",
        (Admitting::All, ConveyorState::Polling) => "degraded: NATS is out of reach, so delivery is slower",
        (Admitting::All, _) => "healthy",
    };
    let mut node = Table::headless();
    node.row([&"switchyardd", &health])
        .row([&"node", &status.node])
        .row([&"node id", &status.node_id])
        .row([&"version", &status.version])
        .row([&"store", &status.store])
        .row([&"generation", &status.generation]);
    let mut sections = vec![node.to_string()];

    if status.conveyor != ConveyorState::InProcess || status.routers.len() > 1 {
        let mut routers = Table::new(["ROUTER", "GENERATION", "THIS ONE"]);
        for router in &status.routers {
            routers.row([&router.id, &router.generation, &if router.id == status.router { "yes" } else { "" }]);
        }
        sections.push(routers.to_string());
    }
    if !plugins.is_empty() {
        let mut health = Table::new(["PLUGIN", "HEALTH"]);
        for (name, plugin) in plugins {
            health.row([name, &word(plugin.health)]);
        }
        sections.push(health.to_string());
    }
    sections.push(counts_table(&status.queue));
    sections.join("\n")
}

pub(super) async fn plugins(mut client: Client, format: Format) -> Result<()> {
    format.show(&client.call(&Request::get("/v1/plugins")).await?, |plugins: Plugins| {
        let mut table =
            Table::new(["NAME", "HEALTH", "QUEUED", "AIRTIME", "RESTARTS", "SANDBOX", "VERSION", "ROUTER", "DETAIL"]);
        for (name, plugin) in plugins {
            let airtime = plugin.airtime.map(|air| format!("{}/{}s", air.used_ms.div_ceil(1000), air.budget_ms / 1000));
            table.row([
                &name,
                &word(plugin.health),
                &plugin.queued,
                &optional(airtime),
                &plugin.restarts,
                &optional(plugin.sandbox.map(|sandbox| sandbox.state)),
                &optional(plugin.version),
                &optional(plugin.router),
                &optional(plugin.detail),
            ]);
        }
        table.to_string()
    })
}

pub(super) async fn routes(mut client: Client, format: Format) -> Result<()> {
    format.show(&client.call(&Request::get("/v1/routes")).await?, |RouteList { routes }| {
        let mut table =
            Table::new(["NAME", "SOURCES", "DESTINATIONS", "IDENTITY", "SECURITY", "POLICIES", "STATE", "OWNER"]);
        for route in routes {
            let state = match (route.refusals.is_empty(), route.missing_policies.is_empty()) {
                (false, _) => "refused",
                (true, false) => "held",
                (true, true) => "in force",
            };
            for refusal in &route.refusals {
                output::warn(escape(&format!("Route/{} is not in force: {refusal}", route.name)));
            }
            for policy in &route.missing_policies {
                output::warn(escape(&format!(
                    "Route/{} holds its messages until Policy/{policy} is in force",
                    route.name
                )));
            }
            table.row([
                &route.name,
                &list(route.sources),
                &list(route.destinations),
                &route.identity_mode,
                &route.security_mode,
                &list(route.policies),
                &state,
                &route.owner,
            ]);
        }
        table.to_string()
    })
}

pub(super) async fn reload(mut client: Client, format: Format) -> Result<()> {
    format.show(&client.call(&Request::new(Method::POST, "/v1/reload")).await?, |reloaded: Reloaded| {
        reloaded.warnings.iter().for_each(output::warn);
        for setting in &reloaded.restart_required {
            output::warn(format_args!("{setting} keeps its old value until the node restarts"));
        }
        format!("reloaded: {} route(s), {} plugin(s)\n", reloaded.routes, reloaded.adapters)
    })
}

pub(super) async fn probe(mut client: Client, format: Format, path: &str) -> Result<()> {
    match client.call(&Request::get(path)).await {
        Err(Failure::Status(StatusCode::SERVICE_UNAVAILABLE)) => {
            bail!("the node is unavailable: it is starting, stopping or without its store")
        }
        answer => format.show(&answer?, |Probe { status }| status + "\n"),
    }
}

pub(super) async fn metrics(mut client: Client, format: Format) -> Result<()> {
    if format != Format::Table {
        bail!(Misuse("metrics come only as OpenMetrics text; leave out --output".to_owned()));
    }
    output::print(&String::from_utf8_lossy(&client.call(&Request::get("/metrics")).await?.0))
}

pub(super) async fn limits(mut client: Client, format: Format) -> Result<()> {
    let format = if format == Format::Table { Format::Yaml } else { format };
    format.show(&client.call(&Request::get("/v1/limits")).await?, |_: Value| String::new())
}

pub(super) fn docs(target: &Target) -> Result<()> {
    output::print(&match target.addresses().first() {
        Some(remote @ Address::Remote(_)) => format!("{remote}/docs\n"),
        _ => "A browser cannot reach a socket. Start the node with --listen 127.0.0.1:8087, and open\nhttp://127.0.0.1:8087/docs\n".to_owned(),
    })
}

pub(super) async fn openapi(mut client: Client, format: Format) -> Result<()> {
    let format = if format == Format::Table { Format::Json } else { format };
    format.show(&client.call(&Request::get("/v1/openapi.json")).await?, |_: Value| String::new())
}
