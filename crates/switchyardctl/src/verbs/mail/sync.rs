//! Keeps a Maildir and a mailbox in step. It deletes nothing on either side.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use switchyard_durable::Draft;
use switchyard_mail_protocol::{Folder, MailId, MailList, MailMessage, MailQuery, MailSummary, MailboxName, Marking};

use super::{
    home::{Home, WhichMailbox},
    mailbox::{MARKED_AT_ONCE, MESSAGES, Mark},
    maildir::{FLAGGED, LocalCopy, Maildir, SEEN, name_of},
    mime,
};
use crate::{output, progress::Progress};

const STATE_FILE: &str = "switchyard-sync.json";

#[derive(clap::Args)]
pub(super) struct Args {
    /// It is made if it is not there
    maildir: PathBuf,
    #[command(flatten)]
    mailbox: WhichMailbox,
}

/// What both sides last agreed on, which tells which of them has changed since.
#[derive(Serialize, Deserialize)]
struct State {
    mailbox: String,
    /// The flags of each message that has been copied.
    flags: BTreeMap<String, Flags>,
}

#[derive(Default, Serialize)]
struct Synced {
    copied: usize,
    changed_here: usize,
    changed_there: u32,
}

impl State {
    fn load(path: &Path, mailbox: String) -> Result<Self> {
        let state: Self = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self { mailbox, flags: BTreeMap::new() });
            }
            read => serde_json::from_slice(&read?)
                .with_context(|| format!("remove {}, which is damaged", path.display()))?,
        };
        ensure!(state.mailbox == mailbox, "it is the copy of another mailbox");
        Ok(state)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Flags {
    read: bool,
    crisis: bool,
    archived: bool,
}

impl Flags {
    fn of(summary: &MailSummary) -> Self {
        Self { read: summary.is_read, crisis: summary.is_crisis, archived: summary.folder == Folder::Archive }
    }

    fn in_copy(LocalCopy { flags, folder, .. }: &LocalCopy) -> Self {
        Self { read: flags.contains(&SEEN), crisis: flags.contains(&FLAGGED), archived: *folder == Folder::Archive }
    }

    /// The side that has changed wins. With nothing to go by, a flag is kept.
    fn merged(self, there: Self, agreed: Option<Self>) -> Self {
        let pick = |flag: fn(Self) -> bool| {
            if agreed.is_some_and(flag) { flag(self) && flag(there) } else { flag(self) || flag(there) }
        };
        Self { read: pick(|it| it.read), crisis: pick(|it| it.crisis), archived: pick(|it| it.archived) }
    }

    fn marks_from(self, there: Self) -> impl Iterator<Item = Mark> {
        let all = [
            (self.read, there.read, [Mark::Unread, Mark::Read]),
            (self.crisis, there.crisis, [Mark::NoCrisis, Mark::Crisis]),
            (self.archived, there.archived, [Mark::Unarchive, Mark::Archive]),
        ];
        all.into_iter().filter(|(here, there, _)| here != there).map(|(is_set, _, marks)| marks[usize::from(is_set)])
    }

    fn letters(self) -> impl Iterator<Item = char> {
        [self.read.then_some(SEEN), self.crisis.then_some(FLAGGED)].into_iter().flatten()
    }

    fn folder(self, summary: &MailSummary) -> Folder {
        match (self.archived, summary.is_outgoing) {
            (true, _) => Folder::Archive,
            (false, true) => Folder::Sent,
            (false, false) => Folder::Inbox,
        }
    }
}

async fn everything(home: &mut Home, mailbox: MailboxName) -> Result<Vec<MailSummary>> {
    let (mut all, mut query) =
        (Vec::new(), MailQuery { mailbox: Some(mailbox), limit: Some(1000), ..MailQuery::default() });
    loop {
        let MailList { messages, next, reindexing } = home.get(MESSAGES, &query).await?.parse()?;
        if reindexing && query.before.is_none() {
            output::warn("the node is rebuilding its index, so some messages may come only with the next sync");
        }
        all.extend(messages);
        if next.is_none() {
            return Ok(all);
        }
        query.before = next;
    }
}

async fn exchange(home: &mut Home, maildir: &Maildir, mailbox: MailboxName, state: &mut State) -> Result<Synced> {
    let (mut synced, mut progress) = (Synced::default(), Progress::new());
    let mut owed = BTreeMap::<Mark, Vec<MailId>>::new();
    for summary in everything(home, mailbox).await?.iter().rev() {
        let (name, there) = (name_of(summary), Flags::of(summary));
        let agreed = state.flags.get(&name).copied();
        let flags = match maildir.find(&name) {
            // Its reader has deleted it, or filed it elsewhere.
            None if agreed.is_some() => continue,
            None => {
                let message: MailMessage = home.message(&summary.id, mailbox).await?.parse()?;
                maildir.add(&name, summary.folder, &mime::write(summary, &message.body)?, there.letters().collect())?;
                synced.copied += 1;
                progress.show(format_args!("{} copied", synced.copied));
                there
            }
            Some(mut copy) => {
                let here = Flags::in_copy(&copy);
                let flags = here.merged(there, agreed);
                flags.marks_from(there).for_each(|mark| owed.entry(mark).or_default().push(summary.id.clone()));
                if flags != here {
                    copy.flags.retain(|letter| ![SEEN, FLAGGED].contains(letter));
                    copy.flags.extend(flags.letters());
                    copy.folder = flags.folder(summary);
                    maildir.put(&name, &copy)?;
                    synced.changed_here += 1;
                }
                flags
            }
        };
        state.flags.insert(name, flags);
    }
    for (mark, ids) in owed {
        for some in ids.chunks(MARKED_AT_ONCE) {
            let marking = Marking { ids: some.to_vec(), device: Some("maildir".to_owned()), ..mark.marking(mailbox) };
            synced.changed_there += home.mark(marking).await?;
        }
    }
    Ok(synced)
}

pub(super) async fn run(mut home: Home, Args { maildir: root, mailbox }: Args) -> Result<()> {
    let sync = async {
        Maildir::open(&root)?;
        let lock = File::open(&root)?;
        lock.try_lock().map_err(|_| anyhow!("another sync is using it"))?;
        let path = root.join(STATE_FILE);
        let mut state = State::load(&path, format!("{} {}", home.keys.id(), mailbox.name()))?;
        let synced = exchange(&mut home, &Maildir::open(&root)?, mailbox.name(), &mut state).await?;
        // Last, so that a sync that is cut short is made again whole.
        Draft::holding(&path, &serde_json::to_vec(&state)?)?.replace()?;
        anyhow::Ok(synced)
    };
    let synced = sync.await.with_context(|| format!("cannot sync {}", root.display()))?;
    output::print(&home.format.document(&synced, |Synced { copied, changed_here, changed_there }| {
        format!("{copied} copied, {changed_here} changed here, {changed_there} changed on the node\n")
    })?)
}
