//! Applying, reading and deleting resources.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use switchyard_api::{Applied, Deletion, OwnedResource, ResourceList, Rollback, WriteOptions};
use switchyard_client::{Client, Request, segment};
use switchyard_config::Diagnostic;
use switchyard_model::{Kind, Owner, QuotaSpec, Resource, ResourceKey};

use super::{federation, manifests, policy::report};
use crate::{
    args::{Misuse, one_of},
    output::{self, Format},
    table::{Table, list, word},
};

#[derive(clap::Args)]
pub(crate) struct ApplyArgs {
    /// A manifest file, a folder of them, or - for standard input; may be repeated
    #[arg(short, long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    write: WriteArgs,
}

#[derive(clap::Args)]
pub(crate) struct GetArgs {
    /// adapter, route, policy, quota, publicservice or peer, or KIND/NAME; without it, every resource
    #[arg(value_parser = subject, value_name = "KIND")]
    subject: Option<Subject>,
    /// Only this one
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Only what the node's own file defines, or only what was applied
    #[arg(long, value_parser = one_of(Owner::ALL, Owner::as_str))]
    owner: Option<Owner>,
}

#[derive(clap::Args)]
pub(crate) struct DeleteArgs {
    /// adapter, route, policy, quota, publicservice or peer, or KIND/NAME
    #[arg(value_parser = subject, value_name = "KIND", required_unless_present = "files")]
    subject: Option<Subject>,
    /// The resources to delete
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Delete what these manifests name: a file, a folder, or - for standard input
    #[arg(short, long = "filename", value_name = "PATH", num_args = 1.., conflicts_with = "subject")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    write: WriteArgs,
}

#[derive(clap::Args)]
pub(super) struct WriteArgs {
    /// Check the change and report it, without making it
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Make the change only if nobody has made another since this generation
    #[arg(long, value_name = "N")]
    pub(super) if_generation: Option<u64>,
}

#[derive(clap::Args)]
pub(crate) struct RollbackArgs {
    /// One that `history` lists, or the one before the earliest
    generation: u64,
    #[command(flatten)]
    write: WriteArgs,
}

#[derive(Clone)]
struct Subject {
    kind: Kind,
    name: Option<String>,
}

fn subject(text: &str) -> Result<Subject, String> {
    let (kind, name) = text.split_once('/').map_or((text, None), |(kind, name)| (kind, Some(name.to_owned())));
    if name.as_deref() == Some("") {
        return Err("the name after the slash is missing".to_owned());
    }
    let kind = match kind.to_ascii_lowercase().as_str() {
        "peer" | "peers" => Kind::FederationPeer,
        _ => switchyard_api::parse_kind(kind).map_err(|error| error.to_string())?,
    };
    Ok(Subject { kind, name })
}

pub(super) async fn apply(mut client: Client, format: Format, args: ApplyArgs) -> Result<()> {
    let manifests = manifests::read(&args.files)?;
    manifests.warnings.iter().for_each(output::warn);
    write(&mut client, format, Request::post("/v1/resources", &manifests.resources)?, &args.write, &manifests.warnings)
        .await
}

pub(super) async fn roll_back(mut client: Client, format: Format, args: RollbackArgs) -> Result<()> {
    let request = Request::post("/v1/history/rollback", &Rollback { generation: args.generation })?;
    write(&mut client, format, request, &args.write, &[]).await
}

pub(super) async fn delete(mut client: Client, format: Format, args: DeleteArgs) -> Result<()> {
    let resources: Vec<_> = match args.subject {
        Some(Subject { kind, name }) => {
            name.into_iter().chain(args.names).map(|name| ResourceKey { kind, name }).collect()
        }
        None => manifests::read(&args.files)?.resources.iter().map(Resource::key).collect(),
    };
    if resources.is_empty() {
        bail!(Misuse("name what to delete, as in `delete route pasadena`".to_owned()));
    }
    write(&mut client, format, Request::post("/v1/resources/delete", &Deletion { resources })?, &args.write, &[]).await
}

pub(super) async fn write(
    client: &mut Client,
    format: Format,
    request: Request,
    &WriteArgs { dry_run, if_generation }: &WriteArgs,
    shown: &[Diagnostic],
) -> Result<()> {
    let answer = client.call(&request.query(&WriteOptions { dry_run, if_generation })?).await?;
    format.show(&answer, |applied: Applied| {
        let is_new = |warning: &&String| !shown.iter().any(|shown| warning.contains(&shown.message));
        applied.warnings.iter().filter(is_new).for_each(output::warn);
        for router in &applied.lagging_routers {
            output::warn(format_args!("router {router} does not serve generation {} yet", applied.generation));
        }
        let suffix = if dry_run { " (dry run)" } else { "" };
        let changes = applied.changes.iter();
        changes.map(|change| format!("{}/{} {}{suffix}\n", change.kind, change.name, word(change.change))).collect()
    })
}

pub(super) async fn get(mut client: Client, format: Format, args: GetArgs) -> Result<()> {
    let (kind, name) = match (args.subject, args.name) {
        (Some(Subject { name: Some(_), .. }), Some(_)) => bail!(Misuse("get takes one name".to_owned())),
        (Some(Subject { kind, name }), other) => (Some(kind), name.or(other)),
        (None, _) => (None, None),
    };
    if let (Some(kind), Some(name)) = (kind, name) {
        if args.owner.is_some() {
            bail!(Misuse("--owner filters a list; leave it out with a name".to_owned()));
        }
        let item = client.call(&Request::get(format!("/v1/resources/{kind}/{}", segment(&name)))).await?.parse()?;
        return show(format, &item, std::slice::from_ref(&item));
    }
    let mut all: ResourceList = client.call(&Request::get("/v1/resources")).await?.parse()?;
    all.items.retain(|item| {
        kind.is_none_or(|kind| item.resource.kind() == kind) && args.owner.is_none_or(|owner| item.owner == owner)
    });
    show(format, &all, &all.items)
}

fn show(format: Format, answer: &impl serde::Serialize, items: &[OwnedResource]) -> Result<()> {
    output::print(&match format {
        Format::Yaml => items.iter().map(manifest).collect::<Result<String>>()?,
        _ => format.document(answer, |_| table(items))?,
    })
}

fn manifest(item: &OwnedResource) -> Result<String> {
    let remark = match item.owner {
        Owner::File => "# From the node's own file, and changed only there.\n",
        Owner::Kubernetes => "# From Kubernetes, and changed only there.\n",
        Owner::Api => "",
    };
    Ok(format!("---\n{remark}{}", Format::Yaml.document(&item.resource, |_| String::new())?))
}

fn quota_summary(spec: &QuotaSpec) -> String {
    let mut terms = report::allowances(&spec.ingress, &spec.egress, spec.max_queued);
    terms.extend(spec.max_stored_bytes.map(|bytes| format!("at most {bytes} bytes stored")));
    terms.extend(spec.grant_emergency.then(|| "grants emergency".to_owned()));
    terms.extend((!spec.per.is_empty()).then(|| format!("for each {}", list(&spec.per))));
    terms.join(", ")
}

fn table(items: &[OwnedResource]) -> String {
    let mut table = Table::new(["KIND", "NAME", "OWNER", "SUMMARY"]);
    for OwnedResource { owner, resource, warnings } in items {
        let summary = match resource {
            Resource::Route(route) => format!("{} -> {}", list(&route.spec.sources), list(&route.spec.destinations)),
            Resource::Adapter(adapter) => match (&adapter.spec.plugin, &adapter.spec.command) {
                _ if !adapter.spec.enabled => "disabled".to_owned(),
                (Some(plugin), _) => format!("runs relayfabric-{plugin}"),
                (None, Some(_)) => "runs a command".to_owned(),
                _ if *owner == Owner::Kubernetes && adapter.spec.pod.is_some() => "runs in its own image".to_owned(),
                (None, None) => "attaches by itself".to_owned(),
            },
            Resource::Policy(policy) => report::rules(&policy.spec.rules),
            Resource::FederationPeer(peer) => federation::summary(&peer.spec),
            Resource::Quota(quota) => quota_summary(&quota.spec),
            Resource::PublicService(service) if service.spec.sole_name().is_none() => {
                format!("{}: {} -> {}", service.spec.r#type, list(&service.spec.ingress), list(&service.spec.egress))
            }
            Resource::PublicService(service) => {
                match service.spec.dead_drop.as_ref().and_then(|given| given.url.as_ref()) {
                    Some(url) => format!("{} at {}", service.spec.r#type, url.trim()),
                    None => service.spec.r#type.clone(),
                }
            }
        };
        table.row([&resource.kind(), &resource.name(), owner, &summary]);
        warnings.iter().for_each(output::warn);
    }
    table.to_string()
}
