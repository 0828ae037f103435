//! The verbs, and the kinds of argument that several of them take.

use std::path::PathBuf;

use clap::{
    Parser, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use switchyard_model::{API_ADAPTER, Endpoint, Location, MessageId, Period, Vouched};

use crate::{
    output::Format,
    target::TargetArgs,
    verbs::{
        audit, config, contexts, dead_drop, ephemeral, federation, keys, leases, links, mail, plugin, policy, public,
        queue, resources, send, site, tail, tokens,
    },
};

/// A mistake on the command line that clap cannot see. Like those that it can, it exits 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Misuse(pub(crate) String);

/// Inspects and operates a Switchyard node.
#[derive(Parser)]
#[command(name = "switchyardctl", version)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) verb: Verb,
    /// Tables are for people; scripts should read JSON
    #[arg(short, long, global = true, default_value = "table", value_name = "FORMAT", display_order = 100)]
    pub(crate) output: Format,
    #[command(flatten)]
    pub(crate) target: TargetArgs,
}

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// Show the node, its adapters and its queue
    Status,
    /// Look for the usual mistakes, and give the remedy for each
    Doctor {
        /// Also check these files, as the node would read them; may be repeated
        #[arg(long, value_name = "PATH")]
        config: Vec<PathBuf>,
    },
    /// Print what happens on the node, an event to a line
    Events {
        /// Stop after this many
        #[arg(short = 'n', long)]
        count: Option<u64>,
    },
    /// List the adapters and their health
    Plugins,
    /// List the routes, their policies, and whether each is in force
    Routes,
    /// Count, list, retry or purge deliveries
    Queue(queue::Args),
    /// Show where a message went, without its content
    Trace {
        #[arg(value_name = "MESSAGE_ID")]
        id: MessageId,
    },
    /// The specification's spelling of `trace`
    #[command(subcommand)]
    Message(MessageVerb),
    /// List the latest messages that were not taken in, and why
    Refusals {
        /// Only those before this one
        #[arg(long, value_name = "MESSAGE_ID")]
        before: Option<MessageId>,
        /// At most this many
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
        limit: u32,
    },
    /// Try routes and policies on a made-up message
    #[command(subcommand)]
    Policy(policy::Verb),
    /// Send a message in at an api: endpoint
    Send(send::Args),
    /// Print and acknowledge what arrives at an api: endpoint
    Tail(tail::Args),
    /// Lease deliveries of an api: endpoint, to settle with ack or nack
    Pull(leases::PullArgs),
    /// Mark leased deliveries as delivered
    Ack(leases::SettleArgs),
    /// Give leased deliveries back, to be retried
    Nack(leases::SettleArgs),
    /// Create or change resources from manifests, all or none
    Apply(resources::ApplyArgs),
    /// Show what `apply` would change
    Diff {
        /// A manifest file, a folder of them, or - for standard input; may be repeated
        #[arg(short, long = "filename", value_name = "PATH", required = true, num_args = 1..)]
        files: Vec<PathBuf>,
    },
    /// List resources, or with -o yaml print their manifests
    Get(resources::GetArgs),
    /// Delete resources, all or none
    Delete(resources::DeleteArgs),
    /// List what each generation of resources changed, and who made it
    History {
        /// Only those before this generation
        #[arg(long, value_name = "GENERATION")]
        before: Option<u64>,
        /// At most this many
        #[arg(long, value_parser = clap::value_parser!(u32).range(1..=100))]
        limit: Option<u32>,
    },
    /// Put the applied resources back as they were in an earlier generation
    Rollback(resources::RollbackArgs),
    /// Show, check, replace or roll back the node's own file
    #[command(subcommand)]
    Config(config::Verb),
    /// Show, offer or withdraw public services
    Public(public::Args),
    /// Show the limits that the node's file sets
    Limits,
    /// Make the node read its own files again
    Reload,
    /// Succeed if the node answers
    Health,
    /// Succeed if the node is ready for traffic
    Ready,
    /// Print the metrics
    Metrics,
    /// Print the OpenAPI description of the admin API
    Openapi,
    /// Say where the browsable description of the API is
    Docs,
    /// List the identity links, with their native ids masked
    Identities(links::ListArgs),
    /// Start a link between two identities; each must answer a code
    Link(links::LinkArgs),
    /// Erase a link, or cancel one that waits for a code
    Unlink { id: u64 },
    /// List the peers, with their links and backlogs
    #[command(alias = "peers")]
    Federation(federation::Args),
    /// List what this node and its peers advertise
    Discovery,
    /// Print an invite with which one edge can join as a FederationPeer
    Invite(federation::InviteArgs),
    /// Create, list or revoke tokens for the TCP listener
    #[command(subcommand, alias = "tokens")]
    Token(tokens::Verb),
    /// Say who the node takes you for
    Whoami,
    /// Read or verify the audit log
    Audit(audit::Args),
    /// Rotate the storage key
    #[command(subcommand)]
    Keys(keys::Verb),
    /// Leave and collect deposits at a dead drop, or operate this node's
    #[command(subcommand)]
    Drop(dead_drop::Verb),
    /// Write and read personal mail, or operate this node's
    Mail(mail::Args),
    /// Send and read ephemeral signals, such as typing and presence, or operate their relay; not the Signal messenger
    Signals(ephemeral::Args),
    /// List, enable, disable or check plugins
    #[command(subcommand)]
    Plugin(plugin::Verb),
    /// Set up a node on this machine
    #[command(subcommand)]
    Node(site::Verb),
    /// Keep the ways to your nodes under names
    #[command(subcommand)]
    Context(contexts::Verb),
    /// Print a script that completes this program's arguments
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub(crate) enum MessageVerb {
    /// Show where a message went, without its content
    Trace {
        #[arg(value_name = "MESSAGE_ID")]
        id: MessageId,
    },
}

/// Parses one of the model's enums, and lists its values in the help.
pub(crate) fn one_of<T>(all: &'static [T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + 'static,
{
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(move |typed| {
        all.iter().copied().find(|value| name(*value).eq_ignore_ascii_case(&typed)).ok_or("unknown value")
    })
}

/// `api:inbox`, or `inbox` for short.
pub(crate) fn api_endpoint(text: &str) -> Result<Endpoint, String> {
    let endpoint = if text.contains(':') { text.parse() } else { Endpoint::new(API_ADAPTER, text) };
    match endpoint {
        Ok(endpoint) if endpoint.is_api() => Ok(endpoint),
        Ok(_) => Err("this must be an api: endpoint; a route can join one to any other".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

/// A length of time that the API takes in whole seconds.
pub(crate) fn seconds(text: &str) -> Result<u32, String> {
    let period = text.parse::<Period>().map_err(|error| error.to_string())?.get();
    u32::try_from(period.as_secs()).ok().filter(|_| period.subsec_nanos() == 0).ok_or("use whole seconds".to_owned())
}

/// `34.15,-118.14`, or with an altitude, `34.15,-118.14,260`.
pub(crate) fn location(text: &str) -> Result<Location, &'static str> {
    let numbers: Result<Vec<f64>, _> = text.split(',').map(|number| number.trim().parse()).collect();
    let location = match *numbers.unwrap_or_default() {
        [latitude, longitude] => Location { latitude, longitude, altitude: None },
        [latitude, longitude, altitude] => Location { latitude, longitude, altitude: Some(altitude) },
        _ => return Err("write a latitude and a longitude with decimal points, like 34.15,-118.14"),
    };
    location
        .is_on_earth()
        .then_some(location)
        .ok_or("give a latitude from -90 to 90, then a longitude from -180 to 180")
}

/// `signed,encrypted`, or `none`.
pub(crate) fn security(text: &str) -> Result<Vouched, String> {
    let mut vouched = Vouched::default();
    for word in text.split(',').map(str::trim) {
        match word.to_ascii_lowercase().as_str() {
            "authenticated" => vouched.authenticated = true,
            "signed" => vouched.signed = true,
            "encrypted" => vouched.encrypted = true,
            "none" if !text.contains(',') => {}
            _ => return Err("write none, or any of authenticated, signed and encrypted with commas between".to_owned()),
        }
    }
    Ok(vouched)
}

pub(crate) fn idempotency_key(text: &str) -> Result<String, &'static str> {
    let is_valid = (1..=255).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic());
    if is_valid { Ok(text.to_owned()) } else { Err("use 1 to 255 ASCII characters, with no spaces") }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_arguments_are_consistent() {
        super::Args::command().debug_assert();
    }
}
