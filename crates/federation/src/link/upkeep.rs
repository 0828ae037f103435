//! What a link does besides carrying messages: showing that it is alive, and following this node's configuration.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_engine::is_unset;
use switchyard_federation_protocol::{Extension, v1};
use switchyard_link::Class;
use switchyard_model::TrustLevel;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Ending, Link};
use crate::{presence::Seen, records};

const SHORTEST_BEAT: Duration = Duration::from_millis(200);
/// For an older link to show that it is alive, once its peer has made another.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);
const SEEN_EVERY: Duration = Duration::from_secs(60);

pub(super) fn probe_topic(peer: &str) -> String {
    format!("fed probe {peer}")
}

impl Link {
    /// Anybody's time is better than none. A clock that is set yields only to a trusted peer that an edge chose to dial.
    pub(super) fn hear_time(&self, theirs: Timestamp) {
        let roster = self.node.roster();
        let Some(peer) = self.peer_in(&roster).filter(|peer| peer.may_send) else { return };
        let now = self.node.clock.now();
        let is_authority =
            self.is_dialled && peer.spec.trust() == TrustLevel::Trusted && !self.node.engine.store().is_shared();
        if is_authority || (is_unset(now.local) && (is_unset(now.agreed) || !is_unset(theirs))) {
            self.node.clock.adopt(theirs);
        }
    }

    pub(super) async fn keep_alive(&self) -> Ending {
        let topic = probe_topic(&self.name);
        // A peer that dials again has often lost the link that still holds its lane.
        self.node.engine.ring(&topic);
        let (probes, mut hellos) = (self.node.engine.doorbell(&topic), self.hello.subscribe());
        loop {
            let patience = self.node.roster().settings().link_timeout.get();
            let theirs = hellos.borrow_and_update().map(|hello| Duration::from_millis(hello.timeout_ms.into()));
            let beat = (patience.min(theirs.unwrap_or(patience)) / 3).max(SHORTEST_BEAT);
            let is_probed = tokio::select! {
                () = sleep(beat) => false,
                Ok(()) = hellos.changed() => false,
                () = probes.notified() => true,
            };
            if self.is_extended {
                self.send(Class::Control, Extension::Beat(self.node.clock.now().agreed));
            }
            if is_probed || !self.is_extended {
                self.send(Class::Control, v1::Frame::Ping);
            }
            if is_probed {
                let wait = PROBE_PATIENCE.min(beat);
                sleep(wait).await;
                if self.sender.silence() > wait {
                    return "the peer has made a new link, and this one is silent".to_owned();
                }
            }
            if self.sender.silence() > patience {
                return format!("nothing came for {} s", patience.as_secs());
            }
        }
    }

    /// Tells the peer of each change that concerns it, and ends when it is a peer no longer.
    pub(super) async fn follow_roster(&self) -> Ending {
        let (mut rosters, mut terms, mut told, mut renew_at) =
            (self.node.roster.subscribe(), None, None, Instant::now());
        let mut has_asked = false;
        loop {
            let roster = rosters.borrow_and_update().clone();
            let Some(peer) = self.peer_in(&roster) else { return "the peer has been blocked or removed".to_owned() };
            let hello = self.node.hello(peer.may_send);
            if terms.replace((hello.welcome, hello.timeout_ms)) != terms && self.is_extended {
                self.send(Class::Control, Extension::Hello(hello));
            }
            let telling = self.telling(&roster, peer);
            if telling.is_some() && !self.is_extended && !std::mem::replace(&mut has_asked, true) {
                self.send(Class::Control, v1::Frame::AdvertReq);
            }
            if told.as_ref() != Some(&telling) || renew_at <= Instant::now() {
                self.advertise(&roster, telling.as_ref());
                (told, renew_at) = (Some(telling), Instant::now() + roster.settings().advert_ttl.get() / 2);
            }
            drop(roster);
            tokio::select! {
                Ok(()) = rosters.changed() => {}
                () = sleep_until(renew_at) => {}
            }
        }
    }

    pub(super) async fn note_seen(&self) {
        let at = Timestamp::now().checked_sub(self.sender.silence()).unwrap_or_default();
        if let Err(error) = records::put(&self.node.engine, &self.peer.0, &Seen { node: self.peer, at }).await {
            tracing::debug!(peer = self.name, %error, "could not record when the peer was last seen");
        }
    }

    /// In case this router is killed. A lone node spares its disk, which may be an SD card.
    pub(super) async fn record_presence(&self) {
        loop {
            self.note_seen().await;
            sleep(if self.node.engine.store().is_shared() { SEEN_EVERY } else { 15 * SEEN_EVERY }).await;
        }
    }
}
