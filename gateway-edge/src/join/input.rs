//! Getting the invite. No error quotes it, since one that is slightly wrong is still a secret.

use std::{
    fs::File,
    io::{self, BufRead, IsTerminal, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use switchyard_federation::Invite;
use switchyard_text::read_text;

const MAX_BYTES: usize = 64 << 10;

/// Several words are one invite that a mail program has wrapped.
pub(super) fn read_invite(words: &[String]) -> Result<Invite> {
    let text = match words {
        [word] if word == "-" => {
            let read = if io::stdin().is_terminal() { ask() } else { read_text(io::stdin(), MAX_BYTES) };
            read.context("cannot read the invite")?
        }
        [path] if Path::new(path).exists() => {
            let read = File::open(path).and_then(|file| read_text(file, MAX_BYTES));
            read.with_context(|| format!("cannot read {path}"))?
        }
        _ => return words.join(" ").parse().map_err(|error| anyhow!("{error} (nor is there a file of that name)")),
    };
    ensure!(!text.trim().is_empty(), "no invite was given; `switchyardctl invite PEER` makes one on the backbone");
    Ok(text.parse()?)
}

/// A person at a terminal need not end the input: it ends with the invite.
fn ask() -> io::Result<String> {
    eprintln!("Paste the invite and press Enter. An empty line gives up.");
    let mut text = String::new();
    for line in io::stdin().lock().take(MAX_BYTES as u64).lines() {
        let line = line?;
        text.extend([&line, "\n"]);
        if line.trim().is_empty() || text.parse::<Invite>().is_ok() {
            break;
        }
    }
    Ok(text)
}
