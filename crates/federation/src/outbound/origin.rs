//! A message that starts its journey here: it is fitted to its recipient, sealed if its route says so, and signed.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_engine::{Dispatch, Outcome, Whole};
use switchyard_federation_protocol::{
    Card, Cargo, FileDigest, FileKey, Form, Header, Leg, Letter, LetterFile, Parcel, Sender, Waybill, encode, sha256,
};
use switchyard_model::{
    Envelope, NodeId, Priority, Reason, RouteSpec, SecurityMode, limits::ALIAS_LENGTHS, parse_hex_key,
};
use switchyard_routing::{Outlet, after, fit_for_peer, shed_missing_attachment};

use super::{Load, Packed, Shift, Stopped, files::Source, target_of};
use crate::{
    clock::Now,
    roster::{Peer, Roster},
};

/// What the far node's tag for the sender takes of a destination's limit.
const SENDER_TAG_BYTES: u64 = 16;

/// What a route does to its messages for one peer.
#[derive(Debug, PartialEq)]
enum Protection {
    Open(Form),
    /// By that node's card.
    Hybrid(NodeId),
    /// With RelayFabric's algorithm, to that node's key.
    Reference(NodeId, [u8; 32]),
}

/// A sealed route never falls back to anything weaker.
fn protection(route: &RouteSpec, peer: NodeId, peers_key: Option<&str>) -> Result<Protection, Reason> {
    let protection = match (route.mode(), route.sealed_to.as_deref().map(str::parse)) {
        (SecurityMode::Gateway, _) => Some(Protection::Open(Form::Gateway)),
        (SecurityMode::Signed, _) => Some(Protection::Open(Form::Signed)),
        (SecurityMode::Sealed, Some(Ok(to))) => {
            match route.sealed_key.as_deref().or(peers_key.filter(|_| to == peer)) {
                Some(key) => parse_hex_key(key).map(|key| Protection::Reference(to, key)),
                None => Some(Protection::Hybrid(to)),
            }
        }
        (SecurityMode::Sealed, None) => peers_key.and_then(parse_hex_key).map(|key| Protection::Reference(peer, key)),
        (SecurityMode::Sealed, Some(Err(_))) | (SecurityMode::Native, _) => None,
    };
    protection.ok_or(Reason::SecurityDowngradeRefused)
}

fn fit_to_card(Whole { envelope, presentation }: &mut Whole, Card { reach, .. }: &Card) -> Result<(), Reason> {
    let theirs = u32::try_from(reach.max_attachment_bytes).ok();
    presentation.max_attachment_bytes = presentation.max_attachment_bytes.into_iter().chain(theirs).min();
    let outlet = Outlet { attachments: reach.attachments, images: reach.images, video: reach.video, ..Outlet::PROGRAM };
    fit_for_peer(envelope, presentation, outlet)?;
    let is_too_long =
        reach.max_text_bytes.is_some_and(|max| envelope.body.len() as u64 > max.saturating_sub(SENDER_TAG_BYTES));
    if is_too_long { Err(Reason::PayloadTooLarge) } else { Ok(()) }
}

/// One delivery on its way out.
pub(super) struct Departure<'a> {
    pub(super) shift: &'a Shift,
    pub(super) roster: &'a Roster,
    peer: &'a Peer,
    pub(super) dispatch: &'a Dispatch,
    pub(super) now: Now,
}

impl Shift {
    pub(super) fn departure<'a>(
        &'a self,
        roster: &'a Roster,
        dispatch: &'a Dispatch,
    ) -> Result<Departure<'a>, Stopped> {
        let peer =
            self.link.peer_in(roster).filter(|peer| peer.may_be_sent_to()).ok_or(Stopped(Outcome::Unavailable))?;
        Ok(Departure { shift: self, roster, peer, dispatch, now: self.link.node.clock.now() })
    }

    pub(super) async fn originate(&self, dispatch: &Dispatch, whole: Whole) -> Result<Packed, Stopped> {
        let (roster, link) = (self.link.node.roster(), &self.link);
        let departure = self.departure(&roster, dispatch)?;
        // The engine has just reviewed it, so the roster is a moment behind or ahead.
        let changing = Stopped(Outcome::Retry { reason: Reason::RouteRemoved, after: Duration::ZERO });
        let served = link.node.engine.served();
        let route = &served.routes().get(&dispatch.route).ok_or(changing)?.spec;
        if route.mode() < whole.presentation.security {
            return Err(Reason::SecurityDowngradeRefused.into());
        }
        match protection(route, link.peer, departure.peer.spec.sealed_key.as_deref())? {
            Protection::Open(form) if link.is_extended => departure.in_the_open(whole, form).await,
            Protection::Open(_) => departure.as_v1(whole),
            Protection::Reference(recipient, key) => departure.sealed_as_v1(whole, recipient, key),
            Protection::Hybrid(recipient) if link.is_extended => departure.sealed(whole, route, recipient).await,
            Protection::Hybrid(_) => Err(Reason::SecurityDowngradeRefused.into()),
        }
    }
}

impl Departure<'_> {
    /// A message for a service was planned before its peer was chosen, so the peer's limit is applied here too.
    pub(super) fn expires_at(&self) -> Timestamp {
        let latest = after(self.now.agreed, self.peer.spec.max_ttl());
        self.now.deadline(self.dispatch.received_at, self.dispatch.expires_at).min(latest)
    }

    /// A network's own time for a message may be right while this node's is not.
    pub(super) fn created_at(&self, envelope: &Envelope) -> Timestamp {
        let created_at = envelope.created_at;
        (if created_at <= self.now.local { self.now.to_agreed(created_at) } else { created_at }).min(self.now.agreed)
    }

    pub(super) fn leg(&self, claimed: Priority) -> Leg {
        Leg {
            at: self.now.agreed,
            to: self.shift.link.peer,
            route: target_of(&self.dispatch.destination).to_owned(),
            withholds_emergency: claimed == Priority::Emergency && self.dispatch.priority != Priority::Emergency,
        }
    }

    /// Native names go only to the peer that may see them, and only this node's own. `reader` is who can read it first.
    pub(super) fn sender(
        &self,
        Whole { envelope, presentation }: &Whole,
        reader: NodeId,
        scope: &str,
        length: Option<u8>,
    ) -> Sender {
        let is_nameless =
            envelope.passage.as_ref().is_some_and(|it| it.sender == switchyard_model::SenderForm::Anonymous);
        if !presentation.names_sender() || is_nameless {
            return Sender::Anonymous;
        }
        if self.peer.spec.sees_native_identities() && reader == self.shift.link.peer && envelope.passage.is_none() {
            return Sender::Native(envelope.sender.clone());
        }
        let (adapter, keys) = (envelope.source.adapter(), self.shift.link.node.engine.keys());
        let style = self.roster.served.routes().alias_style(adapter);
        Sender::Alias(keys.alias(adapter, &envelope.sender, scope, style.prefix, length.unwrap_or(style.length)))
    }

    /// The letter, its files as the header lists them, and where their chunks are.
    async fn write(
        &self,
        mut whole: Whole,
        recipient: Option<NodeId>,
    ) -> Result<(Letter, Vec<FileDigest>, Vec<Option<Source>>), Stopped> {
        // The far node shows an alias of this alias, so it can be long enough never to collide.
        let scope = format!("fed:{}", self.dispatch.route);
        let sender = self.sender(&whole, recipient.unwrap_or(self.shift.link.peer), &scope, Some(*ALIAS_LENGTHS.end()));
        let (envelope, keys) = (&mut whole.envelope, self.shift.link.node.engine.keys());
        let (mut files, mut digests, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for file in envelope.attachments.clone() {
            // The same at every attempt, so that a transfer resumes, and different for every other content.
            let id = self.dispatch.message_id.0;
            let key = recipient.map(|to| {
                FileKey(keys.derive([b"file key".as_slice(), id.as_bytes(), &to.0, file.chunks.as_flattened()]))
            });
            let source = Source { chunks: file.chunks.clone(), key: key.clone() };
            let Some(digest) = self.shift.digest(&file, &source).await? else {
                shed_missing_attachment(envelope, &file.chunks);
                continue;
            };
            files.push(LetterFile { filename: file.filename, mime: file.mime, key });
            digests.push(digest);
            sources.push(Some(source));
        }
        let letter = Letter {
            network: envelope.network().to_owned(),
            sender,
            created_at: self.created_at(envelope),
            kind: std::mem::take(&mut envelope.kind),
            body: std::mem::take(&mut envelope.body),
            notes: std::mem::take(&mut envelope.notes),
            files,
            trail: self.dispatch.trail.to_string(),
            vouched: (envelope.vouched.authenticated, envelope.vouched.signed, envelope.vouched.encrypted),
            wants_receipt: false,
            reply_to: envelope.reply_to,
            native: (!envelope.native.is_empty()).then(|| serde_json::json!(envelope.native).to_string()),
            location: envelope.location.map(|it| (it.latitude, it.longitude, it.altitude)),
            route: None,
            card: None,
        };
        Ok((letter, digests, sources))
    }

    pub(super) fn parcel(
        &self,
        form: Form,
        recipient: Option<NodeId>,
        content: Vec<u8>,
        files: Vec<FileDigest>,
    ) -> Cargo {
        let (node, Dispatch { id, message_id, route, priority, .. }) = (&self.shift.link.node, self.dispatch);
        let mut waybill = Waybill::new(&Header {
            id: *message_id,
            origin: node.id,
            form,
            priority: *priority,
            expires_at: self.expires_at(),
            hop_limit: self.roster.served.settings().hop_limit,
            recipient,
            content: sha256(&content),
            files,
            token: recipient.map(|to| node.token(node.addressee(to, route), Some(*id))).unwrap_or_default(),
        });
        waybill.attest(node.key(), self.leg(*priority));
        Cargo::Parcel(Parcel { waybill, content })
    }

    async fn in_the_open(&self, mut whole: Whole, form: Form) -> Result<Packed, Stopped> {
        fit_for_peer(&mut whole.envelope, &whole.presentation, Outlet::PROGRAM)?;
        let (letter, files, sources) = self.write(whole, None).await?;
        let left_out = self.shift.send_files(self.dispatch, &files, &sources, false).await?;
        Ok(Packed { load: Load::Cargo(self.parcel(form, None, encode(&letter), files), left_out), is_sealed: false })
    }

    async fn sealed(&self, mut whole: Whole, route: &RouteSpec, recipient: NodeId) -> Result<Packed, Stopped> {
        let (dispatch, origin) = (self.dispatch, self.shift.link.node.id);
        let card = self.shift.card_for(&dispatch.route, &dispatch.destination, recipient).await?;
        fit_to_card(&mut whole, &card)?;
        let (letter, files, sources) = self.write(whole, Some(recipient)).await?;
        let letter = Letter {
            wants_receipt: route.receipts,
            route: route.sealed_route.clone(),
            card: Some(card.edition()),
            ..letter
        };
        let sealed =
            card.key.seal(&letter, dispatch.message_id, origin, recipient).ok_or(Reason::SecurityDowngradeRefused)?;
        let left_out = self.shift.send_files(dispatch, &files, &sources, true).await?;
        Ok(Packed {
            load: Load::Cargo(self.parcel(Form::Sealed, Some(recipient), encode(&sealed), files), left_out),
            is_sealed: true,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_route_seals_to_the_node_that_its_operator_named_or_sends_nothing() {
        let (peer, far, key) = (NodeId([1; 32]), NodeId([2; 32]), "03".repeat(32));
        let sealed_to = |to: Option<NodeId>| RouteSpec {
            security_mode: Some(SecurityMode::Sealed),
            sealed_to: to.map(String::from),
            ..RouteSpec::default()
        };
        assert_eq!(protection(&sealed_to(Some(far)), peer, Some(&key)), Ok(Protection::Hybrid(far)));
        assert_eq!(protection(&sealed_to(Some(peer)), peer, Some(&key)), Ok(Protection::Reference(peer, [3; 32])));
        assert_eq!(protection(&sealed_to(None), peer, Some(&key)), Ok(Protection::Reference(peer, [3; 32])));
        assert_eq!(protection(&sealed_to(None), peer, None), Err(Reason::SecurityDowngradeRefused));
    }
}
