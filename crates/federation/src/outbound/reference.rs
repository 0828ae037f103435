//! A departure in RelayFabric's own form: for a peer that speaks only that, or sealed with its algorithm.

use switchyard_engine::{Dispatch, Whole};
use switchyard_federation_protocol::{Form, Sealed, Sender, encode, v1};
use switchyard_model::{NodeId, Reason};
use switchyard_routing::{Outlet, fit_for_peer};

use super::{Load, Packed, Stopped, origin::Departure, target_of};

impl Departure<'_> {
    /// It carries neither files nor positions, so both become lines of its text.
    fn v1_envelope(&self, mut whole: Whole, reader: NodeId) -> Result<v1::Envelope, Reason> {
        fit_for_peer(&mut whole.envelope, &whole.presentation, Outlet::TEXT)?;
        let (Dispatch { destination, route, .. }, key) = (self.dispatch, self.shift.link.node.key());
        let (native_ref, endpoint) = match self.sender(&whole, reader, destination.as_str(), None) {
            Sender::Anonymous => ("anonymous".to_owned(), route.to_string()),
            Sender::Alias(alias) => (alias, route.to_string()),
            Sender::Native(name) => (name, whole.envelope.source.name().to_owned()),
        };
        let (envelope, created_at) = (&whole.envelope, self.created_at(&whole.envelope));
        let lines: Vec<_> = [&envelope.body]
            .into_iter()
            .chain(&envelope.notes)
            .map(String::as_str)
            .filter(|line| !line.is_empty())
            .collect();
        let mut signed = v1::Envelope {
            version: 1,
            id: self.dispatch.message_id,
            source: v1::Source { protocol: envelope.network().to_owned(), endpoint },
            sender: v1::SenderRef { native_ref },
            kind: envelope.kind.clone(),
            body: lines.join("\n"),
            created_at,
            received_at: created_at,
            expires_at: self.expires_at(),
            reply_to: None,
            hop_count: self.dispatch.trail.hops,
            hop_limit: self.roster.served.settings().hop_limit,
            attachments: Vec::new(),
            priority: self.dispatch.priority.to_string(),
            origin: None,
            attestations: Vec::new(),
            hops: 0,
        };
        signed.sign(key);
        signed.attest(key, self.now.agreed);
        Ok(signed)
    }

    pub(super) fn as_v1(&self, whole: Whole) -> Result<Packed, Stopped> {
        let (env, target_route) =
            (self.v1_envelope(whole, self.shift.link.peer)?.into(), target_of(&self.dispatch.destination).to_owned());
        Ok(Packed { load: Load::V1(v1::Frame::Envelope { env, target_route }), is_sealed: false })
    }

    pub(super) fn sealed_as_v1(&self, whole: Whole, recipient: NodeId, key: [u8; 32]) -> Result<Packed, Stopped> {
        let sealed = v1::Sealed::new(&self.v1_envelope(whole, recipient)?, self.expires_at().as_second(), key);
        let sealed = sealed.ok_or(Reason::SecurityDowngradeRefused)?;
        let load = if self.shift.link.is_extended {
            let content = encode(&Sealed::from_v1(sealed).ok_or(Reason::Unreadable)?);
            Load::Cargo(self.parcel(Form::Sealed, Some(recipient), content, Vec::new()), Vec::new())
        } else if recipient == self.shift.link.peer {
            Load::V1(v1::Frame::Sealed { sealed, target_route: target_of(&self.dispatch.destination).to_owned() })
        } else {
            return Err(Reason::UnsupportedCapability.into());
        };
        Ok(Packed { load, is_sealed: true })
    }
}
