//! Tests of the crate's decisions, through what it exports.

mod actions;
mod amplification;
mod criteria;
mod fitting;
mod forgery;
mod location;
mod public;
mod quotas;
mod render;
mod review;
mod routes;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::Timestamp;
use serde_json::{Value, json};
use switchyard_model::{API_VERSION, Attachment, Envelope, Presentation, Reason, Resource, Settings};

use crate::{
    Cleared, Names, Outlet, PlannedDelivery, Rendered, RouteTable, Stamp, StampOf, Waiting, Withheld, World,
    testing::{NOW, envelope},
};

/// The adapters that are down.
struct Down<'a>(&'a [&'a str]);

const ALL_UP: Down<'static> = Down(&[]);

impl World for Down<'_> {
    fn alias(&self, envelope: &Envelope, route: &str) -> String {
        format!("{route}-{}", envelope.sender).to_uppercase()
    }

    fn is_up(&self, adapter: &str) -> bool {
        !self.0.contains(&adapter)
    }
}

fn stamp(of: StampOf<'_>) -> Stamp {
    Stamp(u128::from(BuildHasherDefault::<DefaultHasher>::default().hash_one(of)).to_be_bytes())
}

fn resource(kind: &str, name: &str, spec: Value) -> Resource {
    let manifest = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec});
    serde_json::from_value(manifest).unwrap()
}

fn route(name: &str, spec: Value) -> Resource {
    resource("Route", name, spec)
}

/// The route `r` from `a:x` to `b:x`, with `more` in its spec.
fn a_to_b(more: Value) -> Resource {
    let mut spec = json!({"sources": ["a:x"], "destinations": ["b:x"]});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    route("r", spec)
}

fn policy(name: &str, criteria: Value, rules: Value) -> Resource {
    resource("Policy", name, json!({"match": criteria, "rules": rules}))
}

/// With the adapters `a` to `d`, which are on the Internet, and `radio`.
fn table_with(settings: &Settings, resources: &[Resource]) -> RouteTable {
    let mut all = ["a", "b", "c", "d"].map(|name| resource("Adapter", name, json!({}))).to_vec();
    all.push(resource("Adapter", "radio", json!({"protocol": "meshtastic"})));
    all.extend_from_slice(resources);
    RouteTable::new(&all, settings, stamp)
}

fn table(resources: &[Resource]) -> RouteTable {
    table_with(&Settings::default(), resources)
}

fn hello() -> Envelope {
    envelope("a:x", "hello")
}

fn of_kind(kind: &str, body: &str) -> Envelope {
    Envelope { kind: kind.to_owned(), ..envelope("a:x", body) }
}

fn at(time: &str) -> Envelope {
    Envelope { received_at: time.parse().unwrap(), ..hello() }
}

fn file(name: &str, mime: &str, size: usize) -> Attachment {
    Attachment::new(name.to_owned(), mime.to_owned(), vec![0; size])
}

fn copies(table: &RouteTable, envelope: &Envelope) -> Vec<String> {
    let describe = |copy: PlannedDelivery<'_>| match copy.refused {
        None => format!("{} {}", copy.route.name, copy.destination),
        Some(reason) => format!("{} {} {reason}", copy.route.name, copy.destination),
    };
    table.plan(envelope, &ALL_UP).into_iter().map(describe).collect()
}

fn first_copy<'a>(table: &'a RouteTable, envelope: &Envelope) -> PlannedDelivery<'a> {
    table.plan(envelope, &ALL_UP).remove(0)
}

fn waiting<'a>(envelope: &'a Envelope, copy: &'a PlannedDelivery<'_>) -> Waiting<'a> {
    let recorded = copy.treatment.recorded.as_deref();
    Waiting { envelope, route: &copy.route.name, destination: copy.destination, priority: copy.priority, recorded }
}

/// What `later` makes of the first copy that `earlier` planned.
fn reviewed(
    earlier: &RouteTable,
    later: &RouteTable,
    envelope: &Envelope,
    now: Timestamp,
) -> Result<Cleared, Withheld> {
    later.review(waiting(envelope, &first_copy(earlier, envelope)), &ALL_UP, now)
}

/// The message as it returns from the copy's destination.
fn echoed(sent: &Envelope, copy: &PlannedDelivery<'_>) -> Envelope {
    let trail = sent.trail.extended([stamp(StampOf::Source(&sent.source)).mark(1), copy.route.stamp.mark(2)]);
    Envelope { source: copy.destination.clone(), trail, ..sent.clone() }
}

/// A destination that takes text and nothing else.
const PLAIN: Outlet =
    Outlet { attachments: false, location: false, reactions: false, replies: false, ..Outlet::PROGRAM };

fn names() -> Names<'static> {
    Names { route: "r", alias: "SRC-17FA".to_owned(), ..Names::default() }
}

fn rendered_for(
    envelope: Envelope,
    presentation: Value,
    outlet: Outlet,
    names: &Names<'_>,
) -> Result<Rendered, Reason> {
    crate::render(envelope, &serde_json::from_value::<Presentation>(presentation).unwrap(), outlet, names)
}

fn rendered(envelope: Envelope, presentation: Value, outlet: Outlet) -> Rendered {
    rendered_for(envelope, presentation, outlet, &names()).unwrap()
}

fn parts(body: &str, presentation: Value) -> Result<Vec<String>, Reason> {
    rendered_for(envelope("a:x", body), presentation, PLAIN, &names()).map(|rendered| rendered.parts)
}

fn text(envelope: Envelope, presentation: Value) -> String {
    let [text] = rendered(envelope, presentation, PLAIN).parts.try_into().unwrap();
    text
}
