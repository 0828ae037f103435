//! Reading, searching and marking.

use anyhow::Result;
use switchyard_client::{Answer, Request};
use switchyard_mail_protocol::{
    Facts, Folder, MailId, MailList, MailMessage, MailQuery, MailSummary, MailboxName, Marked, Marking, MessageQuery,
    NewerQuery, NoticeAction, Notification, NotificationQuery, Notifications, Resolution, Retention,
};

use super::home::{Home, WhichMailbox, mail_id, path};
use crate::{
    args::one_of,
    output::{self, Format},
    table::{Table, list, optional, time},
    target::misuse,
};

pub(super) const MESSAGES: &str = "/v1/messaging/messages";
pub(super) const MARKED_AT_ONCE: usize = 100;

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// List your inbox, another folder, or a thread
    #[command(alias = "inbox")]
    List(Filter),
    /// List the messages, in any folder, that have all of these whole words
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Print a message, and mark it read
    #[command(alias = "read")]
    Show {
        #[arg(value_parser = mail_id)]
        id: MailId,
        /// Leave it unread
        #[arg(long)]
        peek: bool,
        #[command(flatten)]
        mailbox: WhichMailbox,
    },
    /// Flag, archive or delete messages, for all your devices
    Mark {
        #[arg(value_enum)]
        mark: Mark,
        #[arg(required = true, value_parser = mail_id, value_name = "ID")]
        ids: Vec<MailId>,
        /// Put a crisis mark on their whole threads, later messages included, or take it off
        #[arg(long)]
        thread: bool,
        #[command(flatten)]
        mailbox: WhichMailbox,
    },
    /// Print arrivals, requests and failures as they happen
    Watch {
        /// Start with those of the last 30 days
        #[arg(long)]
        all: bool,
        /// Stop after this many
        #[arg(short = 'n', long, value_parser = clap::value_parser!(u64).range(1..))]
        count: Option<u64>,
    },
    /// Print the facts that hold your decisions, a line of JSON each
    Facts,
}

#[derive(clap::Args)]
pub(super) struct Filter {
    #[arg(long, value_parser = one_of(Folder::ALL, Folder::as_str))]
    folder: Option<Folder>,
    /// Only the thread of this message, in any folder
    #[arg(long, value_name = "ID", value_parser = mail_id)]
    thread: Option<MailId>,
    /// Only those that are unread
    #[arg(long)]
    unread: bool,
    /// Only those with a crisis mark
    #[arg(long)]
    crisis: bool,
    /// Continue a list
    #[arg(long, value_name = "CURSOR")]
    before: Option<i64>,
    /// 1 to 1000 [default: 100]
    #[arg(long)]
    limit: Option<u32>,
    #[command(flatten)]
    mailbox: WhichMailbox,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(super) enum Mark {
    Read,
    Unread,
    Crisis,
    NoCrisis,
    Archive,
    Unarchive,
    Delete,
}

impl Mark {
    pub(super) fn marking(self, mailbox: MailboxName) -> Marking {
        let plain = Marking { mailbox, ..Marking::default() };
        match self {
            Self::Read | Self::Unread => Marking { read: Some(self == Self::Read), ..plain },
            Self::Crisis | Self::NoCrisis => Marking { crisis: Some(self == Self::Crisis), ..plain },
            Self::Archive => Marking { retention: Some(Retention::Archive), ..plain },
            Self::Unarchive => Marking { retention: Some(Retention::Keep), ..plain },
            Self::Delete => Marking { retention: Some(Retention::Delete), ..plain },
        }
    }
}

impl Home {
    pub(super) async fn message(&mut self, id: &MailId, mailbox: MailboxName) -> Result<Answer> {
        self.get(&path("messages", id), &MessageQuery { mailbox: Some(mailbox), render: None }).await
    }

    async fn thread_of(&mut self, id: &MailId, mailbox: MailboxName) -> Result<String> {
        Ok(self.message(id, mailbox).await?.parse::<MailMessage>()?.summary.thread)
    }

    /// Returns how many facts it made.
    pub(super) async fn mark(&mut self, marking: Marking) -> Result<u32> {
        Ok(self.persist(&Request::post("/v1/messaging/marks", &marking)?).await?.parse::<Marked>()?.facts)
    }
}

fn flags(summary: &MailSummary) -> String {
    let reason = summary.resolution.filter(|it| !matches!(it, Resolution::ContactNym | Resolution::HandleMapping));
    let named = [(!summary.is_read, "unread"), (summary.is_crisis, "crisis"), (summary.is_recorded, "recorded")];
    list(named.into_iter().filter_map(|(is_so, name)| is_so.then_some(name)).chain(reason.map(Resolution::as_str)))
}

async fn find(home: &mut Home, filter: Filter, search: Option<String>) -> Result<()> {
    let Filter { folder, thread, unread, crisis, before, limit, mailbox } = filter;
    let folder = folder.or((search.is_none() && thread.is_none()).then_some(Folder::Inbox));
    let thread = match thread {
        Some(id) => Some(home.thread_of(&id, mailbox.name()).await?),
        None => None,
    };
    let (mailbox, unread, crisis) = (Some(mailbox.name()), Some(unread), Some(crisis));
    let answer =
        home.get(MESSAGES, &MailQuery { mailbox, folder, thread, search, unread, crisis, before, limit }).await?;
    home.format.show(&answer, |MailList { messages, next, reindexing }| {
        if reindexing {
            output::warn("the node is rebuilding its index, so this list may lack messages");
        }
        output::note_older("messages", next);
        let mut table = Table::new(["ID", "WITH", "TIME", "FLAGS", "TEXT"]);
        for it in &messages {
            let with = if it.is_outgoing { format!("to {}", it.to) } else { it.from.to_string() };
            table.row([&it.id.slug(), &with, &time(it.received_at), &flags(it), &it.preview]);
        }
        table.to_string()
    })
}

fn letter(MailMessage { summary, body, vault, .. }: MailMessage) -> String {
    let mut head = Table::headless();
    let name = summary.from_name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    head.row([&"From:", &format!("{}{name}", summary.from)]).row([&"To:", &summary.to]);
    head.row([&"Date:", &time(summary.sent_at)]).row([&"Flags:", &flags(&summary)]);
    if let Some(state) = vault {
        head.row([&"Vault:", &state]);
    }
    format!("{head}\n{}\n", body.replace("\r\n", "\n").replace('\t', "    ").trim_end_matches('\n'))
}

fn notice(Notification { action, target, correspondent, state, at, .. }: &Notification) -> String {
    let what = match action {
        NoticeAction::OpenMailbox => format!("mail from {correspondent}"),
        NoticeAction::AnswerRequest => format!("{correspondent} asks to write to you"),
        NoticeAction::OpenOutbox => format!("mail to {correspondent} is {}", optional(*state)),
    };
    format!("{}  {what}  {target}\n", time(*at))
}

async fn watch(home: &mut Home, all: bool, mut left: u64) -> Result<()> {
    let mut after = all.then_some(0);
    loop {
        let query = NotificationQuery { after, wait_secs: Some(25) };
        let page: Notifications = home.get("/v1/messaging/notifications", &query).await?.parse()?;
        for notification in &page.notifications {
            left -= 1;
            if !output::offer(&home.format.record(notification, notice)?)? || left == 0 {
                return Ok(());
            }
        }
        after = Some(page.cursor);
    }
}

async fn facts(home: &mut Home) -> Result<()> {
    let (mut after, format) = (None, if home.format == Format::Yaml { Format::Yaml } else { Format::Json });
    loop {
        let Facts { facts, cursor } = home.get("/v1/messaging/facts", &NewerQuery { after }).await?.parse()?;
        let lines: String = facts.iter().map(|fact| format.record(fact, |_| String::new())).collect::<Result<_>>()?;
        if facts.is_empty() || !output::offer(&lines)? {
            return Ok(());
        }
        after = Some(cursor);
    }
}

pub(super) async fn run(mut home: Home, verb: Verb) -> Result<()> {
    match verb {
        Verb::List(filter) => find(&mut home, filter, None).await,
        Verb::Search { words, filter } => find(&mut home, filter, Some(words.join(" "))).await,
        Verb::Show { id, peek, mailbox } => {
            home.format.show(&home.message(&id, mailbox.name()).await?, letter)?;
            if peek {
                Ok(())
            } else {
                home.mark(Marking { ids: vec![id], ..Mark::Read.marking(mailbox.name()) }).await.map(drop)
            }
        }
        Verb::Mark { mark, thread: true, .. } if !matches!(mark, Mark::Crisis | Mark::NoCrisis) => {
            Err(misuse("--thread goes with crisis and no-crisis"))
        }
        Verb::Mark { mark, ids, thread, mailbox } => {
            let mut facts = 0;
            for some in ids.chunks(if thread { 1 } else { MARKED_AT_ONCE }) {
                let mut marking = mark.marking(mailbox.name());
                match some {
                    [id] if thread => marking.thread = Some(home.thread_of(id, mailbox.name()).await?),
                    _ => marking.ids = some.to_vec(),
                }
                facts += home.mark(marking).await?;
            }
            output::print(&home.format.document(&Marked { facts }, |_| format!("{facts} changed\n"))?)
        }
        Verb::Watch { all, count } => watch(&mut home, all, count.unwrap_or(u64::MAX)).await,
        Verb::Facts => facts(&mut home).await,
    }
}
