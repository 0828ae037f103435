//! Writing, and what becomes of it.

use std::{fs::File, io, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use hyper::Method;
use switchyard_client::{Answer, Request};
use switchyard_mail_protocol::{
    Address, Composition, ContentType, MAX_BODY_BYTES, MailId, OlderQuery, Outbox, OutboxFailure, OutboxItem,
};
use switchyard_model::Period;
use switchyard_text::{read_at_most, text_of};
use tokio::time::{Instant, sleep};

use super::home::{Home, mail_id, path};
use crate::{
    exit::TimedOut,
    output::{done, note_older},
    table::{Table, optional, time},
};

const OUTBOX: &str = "/v1/messaging/outbox";

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// Write to a handle; the first message waits until its recipient consents
    Send {
        /// Such as ann@example.org, or @example.org for that backbone's operators
        to: Address,
        #[command(flatten)]
        letter: Letter,
        /// The message that this forwards or continues
        #[arg(long, value_name = "ID", value_parser = mail_id)]
        parent: Option<MailId>,
    },
    /// Answer a message, in its thread
    Reply {
        #[arg(value_name = "ID", value_parser = mail_id)]
        parent: MailId,
        #[command(flatten)]
        letter: Letter,
    },
    /// List what is undelivered, and what was delivered in the last week
    Outbox {
        /// Continue a list
        #[arg(long, value_name = "CURSOR")]
        before: Option<i64>,
        /// 1 to 1000 [default: 100]
        #[arg(long)]
        limit: Option<u32>,
    },
    /// Send a message that has failed again under the same id, or ask for consent again
    Retry {
        #[arg(value_parser = mail_id)]
        id: MailId,
    },
    /// Take a message out of the outbox
    Cancel {
        #[arg(value_parser = mail_id)]
        id: MailId,
    },
}

#[derive(clap::Args)]
pub(super) struct Letter {
    /// The message [default: standard input]
    text: Option<String>,
    /// Read the message from a file
    #[arg(short, long, conflicts_with = "text")]
    file: Option<PathBuf>,
    /// It is Markdown
    #[arg(long)]
    markdown: bool,
    /// It is a JSON object that names its type in `schema`
    #[arg(long, conflicts_with = "markdown")]
    json: bool,
    /// Up to 255 characters that go with the request, if consent must be asked
    #[arg(long, value_name = "TEXT")]
    greeting: Option<String>,
    /// Keep a sealed copy of it, and of every reply, in both vaults for good
    #[arg(long)]
    record: bool,
    /// Notify you of its delivery
    #[arg(long)]
    notify: bool,
    /// Any word of your own, with which the command is safe to repeat
    #[arg(long, value_name = "WORD")]
    key: Option<String>,
    /// Wait this long for its delivery
    #[arg(long, value_name = "TIME")]
    wait: Option<Period>,
}

fn read_body(file: Option<PathBuf>) -> Result<String> {
    let bytes = match file.filter(|file| file.as_os_str() != "-") {
        Some(file) => File::open(&file)
            .and_then(|opened| read_at_most(opened, MAX_BODY_BYTES))
            .with_context(|| format!("cannot read {}", file.display()))?,
        None => read_at_most(io::stdin(), MAX_BODY_BYTES).context("cannot read the message")?,
    };
    let text = text_of(&bytes).context("the message is not UTF-8 text; mail has no attachments")?;
    ensure!(!text.is_empty(), "the message is empty, so nothing was sent");
    Ok(text)
}

fn advice(failure: OutboxFailure) -> &'static str {
    match failure {
        OutboxFailure::UnknownHandle => "nobody has that handle",
        OutboxFailure::UnknownDomain => "no peer of your node answers for that domain",
        OutboxFailure::NoConsent => "its recipient has not consented in time",
        OutboxFailure::Refused => "the recipient's node refused it, and does not say why",
        OutboxFailure::TimedOut => "no receipt came; a retry cannot deliver it twice",
        OutboxFailure::NoDelegation => "your node may not sign for you; run `switchyardctl mail rotate`, and retry",
        OutboxFailure::Reassigned => "somebody else has that handle now",
        OutboxFailure::NoHandle => "your handle has lapsed; ask your operator to renew it",
    }
}

fn table(items: &[OutboxItem]) -> String {
    let mut table = Table::new(["ID", "TO", "STATE", "WHY", "WRITTEN", "TEXT"]);
    for item in items {
        table.row([
            &item.id.slug(),
            &item.to,
            &item.state,
            &optional(item.failure),
            &time(item.composed_at),
            &item.preview,
        ]);
    }
    table.to_string()
}

fn show(home: &Home, answer: &Answer) -> Result<()> {
    home.format.show(answer, |item: OutboxItem| format!("{} {}\n", item.id.slug(), item.state))
}

async fn send(mut home: Home, to: Option<Address>, parent: Option<MailId>, letter: Letter) -> Result<()> {
    let Letter { text, file, markdown, json, greeting, record, notify, key, wait } = letter;
    let (id, body) = (
        key.map_or_else(|| Ok(MailId::random()), |key| home.keys.message_id(&key))?,
        text.filter(|text| text != "-").map_or_else(|| read_body(file), Ok)?,
    );
    let content_type = match (markdown, json) {
        (true, _) => ContentType::Markdown,
        (_, true) => ContentType::Json,
        _ => ContentType::Plain,
    };
    let composition = Composition { id: Some(id.clone()), to, parent, body, content_type, greeting, record, notify };
    let mut answer = home.persist(&Request::post(OUTBOX, &composition)?).await?;
    let Some(wait) = wait else { return show(&home, &answer) };

    let (started, mut pause) = (Instant::now(), Duration::from_millis(20));
    while !answer.parse::<OutboxItem>()?.state.is_finished() && started.elapsed() < wait.get() {
        sleep(pause).await;
        pause = Duration::from_secs(1).min(pause * 2);
        answer = home.persist(&Request::get(path("outbox", &id))).await?;
    }
    show(&home, &answer)?;
    match answer.parse()? {
        OutboxItem { failure: Some(failure), .. } => bail!("it was not delivered: {}", advice(failure)),
        OutboxItem { state, .. } if state.is_finished() => Ok(()),
        _ => Err(TimedOut("it is not delivered yet, and stays in the outbox").into()),
    }
}

pub(super) async fn run(mut home: Home, verb: Verb) -> Result<()> {
    match verb {
        Verb::Send { to, letter, parent } => send(home, Some(to), parent, letter).await,
        Verb::Reply { parent, letter } => send(home, None, Some(parent), letter).await,
        Verb::Outbox { before, limit } => {
            let answer = home.get(OUTBOX, &OlderQuery { before, limit }).await?;
            home.format.show(&answer, |Outbox { items, next }| {
                note_older("messages", next);
                table(&items)
            })
        }
        Verb::Retry { id } => {
            let answer = home.client.call(&Request::new(Method::POST, path("outbox", &id) + "/retry")).await?;
            show(&home, &answer)
        }
        Verb::Cancel { id } => {
            home.client.call(&Request::new(Method::DELETE, path("outbox", &id))).await?;
            done(home.format, "cancelled", &id.slug())
        }
    }
}
