//! What this router's links have carried and refused.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::{Metric, Registry},
};
use switchyard_model::Refusal;

type Labelled<M> = Family<[(&'static str, String); 1], M>;

/// Why a link that completed its handshake is closed at once.
pub(crate) mod refused_link {
    pub(crate) const BLOCKED: &str = "blocked";
    pub(crate) const UNKNOWN: &str = "unknown";
    pub(crate) const IMPOSTOR: &str = "impostor";
    pub(crate) const TOO_MANY: &str = "too_many";
    pub(crate) const OVERSIZED: &str = "oversized";
    pub(crate) const INVITE: &str = "invite";
    pub(super) const ALL: [&str; 6] = [BLOCKED, UNKNOWN, IMPOSTOR, TOO_MANY, OVERSIZED, INVITE];
}

/// All of one kind of thing, and of those the ones that were refused.
pub(crate) struct Traffic {
    pub(crate) received: Counter,
    pub(crate) sent: Counter,
    pub(crate) rejected: Counter,
}

pub(crate) struct Metrics {
    pub(crate) registry: Registry,
    pub(crate) messages: Traffic,
    pub(crate) sealed: Traffic,
    pub(crate) adverts: Traffic,
    pub(crate) file_bytes_received: Counter,
    pub(crate) file_bytes_sent: Counter,
    pub(crate) ignored_frames: Counter,
    pub(crate) put_off: Counter,
    refusals: Labelled<Counter>,
    refused_links: Labelled<Counter>,
    peer_up: Labelled<Gauge>,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn series<M: Clone + Default>(family: &Labelled<M>, label: &'static str, value: &str) -> M {
    family.get_or_create_owned(&[(label, value.to_owned())])
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("relayfabric");
        let r = &mut registry;
        let file_bytes: Labelled<Counter> = add(r, "federation_file_bytes", "Bytes of attachments that crossed links");
        let metrics = Self {
            messages: Traffic {
                received: add(r, "federation_ingress", "Messages taken from peers, not counting duplicates"),
                sent: add(r, "federation_egress", "Messages that peers have taken"),
                rejected: add(r, "federation_rejected", "Messages from other nodes that were refused"),
            },
            sealed: Traffic {
                received: add(r, "sealed_ingress", "Sealed messages taken from peers, to open or to pass on"),
                sent: add(r, "sealed_egress", "Sealed messages that peers have taken"),
                rejected: add(r, "sealed_rejected", "Sealed messages that were refused, or might not be opened"),
            },
            adverts: Traffic {
                received: add(r, "advert_rx", "Advertisements accepted"),
                sent: add(r, "advert_tx", "Advertisements sent"),
                rejected: add(r, "advert_rejected", "Advertisements refused"),
            },
            file_bytes_received: series(&file_bytes, "direction", "received"),
            file_bytes_sent: series(&file_bytes, "direction", "sent"),
            ignored_frames: add(r, "federation_frames_ignored", "Frames that were unknown or could not be decoded"),
            put_off: add(r, "federation_put_off", "Messages that were left with their peer, to be sent again"),
            refusals: add(r, "federation_refusals", "Messages from other nodes that were refused, by reason"),
            refused_links: add(r, "federation_links_refused", "Handshakes and links that were refused, by reason"),
            peer_up: add(r, "federation_peer_up", "Whether this router is sending to the peer"),
            registry,
        };
        // A series that starts at zero shows its first increase.
        Refusal::ALL.iter().for_each(|reason| drop(series(&metrics.refusals, "reason", reason.as_str())));
        let of_handshakes = switchyard_link::Refusal::ALL.iter().map(|refusal| refusal.as_str());
        of_handshakes
            .chain(refused_link::ALL)
            .for_each(|reason| drop(series(&metrics.refused_links, "reason", reason)));
        metrics
    }

    pub(crate) fn count_refusal(&self, reason: Refusal, is_sealed: bool) {
        self.messages.rejected.inc();
        self.sealed.rejected.inc_by(is_sealed.into());
        series(&self.refusals, "reason", reason.as_str()).inc();
    }

    pub(crate) fn count_refused_link(&self, reason: &str) {
        series(&self.refused_links, "reason", reason).inc();
    }

    pub(crate) fn peer_up(&self, peer: &str) -> Gauge {
        series(&self.peer_up, "peer", peer)
    }

    pub(crate) fn forget_peer(&self, peer: &str) {
        self.peer_up.remove(&[("peer", peer.to_owned())]);
    }
}
