//! `mail`: the verbs of a participant, who signs with the keys of a mnemonic, and of an operator, who has a role.

mod consent;
mod home;
mod keys;
mod mailbox;
mod maildir;
mod mime;
mod operator;
mod outbox;
mod participant;
mod sync;
mod vault;

use std::path::PathBuf;

use anyhow::Result;
use switchyard_client::Client;

use self::home::Home;
use crate::{output::Format, target::TargetArgs};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Your mnemonic [env: SWITCHYARD_MAIL_MNEMONIC_FILE] [default: switchyard/mail.mnemonic in ~/.config]
    #[arg(long, global = true, value_name = "FILE")]
    mnemonic_file: Option<PathBuf>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Make a mnemonic, which is your identity on every device
    Keygen,
    /// Show whether the node's mail is ready
    Status,
    #[command(flatten)]
    Participant(participant::Verb),
    #[command(flatten)]
    Outbox(outbox::Verb),
    #[command(flatten)]
    Consent(consent::Verb),
    #[command(flatten)]
    Mailbox(mailbox::Verb),
    /// Copy your mail into a Maildir, and exchange read flags with it
    Sync(sync::Args),
    /// Export your vault, read an export, or restore your contacts from one
    #[command(subcommand)]
    Vault(vault::Verb),
    #[command(flatten)]
    Operator(operator::Verb),
}

pub(super) async fn run(target: TargetArgs, format: Format, Args { mnemonic_file, verb }: Args) -> Result<()> {
    let keys = || keys::Keys::load(keys::path(mnemonic_file.clone())?);
    let home = async || Home::open(keys()?, target.resolve()?, format).await;
    match verb {
        Verb::Keygen => keys::generate(keys::path(mnemonic_file)?, format),
        Verb::Status => operator::status(Client::new(target.resolve()?), format).await,
        Verb::Participant(verb) => participant::run(home().await?, verb).await,
        Verb::Outbox(verb) => outbox::run(home().await?, verb).await,
        Verb::Consent(verb) => consent::run(home().await?, verb).await,
        Verb::Mailbox(verb) => mailbox::run(home().await?, verb).await,
        Verb::Sync(args) => sync::run(home().await?, args).await,
        Verb::Vault(vault::Verb::Export { file }) => vault::export(home().await?, &file).await,
        Verb::Vault(vault::Verb::Read { file }) => vault::read(&keys()?, format, &file),
        Verb::Vault(vault::Verb::Restore(args)) => vault::restore(home().await?, args).await,
        Verb::Operator(verb) => operator::run(Client::new(target.resolve()?), format, verb).await,
    }
}
