//! What a public node lets routes reach: only the adapters that its PublicServices list.

use std::{collections::HashMap, time::Duration};

use crate::{
    DEAD_DROP_TYPE, DROP_ADAPTER, Endpoint, IdentityMode, Kind, Problem, Resource, ResourceKey, Route, Severity,
};

/// The most that any one of the services that list an adapter allows.
#[derive(Debug, Clone, Copy)]
struct Terms {
    identity_mode: IdentityMode,
    max_ttl: Duration,
}

#[derive(Debug, Clone, Default)]
pub struct Exposure {
    ingress: HashMap<String, Terms>,
    egress: HashMap<String, Terms>,
}

fn list(side: &mut HashMap<String, Terms>, adapter: &str, terms: Terms) {
    let known = side.entry(adapter.to_owned()).or_insert(terms);
    known.identity_mode = known.identity_mode.min(terms.identity_mode);
    known.max_ttl = known.max_ttl.max(terms.max_ttl);
}

impl Exposure {
    /// `None` for a private node. `public` is the node's own setting.
    pub fn of<'a>(public: Option<bool>, resources: impl IntoIterator<Item = &'a Resource>) -> Option<Self> {
        let (mut exposure, mut offers_routing) = (Self::default(), false);
        for resource in resources {
            let Resource::PublicService(service) = resource else { continue };
            let spec = &service.spec;
            let identity_mode = spec.identity_mode.unwrap_or_default();
            if spec.r#type == DEAD_DROP_TYPE {
                list(&mut exposure.egress, DROP_ADAPTER, Terms { identity_mode, max_ttl: Duration::MAX });
            }
            if spec.sole_name().is_some() {
                continue;
            }
            let terms = Terms { identity_mode, max_ttl: spec.max_ttl.map_or(Duration::MAX, |ttl| ttl.get()) };
            spec.ingress.iter().for_each(|adapter| list(&mut exposure.ingress, adapter, terms));
            spec.egress.iter().for_each(|adapter| list(&mut exposure.egress, adapter, terms));
            offers_routing = true;
        }
        public.unwrap_or(offers_routing).then_some(exposure)
    }

    /// Whether a copy may go to `destination`, with its sender shown so.
    pub fn lets_out(&self, destination: &Endpoint, identity_mode: IdentityMode) -> bool {
        self.egress.get(destination.adapter()).is_some_and(|terms| identity_mode >= terms.identity_mode)
    }

    /// The longest that a copy may wait.
    pub fn max_ttl(&self, source: &Endpoint, destination: &Endpoint) -> Duration {
        let sides = [self.ingress.get(source.adapter()), self.egress.get(destination.adapter())];
        sides.into_iter().flatten().map(|terms| terms.max_ttl).min().unwrap_or(Duration::MAX)
    }

    /// Each way in which `route` would expose more than is listed. A route with any is not in force.
    pub fn refusals(&self, route: &Route) -> Vec<Problem> {
        let spec = &route.spec;
        let sources = spec.sources.iter().map(|source| source.as_endpoint()).enumerate();
        let ends = sources.map(|(index, source)| ("sources", index, source, "ingress", &self.ingress)).chain(
            spec.destinations.iter().enumerate().map(|(index, to)| ("destinations", index, to, "egress", &self.egress)),
        );
        let refusal = |(list, index, endpoint, side, listed): (_, _, &Endpoint, _, &HashMap<String, Terms>)| {
            let adapter = endpoint.adapter();
            let (message, remedy) = match listed.get(adapter) {
                None => (
                    format!("the node is public, and no PublicService lists {adapter} under {side}"),
                    "list it in one, or remove this endpoint".to_owned(),
                ),
                Some(terms) if spec.identity_mode < terms.identity_mode => (
                    format!(
                        "the route shows senders as {}, and the PublicServices that list {adapter} allow only {}",
                        spec.identity_mode, terms.identity_mode
                    ),
                    format!("set the route's identity mode to {}", terms.identity_mode),
                ),
                Some(_) => return None,
            };
            let (resource, field) =
                (ResourceKey { kind: Kind::Route, name: route.metadata.name.clone() }, format!("spec.{list}[{index}]"));
            Some(Problem { severity: Severity::Error, resource, field, message, remedy, unsupported: false })
        };
        ends.filter_map(refusal).collect()
    }
}
