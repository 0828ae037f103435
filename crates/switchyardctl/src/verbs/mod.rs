//! One module for each group of verbs, with its arguments and its tables.

pub(crate) mod audit;
pub(crate) mod config;
pub(crate) mod contexts;
pub(crate) mod dead_drop;
mod diff;
mod doctor;
pub(crate) mod ephemeral;
mod events;
pub(crate) mod federation;
pub(crate) mod keys;
pub(crate) mod leases;
pub(crate) mod links;
pub(crate) mod mail;
mod manifests;
mod node;
pub(crate) mod plugin;
pub(crate) mod policy;
pub(crate) mod public;
pub(crate) mod queue;
pub(crate) mod resources;
pub(crate) mod send;
pub(crate) mod site;
pub(crate) mod tail;
pub(crate) mod tokens;

use anyhow::Result;
use clap::CommandFactory;
use switchyard_api::{HistoryQuery, RefusalQuery};
use switchyard_client::Client;

use crate::{
    args::{Args, MessageVerb, Verb},
    output,
};

pub(crate) async fn run(Args { verb, output: format, target }: Args) -> Result<()> {
    let client = || target.resolve().map(Client::new);
    match verb {
        Verb::Status => node::status(client()?, format).await,
        Verb::Plugins => node::plugins(client()?, format).await,
        Verb::Routes => node::routes(client()?, format).await,
        Verb::Reload => node::reload(client()?, format).await,
        Verb::Health => node::probe(client()?, format, "/healthz").await,
        Verb::Ready => node::probe(client()?, format, "/readyz").await,
        Verb::Metrics => node::metrics(client()?, format).await,
        Verb::Openapi => node::openapi(client()?, format).await,
        Verb::Queue(args) => queue::run(client()?, format, args).await,
        Verb::Trace { id } | Verb::Message(MessageVerb::Trace { id }) => queue::trace(client()?, format, id).await,
        Verb::Refusals { before, limit } => {
            queue::refusals(client()?, format, RefusalQuery { before, limit: Some(limit) }).await
        }
        Verb::Policy(verb) => policy::run(target, format, verb).await,
        Verb::Send(args) => send::run(client()?, format, args).await,
        Verb::Tail(args) => tail::run(client()?, format, args).await,
        Verb::Pull(args) => leases::pull(client()?, format, args).await,
        Verb::Ack(args) => leases::settle(client()?, format, "ack", args).await,
        Verb::Nack(args) => leases::settle(client()?, format, "nack", args).await,
        Verb::Apply(args) => resources::apply(client()?, format, args).await,
        Verb::Get(args) => resources::get(client()?, format, args).await,
        Verb::Delete(args) => resources::delete(client()?, format, args).await,
        Verb::Identities(args) => links::list(client()?, format, args).await,
        Verb::Link(args) => links::link(client()?, format, args).await,
        Verb::Unlink { id } => links::unlink(client()?, format, id).await,
        Verb::Federation(args) => federation::run(client()?, format, args).await,
        Verb::Discovery => federation::discovery(client()?, format).await,
        Verb::Invite(args) => federation::invite(client()?, format, args).await,
        Verb::Token(verb) => tokens::run(client()?, format, verb).await,
        Verb::Drop(verb) => dead_drop::run(target, format, verb).await,
        Verb::Mail(args) => mail::run(target, format, args).await,
        Verb::Signals(args) => ephemeral::run(target, format, args).await,
        Verb::Plugin(verb) => plugin::run(target, format, verb).await,
        Verb::Doctor { config } => doctor::run(client()?, format, config).await,
        Verb::Events { count } => events::run(client()?, format, count).await,
        Verb::Diff { files } => diff::run(client()?, format, files).await,
        Verb::History { before, limit } => config::history(client()?, format, HistoryQuery { before, limit }).await,
        Verb::Rollback(args) => resources::roll_back(client()?, format, args).await,
        Verb::Config(verb) => config::run(client()?, format, verb).await,
        Verb::Public(args) => public::run(client()?, format, args).await,
        Verb::Limits => node::limits(client()?, format).await,
        Verb::Docs => node::docs(&target.resolve()?),
        Verb::Whoami => tokens::whoami(client()?, format).await,
        Verb::Audit(args) => audit::run(client()?, format, args).await,
        Verb::Keys(verb) => keys::run(client()?, format, verb).await,
        Verb::Node(verb) => site::run(target, format, verb).await,
        Verb::Context(verb) => contexts::run(target, format, verb),
        Verb::Completions { shell } => completions(shell),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "switchyardctl", &mut script);
    output::offer_bytes(&script).map(drop)
}
