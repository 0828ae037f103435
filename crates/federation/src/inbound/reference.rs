//! RelayFabric's envelopes and seals. Only their content and their time of making are signed, so no more is believed.

use jiff::Timestamp;
use switchyard_federation_protocol::{Fault, Sender, v1};
use switchyard_model::{Refusal, Seal, SecurityMode, Vouched, limits::MAX_LINKS};
use switchyard_routing::{RouteEntry, after};

use super::{
    Arrival,
    envelope::{Draft, note_of_missing_file},
    judge::{Declined, Door, Judged},
};
use crate::clock::TOLERANCE;

impl Draft {
    pub(super) fn read_v1(&mut self, given: v1::Envelope) {
        // Its own alias or a native name: the protocol does not say which.
        self.name_sender(&given.source.protocol, Sender::Alias(given.sender.native_ref));
        let envelope = &mut self.envelope;
        (envelope.kind, envelope.body, envelope.created_at) =
            (given.kind.trim().to_owned(), given.body, given.created_at);
        envelope.notes = given.attachments.iter().map(|file| note_of_missing_file(&file.filename)).collect();
        envelope.trail.hops = given.hop_count;
        envelope.vouched = Vouched::default();
    }
}

impl Door<'_> {
    pub(super) fn judge_v1(&self, frame: &[u8], arrival: &Arrival) -> Judged {
        match v1::Frame::decode(frame)? {
            v1::Frame::Envelope { env, target_route } => {
                let (mut draft, until) = self.check_v1(*env, self.entrance(&target_route)?, false)?;
                draft.passage.mode = SecurityMode::Signed;
                draft.passage.signed.clone_from(&arrival.cargo);
                self.accept(draft.finish(), None, until)
            }
            v1::Frame::Sealed { sealed, target_route } => {
                self.judge_v1_seal(&sealed, self.entrance(&target_route)?, arrival)
            }
            _ => Err(Fault::Malformed.into()),
        }
    }

    fn judge_v1_seal(&self, sealed: &v1::Sealed, route: &RouteEntry, arrival: &Arrival) -> Judged {
        let expires_at = Timestamp::from_second(sealed.expires_at).map_err(|_| Fault::Malformed)?;
        if expires_at <= self.now.agreed {
            return Err(Declined::refused(Refusal::TtlExpired, "its seal has expired"));
        }
        if !self.roster.served.routes().opens_seals(route) {
            let mut draft =
                self.draft(sealed.id.parse().map_err(|_| Fault::Malformed)?, &route.name, Vec::new(), expires_at)?;
            (draft.passage.seal, draft.passage.signed) =
                (Some(Seal::Closed { recipient: None }), arrival.cargo.clone());
            let until = expires_at.min(after(self.now.agreed, self.roster.longest_ttl));
            return Ok(self.accept(draft.finish(), None, until)?.unopened());
        }
        let mut inner = sealed.open(self.node.engine.keys().reference_sealing_key())?;
        inner.expires_at = inner.expires_at.min(expires_at);
        let (mut draft, until) = self.check_v1(inner, route, true)?;
        draft.passage.seal = Some(Seal::Opened);
        self.accept(draft.finish(), None, until)
    }

    /// With the last moment at which any peer could send it again.
    fn check_v1(
        &self,
        given: v1::Envelope,
        route: &RouteEntry,
        was_sealed: bool,
    ) -> Result<(Draft, Timestamp), Declined> {
        let (gateways, now) = (given.verify()?, self.now.agreed);
        if given.version != 1 || given.created_at > after(now, TOLERANCE) {
            return Err(Declined::refused(
                Refusal::Malformed,
                "it is of an unknown version, or was made in the future",
            ));
        }
        if after(given.created_at, self.peer.spec.max_ttl()) <= now || given.expires_at <= now {
            return Err(Declined::refused(Refusal::TtlExpired, "it has expired, or is older than maxTtl"));
        }
        let links = gateways.len().max(given.hops as usize);
        self.check_way(route, &gateways, links, was_sealed)?;
        let until = after(given.created_at, self.roster.longest_ttl);
        let mut draft = self.draft(given.id, &route.name, gateways, given.expires_at)?;
        (draft.passage.links, draft.passage.hop_limit) = (links.try_into().unwrap_or(u8::MAX), MAX_LINKS);
        draft.read_v1(given);
        Ok((draft, until))
    }
}
