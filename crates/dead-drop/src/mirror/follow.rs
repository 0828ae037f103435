//! Following one peer's changes, a page to a round, for as long as its link lasts.

use std::{collections::BTreeSet, time::Duration};

use switchyard_engine::Caller;
use switchyard_store::{Digest, TOTALS};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Fault, Miss, Peer,
    apply::Applying,
    scope::{Declared, Scope},
    standing::{Standing, TOPIC},
    wire::{self, MAX_PAGE_BYTES, Page, Request},
};
use crate::{
    DeadDrop,
    books::{Books, ID_KEYS, MIRRORING},
    now,
};

/// Enough for the largest deposit at 30 KiB a second.
const CALL_DEADLINE: Duration = Duration::from_secs(300);
/// The least time between two rounds, however many collects are waiting for one.
const BREATHER: Duration = Duration::from_millis(10);
const RETRY: Duration = Duration::from_secs(1);
/// A pass for what was missed is followed by a rest this many times as long.
const REST_PER_PASS: u32 = 10;
const MAX_REST: Duration = Duration::from_secs(300);
/// Of a peer's own words in the log.
const MAX_QUOTED_CHARS: usize = 200;

pub(super) struct Link(Caller);

impl Link {
    pub(super) async fn ask(&self, request: &Request) -> Result<Vec<u8>, Fault> {
        let answer = timeout(CALL_DEADLINE, self.0(wire::encode(request))).await;
        let quoted = |text: String| text.chars().filter(|c| !c.is_control()).take(MAX_QUOTED_CHARS).collect();
        answer.unwrap_or_else(|_| Err("it did not answer in time".to_owned())).map_err(|text| Fault::Call(quoted(text)))
    }
}

/// The stored cursor stays before the first change that was missed. This one reads on, so that deletions still arrive.
struct Ahead {
    cursor: i64,
    missed: BTreeSet<Miss>,
    since: Instant,
    /// When to go back to the stored cursor. Set once the last page has been read.
    until: Option<Instant>,
}

enum Round {
    More,
    CaughtUp,
    /// At the last page, but not with everything.
    Missing(BTreeSet<Miss>),
}

struct Follower<'a> {
    drop: &'a DeadDrop,
    peer: &'a Peer,
    link: &'a Link,
    ahead: Option<Ahead>,
}

pub(super) async fn run(drop: DeadDrop, peer: Peer, call: Caller) {
    let link = Link(call);
    let until_opted_in_is = async |wanted: bool| {
        let mut served = drop.engine.watch_served();
        let _engine_outlives_it = served.wait_for(|it| drop.terms_with(&peer, it).is_some() == wanted).await.is_ok();
    };
    loop {
        until_opted_in_is(true).await;
        tokio::select! {
            biased;
            () = until_opted_in_is(false) => {}
            () = Follower { drop: &drop, peer: &peer, link: &link, ahead: None }.follow() => {}
        }
    }
}

impl Follower<'_> {
    async fn follow(mut self) {
        let (engine, peer) = (&self.drop.engine, self.peer.name.as_str());
        let (doorbell, mut logged) = (engine.doorbell(TOPIC), None);
        loop {
            // Made before the round, so that a ring during it is not missed.
            let rung = doorbell.notified();
            let trouble = match self.round().await {
                Ok(Round::More) => {
                    sleep(BREATHER).await;
                    continue;
                }
                Ok(Round::CaughtUp) => None,
                Ok(Round::Missing(missed)) => Some(missed.iter().map(Miss::to_string).collect::<Vec<_>>().join(". ")),
                Err(fault) => Some(fault.to_string()),
            };
            if logged.as_ref() != Some(&trouble) {
                match &trouble {
                    Some(why) => tracing::warn!(peer, why, "the dead drop is behind its mirror, and answers UNKNOWN"),
                    None => tracing::info!(peer, "the dead drop has caught up with its mirror"),
                }
            }
            if logged.insert(trouble).is_some() {
                sleep(RETRY).await;
            } else {
                sleep(BREATHER).await;
                let _unrung = timeout(engine.sweep_interval(), rung).await;
            }
        }
    }

    async fn round(&mut self) -> Result<Round, Fault> {
        let Self { drop, peer, link, .. } = *self;
        // Read before the peer is asked, so a round that is counted has begun after the one before it was.
        let (stored, mut standing) = drop.read_standing(&peer.name).await?;
        self.ahead.take_if(|ahead| ahead.until.is_some_and(|until| until <= Instant::now()));
        let (after, began) = (self.ahead.as_ref().map_or(standing.cursor, |ahead| ahead.cursor), Instant::now());
        let page = link.ask(&Request::Changes { after }).await?;
        let page: Page = wire::decode(&page, MAX_PAGE_BYTES, "peer's page")?;

        if page.cursor < 0 || (page.cursor == after && !page.is_last) {
            return Err(Fault::Malformed("peer's cursor"));
        }
        let scope = self.learn(&page).await?;
        let view = self.view(&page, &scope);
        if page.cursor < after || (view != standing.view && after > 0) {
            self.ahead = None;
            drop.swap_standing(&peer.name, stored, &Standing { view, cursor: 0, ..standing }).await?;
            return Ok(Round::More);
        }

        let Page { changes, cursor, is_last, .. } = page;
        let terms = drop.terms_with(peer, &drop.engine.served()).ok_or(Fault::NotOptedIn)?;
        let missed =
            Applying { drop, link, scope: &scope, terms: &terms, missed: BTreeSet::new() }.apply(changes).await?;
        if missed.is_empty() && self.ahead.is_none() {
            (standing.view, standing.cursor) = (view, cursor);
            if is_last {
                (standing.rounds, standing.caught_up_at) = (standing.rounds + 1, Some(now().as_millisecond()));
            }
            drop.swap_standing(&peer.name, stored, &standing).await?;
            return Ok(if is_last { Round::CaughtUp } else { Round::More });
        }

        if view != standing.view {
            drop.swap_standing(&peer.name, stored, &Standing { view, ..standing }).await?;
        }
        let ahead = self.ahead.get_or_insert(Ahead { cursor, missed: BTreeSet::new(), since: began, until: None });
        ahead.cursor = cursor;
        ahead.missed.extend(missed);
        if !is_last {
            return Ok(Round::More);
        }
        ahead.until.get_or_insert(Instant::now() + (ahead.since.elapsed() * REST_PER_PASS).min(MAX_REST));
        Ok(Round::Missing(ahead.missed.clone()))
    }

    /// Names who is followed, and which deposits each side shares. A cursor has passed over all others, so it holds
    /// only while this stays the same.
    fn view(&self, page: &Page, scope: &Scope) -> Digest {
        let theirs: Vec<u8> = page.shared_keys.iter().flat_map(|key| **key).collect();
        let ours: Vec<u8> = scope.keys().flatten().collect();
        self.drop.engine.keys().digest([b"drop mirror view".as_slice(), &self.peer.node.0, &theirs, &ours])
    }

    /// Keeps the keys that a page names, and returns the scope that follows from them.
    async fn learn(&self, page: &Page) -> Result<Scope, Fault> {
        let Self { drop, peer, .. } = *self;
        let shared_keys = page.shared_keys.iter().map(|key| **key).collect();
        let declared = Declared { peer: drop.peer_key(&peer.name), node: peer.node, id_key: *page.id_key, shared_keys };
        let is_news_to = |books: &mut Books| -> Result<bool, Fault> {
            let mut mirroring = books.mirroring()?.unwrap_or_default();
            let known = mirroring.claims.clone();
            mirroring.claims =
                declared.add_to(known.clone(), drop.id_key.bytes, &books.id_keys()?, &drop.others(peer))?;
            books.set_mirroring(&mirroring);
            Ok(mirroring.claims != known)
        };
        let mut books = drop.read_mirroring().await?;
        if !is_news_to(&mut books)? {
            return Ok(drop.scope(peer, &books)?);
        }
        let mut tx = drop.engine.store().begin_drop().await?;
        let mut books = Books::open(tx.accounts(vec![TOTALS, ID_KEYS, MIRRORING]).await?, now())?;
        is_news_to(&mut books)?;
        let scope = drop.scope(peer, &books)?;
        drop.finish(tx, books).await?;
        Ok(scope)
    }
}
