//! Sending a message for each line of standard input.

use std::io::{self, Cursor};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use switchyard_api::{MAX_BATCH, NewMessage, Receipt, Receipts};
use switchyard_client::Client;
use switchyard_model::Refusal;
use switchyard_text::{is_utf16, read_text};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use uuid::Uuid;

use super::{Args, READ_LIMIT, text};
use crate::output::{self, Format};

const MAX_UTF16_BYTES: usize = 64 << 20;

#[derive(Serialize)]
struct LineReceipt {
    line: u64,
    #[serde(flatten)]
    receipt: Receipt,
}

pub(super) async fn send(mut client: Client, format: Format, args: Args) -> Result<()> {
    let mut lines = Lines::new(as_utf8(tokio::io::stdin()).await.context("cannot read standard input")?);
    let (mut accepted, mut duplicates, mut refused) = (0_u64, 0_u64, 0_u64);
    while let Some(batch) = lines.batch().await.context("cannot read standard input")? {
        let first = batch.first().map_or(0, |line| line.number);
        let receipts = send_batch(&mut client, &args, batch)
            .await
            .with_context(|| format!("line {first} and those after it are not confirmed"))?;
        let mut records = String::new();
        for outcome in receipts {
            match &outcome.receipt {
                Receipt::Accepted { .. } => accepted += 1,
                Receipt::Duplicate { .. } => duplicates += 1,
                Receipt::Refused { reason, detail, .. } => {
                    refused += 1;
                    output::note(format_args!("line {}: {detail} ({reason})", outcome.line));
                }
            }
            records += &format.record(&outcome, |_| String::new())?;
        }
        output::print(&records)?;
    }
    if format == Format::Table {
        output::print(&format!("{accepted} accepted, {duplicates} duplicate, {refused} refused\n"))?;
    }
    ensure!(refused == 0, "{refused} line(s) were refused");
    Ok(())
}

async fn send_batch(client: &mut Client, args: &Args, batch: Vec<Line>) -> Result<Vec<LineReceipt>> {
    let (mut numbers, mut messages, mut receipts) = (Vec::new(), Vec::new(), Vec::new());
    for Line { number, text } in batch {
        match text {
            Ok(body) => {
                // Where batches end depends on timing, so the user's key must name each line and not each batch.
                let id = args.idempotency_key.as_ref().map(|key| format!("{key}:{number}"));
                numbers.push(number);
                messages.push(NewMessage { id, ..args.message(body) });
            }
            Err((reason, detail)) => {
                receipts.push(LineReceipt { line: number, receipt: Receipt::Refused { id: None, reason, detail } });
            }
        }
    }
    if !messages.is_empty() {
        let key = args.idempotency_key.is_none().then(|| Uuid::now_v7().to_string());
        let Receipts { results } = args.post(client, &messages, key.as_deref()).await?.parse()?;
        ensure!(results.len() == numbers.len(), "the answer does not have a receipt for each message");
        receipts.extend(numbers.into_iter().zip(results).map(|(line, receipt)| LineReceipt { line, receipt }));
        receipts.sort_by_key(|receipt| receipt.line);
    }
    Ok(receipts)
}

/// UTF-16 comes from a file and not from a stream, so it is converted whole, before any line is sent.
async fn as_utf8(mut input: impl AsyncRead + Unpin) -> io::Result<impl AsyncRead + Unpin> {
    let mut start = Vec::new();
    (&mut input).take(2).read_to_end(&mut start).await?;
    if is_utf16(&start) {
        (&mut input).take(MAX_UTF16_BYTES as u64).read_to_end(&mut start).await?;
        start = read_text(start.as_slice(), MAX_UTF16_BYTES)?.into_bytes();
    }
    Ok(Cursor::new(start).chain(input))
}

struct Line {
    number: u64,
    text: Result<String, (Refusal, String)>,
}

struct Lines<R> {
    reader: BufReader<R>,
    number: u64,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    fn new(input: R) -> Self {
        Self { reader: BufReader::with_capacity(256 << 10, input), number: 0 }
    }

    /// Waits for one line that is not empty, and adds those that have arrived with it. A lone line never waits.
    async fn batch(&mut self) -> io::Result<Option<Vec<Line>>> {
        let mut batch = Vec::new();
        while batch.is_empty() || (batch.len() < MAX_BATCH && self.reader.buffer().contains(&b'\n')) {
            let bytes = self.up_to_newline().await?;
            if bytes.is_empty() {
                return Ok(None);
            }
            self.number += 1;
            let mut is_cut = is_cut_short(&bytes);
            while is_cut {
                is_cut = is_cut_short(&self.up_to_newline().await?);
            }
            match text(&bytes) {
                Ok(text) if text.is_empty() => {}
                text => batch.push(Line { number: self.number, text }),
            }
        }
        Ok(Some(batch))
    }

    async fn up_to_newline(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&mut self.reader).take(READ_LIMIT).read_until(b'\n', &mut bytes).await?;
        Ok(bytes)
    }
}

fn is_cut_short(bytes: &[u8]) -> bool {
    bytes.len() as u64 == READ_LIMIT && !bytes.ends_with(b"\n")
}

#[cfg(test)]
mod tests {
    use switchyard_model::limits::MAX_BODY_BYTES;

    use super::*;

    #[tokio::test]
    async fn lines_read_the_same_in_utf16() {
        let text = "\u{feff}Внимание\r\nМост закрыт\r\n";
        for saved in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
            let mut lines = Lines::new(as_utf8(saved.as_slice()).await.unwrap());
            let found: Vec<_> = lines.batch().await.unwrap().unwrap().into_iter().map(|line| line.text).collect();
            assert_eq!(found, [Ok("Внимание".to_owned()), Ok("Мост закрыт".to_owned())]);
            assert!(lines.batch().await.unwrap().is_none());
        }
    }

    #[tokio::test]
    async fn a_bad_line_is_refused_by_its_number_and_the_rest_go_on() {
        let endless = vec![b'x'; 3 * MAX_BODY_BYTES];
        let input = [b"\xef\xbb\xbfone\r\n\n\xff\n", endless.as_slice(), b"\nU\0T\0F\0\nlast"].concat();
        let mut lines = Lines::new(input.as_slice());
        let mut found = Vec::new();
        while let Some(batch) = lines.batch().await.unwrap() {
            found.extend(batch.into_iter().map(|line| (line.number, line.text.map_err(|(reason, _)| reason))));
        }
        let expected = [
            (1, Ok("one".to_owned())),
            (3, Err(Refusal::Malformed)),
            (4, Err(Refusal::PayloadTooLarge)),
            (5, Err(Refusal::Malformed)),
            (6, Ok("last".to_owned())),
        ];
        assert_eq!(found, expected);
    }
}
