//! Leaving a deposit.

use std::{
    fs::File,
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use clap::ArgGroup;
use switchyard_client::dead_drop::{CAPABILITIES_PATH, DropClient};
use switchyard_drop_protocol::{
    Basis, Capabilities, ClaimKey, Hex, NewDeposit, Payload, SEALED_BOX_OVERHEAD, Tier, seal,
};
use switchyard_text::read_at_most;

use super::{keys::public_key, store::StoreArgs};
use crate::{
    args::{idempotency_key, one_of, seconds},
    output::{self, Format},
    table::time,
    target::{TargetArgs, misuse},
};

/// No store can be set to take more.
const MAX_PAYLOAD_BYTES: usize = 8 << 20;
/// A store may hang up on a body that is too large, which would look like an outage. So above this, ask first.
const UNASKED_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("recipient").required(true)))]
pub(crate) struct Args {
    /// The payload; without it, or with -, the exact bytes of standard input
    #[arg(allow_negative_numbers = true)]
    text: Option<String>,
    /// Take the payload from a file
    #[arg(short, long, conflicts_with = "text")]
    file: Option<PathBuf>,
    /// The recipient's ed25519 public key: hex, an ssh-ed25519 line, or a file of either or of PEM
    #[arg(short, long, value_name = "KEY", group = "recipient", allow_hyphen_values = true)]
    to: Option<String>,
    /// The recipient's claim key instead; nothing can be sealed to that, so it needs --open or --already-sealed
    #[arg(long, value_name = "HEX", group = "recipient")]
    claim_key: Option<ClaimKey>,
    /// Do not seal it: the store reads and reviews it
    #[arg(long)]
    open: bool,
    /// The payload is a sealed box already; send it as it is
    #[arg(long, conflicts_with = "open")]
    already_sealed: bool,
    /// The deposit that this one corrects
    #[arg(long, value_name = "ID")]
    supersedes: Option<Hex<32>>,
    /// How you know what it says [default: claim]
    #[arg(long, ignore_case = true, value_parser = one_of(Basis::ALL, Basis::as_str))]
    basis: Option<Basis>,
    /// Who measured it, where and when: 'mind @ host @ time'; never sealed
    #[arg(long, value_name = "TEXT")]
    measured_by: Option<String>,
    /// What the observer could not see; never sealed
    #[arg(long, value_name = "TEXT")]
    scope: Option<String>,
    /// What the payload is; never sealed
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// The part of the store to leave it in [default: default]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Keep it for this long, such as 12h [default: the store's retention]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    ttl: Option<u32>,
    /// Erase it when it is marked read
    #[arg(long)]
    once: bool,
    /// Running the command again with the same key stores nothing twice; needs --open or --already-sealed
    #[arg(long, value_name = "KEY", value_parser = idempotency_key)]
    idempotency_key: Option<String>,
    /// The most work to do for a store that asks for it; each bit doubles it, and 0 only waits
    #[arg(long, value_name = "BITS", default_value = "24", value_parser = clap::value_parser!(u32).range(..=32))]
    max_work_bits: u32,
    #[command(flatten)]
    store: StoreArgs,
}

pub(super) async fn run(target: TargetArgs, format: Format, args: Args) -> Result<()> {
    let is_sealed_here = !args.open && !args.already_sealed;
    if is_sealed_here && args.idempotency_key.is_some() {
        return Err(misuse(
            "sealing gives other bytes each time, so a store cannot tell a second run from a new deposit; \
             --idempotency-key needs --open or --already-sealed",
        ));
    }
    let recipient = args.to.as_deref().map(public_key).transpose()?;
    let claim_key = match (recipient, args.claim_key) {
        (Some(key), _) => ClaimKey::of(key.as_bytes()),
        (None, Some(claim_key)) if !is_sealed_here => claim_key,
        _ => {
            return Err(misuse(
                "nothing can be sealed to a claim key; give the public key with --to, or add --open or --already-sealed",
            ));
        }
    };
    let mut client = args.store.client(target)?;

    let mut payload = read_payload(args.text, args.file)?;
    if let Some(recipient) = recipient.filter(|_| is_sealed_here) {
        payload = seal(&recipient, &payload)?;
    }
    if !args.open && payload.len() < SEALED_BOX_OVERHEAD {
        bail!("the payload is no sealed box, which has at least {SEALED_BOX_OVERHEAD} bytes");
    }
    check_size(&mut client, payload.len(), is_sealed_here).await?;

    let deposit = NewDeposit {
        claim_key,
        tier: if args.open { Tier::Open } else { Tier::Sealed },
        payload: Payload(payload),
        supersedes: args.supersedes,
        basis: args.basis,
        measured_by: args.measured_by,
        scope: args.scope,
        namespace: args.namespace,
        description: args.description,
        ttl_secs: args.ttl.map(u64::from),
        once: args.once.then_some(true),
    };
    // Not a UUIDv7, which would show the store this machine's clock.
    let key = args.idempotency_key.unwrap_or_else(|| Hex::<16>(rand::random()).to_string());
    let receipt = client.deposit(&deposit, &key, args.max_work_bits).await?;
    output::print(&format.document(&receipt, |receipt| {
        format!("{} {} until {}\n", receipt.state, output::escape(&receipt.id), time(receipt.expires_at))
    })?)
}

fn read_payload(text: Option<String>, file: Option<PathBuf>) -> Result<Vec<u8>> {
    if let Some(text) = text.filter(|text| text != "-") {
        return Ok(text.into_bytes());
    }
    if let Some(path) = file.filter(|path| path.as_os_str() != "-") {
        let read = File::open(&path).and_then(|file| read_at_most(file, MAX_PAYLOAD_BYTES));
        return read.with_context(|| format!("cannot read {}", path.display()));
    }
    if io::stdin().is_terminal() {
        output::note("Type the payload, and end it with Ctrl-D.");
    }
    let bytes = read_at_most(io::stdin(), MAX_PAYLOAD_BYTES).context("cannot read standard input")?;
    // More likely a command before the pipe that failed than something to leave.
    ensure!(!bytes.is_empty(), "standard input is empty, so nothing was left");
    Ok(bytes)
}

async fn check_size(client: &mut DropClient, size: usize, is_sealed_here: bool) -> Result<()> {
    if size > UNASKED_BYTES {
        let limit = client.fetch::<Capabilities>(CAPABILITIES_PATH).await?.limits.max_payload_bytes;
        let sealing = if is_sealed_here { format!(", with {SEALED_BOX_OVERHEAD} for sealing") } else { String::new() };
        ensure!(size as u64 <= limit, "the payload is {size} bytes{sealing}, and the store takes {limit} (TOO_LARGE)");
    }
    Ok(())
}
