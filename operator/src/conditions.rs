//! From what is known of a resource to its status. No I/O and no clock.

use std::fmt;

use serde::{Deserialize, Serialize};
use switchyard_api::{Hindered, PeerStatus, PluginHealth, PluginStatus};
use switchyard_model::{Adapter, Hindrance, Kind, Resource};

use crate::{
    judge::Subject,
    peers::{self, Link},
    routers::View,
};

const ACCEPTED: &str = "Accepted";
const RESOLVED_REFS: &str = "ResolvedRefs";
const PROGRAMMED: &str = "Programmed";
const READY: &str = "Ready";

const LISTED_FAULTS: usize = 5;
/// An Event's note may have 1 KiB.
const MAX_MESSAGE_BYTES: usize = 1000;

/// Why a condition is not true.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    Invalid,
    Unsupported,
    Conflict,
    /// The routers' own word for it.
    Hindered(Hindrance),
    SecretNotFound,
    NotAccepted,
    UnresolvedRefs,
    RoutersUnavailable,
    RoutersLagging,
    WorkloadFailed,
    RollingOut,
    NotAttached,
    BackendDown,
    Disabled,
    NoPublicListener,
    AwaitingInvite,
    Blocked,
    NotTrusted,
    NotConnected,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hindered(cause) => fmt::Display::fmt(cause, f),
            _ => fmt::Debug::fmt(self, f),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Fault {
    pub(crate) reason: Reason,
    message: String,
}

impl Fault {
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

pub(crate) fn list(faults: impl IntoIterator<Item = String>) -> String {
    let mut faults = faults.into_iter();
    let listed = faults.by_ref().take(LISTED_FAULTS).collect::<Vec<_>>().join(". ");
    match faults.count() {
        0 => listed,
        more => format!("{listed}. There are {more} more"),
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    observed_generation: i64,
    /// Of a Route that is in force. Otherwise it is written as null, which removes it.
    security_mode: Option<String>,
    #[serde(flatten)]
    link: Link,
    conditions: Vec<Condition>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    r#type: String,
    status: String,
    pub(crate) reason: String,
    pub(crate) message: String,
    observed_generation: i64,
    last_transition_time: String,
}

impl Condition {
    pub(crate) fn is_true(&self) -> bool {
        self.status == "True"
    }

    /// Whether it waits for something that needs nobody's help.
    pub(crate) fn is_benign(&self) -> bool {
        let passing =
            [Reason::RoutersLagging, Reason::RollingOut, Reason::Disabled, Reason::AwaitingInvite, Reason::Blocked];
        self.is_true() || passing.iter().any(|reason| reason.to_string() == self.reason)
    }
}

impl Status {
    pub(crate) fn of(subject: &Subject) -> Self {
        Self::deserialize(&subject.object.data["status"]).unwrap_or_default()
    }

    fn get(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == kind)
    }

    pub(crate) fn ready(&self) -> Option<&Condition> {
        self.get(READY)
    }

    pub(crate) fn is_about(&self, subject: &Subject) -> bool {
        self.observed_generation == subject.generation()
    }

    /// Whether both are a peer's, and differ only in what can change many times a minute.
    pub(crate) fn has_only_drifted_from(&self, before: &Self) -> bool {
        let steady = |status: &Self| {
            let mut steady = Self { link: status.link.steady()?, ..status.clone() };
            let mut conditions = steady.conditions.iter_mut();
            conditions.find(|condition| condition.r#type == READY)?.message.clear();
            Some(steady)
        };
        steady(self).is_some_and(|after| Some(after) == steady(before))
    }
}

/// All that bears on one resource.
pub(crate) struct Facts<'a> {
    pub(crate) subject: &'a Subject,
    pub(crate) revision: &'a str,
    pub(crate) view: &'a View,
    /// Why `view` is not today's.
    pub(crate) outage: Option<&'a str>,
    pub(crate) has_public_listener: bool,
    /// What became of an Adapter's objects.
    pub(crate) workload: Result<(), Fault>,
    pub(crate) rollout: Result<(), Fault>,
}

type Outcome = Result<String, Fault>;

impl Facts<'_> {
    /// `now` becomes the transition time of each condition that has flipped since `before`.
    pub(crate) fn status(&self, before: &Status, now: &str) -> Status {
        let accepted = self.accepted();
        let security_mode = match self.subject.resource().and_then(Resource::as_route).filter(|_| accepted.is_ok()) {
            Some(route) => Some(route.spec.mode().to_string()),
            None => before.security_mode.clone(),
        };
        let security_mode = security_mode.filter(|_| self.generation_in_force().is_some());
        let (resolved, programmed) = match self.subject.resource().filter(|_| accepted.is_ok()) {
            Some(_) => (self.resolved(), self.programmed(before)),
            None => {
                let not_accepted = || Err(Fault::new(Reason::NotAccepted, self.what_is_in_force()));
                (not_accepted(), not_accepted())
            }
        };
        let first_fault = [&accepted, &resolved, &programmed].into_iter().find(|outcome| outcome.is_err());
        let ready = first_fault.cloned().unwrap_or_else(|| self.working());

        let generation = self.subject.generation();
        let condition = |(kind, outcome): (&str, Outcome)| {
            let (status, reason, mut message) = match outcome {
                Ok(message) => ("True", kind.to_owned(), message),
                Err(Fault { reason: reason @ Reason::RoutersUnavailable, message }) => {
                    ("Unknown", reason.to_string(), message)
                }
                Err(Fault { reason, message }) => ("False", reason.to_string(), message),
            };
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            let since = before.get(kind).filter(|earlier| earlier.status == status);
            Condition {
                r#type: kind.to_owned(),
                status: status.to_owned(),
                reason,
                message: message.replace(char::is_control, " "),
                observed_generation: generation,
                last_transition_time: since.map_or(now, |earlier| &earlier.last_transition_time).to_owned(),
            }
        };
        let all = [(ACCEPTED, accepted), (RESOLVED_REFS, resolved), (PROGRAMMED, programmed), (READY, ready)];
        let link = if self.outage.is_some() {
            before.link.remembered()
        } else {
            self.peer().map(Link::of).unwrap_or_default()
        };
        Status { observed_generation: generation, security_mode, link, conditions: all.map(condition).into() }
    }

    /// What the routers say of this very object, and not of another owner's peer with its name.
    fn peer(&self) -> Option<&PeerStatus> {
        let key = self.subject.key().filter(|key| key.kind == Kind::FederationPeer)?;
        self.view.peers.get(&key.name).filter(|_| self.view.generation_of(self.subject).is_some())
    }

    /// Whether the routers have this very version.
    fn is_stored(&self) -> bool {
        self.subject.key().and_then(|key| self.view.revisions.get(&key)).is_some_and(|held| held == self.revision)
    }

    /// What the routers say of the version that they have.
    fn hindered(&self) -> Option<&Hindered> {
        self.view.hindered.get(&self.subject.key()?)
    }

    /// The fault of this very version, if its cause is among those that the caller reports.
    fn hindrance(&self, is_wanted: impl Fn(Hindrance) -> bool) -> Result<(), Fault> {
        let hindered = self.hindered().filter(|hindered| self.is_stored() && is_wanted(hindered.cause));
        hindered.map_or(Ok(()), |found| Err(Fault::new(Reason::Hindered(found.cause), list(found.faults.clone()))))
    }

    fn generation_in_force(&self) -> Option<&str> {
        let is_shut_out = self.hindered().is_some_and(|hindered| hindered.cause.shuts_out());
        self.view.generation_of(self.subject).filter(|_| !is_shut_out)
    }

    fn what_is_in_force(&self) -> String {
        match (self.generation_in_force(), self.outage) {
            (Some(generation), _) => format!("Generation {generation}, the last good one, stays in force"),
            (None, Some(_)) => "The last good generation, if there is one, stays in force".to_owned(),
            (None, None) => "It is not in force".to_owned(),
        }
    }

    fn accepted(&self) -> Outcome {
        let refused = self.subject.key().and_then(|key| self.view.refused.get(&key)).filter(|_| self.outage.is_none());
        let Fault { reason, message } = match (&*self.subject.verdict, refused) {
            (Err(fault), _) => fault.clone(),
            (Ok(_), Some(refused)) => {
                let otherwise = if refused.conflict { Reason::Conflict } else { Reason::Invalid };
                Fault::new(refused.cause.map_or(otherwise, Reason::Hindered), &refused.message)
            }
            (Ok(valid), None) => match self.hindrance(Hindrance::shuts_out) {
                Ok(()) => return Ok(valid.warnings.clone().unwrap_or_else(|| "It is valid".to_owned())),
                Err(fault) => fault,
            },
        };
        Err(Fault::new(reason, format!("{message}. {}", self.what_is_in_force())))
    }

    fn resolved(&self) -> Outcome {
        if let Some(fault) = self.workload.as_ref().err().filter(|fault| fault.reason == Reason::SecretNotFound) {
            return Err(fault.clone());
        }
        match (self.hindrance(|cause| !cause.is_advice()), self.outage) {
            (Ok(()), _) if self.is_stored() => Ok("All that it names exists".to_owned()),
            (_, Some(cause)) => Err(Fault::new(Reason::RoutersUnavailable, cause)),
            (Ok(()), None) => {
                Err(Fault::new(Reason::RoutersLagging, "The routers have not looked at this generation yet"))
            }
            (Err(fault), None) => Err(fault),
        }
    }

    fn programmed(&self, before: &Status) -> Outcome {
        // A router that lags behind somebody else's change still serves this one.
        let was_served = before.is_about(self.subject) && before.get(PROGRAMMED).is_some_and(Condition::is_true);
        match (&self.workload, self.outage) {
            (Err(Fault { reason: Reason::SecretNotFound, .. }), _) => {
                Err(Fault::new(Reason::UnresolvedRefs, "Its pod, if it has one, keeps its last good configuration"))
            }
            (Err(fault), _) => Err(fault.clone()),
            (Ok(()), Some(cause)) => Err(Fault::new(Reason::RoutersUnavailable, cause)),
            (Ok(()), None) if self.is_stored() && (was_served || !self.view.is_lagging) => {
                Ok("Every router serves this generation".to_owned())
            }
            (Ok(()), None) => Err(Fault::new(Reason::RoutersLagging, "Not every router serves this generation yet")),
        }
    }

    fn working(&self) -> Outcome {
        if let Some(Resource::FederationPeer(peer)) = self.subject.resource() {
            return peers::readiness(&peer.metadata.name, self.peer());
        }
        self.hindrance(|_| true)?;
        match self.subject.resource() {
            Some(Resource::Adapter(adapter)) => self.attached(adapter),
            Some(service) if service.sole_service().is_some() && !self.has_public_listener => Err(Fault::new(
                Reason::NoPublicListener,
                "The routers have no public listener, so nobody can reach it; set public.enabled in the chart",
            )),
            _ => Ok("It is in force".to_owned()),
        }
    }

    fn attached(&self, adapter: &Adapter) -> Outcome {
        if !adapter.spec.enabled {
            return Err(Fault::new(Reason::Disabled, "spec.enabled is false, so its messages wait"));
        }
        self.rollout.clone()?;
        match self.view.plugins.get(&adapter.metadata.name).filter(|plugin| plugin.connected) {
            None => {
                Err(Fault::new(Reason::NotAttached, "It is attached to no router; its pod's state or log may say why"))
            }
            Some(PluginStatus { health: PluginHealth::Down, detail, .. }) => {
                Err(Fault::new(Reason::BackendDown, detail.as_deref().unwrap_or("It has not reached its network yet")))
            }
            Some(_) => Ok("It is attached, and its network is up".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests;
