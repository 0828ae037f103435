//! Sending one message, or one for each line of standard input.

mod lines;

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Serialize;
use switchyard_api::{Attachment, NewMessage, Receipt, Uploaded};
use switchyard_client::{Answer, Client, Request};
use switchyard_model::{
    Endpoint, Location, MessageId, NativeMetadata, Period, Priority, Refusal, Vouched,
    limits::{MAX_BODY_BYTES, MAX_MESSAGE_BYTES},
};
use switchyard_text::{is_utf16, text_of};
use uuid::Uuid;

use crate::{
    args::{api_endpoint, idempotency_key, location, one_of, seconds, security},
    output::{self, Format},
};

/// The longest text, with a byte order mark before it and a line ending after it, and a byte to show an excess.
const READ_LIMIT: u64 = MAX_BODY_BYTES as u64 + 6;
/// Files travel inside the message while they come to no more than this. The others are streamed ahead of it.
const INLINE_BYTES: u64 = 256 << 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The api: endpoint that it enters at; routes decide where it goes
    #[arg(value_parser = api_endpoint)]
    source: Endpoint,
    /// The text; without it, or with -, standard input
    #[arg(allow_negative_numbers = true)]
    text: Option<String>,
    /// Send each line of standard input as a message
    #[arg(short, long, conflicts_with_all = ["text", "attach"])]
    lines: bool,
    /// Who wrote it; destinations see an alias of this
    #[arg(long, value_name = "NAME")]
    sender: Option<String>,
    /// How urgent it is [default: normal]
    #[arg(short, long, ignore_case = true, value_parser = one_of(Priority::ALL, Priority::as_str))]
    priority: Option<Priority>,
    /// The message's type [default: text]
    #[arg(long, alias = "type")]
    kind: Option<String>,
    /// Give up on it after this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    ttl: Option<u32>,
    /// The message that it answers
    #[arg(long, value_name = "MESSAGE_ID")]
    reply_to: Option<MessageId>,
    /// Its position, in degrees and metres
    #[arg(long, value_name = "LAT,LON[,ALT]", allow_hyphen_values = true, value_parser = location)]
    location: Option<Location>,
    /// What you vouch for, for policies to judge: any of authenticated,signed,encrypted
    #[arg(long, value_name = "LIST", value_parser = security)]
    security: Option<Vouched>,
    /// Attach a file; may be repeated
    #[arg(short, long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Running the command again with the same key sends nothing twice
    #[arg(long, value_name = "KEY", value_parser = idempotency_key)]
    idempotency_key: Option<String>,
    /// Keep trying for this long while the node is full, restarting or without its store
    #[arg(long, value_name = "TIME", default_value = "30s")]
    retry_for: Period,
}

impl Args {
    fn message(&self, body: String) -> NewMessage {
        NewMessage {
            source: self.source.clone(),
            body,
            sender: self.sender.clone(),
            kind: self.kind.clone(),
            priority: self.priority,
            id: None,
            created_at: None,
            ttl_secs: self.ttl,
            reply_to: self.reply_to,
            attachments: Vec::new(),
            native: NativeMetadata::new(),
            location: self.location,
            security: self.security,
            trail: None,
        }
    }

    async fn attachment(&self, client: &mut Client, path: &Path, content: Content) -> Result<Attachment> {
        let (data, id) = match content {
            Content::Inline(data) => (Some(STANDARD.encode(data)), None),
            Content::Streamed(file) => {
                let failed = || format!("cannot upload {}", path.display());
                let request = Request::upload("/v1/attachments", file).with_context(failed)?;
                let answer = client.persist(&request, self.retry_for.get(), output::trying_again).await;
                (None, Some(answer.with_context(failed)?.parse::<Uploaded>()?.id))
            }
        };
        Ok(Attachment {
            filename: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            mime: mime_guess::from_path(path).first_or_octet_stream().to_string(),
            data,
            id,
            size: None,
        })
    }

    async fn post(&self, client: &mut Client, body: &impl Serialize, key: Option<&str>) -> Result<Answer> {
        let mut request = Request::post("/v1/messages", body)?;
        if let Some(key) = key {
            request = request.idempotency_key(key)?;
        }
        Ok(client.persist(&request, self.retry_for.get(), output::trying_again).await?)
    }
}

pub(super) async fn run(client: Client, format: Format, args: Args) -> Result<()> {
    if args.lines { lines::send(client, format, args).await } else { send_one(client, format, args).await }
}

async fn send_one(mut client: Client, format: Format, args: Args) -> Result<()> {
    let mut room = INLINE_BYTES;
    let contents = args.attach.iter().map(|path| content(path, &mut room)).collect::<Result<Vec<_>>>()?;
    let body = match args.text.as_deref() {
        None | Some("-") => read_stdin()?,
        Some(text) => text.to_owned(),
    };
    // More likely a command before the pipe that failed than something to pass on.
    let is_deliberate = args.text.as_deref() == Some("") || !args.attach.is_empty() || args.location.is_some();
    ensure!(is_deliberate || !body.is_empty(), "standard input is empty, so nothing was sent");

    let mut attachments = Vec::new();
    for (path, content) in args.attach.iter().zip(contents) {
        attachments.push(args.attachment(&mut client, path, content).await?);
    }
    let key = args.idempotency_key.clone().unwrap_or_else(|| Uuid::now_v7().to_string());
    let answer = args.post(&mut client, &NewMessage { attachments, ..args.message(body) }, Some(&key)).await?;
    format.show(&answer, |receipt| match receipt {
        Receipt::Accepted { id } => format!("accepted {id}\n"),
        Receipt::Duplicate { id } => format!("duplicate {id}\n"),
        Receipt::Refused { reason, detail, .. } => format!("refused: {detail} ({reason})\n"),
    })
}

pub(super) fn read_stdin() -> Result<String> {
    if io::stdin().is_terminal() {
        output::note("Type the message, and end it with Ctrl-D.");
    }
    let mut bytes = Vec::new();
    io::stdin().take(2 * READ_LIMIT).read_to_end(&mut bytes).context("cannot read standard input")?;
    if is_utf16(&bytes) {
        bytes = text_of(&bytes).map_or(bytes, String::into_bytes);
    }
    text(&bytes).map_err(|(_, detail)| anyhow!("{detail}; send it as a file with --attach"))
}

/// Input as a message's text, without a byte order mark or the last line ending.
fn text(bytes: &[u8]) -> Result<String, (Refusal, String)> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let bytes = bytes.strip_suffix(b"\r\n").or_else(|| bytes.strip_suffix(b"\n")).unwrap_or(bytes);
    if bytes.len() > MAX_BODY_BYTES {
        return Err((Refusal::PayloadTooLarge, format!("the text is over the limit of {MAX_BODY_BYTES} bytes")));
    }
    if bytes.contains(&0) {
        return Err((Refusal::Malformed, "the text holds a NUL, as UTF-16 does; save it as UTF-8".to_owned()));
    }
    String::from_utf8(bytes.to_vec()).map_err(|_| (Refusal::Malformed, "the text is not UTF-8".to_owned()))
}

enum Content {
    Inline(Vec<u8>),
    Streamed(File),
}

fn content(path: &Path, room: &mut u64) -> Result<Content> {
    let mut read = || {
        let (mut file, mut data) = (File::open(path)?, Vec::new());
        file.by_ref().take(*room + 1).read_to_end(&mut data)?;
        if let Some(left) = room.checked_sub(data.len() as u64) {
            *room = left;
            return Ok(Content::Inline(data));
        }
        if file.metadata()?.is_file() {
            return Ok(Content::Streamed(file));
        }
        // A pipe cannot be read again for a retry.
        let mut copy = tempfile::tempfile()?;
        let size = io::copy(&mut Read::chain(data.as_slice(), file).take(MAX_MESSAGE_BYTES as u64 + 1), &mut copy)?;
        ensure!(size <= MAX_MESSAGE_BYTES as u64, "a pipe may give at most {MAX_MESSAGE_BYTES} bytes");
        Ok(Content::Streamed(copy))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
