//! Taking a signal from a device of this station.

use std::{collections::HashSet, sync::Arc, time::Instant};

use jiff::Timestamp;
use switchyard_engine::lock;
use switchyard_ephemeral_protocol::{Accepted, Code, Fault, Refusal, Signal, Time};

use crate::{
    DeviceCaller, Relay,
    access::unavailable,
    metrics::Stage,
    rates::{Bucket, units},
    view::Wanted,
};

fn refusal(fault: Fault) -> Refusal {
    match fault {
        Fault::Lifetime => Code::TtlOutOfRange.because(
            "a signal lives from over 0 up to 120 s in the class setup, 60 s in moderation and 30 s in session",
        ),
        Fault::Expired => Code::ParamInvalid.because("the signal has expired; check this device's clock"),
        Fault::Early => Code::ParamInvalid.because("sent_at is over 30 s ahead; check this device's clock"),
        Fault::Basis => Code::ParamInvalid.because("the signal is not of the group's current epoch"),
        Fault::RekeyPending => {
            Code::ParamInvalid.because("a member has left, and the owner has yet to re-key the group")
        }
        Fault::Proof | Fault::Signature | Fault::Device | Fault::UnknownDevice => Refusal {
            reason: Some("proof_invalid"),
            ..Code::ParamInvalid.because("the signal has no proof by an authorised device of its sender")
        },
        Fault::Rate => Code::RateLimited.because("the realm, or the whole relay, is over its rate"),
        _ => Code::ClassDenied.because("the authority record does not let this sender send this class in this scope"),
    }
}

impl Relay {
    /// Success says that the signal was taken, and nothing of where it gets to.
    pub async fn send(&self, caller: &DeviceCaller, body: &[u8]) -> Result<Accepted, Refusal> {
        let (signal, received_at) = (Arc::new(Signal::parse(body)?), Time::of(Timestamp::now()));
        if *signal.sender() != caller.account {
            return Err(Code::CapabilityDenied.because("the sender is not the caller's account"));
        }
        if !self.engine.can_scatter() {
            return Err(Code::RailUnavailable.because("this router cannot reach the others; nothing was done"));
        }
        let wanted = Wanted::default().signals([&signal]).accounts([&caller.account]);
        let view = self.view(wanted).await.map_err(unavailable)?;
        // The request has paid the first unit.
        lock(&self.rates).charge(
            Bucket::Device(caller.device.clone()),
            units(&signal) - 1,
            &view.terms,
            Instant::now(),
        );
        let admitted = view.authenticate(&signal).and_then(|_| view.admit(&signal));
        match admitted.and_then(|cut| self.let_pass(&signal, &view.terms).map(|()| cut)) {
            Ok(cut) => {
                self.metrics.pass(Stage::Entry, 1);
                let stations: HashSet<_> = cut.members.iter().map(|member| &member.account_id.station_id).collect();
                stations.into_iter().filter(|it| **it != view.terms.own.id).for_each(|it| self.queue_for(it, &signal));
                self.spread(std::slice::from_ref(&signal));
            }
            Err(fault) => {
                self.metrics.drop(Stage::Entry, fault, 1);
                if fault != Fault::Duplicate {
                    return Err(refusal(fault));
                }
            }
        }
        let (realm_id, envelope_digest) = (signal.realm_id.clone(), signal.digest().clone());
        Ok(Accepted { accepted: true, realm_id, envelope_digest, server_received_at: received_at })
    }
}
