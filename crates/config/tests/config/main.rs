// Helpers outside `#[test]` functions may panic too.
#![allow(clippy::unwrap_used, clippy::panic)]

mod dead_drop;
mod federation;
mod files;
mod manifests;
mod objects;
mod policies;
mod properties;
mod reference;
mod relayfabric;
mod secrets;
mod support;
mod yaml;
