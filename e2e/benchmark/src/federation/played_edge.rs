//! An edge without a store: a real link, on which it keeps the beat and sends back each message that it gets.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use switchyard_federation_protocol::{
    Answer, Cargo, Extension, Frame, Header, Hello, Leg, Letter, Parcel, SigningKey, Waybill, decode, encode, node_id,
    sha256, v1,
};
use switchyard_link::{Class, Identity, MAX_FRAME_BYTES, Receiver, Sender, dial};
use switchyard_model::{FederationSettings, MessageId, NodeId, PeerAddress, Trail};
use tokio::time::{Instant, interval_at, timeout};

use super::sites::UPLINK;

/// The default, which the router has too.
pub(super) fn link_timeout() -> Duration {
    FederationSettings::default().link_timeout.get()
}

#[derive(Clone)]
pub(super) struct PlayedEdge {
    /// Its FederationPeer's, and that of the route on it that the router sends to.
    pub name: String,
    key: SigningKey,
    /// The messages that it has sent back, and that the router has taken.
    returned: Arc<AtomicU64>,
}

pub(super) struct PlayedLink {
    edge: PlayedEdge,
    router: NodeId,
    sender: Sender,
    receiver: Receiver,
}

impl PlayedEdge {
    pub(super) fn new(number: u64) -> Self {
        Self { name: format!("edge-{number}"), key: SigningKey::from_bytes(&rand::random()), returned: Arc::default() }
    }

    pub(super) fn id(&self) -> NodeId {
        node_id(&self.key)
    }

    pub(super) fn returned(&self) -> u64 {
        self.returned.load(Ordering::Relaxed)
    }

    /// Dials once, and waits for the router's welcome.
    pub(super) async fn link(&self, address: &PeerAddress, router: NodeId) -> Result<PlayedLink> {
        let (sender, receiver) = dial(&Identity::new(&self.key)?, address, router).await?.start(MAX_FRAME_BYTES);
        let mut link = PlayedLink { edge: self.clone(), router, sender, receiver };
        let timeout_ms = link_timeout().as_millis().try_into()?;
        link.send(Class::Control, Extension::Hello(Hello { now: Timestamp::now(), timeout_ms, welcome: true }));
        match timeout(link_timeout(), link.next_frame()).await.context("the router said nothing")?? {
            Frame::Extension(Extension::Hello(Hello { welcome: true, .. })) => Ok(link),
            _ => bail!("the router did not welcome it"),
        }
    }
}

impl PlayedLink {
    /// Returns why the link has ended. Nothing dials again, so a link that lasts has never been down.
    pub(super) async fn serve(mut self) -> anyhow::Error {
        let beat = link_timeout() / 3;
        let mut beats = interval_at(Instant::now() + beat, beat);
        loop {
            let step = tokio::select! {
                frame = self.next_frame() => frame.and_then(|frame| self.take(frame)),
                _ = beats.tick() => self.beat(),
            };
            if let Err(error) = step {
                return error.context(format!("the link of {}", self.edge.name));
            }
        }
    }

    fn send(&self, class: Class, frame: impl Into<Frame>) {
        self.sender.send(class, frame.into().encode().into());
    }

    async fn next_frame(&mut self) -> Result<Frame> {
        Frame::decode(&self.receiver.recv().await?).context("a frame cannot be decoded")
    }

    fn beat(&self) -> Result<()> {
        ensure!(self.sender.silence() <= link_timeout(), "the router has been silent for {:?}", self.sender.silence());
        self.send(Class::Control, Extension::Beat(Timestamp::now()));
        Ok(())
    }

    fn take(&self, frame: Frame) -> Result<()> {
        match frame {
            Frame::V1(v1::Frame::Ping) => self.send(Class::Control, v1::Frame::Pong),
            Frame::Extension(Extension::Carry { number, cargo, .. }) => {
                let Cargo::Parcel(parcel) = decode(&cargo)? else { bail!("the router sent no parcel") };
                let cargo = encode(&Cargo::Parcel(self.turn_round(&parcel)?));
                self.send(Class::Control, Extension::Answers(vec![(number, Answer::Taken)]));
                self.send(
                    Class::Normal,
                    Extension::Carry { number, is_urgent: false, cargo, left_out: Vec::new(), run: None },
                );
            }
            Frame::Extension(Extension::Answers(answers)) => {
                for (_, answer) in answers {
                    ensure!(answer == Answer::Taken, "the router answered a message with {answer:?}");
                    self.edge.returned.fetch_add(1, Ordering::Relaxed);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A new message of this edge's own, with the same text.
    fn turn_round(&self, parcel: &Parcel) -> Result<Parcel> {
        let (header, route) = parcel.verify(self.router, self.edge.id())?;
        ensure!(route == self.edge.name, "it got the message for {route}");
        let content = encode(&Letter { trail: Trail::default().to_string(), ..decode(&parcel.content)? });
        let id = MessageId(uuid::Uuid::now_v7());
        let mut waybill = Waybill::new(&Header { id, origin: self.edge.id(), content: sha256(&content), ..header });
        let leg = Leg { at: Timestamp::now(), to: self.router, route: UPLINK.to_owned(), withholds_emergency: false };
        waybill.attest(&self.edge.key, leg);
        Ok(Parcel { waybill, content })
    }
}
