//! One run of the adapter, and what a node can do to it.

use std::{collections::BTreeMap, mem, process::ExitStatus, time::Duration};

use jiff::Timestamp;
use rustix::process::Signal;
use switchyard_model::limits::MAX_BODY_BYTES;
use switchyard_plugin_protocol::{
    Ack, AckOutcome, DeliveryResult, Hello, HelloAck, Lease, NodeFrame, Outbound, PluginFrame,
    extension::{CREDIT, ENVELOPE, HEALTH, LEASE, RESULTS},
};
use tokio::{
    net::UnixStream,
    time::{Instant, timeout, timeout_at},
};
use uuid::Uuid;

use crate::{
    Options,
    conversation::{Conversation, GRANTED, hello_fault},
    link::Link,
    observed::Observed,
    program::{Move, Program, describe},
    topic::{Stop, Topic, fail, quoted},
};

/// Starting a program or opening its backend may take this many times as long as an answer.
const SLOW_START: u32 = 3;
/// No scenario has this many waits, so a lease that is renewed before each does not run out by accident.
const LEASE_TIMEOUTS: u32 = 30;
/// A node's commit is quicker. The delay lets an adapter run into its credit.
const COMMIT_TIME: Duration = Duration::from_millis(200);
/// For a process that is ending anyway.
const EXIT_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Trial<'a> {
    pub(crate) options: &'a Options,
    pub(crate) program: Program,
    pub(crate) link: Link,
    pub(crate) talk: Conversation,
    pub(crate) observed: Observed,
    pub(crate) acks: Acks,
    acks_due: Option<Instant>,
    /// The checkpoints as of the last acknowledgement. A node that dies has no later ones.
    committed: BTreeMap<String, String>,
    is_accepted: bool,
    /// Whether the backend delivered a plain message. If so, a failure with another is the adapter's doing.
    pub(crate) delivers: bool,
    last_corr: i64,
}

/// When submissions are acknowledged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Acks {
    Slowly,
    AtOnce,
    /// Checkpoints that went unanswered could use up the credit, and keep every message back.
    UpToTheFirstMessage,
}

/// How a wait ended.
#[derive(PartialEq, Eq)]
pub(crate) enum Waited {
    Done,
    TimedOut,
    Closed,
}

/// What an adapter does once it has no connection.
pub(crate) enum Sequel {
    Exited(ExitStatus),
    /// It has said `hello` again, and waits for the answer.
    Reconnected,
}

impl<'a> Trial<'a> {
    /// Runs the program as far as its `hello`.
    pub(crate) async fn start(options: &'a Options) -> Result<Self, Stop> {
        let mut program = Program::start(options).map_err(Stop::Error)?;
        let patience = options.timeout.saturating_mul(SLOW_START);
        let blocked = |detail| Err(Stop::Blocked(Topic::Attach, detail));
        let stream = match program.next_move(patience).await {
            Move::Connected(stream) => stream,
            Move::Exited(status) => return blocked(format!("it {} without connecting", describe(status))),
            Move::Nothing => return blocked(format!("it did not connect to RELAYFABRIC_SOCKET in {patience:?}")),
        };
        let (link, hello) = greet(stream, options).await.map_err(|stop| stop.blame(Topic::Hello))?;
        Ok(Self {
            options,
            program,
            link,
            talk: Conversation::new(hello),
            observed: Observed::default(),
            acks: Acks::Slowly,
            acks_due: None,
            committed: BTreeMap::new(),
            is_accepted: false,
            delivers: false,
            // An adapter may remember the numbers of earlier runs.
            last_corr: Timestamp::now().as_microsecond(),
        })
    }

    /// Answers `hello`, confirming every extension that it offers.
    pub(crate) fn accept(&mut self) -> Result<(), Stop> {
        let extensions = self.talk.agree();
        let credit = self.talk.has(CREDIT).then_some(GRANTED);
        self.is_accepted = true;
        self.link.write(NodeFrame::HelloAck(HelloAck { extensions, credit, ..HelloAck::plain(None) }))
    }

    pub(crate) fn lease(&mut self, held: bool, ttl: Duration) -> Result<(), Stop> {
        let is_grant = held && self.talk.standing_by;
        let checkpoints = if is_grant { self.committed.clone() } else { BTreeMap::new() };
        self.talk.standing_by = !held;
        self.talk.pongs_owed += 1;
        let ttl_ms = ttl.as_millis().try_into().unwrap_or(u64::MAX);
        self.link.write(NodeFrame::Lease(Lease { held, ttl_ms, checkpoints }))
    }

    pub(crate) fn long_lease(&mut self, held: bool) -> Result<(), Stop> {
        self.lease(held, self.options.timeout.saturating_mul(LEASE_TIMEOUTS))
    }

    /// Brings the adapter to where a node would send to it.
    pub(crate) async fn make_ready(&mut self) -> Result<(), Stop> {
        if !self.is_accepted {
            self.accept()?;
        }
        if self.talk.has(LEASE) {
            self.long_lease(true)?;
        }
        let patience = self.options.timeout.saturating_mul(SLOW_START);
        let detail = match (self.wait(patience, Conversation::is_up).await?, &self.talk.health) {
            (Waited::Done, _) => return Ok(()),
            (Waited::Closed, _) => format!("it {} before its backend was up", self.departure().await),
            (Waited::TimedOut, None) => {
                format!("it reported no health in {patience:?}, so a node would send it nothing")
            }
            (Waited::TimedOut, Some(report)) => {
                let cause = quoted(report.detail.as_deref().unwrap_or_default());
                format!("its backend stayed down ({cause}); pass a --config that works")
            }
        };
        Err(Stop::Blocked(Topic::Health, detail))
    }

    /// The longest body that a node would send to it.
    pub(crate) fn max_payload(&self) -> usize {
        let declared = self.talk.capabilities.max_payload.and_then(|bytes| usize::try_from(bytes).ok());
        declared.map_or(MAX_BODY_BYTES, |bytes| bytes.min(MAX_BODY_BYTES))
    }

    /// A new `send`, with only the keys that every one has. No two have the same text.
    pub(crate) fn message(&mut self) -> Outbound {
        self.last_corr += 1;
        let mut body = format!("[TEST-{:04X}]\nswitchyard plugin test ✓", self.last_corr & 0xffff);
        body.truncate(body.floor_char_boundary(self.max_payload()));
        Outbound {
            corr: self.last_corr,
            endpoint: self.options.endpoint.clone(),
            kind: "text".to_owned(),
            body,
            message_id: self.talk.has(ENVELOPE).then(|| Uuid::now_v7().to_string()),
            ..Outbound::default()
        }
    }

    pub(crate) fn send(&mut self, message: Outbound) -> Result<i64, Stop> {
        let corr = message.corr;
        self.talk.results.insert(corr, None);
        self.link.write(NodeFrame::Send(Box::new(message))).map(|()| corr)
    }

    /// Waits for a result, and does not say that it is committed.
    pub(crate) async fn result(&mut self, corr: i64, of: &str) -> Result<DeliveryResult, Stop> {
        let strays = self.talk.strays;
        // Without `health`, only a first result shows that the backend is open.
        let may_be_opening = !self.talk.has(HEALTH) && self.talk.results.values().all(Option::is_none);
        let patience = self.options.timeout.saturating_mul(if may_be_opening { SLOW_START } else { 1 });
        match self.expect_within(patience, &format!("the result of {of}"), |talk| talk.result(corr).is_some()).await {
            Err(Stop::Fail(_)) if self.talk.strays > strays => fail(format!("it answered {of} under another `corr`")),
            waited => waited.map(|()| self.talk.result(corr).cloned().unwrap_or_default()),
        }
    }

    pub(crate) async fn settle(&mut self, corr: i64, of: &str) -> Result<DeliveryResult, Stop> {
        let result = self.result(corr, of).await?;
        if self.talk.has(RESULTS) {
            self.link.write(NodeFrame::Settled { corrs: vec![corr] })?;
        }
        Ok(result)
    }

    pub(crate) async fn exchange(&mut self, message: Outbound, what: &str) -> Result<DeliveryResult, Stop> {
        let corr = self.send(message)?;
        self.settle(corr, what).await
    }

    pub(crate) async fn expect(&mut self, what: &str, done: impl Fn(&Conversation) -> bool) -> Result<(), Stop> {
        self.expect_within(self.options.timeout, what, done).await
    }

    async fn expect_within(
        &mut self,
        patience: Duration,
        what: &str,
        done: impl Fn(&Conversation) -> bool,
    ) -> Result<(), Stop> {
        match self.wait(patience, done).await? {
            Waited::Done => Ok(()),
            Waited::TimedOut => fail(format!("waited {patience:?} for {what}")),
            Waited::Closed => fail(format!("it {} while we waited for {what}", self.departure().await)),
        }
    }

    /// Whether it hangs up within `patience`.
    pub(crate) async fn hangs_up(&mut self, patience: Duration) -> Result<bool, Stop> {
        Ok(self.wait(patience, |_| false).await? == Waited::Closed)
    }

    /// Plays the node until `done`.
    pub(crate) async fn wait(
        &mut self,
        patience: Duration,
        done: impl Fn(&Conversation) -> bool,
    ) -> Result<Waited, Stop> {
        let deadline = Instant::now() + patience;
        while !done(&self.talk) {
            if Instant::now() >= deadline {
                return Ok(Waited::TimedOut);
            }
            self.answer()?;
            let wake = self.acks_due.map_or(deadline, |due| due.min(deadline));
            match timeout_at(wake, self.link.next()).await {
                Ok(Ok(Some(frame))) => self.talk.handle(frame, &mut self.observed),
                Ok(Ok(None)) => return Ok(Waited::Closed),
                Ok(Err(error)) => return Err(Stop::Blocked(Topic::Frames, error.to_string())),
                Err(_) => {}
            }
        }
        Ok(Waited::Done)
    }

    fn answer(&mut self) -> Result<(), Stop> {
        if mem::take(&mut self.talk.asks_to_drain) {
            self.link.write(NodeFrame::Drain)?;
        }
        let withholds = self.acks == Acks::UpToTheFirstMessage && self.talk.has_open_message();
        if self.talk.unacknowledged.is_empty() || withholds {
            self.acks_due = None;
            return Ok(());
        }
        let now = Instant::now();
        if self.acks == Acks::Slowly && now < *self.acks_due.get_or_insert(now + COMMIT_TIME) {
            return Ok(());
        }
        self.acks_due = None;
        self.committed.clone_from(&self.talk.checkpoints);
        let acks = mem::take(&mut self.talk.unacknowledged).into_iter().map(|(seq, submission)| {
            let message_id = submission.fingerprint.map(|_| Uuid::now_v7().to_string());
            Ack { seq, outcome: AckOutcome::Accepted, message_id, reason: None, detail: None }
        });
        self.link.write(NodeFrame::InboundAck { acks: acks.collect() })
    }

    async fn departure(&mut self) -> String {
        self.program.exit(EXIT_GRACE).await.map_or_else(|| "hung up".to_owned(), describe)
    }

    /// An adapter that does neither looks alive to its supervisor and carries nothing.
    pub(crate) async fn exit_or_reconnect(&mut self, after: &str) -> Result<Sequel, Stop> {
        match self.program.next_move(self.options.timeout).await {
            Move::Exited(status) => Ok(Sequel::Exited(status)),
            Move::Nothing => fail(format!("after {after}, it neither exited nor connected again")),
            Move::Connected(stream) => {
                let (link, hello) = greet(stream, self.options).await?;
                (self.link, self.talk, self.is_accepted) = (link, Conversation::new(hello), false);
                self.talk.checkpoints.clone_from(&self.committed);
                Ok(Sequel::Reconnected)
            }
        }
    }

    /// Lets the adapter close its backend, so that the next trial finds the radio or the account free.
    pub(crate) async fn end(self) -> Observed {
        let Self { mut program, link, observed, .. } = self;
        program.signal(Signal::TERM);
        drop(link);
        program.exit(EXIT_GRACE).await;
        observed
    }
}

async fn greet(stream: UnixStream, options: &Options) -> Result<(Link, Hello), Stop> {
    let mut link = Link::new(stream);
    match timeout(options.timeout, link.next()).await {
        Ok(Ok(Some(PluginFrame::Hello(hello)))) => hello_fault(&hello, &options.name).map_or(Ok((link, hello)), fail),
        Ok(Ok(Some(_))) => fail("its first frame is not `hello`"),
        Ok(Ok(None)) => fail("it hung up without a `hello`"),
        Ok(Err(error)) => fail(error.to_string()),
        Err(_) => fail(format!("no whole frame came in {:?}; the adapter speaks first", options.timeout)),
    }
}
