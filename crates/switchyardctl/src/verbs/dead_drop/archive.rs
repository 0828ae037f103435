//! Export and import. A file has one page of the admin API on each line; only the last has a null `next_cursor`.

use std::{
    fs::{self, File},
    io::{self, BufRead, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use switchyard_client::{Client, Request};
use switchyard_drop_protocol::{Archive, Imported, MAX_ARCHIVE_BYTES};
use switchyard_durable::Draft;
use switchyard_model::Period;
use switchyard_text::as_utf8;

use crate::{
    interrupts::Interrupts,
    output::{self, Format},
    progress::Progress,
};

/// A page, with room for the escapes that keep it in ASCII.
const MAX_LINE_BYTES: usize = 2 * MAX_ARCHIVE_BYTES;

#[derive(clap::Args)]
pub(crate) struct ExportArgs {
    /// The file to write, which is replaced only by a whole export; - for standard output
    file: PathBuf,
    /// Keep trying for this long while the node is restarting or without its store
    #[arg(long, value_name = "TIME", default_value = "30s")]
    retry_for: Period,
}

#[derive(clap::Args)]
pub(crate) struct ImportArgs {
    /// What `drop export` wrote; - for standard input
    file: PathBuf,
    /// Keep trying for this long while the node is restarting or without its store
    #[arg(long, value_name = "TIME", default_value = "30s")]
    retry_for: Period,
}

pub(super) async fn export(client: Client, format: Format, ExportArgs { file, retry_for }: ExportArgs) -> Result<()> {
    if file == Path::new("-") {
        let print = |line: &str| output::offer(line)?.then_some(()).context("the export's reader left before its end");
        return each_page(client, retry_for.get(), print).await.map(drop);
    }
    let unwritable = || format!("cannot write {}", file.display());
    if fs::symlink_metadata(&file).is_ok_and(|found| !found.is_file()) {
        bail!("{} is a folder, a link or a device; name a plain file, or - for standard output", file.display());
    }
    let mut interrupts = Interrupts::new()?;
    let mut draft = Draft::new(&file).with_context(unwritable)?;
    let exported = tokio::select! {
        count = each_page(client, retry_for.get(), |line| draft.append(line.as_bytes()).with_context(unwritable)) => count?,
        () = interrupts.next() => bail!("interrupted, so nothing was written"),
    };
    draft.replace().with_context(unwritable)?;
    output::print(&format.document(&json!({"exported": exported}), |_| format!("{exported} exported\n"))?)
}

/// Returns how many deposits there were.
async fn each_page(mut client: Client, patience: Duration, mut write: impl FnMut(&str) -> Result<()>) -> Result<usize> {
    #[derive(Deserialize)]
    struct Outline {
        deposits: Vec<IgnoredAny>,
        next_cursor: Option<String>,
    }
    let first = Request::get("/v1/dead-drop/export");
    let (mut request, mut count, mut progress) = (first.clone(), 0, Progress::new());
    loop {
        let answer = client.persist(&request, patience, output::trying_again).await?;
        let Outline { deposits, next_cursor } = answer.parse()?;
        // PowerShell's `>` would garble anything else, and the result would still import.
        write(&output::ascii_record(&answer.parse::<Value>()?)?)?;
        count += deposits.len();
        progress.show(format_args!("{count} exported"));
        let Some(cursor) = next_cursor else { return Ok(count) };
        request = first.clone().query(&[("cursor", cursor)])?;
    }
}

pub(super) async fn import(client: Client, format: Format, ImportArgs { file, retry_for }: ImportArgs) -> Result<()> {
    let input = if file == Path::new("-") { as_utf8(io::stdin()) } else { File::open(&file).and_then(as_utf8) };
    let input = input.with_context(|| format!("cannot read {}", file.display()))?;
    let mut total = Imported::default();
    let outcome = send_pages(client, retry_for.get(), Pages::new(input), &mut total).await;
    let Imported { imported, already_here, expired, no_room } = total;
    if outcome.is_ok() || total != Imported::default() {
        output::print(&format.document(&total, |_| {
            format!("{imported} imported, {already_here} already here, {expired} expired, {no_room} without room\n")
        })?)?;
    }
    outcome.context("the import is not complete, and is safe to repeat")?;
    ensure!(no_room == 0, "the store is full, so {no_room} were left out; raise maxTotalBytes and import again");
    Ok(())
}

async fn send_pages(
    mut client: Client,
    patience: Duration,
    mut pages: Pages<impl BufRead>,
    total: &mut Imported,
) -> Result<()> {
    let mut progress = Progress::new();
    while let Some(page) = pages.next_page()? {
        let request = Request::post("/v1/dead-drop/import", &page)?;
        let answer = client.persist(&request, patience, output::trying_again).await;
        let counts: Imported = answer.with_context(|| format!("line {}", pages.number))?.parse()?;
        total.imported += counts.imported;
        total.already_here += counts.already_here;
        total.expired += counts.expired;
        total.no_room += counts.no_room;
        progress.show(format_args!("{} imported, at line {}", total.imported, pages.number));
    }
    Ok(())
}

struct Pages<R> {
    input: R,
    number: u64,
    has_seen_last: bool,
}

impl<R: BufRead> Pages<R> {
    fn new(input: R) -> Self {
        Self { input, number: 0, has_seen_last: false }
    }

    fn next_page(&mut self) -> Result<Option<Archive>> {
        loop {
            let mut line = Vec::new();
            let read = self.input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line);
            if read.context("cannot read the file")? == 0 {
                ensure!(
                    self.has_seen_last,
                    "the file is truncated: it ends after {} line(s), with no last page",
                    self.number
                );
                return Ok(None);
            }
            self.number += 1;
            let number = self.number;
            ensure!(line.len() <= MAX_LINE_BYTES, "line {number} is over the limit of {MAX_LINE_BYTES} bytes");
            let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if json.is_empty() {
                continue;
            }
            // serde's own message could quote a deposit.
            let page: Archive = serde_json::from_slice(json).map_err(|error| {
                if error.is_eof() && !line.ends_with(b"\n") {
                    anyhow!("the file is truncated: it ends within line {number}")
                } else {
                    anyhow!("line {number} is not a page of an export, at column {}", error.column())
                }
            })?;
            self.has_seen_last = page.next_cursor.is_none();
            return Ok(Some(page));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: &str = "{\"id_keys\":[],\"deposits\":[],\"next_cursor\":\"a\"}\n\
                         {\"id_keys\":[],\"deposits\":[],\"next_cursor\":null}";

    fn count(text: &str) -> Result<usize> {
        let mut pages = Pages::new(text.as_bytes());
        std::iter::from_fn(|| pages.next_page().transpose()).try_fold(0, |count, page| page.map(|_| count + 1))
    }

    #[test]
    fn a_file_that_is_cut_anywhere_is_called_truncated() {
        for end in 0..WHOLE.len() {
            assert!(count(&WHOLE[..end]).unwrap_err().to_string().contains("truncated"), "{end}");
        }
        assert_eq!(count(WHOLE).unwrap(), 2);
        assert_eq!(count(&format!("\u{feff}{} \r\n\r\n", WHOLE.replace('\n', "\r\n"))).unwrap(), 2);
    }
}
