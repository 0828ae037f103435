//! Cards and receipts: giving them, passing them back, and acting on those that have come home.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_engine::{Error, Result};
use switchyard_federation_protocol::{Card, Cargo, Fault, Header, Parcel, Reply, Waybill, Word, encode};
use switchyard_model::{DeliveryId, Endpoint, MessageId, Priority, Refusal};
use switchyard_routing::after;
use switchyard_store::Digest;

use super::{
    envelope::blank,
    judge::{Accepted, Declined, Door, Judged},
};
use crate::{Node, cards::Addressee};

/// A reply may travel for this long after its parcel has expired.
const GRACE: Duration = Duration::from_secs(3600);
/// An origin that keeps using an old card is sent the new one at most once in so many seconds.
const CORRECTION_SPACING: i64 = 60;

pub(super) enum Errand {
    /// It is signed only if it is run.
    Give {
        way: Way,
        waybill: Waybill,
        word: Word,
    },
    PassBack {
        way: Way,
        reply: Reply,
    },
    KeepCard(Addressee, Card),
    Confirm(DeliveryId),
}

pub(super) struct Way {
    peer: String,
    /// By the local clock.
    expires_at: Timestamp,
    /// A second reply with the same is not queued.
    once: Digest,
}

impl Door<'_> {
    fn way(&self, peer: &str, header: &Header, once: &[&[u8]]) -> Way {
        let once = self.node.engine.keys().digest([b"reply".as_slice()].iter().chain(once));
        Way { peer: peer.to_owned(), expires_at: self.now.to_local(after(header.expires_at, GRACE)), once }
    }

    pub(super) fn reply(&self, parcel: &Parcel, header: &Header, word: Word) -> Errand {
        let target = parcel.waybill.hops.first().map_or("", |first| &first.leg.route);
        let occasion = match &word {
            Word::Card(card) if header.form == switchyard_federation_protocol::Form::Sealed => {
                let period = self.now.agreed.as_second() / CORRECTION_SPACING;
                [&card.edition().to_be_bytes()[..], &period.to_be_bytes(), target.as_bytes()].concat()
            }
            _ => [&header.id.0.as_bytes()[..], &header.token].concat(),
        };
        let way = self.way(&self.peer.name, header, &[&header.origin.0, &occasion]);
        Errand::Give { way, waybill: parcel.waybill.clone(), word }
    }

    pub(super) fn judge_reply(&self, reply: Reply) -> Judged {
        let (header, next) = reply.verify(self.from, self.node.id)?;
        if after(header.expires_at, GRACE) <= self.now.agreed {
            return Err(Declined::refused(Refusal::TtlExpired, "it is a reply to a message that has long expired"));
        }
        let errand = match next {
            Some(next) => {
                let gone = || Declined::refused(Refusal::NoRoute, "it is a reply for a node that is a peer no longer");
                let way = self.way(&self.roster.with_id(next).ok_or_else(gone)?.name, &header, &[&reply.signature]);
                Errand::PassBack { way, reply }
            }
            None => {
                let token = header.recipient.and_then(|recipient| self.node.read_token(recipient, &header.token));
                match (reply.word()?, token.ok_or(Fault::Forged)?) {
                    (Word::Card(card), (addressee, _)) => Errand::KeepCard(addressee, card),
                    (Word::Receipt, (_, delivery)) => Errand::Confirm(delivery.ok_or(Fault::Malformed)?),
                }
            }
        };
        Ok(Accepted { errands: vec![errand], ..Accepted::default() })
    }
}

impl Node {
    async fn queue_reply(&self, Way { peer, expires_at, once }: Way, reply: Reply) -> Result<()> {
        let source = Endpoint::fed(&peer, "reply").map_err(|error| Error::Internal(error.to_string()))?;
        let mut note = blank(MessageId(uuid::Uuid::now_v7()), source, Timestamp::now());
        note.priority = Priority::High;
        if let Some(passage) = &mut note.passage {
            passage.signed = encode(&Cargo::Reply(reply));
        }
        self.engine.send_note(note, expires_at, once).await
    }

    pub(super) async fn run_errands(&self, errands: Vec<Errand>) -> Result<()> {
        for errand in errands {
            let run = async {
                match errand {
                    Errand::Give { way, waybill, word } => {
                        self.queue_reply(way, Reply::new(self.key(), waybill, &word)).await
                    }
                    Errand::PassBack { way, reply } => self.queue_reply(way, reply).await,
                    Errand::KeepCard(addressee, card) => self.keep_card(addressee, &card).await,
                    Errand::Confirm(delivery) => Ok(self.engine.store().confirm(delivery, Timestamp::now()).await?),
                }
            };
            Box::pin(run).await?;
        }
        Ok(())
    }
}
