//! From the subscription to the node. What has left the daemon exists only here, so this is read at once and kept
//! across a lost lane, and no more is asked for while much waits.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use switchyard_sdk::{Attachment, Inbound, Node, Status};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};

use crate::{
    backend::{Backend, Event, File, Message, Subscription, Unusable},
    config::{MAX_BYTES_OF_FILES, Settings},
    message,
    sending::Outbox,
};

/// With so many uncommitted, messages are left to wait at Signal.
const MAX_UNCOMMITTED: usize = 64;
const MAX_FILES: usize = 32;
const MAX_NAME_BYTES: usize = 200;
const SECOND_TRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Inbox(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    messages: VecDeque<Message>,
    last_event: Option<Instant>,
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn last_event(&self) -> Option<Instant> {
        self.lock().last_event
    }
}

pub(crate) struct Receiving<'a, B> {
    pub(crate) settings: &'a Settings,
    pub(crate) backend: &'a B,
    pub(crate) inbox: &'a Inbox,
    pub(crate) outbox: &'a Outbox,
    pub(crate) status: &'a Status,
    pub(crate) node: &'a Node,
}

fn ending_of(mime: &str) -> &str {
    let subtype = mime.rsplit('/').next().filter(|it| it.len() <= 5 && it.bytes().all(|it| it.is_ascii_alphanumeric()));
    subtype.unwrap_or("bin")
}

impl<B: Backend> Receiving<'_, B> {
    /// Until the adapter drains, and all that has come is committed.
    pub(crate) async fn run(&self, subscription: B::Subscription) -> Result<(), Unusable> {
        let (uncommitted, has_news) = (watch::Sender::new(self.inbox.lock().messages.len()), Notify::new());
        let listening = async {
            let outcome = self.listen(subscription, &uncommitted, &has_news).await;
            if outcome.is_ok() {
                uncommitted.subscribe().wait_for(|count| *count == 0).await.ok();
            }
            outcome
        };
        // What has come goes on to the node even if the daemon is gone.
        let outcome = tokio::select! {
            outcome = listening => outcome,
            () = self.hand_over(&uncommitted, &has_news) => Ok(()),
        };
        self.flush().await;
        outcome
    }

    /// The inbox has the only copy, and a run that was cancelled may have left some there.
    pub(crate) async fn flush(&self) {
        while let Some(message) = self.oldest() {
            drop(self.submit(&message).await);
        }
    }

    async fn listen(
        &self,
        mut subscription: B::Subscription,
        uncommitted: &watch::Sender<usize>,
        has_news: &Notify,
    ) -> Result<(), Unusable> {
        let take = async |event| {
            if let Some(message) = self.sort(event).await {
                self.inbox.lock().messages.push_back(message);
                uncommitted.send_modify(|count| *count += 1);
                has_news.notify_one();
            }
        };
        loop {
            while *uncommitted.borrow() < MAX_UNCOMMITTED {
                tokio::select! {
                    event = subscription.next() => take(event?.unwrap_or(Event::Other { downloads: Vec::new() })).await,
                    () = self.node.draining() => break,
                }
            }
            subscription.stop().await?;
            while let Some(event) = subscription.next().await? {
                take(event).await;
            }
            drop(subscription);
            let mut count = uncommitted.subscribe();
            tokio::select! {
                biased;
                () = self.node.draining() => return Ok(()),
                _ = count.wait_for(|count| *count <= MAX_UNCOMMITTED / 2) => {}
            }
            subscription = self.backend.subscribe().await?;
        }
    }

    async fn sort(&self, event: Event) -> Option<Message> {
        self.inbox.lock().last_event = Some(Instant::now());
        match event {
            Event::Message(message) => return Some(*message),
            Event::Receipt { timestamps } => {
                self.status.count("receipts");
                self.outbox.note_receipts(timestamps);
            }
            Event::Undecryptable { is_untrusted } => {
                self.status.count("undecryptable_messages");
                if is_untrusted {
                    self.status.count("untrusted_senders");
                }
            }
            Event::Malformed => self.status.count("malformed_messages"),
            Event::Other { downloads } => self.discard(&downloads).await,
        }
        None
    }

    fn oldest(&self) -> Option<Message> {
        self.inbox.lock().messages.front().cloned()
    }

    async fn hand_over(&self, uncommitted: &watch::Sender<usize>, has_news: &Notify) {
        let mut verdicts = FuturesUnordered::new();
        loop {
            while let Some(message) = self.oldest() {
                let verdict = self.submit(&message).await;
                verdicts.push(verdict);
            }
            tokio::select! {
                () = has_news.notified() => {}
                Some(()) = verdicts.next() => uncommitted.send_modify(|count| *count -= 1),
            }
        }
    }

    /// Takes the oldest message out of the inbox once the SDK has it. The future waits for its verdict, and then lets
    /// its files go.
    async fn submit(&self, message: &Message) -> impl Future<Output = ()> + use<'_, B> {
        let receipt = match message::inbound(message, self.settings, Timestamp::now()) {
            Ok(inbound) => Some(self.node.submit(self.with_files(inbound, &message.files).await).await),
            Err(counter) => {
                self.status.count(counter);
                None
            }
        };
        self.inbox.lock().messages.pop_front();
        let downloads = message.downloads.clone();
        async move {
            if let Some(receipt) = receipt {
                receipt.await;
            }
            self.discard(&downloads).await;
        }
    }

    async fn discard(&self, downloads: &[String]) {
        for id in downloads {
            self.backend.discard_file(id).await;
        }
    }

    async fn with_files(&self, mut inbound: Inbound, files: &[File]) -> Inbound {
        let mut room = MAX_BYTES_OF_FILES;
        for (index, file) in files.iter().enumerate() {
            let limit = room.min(self.settings.max_attachment_bytes);
            let fits = index < MAX_FILES && file.size.is_none_or(|size| size <= limit);
            let Some(data) = (if fits { self.fetch(file, limit).await } else { None }) else {
                self.status.count("dropped_attachments");
                if index <= MAX_FILES {
                    let why = if fits { "it could not be fetched" } else { "it is too large" };
                    let gap = if inbound.body.is_empty() { "" } else { "\n" };
                    inbound.body.push_str(&format!("{gap}(dropped an attachment: {why})"));
                }
                continue;
            };
            room -= data.len() as u64;
            let name = file.name.as_deref().filter(|name| !name.is_empty() && name.len() <= MAX_NAME_BYTES);
            let filename = name.map_or_else(|| format!("file.{}", ending_of(&file.mime)), str::to_owned);
            let mime = file.mime.get(..file.mime.floor_char_boundary(MAX_NAME_BYTES)).unwrap_or_default().to_owned();
            inbound.attachments.push(Attachment { filename, mime, data });
        }
        inbound
    }

    /// The text must not wait for a daemon that stays away.
    async fn fetch(&self, file: &File, limit: u64) -> Option<Vec<u8>> {
        if let Ok(data) = self.backend.file(&file.id, limit).await {
            return data;
        }
        sleep(SECOND_TRY).await;
        self.backend.file(&file.id, limit).await.ok()?
    }
}
