//! Getting the invite. No error quotes it, since one that is slightly wrong is still a secret.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use switchyard_federation::Invite;

const MAX_BYTES: u64 = 64 << 10;

/// Several words are one invite that a mail program has wrapped.
pub(super) fn read_invite(words: &[String]) -> Result<Invite> {
    match words {
        [word] if word == "-" => {
            let is_typed = io::stdin().is_terminal();
            if is_typed {
                eprintln!("Paste the invite and press Enter. An empty line gives up.");
            }
            read(io::stdin(), is_typed)
        }
        [path] if Path::new(path).exists() => {
            read(File::open(path).with_context(|| format!("cannot read {path}"))?, false)
        }
        _ => words.join(" ").parse().map_err(|error| anyhow!("{error} (nor is there a file of that name)")),
    }
}

/// A person at a terminal need not end the input: it ends with the invite.
fn read(source: impl Read, is_typed: bool) -> Result<Invite> {
    let mut text = String::new();
    for line in BufReader::new(source.take(MAX_BYTES)).lines() {
        let line = line.context("cannot read the invite")?;
        text.extend([line.trim_start_matches('\u{feff}'), "\n"]);
        if is_typed && (line.trim().is_empty() || text.parse::<Invite>().is_ok()) {
            break;
        }
    }
    ensure!(!text.trim().is_empty(), "no invite was given; `switchyardctl invite PEER` makes one on the backbone");
    Ok(text.parse()?)
}
