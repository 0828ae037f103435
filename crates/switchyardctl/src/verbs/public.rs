//! Opening a node to the public (specification §112.12).

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use switchyard_api::{Applied, Deletion, PluginHealth, PluginStatus, PublicStatus, ResourceList, WriteOptions};
use switchyard_client::{Client, Request};
use switchyard_model::{DEAD_DROP_TYPE, IdentityMode, Kind, MAIL_TYPE, Owner, ResourceKey, SIGNALS_TYPE};

use super::resources::{WriteArgs, write};
use crate::{
    args::one_of,
    output::{Format, escape},
    prompt,
    table::{Table, list},
    target::misuse,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Offer a service, with a limit on each sender; on a terminal it asks for what is not given
    Enable(EnableArgs),
    /// Withdraw a service, and the limit that was made for it
    Disable {
        name: String,
        #[command(flatten)]
        write: WriteArgs,
    },
}

#[derive(clap::Args)]
struct EnableArgs {
    /// What is offered: dead-drop, or any other word for routed messages [default: chat]
    #[arg(long = "type", value_name = "WORD")]
    kind: Option<String>,
    /// The service's name [default: its type]
    #[arg(long, value_parser = prompt::name)]
    name: Option<String>,
    /// The adapters that the public may send from; required without a terminal
    #[arg(long, value_delimiter = ',', value_name = "ADAPTERS")]
    ingress: Option<Vec<String>>,
    /// The adapters that the public may reach [default: the same]
    #[arg(long, value_delimiter = ',', value_name = "ADAPTERS")]
    egress: Option<Vec<String>>,
    /// The most openly that a route may show a sender [default: pseudonymous]
    #[arg(long, value_parser = one_of(IdentityMode::ALL, IdentityMode::as_str), value_name = "MODE")]
    identity: Option<IdentityMode>,
    /// For each sender [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    messages_per_minute: Option<u32>,
    /// Go on even if routes that use other adapters are put out of force
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    write: WriteArgs,
}

pub(super) fn manifest(kind: Kind, name: &str, spec: Value) -> Value {
    json!({"apiVersion": switchyard_model::ApiVersion::default(), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn quota_name(service: &str) -> String {
    format!("public-{service}")
}

fn adapters(text: &str) -> Result<Vec<String>, &'static str> {
    let names: Vec<_> = text.split([',', ' ']).filter(|name| !name.is_empty()).map(str::to_owned).collect();
    if names.is_empty() { Err("name at least one, as with --ingress meshtastic,lxmf") } else { Ok(names) }
}

async fn enable(mut client: Client, format: Format, args: EnableArgs) -> Result<()> {
    let plugins: BTreeMap<String, PluginStatus> = client.call(&Request::get("/v1/plugins")).await?.parse()?;
    let kind = prompt::settle(args.kind, "Service to offer (chat, dead-drop, or another word)", "chat", prompt::name)?;
    let needs_settings = [MAIL_TYPE, SIGNALS_TYPE].contains(&kind.as_str());
    ensure!(!needs_settings, misuse(format!("{kind} needs settings of its own; apply a PublicService")));
    let name = prompt::settle(args.name, "Its name", &kind, prompt::name)?;
    let manifests = if kind == DEAD_DROP_TYPE {
        let has_routing_flags = args.ingress.is_some()
            || args.egress.is_some()
            || args.identity.is_some()
            || args.messages_per_minute.is_some();
        ensure!(!has_routing_flags, misuse("a dead drop has no adapters and limits of its own; leave those flags out"));
        vec![manifest(Kind::PublicService, &name, json!({"type": kind}))]
    } else {
        let enabled = list(plugins.iter().filter(|(_, it)| it.health != PluginHealth::Disabled).map(|(name, _)| name));
        // No default, since one would open a private network unasked.
        let ingress = prompt::settle(
            args.ingress,
            &format!("Adapters that the public may send from, of {enabled}"),
            "",
            adapters,
        )?;
        let egress = prompt::settle(args.egress, "Adapters that the public may reach", &list(&ingress), adapters)?;
        let identity = prompt::settle(
            args.identity,
            "Show senders as (anonymous, pseudonymous, linked)",
            "pseudonymous",
            str::parse,
        )?;
        let rate = prompt::settle(args.messages_per_minute, "Messages a minute for each sender", "10", str::parse)?;
        let sources: Vec<_> = ingress.iter().map(|adapter| format!("{adapter}:#")).collect();
        vec![
            manifest(
                Kind::PublicService,
                &name,
                json!({"type": kind, "ingress": ingress, "egress": egress, "identityMode": identity}),
            ),
            manifest(
                Kind::Quota,
                &quota_name(&name),
                json!({"match": {"sources": sources}, "per": ["sender"], "ingress": [{"messages": rate}]}),
            ),
        ]
    };
    let request = Request::post("/v1/resources", &manifests)?;
    if !args.yes && !args.write.dry_run {
        let trial = request.clone().query(&WriteOptions { dry_run: true, if_generation: None })?;
        let Applied { shut_out, .. } = client.call(&trial).await?.parse()?;
        let harm = format!(
            "A public node routes only between the adapters that its services list, so this would stop {} and dead-letter what is queued there.",
            escape(&list(&shut_out))
        );
        ensure!(
            shut_out.is_empty() || prompt::confirms(&format!("{harm} Go on?"))?,
            "{harm} Nothing was changed; list their adapters in --ingress and --egress, or give --yes"
        );
    }
    write(&mut client, format, request, &args.write, &[]).await
}

pub(super) async fn run(mut client: Client, format: Format, Args { verb }: Args) -> Result<()> {
    match verb {
        Some(Verb::Enable(args)) => enable(client, format, args).await,
        Some(Verb::Disable { name, write: options }) => {
            let ResourceList { items, .. } = client.call(&Request::get("/v1/resources")).await?.parse()?;
            let quota = ResourceKey { kind: Kind::Quota, name: quota_name(&name) };
            let quota =
                Some(quota).filter(|key| items.iter().any(|it| it.owner == Owner::Api && it.resource.key() == *key));
            let resources = [ResourceKey { kind: Kind::PublicService, name }].into_iter().chain(quota).collect();
            write(&mut client, format, Request::post("/v1/resources/delete", &Deletion { resources })?, &options, &[])
                .await
        }
        None => format.show(&client.call(&Request::get("/v1/public")).await?, |PublicStatus { public, services }| {
            let mut table = Table::new(["NAME", "TYPE", "INGRESS", "EGRESS", "IDENTITY", "OWNER"]);
            for it in services {
                table.row([&it.name, &it.r#type, &list(it.ingress), &list(it.egress), &it.identity_mode, &it.owner]);
            }
            format!("routing is {}\n\n{table}", if public { "public" } else { "private" })
        }),
    }
}
