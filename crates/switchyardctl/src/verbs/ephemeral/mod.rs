//! `signals`: the verbs of a device, which signs with its own key, and of an operator, who has a role.

mod exchange;
mod operator;
mod owner;
mod scopes;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::json;
use switchyard_client::Client;
use switchyard_ephemeral_client::{Device, Setup};
use switchyard_ephemeral_protocol::{AccountId, CoreId};

use crate::{
    contexts::in_user_folder,
    output::{self, Format},
    target::{TargetArgs, misuse, variable},
};

/// Cards for the largest scope.
const MAX_FILE_BYTES: usize = 4 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// This device's folder [env: SWITCHYARD_SIGNALS_DIR] [default: switchyard/signals in ~/.config]
    #[arg(long, global = true, value_name = "DIR")]
    device_dir: Option<PathBuf>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Set this device up at a station, and print its card
    Init {
        /// The station's public listener; of several with commas between, the first that answers
        #[arg(value_name = "URL")]
        station: String,
        /// Make it another device of this account, instead of the first of a new one
        #[arg(long, value_parser = principal)]
        account: Option<CoreId>,
    },
    /// Print this device's card, with which its operator authorises it and owners add it
    Card,
    #[command(flatten)]
    Exchange(exchange::Verb),
    #[command(flatten)]
    Owner(owner::Verb),
    #[command(flatten)]
    Operator(operator::Verb),
}

/// Of an account, which may be given whole.
fn principal(text: &str) -> Result<CoreId, &'static str> {
    text.parse().map(|account: AccountId| account.principal_id).or_else(|_| text.trim().parse())
}

/// `-` is standard input.
fn read_text(path: &Path) -> Result<String> {
    let read = || match path.to_str() {
        Some("-") => switchyard_text::read_text(io::stdin().lock(), MAX_FILE_BYTES),
        _ => switchyard_text::read_text(File::open(path)?, MAX_FILE_BYTES),
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A card itself, or a file of them.
fn card_text(given: &str) -> Result<String> {
    if given.to_ascii_lowercase().contains("sycard1.") && !Path::new(given).exists() {
        return Ok(given.to_owned());
    }
    read_text(Path::new(given))
}

fn print_card(device: &Device, format: Format) -> Result<()> {
    let (card, leaf) = (device.card()?, device.leaf());
    if format == Format::Table {
        output::note(format_args!("device  {}\naccount {}", leaf.device_id, leaf.account_id));
    }
    let json = json!({"card": card, "device_id": leaf.device_id, "account": leaf.account_id.to_string()});
    output::print(&format.document(&json, |_| format!("{card}\n"))?)
}

pub(super) async fn run(target: TargetArgs, format: Format, Args { device_dir, verb }: Args) -> Result<()> {
    let folder = || {
        let named = device_dir.clone().or_else(|| variable("SWITCHYARD_SIGNALS_DIR").map(PathBuf::from));
        named.or_else(|| in_user_folder("signals")).ok_or_else(|| misuse("give a --device-dir"))
    };
    let device = || match target.for_device()? {
        None => Device::open(&folder()?),
        Some(_) => Err(misuse("a device keeps the --ca-file that `signals init` was given")),
    };
    match verb {
        Verb::Init { station, account } => {
            let ca_file = target.for_device()?.map(std::path::absolute).transpose()?;
            let setup = Setup { urls: station.split(',').map(|url| url.trim().to_owned()).collect(), ca_file };
            print_card(&Device::create(&folder()?, setup, account).await?, format)
        }
        Verb::Card => print_card(&device()?, format),
        Verb::Exchange(verb) => exchange::run(device()?, format, verb).await,
        Verb::Owner(verb) => owner::run(device()?, format, verb).await,
        Verb::Operator(verb) => operator::run(Client::new(target.resolve()?), format, verb).await,
    }
}
