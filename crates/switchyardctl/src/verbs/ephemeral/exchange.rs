//! Sending and listening.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use serde_json::{Map, Value};
use switchyard_ephemeral_client::{Device, Heard, KINDS, Received};
use switchyard_ephemeral_protocol::Class;
use switchyard_model::Period;
use unicode_normalization::UnicodeNormalization;

use super::{read_text, scopes::find};
use crate::{
    exit::TimedOut,
    interrupts::Interrupts,
    output::{self, Format},
    target::misuse,
};

const SUBSCRIPTIONS: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(600);

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// Encrypt a signal, and send it once; whoever is not listening now never gets it
    Send {
        /// A realm, REALM/CIRCLE, or an id
        scope: String,
        /// presence, typing, receipt.read, call.signal or message.stream
        #[arg(value_parser = kind)]
        kind: &'static str,
        /// The rest of its content, as a JSON object without fractions
        #[arg(value_name = "JSON")]
        content: Option<String>,
        /// Read that from a file, or with - from standard input
        #[arg(short, long, conflicts_with = "content")]
        file: Option<PathBuf>,
        /// session, setup or moderation: all that stations see of it
        #[arg(long, default_value = "session")]
        class: Class,
        /// How long it is worth showing [default and most: 30s in session, 60s in moderation, 120s in setup]
        #[arg(long, value_name = "TIME")]
        ttl: Option<Period>,
    },
    /// Print the signals of all your scopes as they come, each once it has passed every check
    Listen {
        /// Stop after this many
        #[arg(long, short = 'n')]
        count: Option<u64>,
        /// Fail after this long
        #[arg(long, value_name = "TIME")]
        timeout: Option<Period>,
        /// The length of each subscription, from 1s to 10m, for a proxy that cuts long answers
        #[arg(long, value_name = "TIME", default_value = "10m")]
        resubscribe: Period,
    },
}

fn kind(text: &str) -> Result<&'static str, String> {
    let found = KINDS.into_iter().find(|kind| *kind == text || kind.strip_prefix("ak.") == Some(text));
    found.ok_or_else(|| format!("use one of {}", KINDS.map(|kind| kind.trim_start_matches("ak.")).join(", ")))
}

/// A signal is in Unicode's form NFC, and some keyboards type another.
fn composed(value: Value) -> Value {
    match value {
        Value::String(text) => text.nfc().collect::<String>().into(),
        Value::Array(items) => items.into_iter().map(composed).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(name, it)| (name.nfc().collect::<String>(), composed(it))).collect()
        }
        other => other,
    }
}

fn content(kind: &str, text: Option<&str>) -> Result<Map<String, Value>> {
    let text = text.map(|text| text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty());
    let given = switchyard_canonical::parse(text.unwrap_or("{}").as_bytes());
    let given = given.map_err(|error| misuse(format!("the content is not JSON: {error}")))?;
    let Value::Object(mut members) = composed(given) else { bail!(misuse("the content must be a JSON object")) };
    if members.insert("kind".to_owned(), kind.into()).is_some_and(|other| other != kind) {
        bail!(misuse("the content has another kind"));
    }
    Ok(members)
}

fn line(signal: &Received) -> String {
    let Received { sent_at, name, class, sender, content, .. } = signal;
    format!("{sent_at} {name} {class} {sender} {}\n", output::escape(&content.to_string()))
}

async fn listen(device: Device, format: Format, count: Option<u64>, span: Duration) -> Result<()> {
    let (mut interrupts, mut listener, mut left) =
        (Interrupts::new()?, device.listen(span)?, count.unwrap_or(u64::MAX));
    while left > 0 {
        let heard = tokio::select! {
            heard = listener.next() => heard?,
            () = interrupts.next() => break,
        };
        match heard {
            Heard::Signal(signal) if output::offer(&format.record(&*signal, line)?)? => left -= 1,
            Heard::Signal(_) => break,
            Heard::Discarded(why) => output::note(format_args!("discarded: {why}")),
            Heard::Listening => output::note("listening; Ctrl-C stops"),
            Heard::Interrupted(why) => output::warn(format_args!("{why}; trying again")),
        }
    }
    Ok(())
}

pub(super) async fn run(mut device: Device, format: Format, verb: Verb) -> Result<()> {
    match verb {
        Verb::Send { scope, kind, content: given, file, class, ttl } => {
            let content = content(kind, file.as_deref().map(read_text).transpose()?.or(given).as_deref())?;
            let scope = find(&device.scopes().await?, &scope)?.scope.clone();
            let sent = device.send(&scope, class, ttl.map(Period::get), content).await?;
            output::print(&format.document(&sent, |sent| format!("{}\n", sent.digest))?)
        }
        Verb::Listen { count, timeout, resubscribe } => {
            if !SUBSCRIPTIONS.contains(&resubscribe.get()) {
                bail!(misuse("--resubscribe must be from 1s to 10m"));
            }
            let (patience, listening) =
                (timeout.map_or(Duration::MAX, Period::get), listen(device, format, count, resubscribe.get()));
            tokio::time::timeout(patience, listening).await.map_err(|_| TimedOut("the time is up"))?
        }
    }
}
