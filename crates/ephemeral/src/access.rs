//! Who has signed a request. That is settled before any of its body is read.

use std::time::Instant;

use jiff::Timestamp;
use switchyard_engine::{Error, lock};
use switchyard_ephemeral_protocol::{
    AccountId, Call, Code, CoreId, DeviceId, Headers, Operation, Refusal, Sha, header,
};

use crate::{Relay, rates::Bucket, view::Wanted};

/// What a change counts as among a device's other requests.
const CHANGE_UNITS: u32 = 5;

/// An authorised device of this station.
#[derive(Clone, PartialEq)]
pub struct DeviceCaller {
    pub(crate) account: AccountId,
    pub(crate) device: DeviceId,
}

/// The cause stays here, since the caller may be anybody.
pub(crate) fn unavailable(error: Error) -> Refusal {
    tracing::debug!(%error, "cannot read the authority record");
    Code::RailUnavailable.because("the authority record cannot be read; nothing was done")
}

impl Relay {
    pub async fn device_caller(&self, method: &str, target: &str, headers: Headers) -> Result<DeviceCaller, Refusal> {
        let terms = self.terms()?;
        let call = Call { method, base_url: &terms.own.base_url, target, headers };
        let is_for_us = call.headers.get(header::DESTINATION).is_some_and(|id| id == terms.own.id.as_str());
        let signed = call.signature(Call::DEVICE_COVERS).filter(|_| is_for_us).and_then(|signature| {
            let (principal_id, device) = signature.key_id.split()?;
            let account = AccountId { principal_id, station_id: terms.own.id.clone() };
            Some((DeviceCaller { account, device: device.parse().ok()? }, signature))
        });
        let (caller, signature) = signed.ok_or_else(Refusal::unauthenticated)?;
        let view = self.view(Wanted::default().accounts([&caller.account])).await.map_err(unavailable)?;
        let device = view.device(&caller.account, &caller.device).map_err(|_| Refusal::unauthenticated())?;
        signature.verify(&device.key, view.now, Call::DEVICE_LIFETIME)?;

        let (bucket, units) = match method {
            _ if target == Operation::SEND.path => (Bucket::Device(caller.device.clone()), 1),
            "GET" => (Bucket::Upkeep(caller.device.clone()), 1),
            _ => (Bucket::Upkeep(caller.device.clone()), CHANGE_UNITS),
        };
        let has_room = lock(&self.rates).spend(&[bucket], units, &terms, Instant::now());
        has_room.then_some(caller).ok_or_else(|| Code::RateLimited.because("this device is over its rate"))
    }

    /// The station that has signed a relay request.
    pub fn peer_caller(&self, target: &str, headers: Headers) -> Result<CoreId, Refusal> {
        let terms = self.terms()?;
        let call = Call { method: "POST", base_url: &terms.own.base_url, target, headers };
        let says = |name, value: &str| call.headers.get(name).is_some_and(|given| given == value);
        let mut required = Call::PEER_COVERS.to_vec();
        let names_endpoint = call.headers.get(header::ENDPOINT_DIGEST).is_some();
        required.extend(names_endpoint.then_some(header::ENDPOINT_DIGEST));
        let signed = call.signature(&required).and_then(|signature| {
            let source = &terms.peers.get(&signature.key_id.split()?.0)?.station;
            let is_addressed = says(header::SOURCE, source.id.as_str())
                && says(header::SOURCE_DOMAIN, &source.trust_domain)
                && says(header::DESTINATION, terms.own.id.as_str())
                && says(header::DESTINATION_DOMAIN, &terms.own.trust_domain)
                && (!names_endpoint || says(header::ENDPOINT_DIGEST, Sha::of(call.base_url).as_str()));
            is_addressed.then_some((source, signature))
        });
        let (source, signature) = signed.ok_or_else(Refusal::unauthenticated)?;
        signature.verify(&source.key, Timestamp::now(), Call::PEER_LIFETIME).map(|()| source.id.clone())
    }

    pub fn count_refusal(&self, refusal: &Refusal) {
        self.metrics.refuse(refusal.code);
    }
}
