//! `drop`: the verbs of a dead drop's users, which call its public listener, and of its operator, which do not.

mod archive;
mod collect;
mod info;
mod key_text;
mod keys;
mod outcomes;
mod put;
mod shown;
mod store;

use anyhow::{Result, anyhow};
use switchyard_client::{Client, dead_drop::DropFailure};
use switchyard_drop_protocol::Negative;

use crate::{output::Format, target::TargetArgs};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// Make a private key, and print its public key and claim key
    Keygen(keys::KeygenArgs),
    /// Print the public key and claim key of an existing key
    Pubkey(keys::PubkeyArgs),
    /// Leave a deposit, sealed to its recipient
    Put(Box<put::Args>),
    /// Print the deposits for a key
    Get(collect::GetArgs),
    /// Wait until there are deposits that are not marked read, and print them
    Wait(collect::WaitArgs),
    /// Mark deposits read, which erases those left with --once
    Read(outcomes::HolderArgs),
    /// Erase deposits
    Delete(outcomes::HolderArgs),
    /// Show a store's terms, limits and counts
    Info(info::Args),
    /// Write all of this node's deposits to a file (admin API)
    Export(archive::ExportArgs),
    /// Add the deposits of an export to this node's (admin API)
    Import(archive::ImportArgs),
    /// Erase deposits that break a rule, and count that in public (admin API)
    Takedown(outcomes::TakedownArgs),
}

pub(super) async fn run(target: TargetArgs, format: Format, verb: Verb) -> Result<()> {
    let outcome = match verb {
        Verb::Keygen(args) => keys::keygen(format, args),
        Verb::Pubkey(args) => keys::pubkey(format, args),
        Verb::Put(args) => put::run(target, format, *args).await,
        Verb::Get(args) => collect::get(target, format, args).await,
        Verb::Wait(args) => collect::wait(target, format, args).await,
        Verb::Read(args) => outcomes::mark_read(target, format, args).await,
        Verb::Delete(args) => outcomes::delete(target, format, args).await,
        Verb::Info(args) => info::run(target, format, args).await,
        Verb::Export(args) => archive::export(Client::new(target.resolve()?), format, args).await,
        Verb::Import(args) => archive::import(Client::new(target.resolve()?), format, args).await,
        Verb::Takedown(args) => outcomes::take_down(Client::new(target.resolve()?), format, args).await,
    };
    outcome.map_err(|error| match error.downcast_ref() {
        Some(DropFailure::OtherStore { named, .. }) => anyhow!(
            "{error:#}. It could use a signature at the store of that name. If its operator confirms the name, \
             accept it with --store-name {}",
            // The name is the store's choice, and this line invites pasting.
            if named.chars().all(|c| c.is_ascii_alphanumeric() || ".:-_".contains(c)) { named } else { "NAME" }
        ),
        _ => error,
    })
}

/// The negative that some of a command's ids met.
#[derive(Debug, thiserror::Error)]
#[error("{summary}")]
struct Negatives {
    worst: Negative,
    summary: String,
}

/// The status for an error that a script can act on.
pub(crate) fn exit_code(error: &anyhow::Error) -> Option<u8> {
    let of_ids = error.downcast_ref::<Negatives>().map(|negatives| negatives.worst);
    of_ids.or_else(|| error.downcast_ref::<DropFailure>()?.negative()).map(code_of)
}

fn code_of(negative: Negative) -> u8 {
    match negative {
        Negative::Absent => 3,
        Negative::Expired => 4,
        Negative::Denied => 5,
        Negative::Unknown => 6,
    }
}
