//! One link, from its handshake to its end.

mod calls;
mod reader;
mod stranger;
mod upkeep;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use switchyard_api::Happening;
use switchyard_federation_protocol::{Extension, Frame, Hello, v1};
use switchyard_link::{Class, Closed, Handshaken, MAX_FRAME_BYTES, Receiver, Sender, printable_within};
use switchyard_model::{LinkTransport, NodeId, TrustLevel};
use tokio::{
    sync::{RwLock, watch},
    time::timeout,
};

use self::{calls::Calls, reader::Reader};
use crate::{
    Node,
    inbound::StoppedRuns,
    metrics::refused_link,
    outbound::{self, Flights},
    roster::{Peer, Roster},
};

const MAX_QUOTED_CHARS: usize = 400;
/// How long a link that is closing waits to answer what it is committing.
const LAST_ANSWERS: Duration = Duration::from_secs(3);

/// A link with a FederationPeer.
pub(crate) struct Link {
    pub(crate) node: Arc<Node>,
    pub(crate) peer: NodeId,
    pub(crate) name: String,
    pub(crate) transport: LinkTransport,
    pub(crate) sender: Sender,
    /// Whether the peer speaks Switchyard's extensions.
    pub(crate) is_extended: bool,
    is_dialled: bool,
    /// The peer's latest, which a RelayFabric node never sends.
    pub(crate) hello: watch::Sender<Option<Hello>>,
    pub(crate) flights: Mutex<Flights>,
    pub(crate) stopped_runs: Mutex<StoppedRuns>,
    /// Shared by the inboxes while they take a batch in, and taken whole to stop them between two.
    pub(crate) taking_in: RwLock<()>,
    calls: Calls,
}

/// Why a link ended, for an operator.
pub(crate) type Ending = String;

/// Text that another node may have had a hand in, made safe for a log or a terminal.
pub(crate) fn printable(text: &str) -> String {
    printable_within(text, MAX_QUOTED_CHARS)
}

pub(crate) fn send(sender: &Sender, class: Class, frame: impl Into<Frame>) {
    sender.send(class, frame.into().encode().into());
}

impl Link {
    pub(crate) fn send(&self, class: Class, frame: impl Into<Frame>) {
        send(&self.sender, class, frame);
    }

    /// `None` once it has been deleted or blocked, or its name is another node's. The link then ends.
    pub(crate) fn peer_in<'a>(&self, roster: &'a Roster) -> Option<&'a Arc<Peer>> {
        roster.with_id(self.peer).filter(|peer| peer.name == self.name && peer.spec.trust() != TrustLevel::Blocked)
    }

    async fn carry(self: &Arc<Self>, mut receiver: Receiver, first: Frame) -> Ending {
        let (mut reader, workers) = Reader::new(self.clone());
        if let Err(ending) = reader.take(first).await {
            return ending;
        }
        // Before the rest is dropped, so that answers still come in while a draining lane waits for them.
        let stop = tokio_util::sync::CancellationToken::new();
        let sending = async {
            outbound::run(self, &stop).await;
            stop.cancel();
        };
        let stopped = async {
            stop.cancelled().await;
            timeout(LAST_ANSWERS, self.taking_in.write()).await
        };
        let the_rest = async {
            let ending = tokio::select! {
                ending = reader.run(&mut receiver) => ending,
                ending = self.keep_alive() => ending,
                ending = self.follow_roster() => ending,
                () = workers => "this node is stopping".to_owned(),
                () = self.record_presence() => "this node is stopping".to_owned(),
                _no_more = stopped => {
                    self.sender.finish().await;
                    "this node is stopping".to_owned()
                }
            };
            self.sender.close(&ending);
            stop.cancel();
            ending
        };
        tokio::join!(sending, the_rest).1
    }
}

impl Node {
    fn hello(&self, welcome: bool) -> Hello {
        let timeout_ms = self.roster().settings().link_timeout.get().as_millis() as u32;
        Hello { now: self.clock.now().agreed, timeout_ms, welcome }
    }

    /// A RelayFabric node ignores the hello and answers the ping, so either kind of node shows itself at once.
    fn greet(&self, sender: &Sender, welcome: bool) {
        send(sender, Class::Control, Extension::Hello(self.hello(welcome)));
        send(sender, Class::Control, v1::Frame::Ping);
    }

    fn ending(&self, closed: &Closed) -> Ending {
        if closed.is_oversized() {
            self.metrics.count_refused_link(refused_link::OVERSIZED);
        }
        printable(&closed.to_string())
    }

    /// Frames that are unknown or cannot be decoded are counted and passed over.
    async fn next_frame(&self, receiver: &mut Receiver) -> Result<Frame, Ending> {
        loop {
            match Frame::decode(&receiver.recv().await.map_err(|closed| self.ending(&closed))?) {
                Some(frame) => return Ok(frame),
                None => self.metrics.ignored_frames.inc(),
            };
            tokio::task::yield_now().await;
        }
    }

    fn refuse(&self, shaken: Handshaken, reason: &str) {
        self.metrics.count_refused_link(reason);
        tracing::debug!(node = %shaken.peer(), reason, "refused a link");
        shaken.start(0).0.close(&format!("refused: {reason}"));
    }

    async fn run_with_peer(self: &Arc<Self>, mut shaken: Handshaken, peer: &Peer, is_dialled: bool) {
        let (id, transport, patience) =
            (shaken.peer(), shaken.transport(), self.roster().settings().link_timeout.get());
        let Some(_seat) = self.presence.take_seat(id) else {
            self.engine.ring(&upkeep::probe_topic(&peer.name));
            return self.refuse(shaken, refused_link::TOO_MANY);
        };
        shaken.vouch();
        let (sender, mut receiver) = shaken.start(MAX_FRAME_BYTES);
        self.greet(&sender, peer.may_send);
        let first = match timeout(patience.max(Duration::from_secs(10)), self.next_frame(&mut receiver)).await {
            Ok(Ok(Frame::Extension(Extension::Join { peer, secret }))) => {
                return self.let_join(&sender, id, &peer, &secret).await;
            }
            Ok(Ok(first)) => first,
            Ok(Err(ending)) => return self.note_ending(&peer.name, &ending),
            Err(_) => return self.note_ending(&peer.name, "it said nothing"),
        };
        let is_extended = matches!(first, Frame::Extension(_));
        tracing::info!(peer = peer.name, %transport, extensions = is_extended, "linked");
        self.presence.note_trouble(&peer.name, None);
        let link = Arc::new(Link {
            node: self.clone(),
            peer: id,
            name: peer.name.clone(),
            transport,
            sender,
            is_extended,
            is_dialled,
            hello: watch::Sender::new(None),
            flights: Mutex::default(),
            stopped_runs: Mutex::default(),
            taking_in: RwLock::default(),
            calls: Calls::new(),
        });
        self.engine.emit(|| Happening::Federation { peer: peer.name.clone(), up: true });
        let ending = Box::pin(link.carry(receiver, first)).await;
        self.engine.emit(|| Happening::Federation { peer: peer.name.clone(), up: false });
        link.abandon();
        self.note_ending(&peer.name, &ending);
        link.note_seen().await;
    }

    fn note_ending(&self, peer: &str, ending: &str) {
        tracing::info!(peer, "the link has ended: {ending}");
        if self.roster().named(peer).is_some() {
            self.presence.note_trouble(peer, Some(format!("its last link ended: {ending}")));
        }
    }
}

pub(crate) async fn run(node: Arc<Node>, shaken: Handshaken, is_dialled: bool) {
    let peer = node.roster().with_id(shaken.peer()).cloned();
    match peer {
        _ if shaken.peer() == node.id => node.refuse(shaken, refused_link::IMPOSTOR),
        Some(peer) if peer.spec.trust() == TrustLevel::Blocked => node.refuse(shaken, refused_link::BLOCKED),
        Some(peer) => node.run_with_peer(shaken, &peer, is_dialled).await,
        None => node.run_with_stranger(shaken).await,
    }
}
