//! From the node to Signal, and what each kind of failure means for the delivery and for the account.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use switchyard_sdk::{Delivery, Outcome, Status, Transmit};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use crate::{
    backend::{Act, Backend, Conversation, Failure, MessageRef, Purpose, SendError, Sent},
    config::{Settings, person},
};

/// For a rate limit that names no time.
const USUAL_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);
const REMEMBERED_RECEIPTS: usize = 1024;
const ACCOUNT: &str = "the account";
const PEOPLE: &str = "direct messages";
const TRUST: &str = "a recipient's key has changed; verify it, and run `signal-cli trust`";

#[derive(Default)]
pub(crate) struct Outbox {
    times: Mutex<Times>,
    receipts: watch::Sender<VecDeque<u64>>,
}

#[derive(Default)]
struct Times {
    paused_until: Option<Instant>,
    last_send: Option<Instant>,
}

impl Outbox {
    fn times(&self) -> MutexGuard<'_, Times> {
        self.times.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn last_send(&self) -> Option<Instant> {
        self.times().last_send
    }

    pub(crate) fn note_receipts(&self, timestamps: Vec<u64>) {
        self.receipts.send_modify(|known| {
            known.extend(timestamps);
            known.drain(..known.len().saturating_sub(REMEMBERED_RECEIPTS));
        });
    }
}

pub(crate) struct Sending<'a, B> {
    pub(crate) settings: &'a Settings,
    pub(crate) backend: &'a B,
    pub(crate) outbox: &'a Outbox,
    pub(crate) status: &'a Status,
}

fn purpose(delivery: &Delivery) -> Purpose {
    let timestamp = delivery.reply_to_native.as_ref().and_then(|id| id.parse().ok());
    let subject = timestamp.map(|timestamp| MessageRef { author: delivery.reply_to_sender.clone(), timestamp });
    match (delivery.kind.to_ascii_lowercase().as_str(), subject) {
        ("reaction", Some(to)) => Purpose::React { to, is_removal: false },
        ("reaction_removed", Some(to)) => Purpose::React { to, is_removal: true },
        ("edit", Some(own @ MessageRef { author: None, .. })) => Purpose::Edit(own),
        ("delete", Some(own @ MessageRef { author: None, .. })) => Purpose::Delete(own),
        (_, quoting) => Purpose::Say { quoting },
    }
}

/// How many recipients failed in each way, and the remedy.
fn describe(failures: &[Failure]) -> String {
    let name = |failure: &Failure| match failure {
        Failure::Unregistered => "not registered",
        Failure::Untrusted => "with a changed key, which needs `signal-cli trust`",
        Failure::RateLimited { .. } => "behind a rate limit",
        Failure::Network => "out of reach",
    };
    let mut names: Vec<_> = failures.iter().map(name).collect();
    names.sort_unstable();
    let counted = names.chunk_by(|a, b| a == b).filter_map(|run| Some(format!("{} {}", run.len(), run.first()?)));
    counted.collect::<Vec<_>>().join(", ")
}

impl<B: Backend> Sending<'_, B> {
    fn conversation(&self, delivery: &Delivery) -> Option<Conversation> {
        match delivery.direct_to() {
            Some(text) => person(text).map(Conversation::Person),
            None => self.settings.groups.get(&delivery.endpoint).cloned().map(Conversation::Group),
        }
    }

    /// The longest wait among `failures`, if any is a rate limit. A captcha is made known.
    fn rate_limit(&self, failures: &[Failure]) -> Option<Duration> {
        let limits = failures.iter().filter_map(|failure| match failure {
            Failure::RateLimited { wait, challenge } => Some((wait.unwrap_or(USUAL_PAUSE), challenge)),
            _ => None,
        });
        let (wait, challenge) = limits.max_by_key(|(wait, challenge)| (challenge.is_some(), *wait))?;
        let captcha =
            |it| format!("Signal wants a captcha; run `signal-cli submitRateLimitChallenge --challenge {it}`");
        self.status.set_problem(ACCOUNT, Some(challenge.as_ref().map_or("it is rate limited".to_owned(), captcha)));
        Some(wait.min(LONGEST_PAUSE))
    }

    /// Messages come back to look, so that a pause that is lifted early holds none for a day.
    fn pause(&self, wait: Duration) -> Duration {
        self.outbox.times().paused_until = Some(Instant::now() + wait);
        wait.min(USUAL_PAUSE)
    }

    async fn succeeded(
        &self,
        to: &Conversation,
        part: &str,
        Sent { timestamp, recipients, failures }: Sent,
    ) -> Outcome {
        *self.outbox.times() = Times { paused_until: None, last_send: Some(Instant::now()) };
        self.status.set_gauge("seconds_since_send", 0.0);
        if self.rate_limit(&failures).is_none() {
            self.status.set_problem(ACCOUNT, None);
        }
        failures.iter().for_each(|_| self.status.count("recipient_failures"));
        let missed =
            format!("{} of {recipients} members missed the last message: {}", failures.len(), describe(&failures));
        self.status.set_problem(part, (!failures.is_empty()).then_some(missed));

        let mut receipts = self.outbox.receipts.subscribe();
        let receipt = async { receipts.wait_for(|known| known.contains(&timestamp)).await.is_ok() };
        let is_received =
            matches!(to, Conversation::Person(_)) && timeout(self.settings.receipt_wait, receipt).await == Ok(true);
        let outcome = if is_received { Outcome::destination_acknowledged() } else { Outcome::transport_acknowledged() };
        outcome.with_native_id(timestamp.to_string())
    }

    fn failed(&self, part: &str, error: SendError) -> Outcome {
        let failures = match error {
            SendError::Nobody(failures) => failures,
            SendError::Unusable(why) => return Outcome::unavailable(why.0),
            SendError::UnknownGroup => {
                return Outcome::rejected("DESTINATION_UNKNOWN", "the account is not in that group");
            }
            SendError::Invalid => return Outcome::rejected("SEND_FAILED", "signal-cli refused it"),
            SendError::Unknown { is_rate_limited: false } => return Outcome::retry("it may or may not have gone out"),
            SendError::Unknown { is_rate_limited: true } => {
                self.status.set_problem(ACCOUNT, Some("it is rate limited".to_owned()));
                // It counts, since each attempt may repeat it for somebody.
                return Outcome::retry("it was rate limited midway").after(self.pause(USUAL_PAUSE));
            }
        };
        failures.iter().for_each(|_| self.status.count("recipient_failures"));
        let detail = describe(&failures);
        if let Some(wait) = self.rate_limit(&failures) {
            Outcome::unavailable(detail).after(self.pause(wait))
        } else if failures.contains(&Failure::Network) {
            Outcome::retry(detail)
        } else if failures.contains(&Failure::Untrusted) {
            self.status.set_problem(part, Some(TRUST.to_owned()));
            Outcome::unavailable(detail).because("IDENTITY_INVALID").after(self.settings.keep_alive)
        } else {
            Outcome::rejected("DESTINATION_UNKNOWN", detail)
        }
    }
}

impl<B: Backend> Transmit for Sending<'_, B> {
    async fn transmit(&self, delivery: &Delivery) -> Outcome {
        let Some(to) = self.conversation(delivery) else {
            return Outcome::rejected("DESTINATION_UNKNOWN", "it is neither in `groups` nor a person");
        };
        let paused_until = self.outbox.times().paused_until;
        if let Some(wait) = paused_until.and_then(|until| until.checked_duration_since(Instant::now()))
            && !delivery.is_emergency()
        {
            return Outcome::unavailable("the account is rate limited").after(wait.min(USUAL_PAUSE));
        }
        let act = Act { purpose: purpose(delivery), text: &delivery.body, files: &delivery.attachments };
        if matches!(act.purpose, Purpose::Say { .. }) && act.text.is_empty() && act.files.is_empty() {
            return Outcome::rejected("UNSUPPORTED_CAPABILITY", "Signal has no empty messages");
        }
        let part = if matches!(to, Conversation::Group(_)) { &delivery.endpoint } else { PEOPLE };
        match self.backend.send(&to, act).await {
            Ok(sent) => self.succeeded(&to, part, sent).await,
            Err(error) => self.failed(part, error),
        }
    }
}
