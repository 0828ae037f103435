//! The outer check: whether the authority record lets a signal pass. It needs no device and no key.

use switchyard_model::named_enum;

use crate::{Class, Cut, Signal, Status};

named_enum! {
    /// Why a signal goes no further.
    Fault as "fault" {
        Lifetime = "lifetime",
        Expired = "expired",
        Early = "early",
        Proof = "proof",
        Signature = "signature",
        Device = "device",
        UnknownDevice = "unknown-device",
        UnknownCut = "unknown-cut",
        Stale = "stale",
        Forked = "forked",
        WrongCut = "wrong-cut",
        Generation = "generation",
        Inactive = "inactive",
        Membership = "membership",
        Class = "class",
        Basis = "basis",
        RekeyPending = "rekey-pending",
        SecondHop = "second-hop",
        Duplicate = "duplicate",
        Rate = "rate",
        QueueFull = "queue-full",
        NoPeer = "no-peer",
        Unconfirmed = "unconfirmed",
        Unavailable = "unavailable",
    }
}

impl Fault {
    /// Whether what is lacking may be on its way from a peer.
    pub const fn may_pass(self) -> bool {
        matches!(self, Self::UnknownCut | Self::UnknownDevice | Self::Stale)
    }
}

pub const fn require(holds: bool, fault: Fault) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(fault) }
}

/// A scope's cut at one time, with its realm's if it is a circle.
#[derive(Clone, Copy)]
pub struct Streams<'a> {
    pub own: &'a Cut,
    pub parent: Option<&'a Cut>,
}

impl Streams<'_> {
    fn allow(self, signal: &Signal) -> Result<(), Fault> {
        let Self { own, parent } = self;
        let is_its_own = own.scope == signal.scope_ref && parent.map(|it| it.scope.clone()) == own.scope.parent();
        require(is_its_own, Fault::WrongCut)?;
        let lists_it = |realm: &Cut| {
            realm.circles.iter().any(|it| Some(&it.circle_id) == own.scope.circle_id() && it.status == Status::Active)
        };
        let is_realm_active = parent.is_none_or(|realm| realm.status == Status::Active && lists_it(realm));
        require(own.status == Status::Active && is_realm_active, Fault::Inactive)?;
        let member = own.member(signal.sender());
        let in_realm = member.and_then(|member| parent.map_or(Some(member), |realm| realm.parent_of(member)));
        let in_realm = in_realm.ok_or(Fault::Membership)?;
        require(signal.signal_class != Class::Moderation || in_realm.may_moderate, Fault::Class)
    }
}

/// `named` are the cuts that the signal names, which must be on the chains that end in `current`.
pub fn admit(signal: &Signal, named: Streams<'_>, current: Streams<'_>) -> Result<(), Fault> {
    named.allow(signal)?;
    // Each stream is compared with itself alone.
    let pairs = || [(named.own, current.own)].into_iter().chain(named.parent.zip(current.parent));
    // A head that was read before the named cut arrived cannot say who is a member.
    require(pairs().all(|(then, now)| then.position <= now.position), Fault::UnknownCut)?;
    current.allow(signal)?;
    for (then, now) in pairs() {
        let joined = |cut: &Cut| cut.member(signal.sender()).map(|member| member.joined);
        require(then.at <= signal.sent_at, Fault::WrongCut)?;
        require(then.generation == now.generation, Fault::Generation)?;
        require(joined(then) == joined(now), Fault::Membership)?;
    }
    let (keying, basis) = (&signal.envelope().encrypted_payload.keying, &current.own.basis);
    let is_current = keying.aead_profile == basis.suite
        && keying.epoch == basis.epoch
        && keying.key_ref.group_state_ref == basis.group_state_ref.as_str()
        && named.own.basis.group_state_ref == basis.group_state_ref;
    require(is_current, Fault::Basis)?;
    require(!current.own.awaits_rekey(current.parent), Fault::RekeyPending)
}
