//! `get` and `wait`. A deposit is marked read only on request, and only after it has been printed or saved.

use std::{
    collections::HashSet,
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use switchyard_client::dead_drop::DropClient;
use switchyard_drop_protocol::{Collected, Deposit, DepositState, Hex, IdResult, MAX_IDS, Selection, SigningKey};
use switchyard_durable::Draft;
use switchyard_model::Period;

use super::{
    keys::KeyArgs,
    outcomes::require_done,
    shown::{Shown, in_threads},
    store::StoreArgs,
};
use crate::{
    exit::TimedOut,
    output::{self, Format},
    table::list,
    target::{TargetArgs, misuse},
};

#[derive(clap::Args)]
pub(crate) struct GetArgs {
    /// Only this deposit, with its corrections and what it corrects
    id: Option<String>,
    /// Only deposits that are not marked read
    #[arg(long, conflicts_with = "id")]
    unseen: bool,
    #[command(flatten)]
    common: CommonArgs,
}

#[derive(clap::Args)]
pub(crate) struct WaitArgs {
    /// Give up after this long, and exit 7; until then, it also outlasts any outage [default: never]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Period>,
    #[command(flatten)]
    common: CommonArgs,
}

#[derive(clap::Args)]
struct CommonArgs {
    #[command(flatten)]
    key: KeyArgs,
    /// The part of the store to look in [default: default]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Mark each deposit read once it is printed or saved
    #[arg(long)]
    mark_read: bool,
    /// Write each payload to a file in this folder, named by its id
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    /// Print the payloads alone, one after another; a pipe or a file gets their exact bytes
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    store: StoreArgs,
}

pub(super) async fn get(target: TargetArgs, format: Format, GetArgs { id, unseen, common }: GetArgs) -> Result<()> {
    let id = id.map(|id| id.trim().to_owned());
    let mut collector = Collector::new(target, format, common, Selection { id, unseen, ..Selection::default() })?;
    let page = collector.client.collect(&collector.key, &collector.selection).await?;
    if page.deposits.is_empty() && page.next_cursor.is_none() && format == Format::Table {
        output::note("Nothing unseen.");
    }
    collector.show_from(page).await
}

pub(super) async fn wait(target: TargetArgs, format: Format, WaitArgs { timeout, common }: WaitArgs) -> Result<()> {
    let mut collector = Collector::new(target, format, common, Selection { unseen: true, ..Selection::default() })?;
    let limit = timeout.map_or(Duration::MAX, Period::get);
    let page = collector.client.wait(&collector.key, &collector.selection, limit).await?;
    collector.show_from(page.ok_or(TimedOut("nothing unseen arrived before the timeout"))?).await
}

struct Collector {
    client: DropClient,
    key: SigningKey,
    selection: Selection,
    format: Format,
    mark_read: bool,
    save: Option<PathBuf>,
    raw: bool,
    /// Those that correct or are corrected, and have been shown. No others come on more than one page.
    linked: HashSet<String>,
}

impl Collector {
    fn new(target: TargetArgs, format: Format, args: CommonArgs, selection: Selection) -> Result<Self> {
        let CommonArgs { key, namespace, mark_read, save, raw, store } = args;
        if raw && format != Format::Table {
            return Err(misuse("--raw prints payloads alone, and so does not go with -o json or -o yaml"));
        }
        let (client, key) = (store.client(target)?, key.load()?);
        if let Some(folder) = &save {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
            made.with_context(|| format!("cannot make the folder {}", folder.display()))?;
        }
        let selection = Selection { namespace, ..selection };
        Ok(Self { client, key, selection, format, mark_read, save, raw, linked: HashSet::new() })
    }

    async fn show_from(&mut self, mut page: Collected) -> Result<()> {
        loop {
            if !self.show_page(page.deposits).await? || page.next_cursor.is_none() {
                return Ok(());
            }
            ensure!(page.next_cursor != self.selection.cursor, "the store gave the same page twice");
            self.selection.cursor = page.next_cursor;
            page = match self.client.collect(&self.key, &self.selection).await {
                // The rest went meanwhile, perhaps because we marked it read.
                Err(failure) if failure.means_empty() => return Ok(()),
                next => next.context("there are more deposits than were shown")?,
            };
        }
    }

    /// Whether anybody still reads the output. If not, it is unclear how much they read, so nothing more is marked.
    async fn show_page(&mut self, deposits: Vec<Deposit>) -> Result<bool> {
        let mut unread = Vec::new();
        for deposit in in_threads(deposits) {
            let is_linked = deposit.supersedes.is_some() || !deposit.superseded_by.is_empty();
            if (is_linked && !self.linked.insert(deposit.id.clone())) || (self.raw && !self.is_selected(&deposit)) {
                continue;
            }
            let mut shown = Shown::open(deposit, &self.key);
            shown.saved_to = self.save.as_deref().map(|folder| save(&shown, folder)).transpose()?;
            if !self.print(&shown)? {
                return Ok(false);
            }
            if self.mark_read && shown.deposit.state != DepositState::Read {
                unread.push(shown.deposit.id);
            }
        }
        for ids in unread.chunks(MAX_IDS) {
            let unmarked = "what was shown last may not be marked read";
            let mut outcomes = self.client.mark_read(&self.key, ids).await.context(unmarked)?.outcomes;
            outcomes.retain(|outcome| outcome.result != IdResult::Expired);
            require_done(&outcomes).context(unmarked)?;
        }
        Ok(true)
    }

    /// Whether it was asked for, and did not just come along with a correction.
    fn is_selected(&self, deposit: &Deposit) -> bool {
        self.selection.id.as_ref().is_none_or(|id| id.eq_ignore_ascii_case(&deposit.id))
            && !(self.selection.unseen && deposit.state == DepositState::Read)
    }

    fn print(&self, shown: &Shown) -> Result<bool> {
        let (deposit, id) = (&shown.deposit, output::escape(&shown.deposit.id));
        if shown.is_junk {
            if self.raw && self.selection.id.is_some() {
                bail!("{id} cannot be opened with this key");
            }
            output::warn(format_args!("{id} cannot be opened with this key"));
        }
        if !self.raw {
            return output::offer(&match self.format {
                Format::Table => shown.for_people(self.mark_read && deposit.once),
                format => format.record(&shown.for_programs()?, |_| String::new())?,
            });
        }
        if let Some(corrected) = &deposit.supersedes {
            output::warn(format_args!("{id} corrects {}", output::escape(corrected)));
        }
        if !deposit.superseded_by.is_empty() {
            output::warn(format_args!("{id} is corrected by {}", output::escape(&list(&deposit.superseded_by))));
        }
        if shown.is_junk { Ok(true) } else { output::offer_bytes(shown.bytes()) }
    }
}

fn save(shown: &Shown, folder: &Path) -> Result<PathBuf> {
    // The store chooses the id, and must not thereby choose the file.
    let id: Hex<32> = shown.deposit.id.parse().context("the store gave an id that cannot name a file")?;
    let path = folder.join(format!("{id}{}", if shown.is_junk { ".unopened" } else { "" }));
    let written = Draft::holding(&path, shown.bytes()).and_then(Draft::replace);
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
