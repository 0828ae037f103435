//! A Route, and the endpoints that anything may name.

use std::collections::HashSet;

use super::Report;
use crate::{
    COMMAND_ADAPTER, DropKeyError, Endpoint, Kind, RouteSpec,
    limits::{
        MAX_CROSSING_KEY_BYTES, MAX_CROSSING_KEYS, MAX_OBJECT_NAME_BYTES, MAX_ROUTE_ENDPOINTS, MAX_ROUTE_POLICIES,
        MIN_MAX_CHARS,
    },
};

/// Looser than other names: a route's name scopes its aliases, so a site that moves here must keep it.
pub(super) fn is_route_name(name: &str) -> bool {
    (1..=MAX_OBJECT_NAME_BYTES).contains(&name.len()) && !name.starts_with('@') && !name.chars().any(char::is_control)
}

impl Report<'_> {
    pub(super) fn route(&mut self, name: &str, spec: &RouteSpec) {
        if !is_route_name(name) {
            let remedy = "use 1 to 253 bytes, with no control characters and no '@' in front";
            self.error("metadata.name", format!("{name:?} cannot name a {}", Kind::Route), remedy);
        }
        self.ends(spec);
        self.crossing(spec);
        if (1..MIN_MAX_CHARS).contains(&spec.render.max_chars) {
            let remedy = format!("use at least {MIN_MAX_CHARS}, or 0 for no limit");
            self.error("spec.render.maxChars", "the limit leaves no room for a message", remedy);
        }
        if spec.native_metadata.len() > MAX_CROSSING_KEYS
            || spec.native_metadata.iter().any(|key| key.len() > MAX_CROSSING_KEY_BYTES)
        {
            let remedy = format!("list up to {MAX_CROSSING_KEYS} keys of up to {MAX_CROSSING_KEY_BYTES} bytes");
            self.error("spec.nativeMetadata", "the list is too long", remedy);
        }
        if let Some(criteria) = &spec.r#match {
            self.criteria("spec.match", criteria);
            if !criteria.routes.is_empty() && !criteria.routes.iter().any(|listed| listed == name) {
                self.error("spec.match.routes", "the list leaves this route out, so it carries nothing", "remove it");
            }
        }
        self.texts("spec.policies", &spec.policies, MAX_ROUTE_POLICIES, MAX_OBJECT_NAME_BYTES);
        self.template("spec.template", spec.template.as_deref());
        self.choices("spec.commands", &spec.commands);
    }

    fn ends(&mut self, spec: &RouteSpec) {
        if spec.destinations.is_empty() {
            self.error("spec.destinations", "the list is empty", "add an endpoint, such as mqtt:chat");
        }
        for (field, count) in [("spec.sources", spec.sources.len()), ("spec.destinations", spec.destinations.len())] {
            if count > MAX_ROUTE_ENDPOINTS {
                let message = format!("{count} endpoints are over the limit of {MAX_ROUTE_ENDPOINTS}");
                self.error(field, message, "split the route");
            }
        }
        for (index, source) in spec.sources.iter().enumerate() {
            let (field, source) = (format!("spec.sources[{index}]"), source.as_endpoint());
            if source.is_drop() {
                let message = "drop: cannot be a source, since only the holder of a key collects its deposits";
                self.error(&field, message, "remove it, or make it a destination");
            } else if source.is_fed() {
                let remedy = "remove it, and list this route in the peer's ingress routes";
                self.error(&field, "fed: cannot be a source, since a peer sends into a route by its name", remedy);
            } else {
                self.routed_endpoint(&field, source);
            }
        }
        let mut seen = HashSet::new();
        for (index, destination) in spec.destinations.iter().enumerate() {
            self.destination(&format!("spec.destinations[{index}]"), destination, &mut seen);
        }
        if let [only] = spec.destinations.as_slice()
            && !spec.allow_echo
            && spec.commands.is_empty()
            && !spec.sources.is_empty()
            && spec.sources.iter().all(|source| source.as_endpoint() == only)
        {
            let message = "the only destination is the only source, so the route carries nothing";
            self.warn("spec.destinations[0]", message, "add another endpoint, or allow echoes");
        }
    }

    /// An endpoint or a pattern of them.
    pub(super) fn routed_endpoint(&mut self, field: &str, endpoint: &Endpoint) {
        match endpoint.adapter() {
            COMMAND_ADAPTER => {
                let message = format!("{COMMAND_ADAPTER}: endpoints are the node's own");
                self.error(field, message, "remove it; a route's commands say what the node answers");
            }
            _ if !endpoint.is_drop() && endpoint.name().trim() != endpoint.name() => {
                let message = format!("{:?} has a space before or after its name", endpoint.as_str());
                self.warn(field, message, "remove the space, unless the name really has it");
            }
            _ if endpoint.name().split(' ').skip(1).any(|word| word.parse::<Endpoint>().is_ok()) => {
                let message = format!("{:?} is read as one endpoint", endpoint.as_str());
                self.warn(field, message, "put a comma between two, unless the name really is that");
            }
            _ => {}
        }
    }

    /// `seen` are the others that get a copy of the same message.
    pub(super) fn destination<'a>(&mut self, field: &str, endpoint: &'a Endpoint, seen: &mut HashSet<&'a Endpoint>) {
        self.routed_endpoint(field, endpoint);
        if let Some(Err(error)) = endpoint.is_drop().then(|| endpoint.drop_key()) {
            let remedy = match error {
                DropKeyError::NotHex => "write the 32 bytes of the recipient's ed25519 public key in hex",
                DropKeyError::NotAKey => "give the recipient's public key, not its claim key or its private key",
            };
            self.error(field, error.to_string(), remedy);
        } else if endpoint.has_wildcard() {
            self.error(field, "a destination cannot hold a wildcard", "name one endpoint");
        } else if (!endpoint.is_fed() || self.fed_destination(field, endpoint)) && !seen.insert(endpoint) {
            self.warn(field, format!("{endpoint} is listed twice and gets one copy"), "remove one");
        }
    }
}
