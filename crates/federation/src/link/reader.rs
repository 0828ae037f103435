//! Reads a link's frames, and hands each to what deals with it. It never waits for the store.

use std::{sync::Arc, time::Duration};

use switchyard_api::Advertisement;
use switchyard_federation_protocol::{Assembly, Extension, Frame, MAX_CALLS, Piece, SignedOffers, v1};
use switchyard_link::{Class, Receiver};
use switchyard_model::DiscoveryScope;
use tokio::sync::{mpsc, watch};

use super::{Ending, Link};
use crate::{
    inbound::{Arrival, Inbox},
    outbound::Ticket,
    records,
};

/// Between two writes of one peer's advertisement.
const ADVERT_SPACING: Duration = Duration::from_millis(200);

pub(super) struct Reader {
    link: Arc<Link>,
    urgent: Inbox,
    ordinary: Inbox,
    assembly: Assembly,
    requests: mpsc::Sender<(u64, Vec<u8>)>,
    advert: watch::Sender<Option<Advertisement>>,
}

impl Reader {
    /// With the work that it hands on, which has to run beside it.
    pub(super) fn new(link: Arc<Link>) -> (Self, impl Future<Output = ()>) {
        let ((urgent, take_urgent), (ordinary, take_ordinary)) = (Inbox::new(link.clone()), Inbox::new(link.clone()));
        let ((requests, requested), (advert, adverts)) = (mpsc::channel(MAX_CALLS), watch::channel(None));
        let reader = Self { link: link.clone(), urgent, ordinary, assembly: Assembly::default(), requests, advert };
        let work = async move {
            tokio::join!(take_urgent, take_ordinary, link.serve_calls(requested), keep_adverts(&link, adverts));
        };
        (reader, work)
    }

    pub(super) async fn run(&mut self, receiver: &mut Receiver) -> Ending {
        loop {
            let taken = match self.link.node.next_frame(receiver).await {
                Ok(frame) => self.take(frame).await,
                Err(ending) => Err(ending),
            };
            if let Err(ending) = taken {
                return ending;
            }
            tokio::task::consume_budget().await;
        }
    }

    pub(super) async fn take(&mut self, frame: Frame) -> Result<(), Ending> {
        match frame {
            Frame::V1(frame) => self.take_v1(frame).await,
            Frame::Extension(frame) if self.link.is_extended => return self.take_extension(frame).await,
            Frame::Extension(_) => drop(self.link.node.metrics.ignored_frames.inc()),
        }
        Ok(())
    }

    async fn take_v1(&mut self, frame: v1::Frame) {
        let link = &self.link;
        match frame {
            v1::Frame::Envelope { .. } | v1::Frame::Sealed { .. } => self.ordinary.push(Arrival::v1(&frame)),
            v1::Frame::Ack { id } => {
                if let Ok(id) = id.parse() {
                    link.land(Ticket::Id(id), &switchyard_federation_protocol::Answer::Taken).await;
                }
            }
            v1::Frame::Ping => link.send(Class::Control, v1::Frame::Pong),
            v1::Frame::Pong => {}
            v1::Frame::AdvertReq => {
                let roster = link.node.roster();
                if let Some(telling) = link.peer_in(&roster).and_then(|peer| link.telling(&roster, peer)) {
                    link.advertise(&roster, Some(&telling));
                    tokio::task::yield_now().await;
                }
            }
            v1::Frame::Advert { advert } => self.take_advert(*advert, None).await,
        }
    }

    async fn take_extension(&mut self, frame: Extension) -> Result<(), Ending> {
        let link = &self.link;
        match frame {
            Extension::Hello(hello) => {
                link.hear_time(hello.now);
                link.hello.send_replace(Some(hello));
            }
            Extension::Beat(now) => link.hear_time(now),
            Extension::Carry { number, is_urgent, cargo, left_out, run } => {
                let inbox = if is_urgent { &self.urgent } else { &self.ordinary };
                inbox.push(Arrival::numbered(number, run, cargo, left_out));
            }
            Extension::Answers(answers) => {
                for (number, answer) in answers {
                    link.land(Ticket::Number(number), &answer).await;
                }
            }
            Extension::Piece(piece) => return self.take_piece(piece),
            Extension::Advert(frame, offers) => match v1::Frame::decode(&frame) {
                Ok(v1::Frame::Advert { advert }) => self.take_advert(*advert, Some(offers)).await,
                _ => drop(link.node.metrics.adverts.rejected.inc()),
            },
            Extension::Withdraw => drop(self.advert.send_replace(None)),
            Extension::Join { .. } | Extension::JoinAnswer(_) => drop(link.node.metrics.ignored_frames.inc()),
        }
        Ok(())
    }

    fn take_piece(&mut self, piece: Piece) -> Result<(), Ending> {
        let (call, is_answer) = (piece.call, piece.is_answer);
        match self.assembly.add(piece).map_err(|_| "the peer's calls are too many or too large")? {
            Some(answer) if is_answer => self.link.calls.answered(call, answer),
            Some(request) => {
                self.requests.try_send((call, request)).map_err(|_| "the peer's calls are too many or too large")?;
            }
            None => {}
        }
        Ok(())
    }

    async fn take_advert(&mut self, advert: v1::Advert, offers: Option<SignedOffers>) {
        let roster = self.link.node.roster();
        let is_wanted = roster.settings().discovery == DiscoveryScope::Public
            || self.link.peer_in(&roster).is_some_and(|peer| peer.may_be_sent_to());
        if let Some(heard) = self.link.node.believe(self.link.peer, advert, offers, is_wanted) {
            self.advert.send_replace(Some(heard));
        }
        tokio::task::yield_now().await;
    }
}

async fn keep_adverts(link: &Link, mut adverts: watch::Receiver<Option<Advertisement>>) {
    let (engine, name) = (&link.node.engine, &link.peer.0);
    while adverts.changed().await.is_ok() {
        let latest = adverts.borrow_and_update().clone();
        let kept = match latest {
            Some(advert) => records::put(engine, name, &advert).await,
            None => records::delete::<Advertisement>(engine, name).await,
        };
        match kept {
            Ok(()) => engine.ring(switchyard_model::SERVICES_LANE),
            Err(_) => adverts.mark_changed(),
        }
        tokio::time::sleep(ADVERT_SPACING).await;
    }
}
