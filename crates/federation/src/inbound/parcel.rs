//! A parcel: to read, to open, to answer with a card, or to pass on unread.

use switchyard_federation_protocol::{Fault, Form, Header, Letter, Parcel, Sealed, Word, decode};
use switchyard_model::{
    Refusal, Seal,
    limits::{MAX_FEDERATED_TTL, MAX_LINKS},
};
use switchyard_routing::{RouteEntry, after};

use super::{
    Arrival,
    envelope::Draft,
    judge::{Accepted, Declined, Door, Judged},
};
use crate::clock::TOLERANCE;

/// A parcel whose signatures hold.
struct Verified<'a> {
    parcel: &'a Parcel,
    header: &'a Header,
    route: &'a RouteEntry,
    left_out: &'a [u8],
}

impl Door<'_> {
    pub(super) async fn judge_parcel(&self, parcel: &Parcel, arrival: &Arrival) -> Judged {
        let (header, target) = parcel.verify(self.from, self.node.id)?;
        let route = self.entrance(target)?;
        if header.expires_at <= self.now.agreed {
            return Err(Declined::refused(Refusal::TtlExpired, "it has expired, or one of the two clocks is wrong"));
        }
        if header.expires_at > after(self.now.agreed, MAX_FEDERATED_TTL + TOLERANCE) {
            return Err(Declined::refused(
                Refusal::Malformed,
                "it would live for over 31 days, or one of the two clocks is wrong",
            ));
        }
        let gateways: Vec<_> = parcel.waybill.legs(header.origin).map(|(signer, leg)| (signer, leg.at)).collect();
        let (links, is_for_here) = (gateways.len(), header.recipient == Some(self.node.id));
        self.check_way(route, &gateways, links, is_for_here)?;

        let mut draft = self.draft(header.id, &route.name, gateways, header.expires_at)?;
        draft.envelope.priority = parcel.waybill.priority(&header);
        draft.passage.mode = header.form.mode();
        (draft.passage.links, draft.passage.hop_limit) = (links as u8, header.hop_limit.min(MAX_LINKS));
        draft.passage.signed.clone_from(&arrival.cargo);
        let verified = Verified { parcel, header: &header, route, left_out: &arrival.left_out };
        let may_open = is_for_here && self.roster.served.routes().opens_seals(route);
        match header.form {
            Form::Gateway | Form::Signed => self.take_letter(draft, decode(&parcel.content)?, &verified).await,
            Form::Sealed if may_open => self.open(draft, &verified).await,
            Form::Inquiry if may_open => {
                let errand = self.reply(parcel, &header, Word::Card(self.node.own_card(route).await?));
                Ok(Accepted { errands: vec![errand], ..Accepted::default() })
            }
            Form::Inquiry if is_for_here => {
                Err(Declined::refused(Refusal::SecurityDowngradeRefused, "its route may not open seals"))
            }
            Form::Sealed if is_for_here => Ok(self.take_unread(draft, &verified).await?.unopened()),
            Form::Sealed | Form::Inquiry => self.take_unread(draft, &verified).await,
        }
    }

    async fn take_letter(&self, mut draft: Draft, mut letter: Letter, verified: &Verified<'_>) -> Judged {
        let (header, files) = (verified.header, std::mem::take(&mut letter.files));
        draft.read(letter)?;
        self.attach_files(&mut draft.envelope, header, Some(files), verified.left_out).await?;
        self.accept(draft.finish(), header.recipient, header.expires_at)
    }

    async fn take_unread(&self, mut draft: Draft, Verified { header, left_out, .. }: &Verified<'_>) -> Judged {
        let recipient = header.recipient.and_then(|id| self.roster.with_id(id)).map(|peer| peer.name.clone());
        draft.passage.seal = Some(match header.form {
            Form::Inquiry => Seal::Inquiry { recipient },
            _ => Seal::Closed { recipient },
        });
        self.attach_files(&mut draft.envelope, header, None, left_out).await?;
        // Two seals of one message may be for two routes of its recipient, who alone can tell.
        self.accept_as(draft.finish(), header.recipient, &header.content[..], header.expires_at)
    }

    async fn open(&self, mut draft: Draft, verified: &Verified<'_>) -> Judged {
        let &Verified { parcel, header, route, .. } = verified;
        (draft.passage.seal, draft.passage.signed) = (Some(Seal::Opened), Vec::new());
        let sealed: Sealed = decode(&parcel.content)?;
        if sealed.is_v1() {
            let inner = sealed
                .into_v1(header.id, header.expires_at.as_second())
                .open(self.node.engine.keys().reference_sealing_key())?;
            inner.verify()?.first().filter(|(origin, _)| *origin == header.origin).ok_or(Fault::Forged)?;
            draft.read_v1(inner);
            return self.accept(draft.finish(), header.recipient, header.expires_at);
        }
        let card = self.node.own_card(route).await?;
        let edition = Some(card.edition());
        let correction = self.reply(parcel, header, Word::Card(card));
        let Some(key) = self.node.opening_key(sealed.key_id).await? else {
            // This node has lost its keys, and the origin's next messages need not be lost too.
            self.node.run_errands(vec![correction]).await?;
            return Err(Fault::Unopenable.into());
        };
        let letter = key.open(&sealed, header.id, header.origin, self.node.id)?;
        if letter.route.as_deref().is_some_and(|named| named != &*route.name) {
            return Err(Declined::refused(Refusal::RouteNotAllowed, "its origin sealed it for another route"));
        }
        let receipt = (letter.wants_receipt && route.spec.receipts).then(|| self.reply(parcel, header, Word::Receipt));
        let errands = receipt.into_iter().chain((letter.card != edition).then_some(correction)).collect();
        Ok(Accepted { errands, ..self.take_letter(draft, letter, verified).await? })
    }
}
