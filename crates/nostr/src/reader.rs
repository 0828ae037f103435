//! A connection that reads some of one relay's feeds, for ever.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use nostr_sdk::{Event, EventId, Timestamp};
use serde_json::json;
use switchyard_sdk::{Backoff, Status};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    Connecting, RelayUrl,
    catch_up::CatchUp,
    feed::Reading,
    now,
    socket::{Heard, Socket, SocketError},
    wire::{Refusal, Said},
};

const LONGEST_DELAY: Duration = Duration::from_secs(60);
const PAGE: usize = 500;
/// Without an event or an end.
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a feed with subjects looks whether they have changed.
const REVIEW_INTERVAL: Duration = Duration::from_secs(2);
/// Each may have two requests open. Relays allow a connection as few as ten, and some drop the oldest without a word.
pub(crate) const FEEDS_PER_CONNECTION: usize = 5;

pub(crate) struct Reader {
    pub(crate) url: RelayUrl,
    /// Among the relay's connections, from 0.
    pub(crate) number: usize,
    pub(crate) connecting: Connecting,
    pub(crate) feeds: Vec<Arc<Reading>>,
    pub(crate) status: Status,
    /// Whether each connection is up, once that is known.
    pub(crate) reach: watch::Sender<HashMap<(RelayUrl, usize), bool>>,
}

struct Subscription<'a> {
    reading: &'a Reading,
    /// Of the request that stays open. Its stored events are the first page.
    id: String,
    since: u64,
    /// As the open request has them.
    subjects: Option<BTreeSet<EventId>>,
    review_at: Instant,
    opened: Instant,
    backoff: Backoff,
    state: State,
    refusal: Option<Refusal>,
}

enum State {
    Closed {
        until: Instant,
    },
    /// `page` is the id of the request that is being answered.
    Paging {
        catch_up: CatchUp,
        page: String,
        deadline: Instant,
    },
    Live,
}

struct Conversation<'a> {
    reader: &'a Reader,
    socket: Socket,
    requests: u64,
}

impl Reader {
    pub(crate) async fn run(self) {
        let mut backoff = Backoff::up_to(LONGEST_DELAY);
        loop {
            let began = Instant::now();
            let (Err(error), lasted) = match Socket::open(&self.url, &self.connecting).await {
                Ok(socket) => (Conversation { reader: &self, socket, requests: 0 }.run().await, began.elapsed()),
                Err(error) => (Err(error), Duration::ZERO),
            };
            self.report(false, Some(error.to_string()));
            sleep(backoff.after(lasted)).await;
        }
    }

    fn report(&self, is_connected: bool, problem: Option<String>) {
        let Self { url, number, .. } = self;
        let part = if *number == 0 { url.to_string() } else { format!("{url} (connection {})", number + 1) };
        self.status.set_problem(&part, problem);
        self.reach.send_if_modified(|reach| reach.insert((url.clone(), *number), is_connected) != Some(is_connected));
    }
}

impl<'a> Subscription<'a> {
    fn new(reading: &'a Reading, relay: &RelayUrl) -> Self {
        let (opened, backoff) = (Instant::now(), Backoff::up_to(LONGEST_DELAY));
        let state = State::Closed { until: opened };
        let (id, since) = (String::new(), reading.since(relay));
        Self { reading, id, since, subjects: None, review_at: opened, opened, backoff, state, refusal: None }
    }

    fn due(&self) -> Option<Instant> {
        match self.state {
            State::Closed { until: at } | State::Paging { deadline: at, .. } => Some(at),
            State::Live => self.subjects.as_ref().map(|_| self.review_at),
        }
    }

    fn is_live(&self) -> bool {
        matches!(self.state, State::Live)
    }

    fn has(&self, request: &str) -> bool {
        match &self.state {
            State::Closed { .. } => false,
            State::Paging { page, .. } => self.id == request || page == request,
            State::Live => self.id == request,
        }
    }
}

impl Conversation<'_> {
    async fn run(mut self) -> Result<Infallible, SocketError> {
        let Reader { url, feeds, status, .. } = self.reader;
        let mut subscriptions: Vec<_> = feeds.iter().map(|reading| Subscription::new(reading, url)).collect();
        let mut last_pong = now();
        loop {
            let next = subscriptions.iter().enumerate().filter_map(|(index, it)| Some((it.due()?, index))).min();
            let heard = tokio::select! {
                // First, since a full node may have kept us from reading for longer than any deadline.
                biased;
                heard = self.socket.read() => heard?,
                () = sleep_until(next.map_or_else(Instant::now, |(at, _)| at)), if next.is_some() => {
                    if let Some(subscription) = next.and_then(|(_, index)| subscriptions.get_mut(index)) {
                        self.attend(subscription).await?;
                    }
                    self.report(&subscriptions);
                    continue;
                }
            };
            match heard {
                Heard::Said(Said::Event { event: Err(counter), .. }) => status.count(counter),
                Heard::Said(Said::Event { subscription: request, event: Ok(event) }) => {
                    if let Some(subscription) = subscriptions.iter_mut().find(|it| it.has(&request)) {
                        take(subscription, &request, *event).await;
                    }
                }
                Heard::Said(Said::EndOfStored { subscription: request, is_all }) => {
                    if let Some(subscription) = subscriptions.iter_mut().find(|it| it.has(&request)) {
                        self.turn_page(subscription, &request, is_all).await?;
                    }
                    self.report(&subscriptions);
                }
                Heard::Said(Said::Closed { subscription: request, why }) => {
                    if let Some(subscription) = subscriptions.iter_mut().find(|it| it.has(&request)) {
                        self.close(subscription, Some(why)).await?;
                    }
                    self.report(&subscriptions);
                }
                Heard::Authenticated => {
                    // Some relays answer a stranger with less than they have, and without a word.
                    for subscription in &mut subscriptions {
                        self.close(subscription, None).await?;
                    }
                }
                Heard::Pong => {
                    // The ping left after the last pong came.
                    let live = subscriptions.iter().filter(|it| it.is_live());
                    live.for_each(|it| it.reading.advance(url, last_pong));
                    last_pong = now();
                }
                Heard::Said(_) => {}
            }
        }
    }

    /// A relay counts as reached once it has answered a request.
    fn report(&self, subscriptions: &[Subscription<'_>]) {
        let refused = subscriptions.iter().find_map(|it| Some((&it.reading.feed.name, it.refusal?)));
        if refused.is_some() || subscriptions.iter().any(Subscription::is_live) {
            self.reader.report(true, refused.map(|(feed, why)| format!("it does not let {feed} be read: {why}")));
        }
    }

    async fn attend(&mut self, subscription: &mut Subscription<'_>) -> Result<(), SocketError> {
        if matches!(subscription.state, State::Paging { .. }) {
            return self.close(subscription, Some(Refusal::NoAnswer)).await;
        }
        let subjects = subscription.reading.feed.subjects.as_ref().map(|subjects| subjects());
        subscription.review_at = Instant::now() + REVIEW_INTERVAL;
        if subscription.is_live() {
            return if subjects == subscription.subjects { Ok(()) } else { self.close(subscription, None).await };
        }
        subscription.subjects = subjects;
        // A relay would read an empty list as no condition at all.
        if subscription.subjects.as_ref().is_some_and(BTreeSet::is_empty) {
            (subscription.id, subscription.state) = (String::new(), State::Live);
            return Ok(());
        }
        (subscription.id, subscription.opened) = (self.request(subscription, None).await?, Instant::now());
        let (catch_up, page) = (CatchUp::since(subscription.since), subscription.id.clone());
        subscription.state = State::Paging { catch_up, page, deadline: Instant::now() + PAGE_TIMEOUT };
        Ok(())
    }

    async fn request(&mut self, subscription: &Subscription<'_>, until: Option<u64>) -> Result<String, SocketError> {
        self.requests += 1;
        let mut filter =
            subscription.reading.feed.filter.clone().since(Timestamp::from_secs(subscription.since)).limit(PAGE);
        filter.until = until.map(Timestamp::from_secs);
        if let Some(subjects) = &subscription.subjects {
            filter = filter.events(subjects.iter().copied());
        }
        let id = format!("r{}", self.requests);
        self.socket.write(json!(["REQ", id, filter])).await.map(|()| id)
    }

    /// It is opened again: at once, unless the relay has refused it.
    async fn close(&mut self, subscription: &mut Subscription<'_>, why: Option<Refusal>) -> Result<(), SocketError> {
        let wait = why.map_or(Duration::ZERO, |_| subscription.backoff.after(subscription.opened.elapsed()));
        let is_expected = why.is_some_and(Refusal::may_want_auth) && self.socket.may_yet_authenticate();
        let is_first = self.requests <= self.reader.feeds.len() as u64;
        subscription.refusal = why.filter(|_| !(is_expected && is_first)).or(subscription.refusal);
        let open = match std::mem::replace(&mut subscription.state, State::Closed { until: Instant::now() + wait }) {
            State::Closed { .. } => vec![],
            State::Live if subscription.id.is_empty() => vec![],
            State::Paging { page, .. } if page != subscription.id => vec![page, subscription.id.clone()],
            _ => vec![subscription.id.clone()],
        };
        subscription.since = subscription.since.max(subscription.reading.since(&self.reader.url));
        for request in open {
            self.socket.write(json!(["CLOSE", request])).await?;
        }
        Ok(())
    }

    async fn turn_page(
        &mut self,
        subscription: &mut Subscription<'_>,
        ended: &str,
        is_all: bool,
    ) -> Result<(), SocketError> {
        let State::Paging { catch_up, page, .. } = &mut subscription.state else { return Ok(()) };
        if page != ended {
            return Ok(());
        }
        let until = catch_up.next_page().filter(|_| !is_all);
        if ended != subscription.id {
            self.socket.write(json!(["CLOSE", ended])).await?;
        }
        let next = match until {
            Some(until) => Some(self.request(subscription, Some(until)).await?),
            None => None,
        };
        let State::Paging { catch_up, .. } = std::mem::replace(&mut subscription.state, State::Live) else {
            return Ok(());
        };
        if let Some(page) = next {
            subscription.state = State::Paging { catch_up, page, deadline: Instant::now() + PAGE_TIMEOUT };
            return Ok(());
        }

        let caught_up_to = now();
        let (events, rest) = catch_up.finish();
        for event in events {
            subscription.reading.hand_over(&event, true).await;
        }
        subscription.refusal = None;
        match rest {
            Some(since) => {
                subscription.since = since;
                self.close(subscription, None).await
            }
            None => {
                subscription.reading.advance(&self.reader.url, caught_up_to);
                Ok(())
            }
        }
    }
}

async fn take(subscription: &mut Subscription<'_>, request: &str, event: Event) {
    let is_admitted = subscription.reading.admits(&event, subscription.since);
    match &mut subscription.state {
        State::Paging { catch_up, page, deadline } => {
            if page == request {
                *deadline = Instant::now() + PAGE_TIMEOUT;
                catch_up.saw(event.created_at.as_secs().max(subscription.since));
            }
            if is_admitted {
                catch_up.keep(event);
            }
        }
        _ if is_admitted => subscription.reading.hand_over(&event, false).await,
        _ => {}
    }
}
