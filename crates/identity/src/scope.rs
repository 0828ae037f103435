//! What the configuration lets a link reach.

use switchyard_model::{ChatCommand, RouteSpec};

/// Who asks for a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Chat,
    Api,
}

impl Origin {
    pub(crate) fn is_invited_by(self, route: &RouteSpec) -> bool {
        match self {
            Self::Chat => route.commands.contains(&ChatCommand::Link),
            Self::Api => route.links_identities(),
        }
    }

    /// Whether `route` lets a code be sent to a person at `adapter`.
    pub(crate) fn may_reach(self, route: &RouteSpec, adapter: &str) -> bool {
        let mut endpoints = route.sources.iter().map(|source| source.as_endpoint()).chain(&route.destinations);
        self.is_invited_by(route) && endpoints.any(|endpoint| endpoint.adapter() == adapter)
    }
}
