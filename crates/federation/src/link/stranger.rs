//! A link with a node that is no FederationPeer. It may spend an invite, or trade advertisements with a public node.

use std::time::Duration;

use switchyard_federation_protocol::{Answer, Extension, Frame, v1};
use switchyard_link::{Class, Handshaken, Receiver, Sender};
use switchyard_model::{DiscoveryScope, NodeId, Refusal};

use super::{Ending, send};
use crate::{Node, metrics::refused_link};

const LIFETIME: Duration = Duration::from_secs(10);
const MAX_FRAME_BYTES: usize = 32 << 10;
const MAX_FRAMES: usize = 64;
const UNKNOWN: &str = "this node has no FederationPeer with your node id";

impl Node {
    pub(super) async fn let_join(&self, sender: &Sender, joiner: NodeId, peer: &str, secret: &[u8; 32]) {
        send(sender, Class::Control, Extension::JoinAnswer(self.answer_join(joiner, peer, secret).await));
        sender.finish().await;
    }

    pub(super) async fn run_with_stranger(&self, shaken: Handshaken) {
        let (id, mut rosters) = (shaken.peer(), self.roster.subscribe());
        let (sender, mut receiver) = shaken.start(MAX_FRAME_BYTES);
        self.greet(&sender, false);
        let made_known = async {
            let _outlives_it = rosters.wait_for(|roster| roster.with_id(id).is_some()).await.is_ok();
        };
        let ending = tokio::time::timeout(LIFETIME, async {
            match self.next_frame(&mut receiver).await {
                Ok(Frame::Extension(Extension::Join { peer, secret })) => {
                    self.let_join(&sender, id, &peer, &secret).await;
                    Ending::new()
                }
                Ok(first) => tokio::select! {
                    ending = self.hear_out(id, first, &sender, &mut receiver) => ending,
                    () = made_known => "your node is a peer now; dial again".to_owned(),
                    () = self.engine.draining() => "this node is stopping".to_owned(),
                },
                Err(ending) => ending,
            }
        });
        sender.close(ending.await.as_deref().unwrap_or(UNKNOWN));
    }

    async fn hear_out(&self, id: NodeId, mut frame: Frame, sender: &Sender, receiver: &mut Receiver) -> Ending {
        self.metrics.count_refused_link(refused_link::UNKNOWN);
        self.presence.note_stranger(id, None);
        let is_public = || self.roster().settings().discovery == DiscoveryScope::Public;
        if is_public() {
            send(sender, Class::Control, v1::Frame::AdvertReq);
        }
        for _ in 0..MAX_FRAMES {
            match frame {
                Frame::V1(v1::Frame::Ping) => send(sender, Class::Control, v1::Frame::Pong),
                Frame::V1(v1::Frame::AdvertReq) if is_public() => {
                    self.metrics.adverts.sent.inc();
                    send(
                        sender,
                        Class::Control,
                        v1::Frame::Advert { advert: self.signed_advert(&self.roster()).into() },
                    );
                }
                Frame::V1(v1::Frame::Advert { advert }) => {
                    if let Some(heard) = self.believe(id, *advert, None, is_public()) {
                        self.presence.note_stranger(id, Some(heard));
                    }
                }
                Frame::V1(v1::Frame::Envelope { .. }) => self.metrics.count_refusal(Refusal::PeerNotTrusted, false),
                Frame::V1(v1::Frame::Sealed { .. }) => self.metrics.count_refusal(Refusal::PeerNotTrusted, true),
                Frame::Extension(Extension::Carry { number, .. }) => {
                    self.metrics.count_refusal(Refusal::PeerNotTrusted, false);
                    let refused = Answer::Refused(Refusal::PeerNotTrusted.to_string());
                    send(sender, Class::Control, Extension::Answers(vec![(number, refused)]));
                }
                _ => {}
            }
            frame = match self.next_frame(receiver).await {
                Ok(frame) => frame,
                Err(ending) => return ending,
            };
        }
        UNKNOWN.to_owned()
    }
}
