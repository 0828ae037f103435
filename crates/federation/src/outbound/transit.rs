//! A message that goes on as its origin signed it, with this node's attestation added.

use switchyard_engine::{Dispatch, Whole};
use switchyard_federation_protocol::{Cargo, Form, Parcel, Sealed, decode, v1};
use switchyard_model::{Envelope, Reason};

use super::{Load, Packed, Shift, Stopped, files::Source, target_of};

impl Shift {
    pub(super) async fn pass_on(&self, dispatch: &Dispatch, whole: Whole) -> Result<Packed, Stopped> {
        let (node, roster) = (&self.link.node, self.link.node.roster());
        let (departure, target_route) =
            (self.departure(&roster, dispatch)?, target_of(&dispatch.destination).to_owned());
        let cargo = whole.envelope.passage.as_ref().and_then(|passage| decode(&passage.signed).ok());
        let parcel = match cargo.ok_or(Reason::Unreadable)? {
            Cargo::Parcel(parcel) => parcel,
            reply @ Cargo::Reply(_) if self.link.is_extended => {
                return Ok(Packed { load: Load::Cargo(reply, Vec::new()), is_sealed: false });
            }
            Cargo::Reply(_) => return Err(Reason::UnsupportedCapability.into()),
            Cargo::V1(frame) => {
                // A seal in this form was for this node.
                let Ok(v1::Frame::Envelope { mut env, .. }) = v1::Frame::decode(&frame) else {
                    return Err(Reason::SecurityDowngradeRefused.into());
                };
                env.expires_at = env.expires_at.min(departure.expires_at());
                env.attest(node.key(), node.clock.now().agreed);
                return Ok(Packed { load: Load::V1(v1::Frame::Envelope { env, target_route }), is_sealed: false });
            }
        };
        let header = parcel.waybill.header().map_err(|_| Reason::Unreadable)?;
        let is_sealed = header.form == Form::Sealed;
        if self.link.is_extended {
            let sources = self.sources(&whole.envelope, &header, is_sealed);
            let left_out = self.send_files(dispatch, &header.files, &sources, is_sealed).await?;
            let Parcel { mut waybill, content } = parcel;
            waybill.attest(node.key(), departure.leg(header.priority));
            return Ok(Packed { load: Load::Cargo(Cargo::Parcel(Parcel { waybill, content }), left_out), is_sealed });
        }
        match header.form {
            Form::Gateway => departure.as_v1(whole),
            Form::Signed => Err(Reason::SecurityDowngradeRefused.into()),
            Form::Sealed | Form::Inquiry => {
                let is_its_own = |sealed: &Sealed| sealed.is_v1() && header.recipient == Some(self.link.peer);
                let sealed = decode(&parcel.content).ok().filter(is_its_own).ok_or(Reason::UnsupportedCapability)?;
                let sealed = sealed.into_v1(header.id, header.expires_at.as_second());
                Ok(Packed { load: Load::V1(v1::Frame::Sealed { sealed, target_route }), is_sealed })
            }
        }
    }

    /// Of each of the header's files, unless it never came or this node shed it.
    fn sources(
        &self,
        envelope: &Envelope,
        header: &switchyard_federation_protocol::Header,
        is_sealed: bool,
    ) -> Vec<Option<Source>> {
        let from =
            envelope.passage.as_ref().and_then(|passage| passage.gateways.last()).map_or(header.origin, |last| last.0);
        let source = |file| {
            let chunks = self.link.node.addresses(from, file, is_sealed);
            envelope.attachments.iter().any(|kept| kept.chunks == chunks).then_some(Source { chunks, key: None })
        };
        header.files.iter().map(source).collect()
    }
}
