use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::{cache::Shelf, judge};

fn route(generation: i64, destination: &str) -> Subject {
    subject(Shelf::Route, generation, &json!({"sources": ["api:in"], "destinations": [destination]}))
}

fn subject(shelf: Shelf, generation: i64, spec: &Value) -> Subject {
    let object: Value = json!({"metadata": {"name": "r", "uid": "u", "generation": generation}, "spec": spec});
    let object = serde_json::from_value(object).unwrap();
    let verdict = Arc::new(judge::verdict(&judge::manifest(shelf, &object)));
    Subject { shelf, object: Arc::new(object), verdict }
}

fn holding(revision: &str, is_lagging: bool) -> View {
    let mut view = View::default();
    view.revisions.insert(route(1, "api:out").key().unwrap(), revision.to_owned());
    view.is_lagging = is_lagging;
    view
}

fn status(subject: &Subject, view: &View, before: &Status, now: &str) -> Status {
    let revision = format!("u/{}/", subject.generation());
    Facts {
        subject,
        revision: &revision,
        view,
        outage: None,
        has_public_listener: false,
        workload: Ok(()),
        rollout: Ok(()),
    }
    .status(before, now)
}

#[test]
fn ready_waits_for_every_router_and_then_ignores_lag_behind_other_changes() {
    let (first, second) = (route(1, "api:out"), route(2, "api:other"));
    let waiting = status(&first, &holding("u/1/", true), &Status::default(), "t1");
    let served = status(&first, &holding("u/1/", false), &waiting, "t2");
    assert_eq!([&waiting, &served].map(|status| &status.ready().unwrap().reason), ["RoutersLagging", "Ready"]);
    assert_eq!(served.conditions.iter().map(|c| &c.last_transition_time).collect::<Vec<_>>(), ["t1", "t1", "t2", "t2"]);
    assert_eq!(status(&first, &holding("u/1/", true), &served, "t3"), served);
    assert!(!status(&second, &holding("u/2/", true), &served, "t3").ready().unwrap().is_true());
    assert!(!status(&second, &holding("u/1/", false), &served, "t3").ready().unwrap().is_true());
}

fn reasons(status: &Status) -> Vec<&str> {
    status.conditions.iter().map(|condition| condition.reason.as_str()).collect()
}

fn hindered_by(subject: &Subject, cause: Hindrance) -> View {
    let (mut view, resource) = (View::default(), subject.key().unwrap());
    view.revisions.insert(resource.clone(), "u/1/".to_owned());
    view.hindered.insert(resource.clone(), Hindered { resource, cause, faults: vec!["why".to_owned()] });
    view
}

#[test]
fn a_route_that_is_held_is_in_force_and_one_that_is_shut_out_is_not() {
    let subject = route(1, "api:out");
    let held = status(&subject, &hindered_by(&subject, Hindrance::PolicyNotFound), &Status::default(), "");
    assert_eq!(reasons(&held), ["Accepted", "PolicyNotFound", "Programmed", "PolicyNotFound"]);
    assert_eq!(held.security_mode.as_deref(), Some("gateway"));

    let view = hindered_by(&subject, Hindrance::NotExposed);
    let shut_out = status(&subject, &view, &held, "");
    assert_eq!(reasons(&shut_out), ["NotExposed", "NotAccepted", "NotAccepted", "NotExposed"]);
    assert_eq!(shut_out.ready().unwrap().message, "why. It is not in force");
    assert_eq!(shut_out.security_mode, None);
    let edited = status(&route(2, "api:#"), &view, &shut_out, "");
    assert!(edited.ready().unwrap().message.ends_with("It is not in force"));
}

#[test]
fn a_routed_service_needs_a_public_node_and_no_listener() {
    let service = subject(Shelf::PublicService, 1, &json!({"type": "chat", "ingress": ["api"]}));
    let mut view = hindered_by(&service, Hindrance::NodeIsPrivate);
    let private = status(&service, &view, &Status::default(), "");
    assert_eq!(reasons(&private), ["Accepted", "ResolvedRefs", "Programmed", "NodeIsPrivate"]);
    view.hindered.clear();
    assert!(status(&service, &view, &private, "").ready().unwrap().is_true());
}

#[test]
fn a_dead_drop_that_nobody_can_reach_is_programmed_but_not_ready() {
    let service = subject(Shelf::PublicService, 1, &json!({"type": "dead-drop"}));
    let mut view = View::default();
    view.revisions.insert(service.key().unwrap(), "u/1/".to_owned());
    let conditions = status(&service, &view, &Status::default(), "").conditions;
    let reasons: Vec<_> = conditions.iter().map(|condition| &condition.reason).collect();
    assert_eq!(reasons, ["Accepted", "ResolvedRefs", "Programmed", "NoPublicListener"]);
}

#[test]
fn a_peers_backlog_and_last_error_only_drift_but_a_lost_link_is_news() {
    let subject = subject(Shelf::FederationPeer, 1, &json!({}));
    let reported = |changes: Value| {
        let mut view = View::default();
        view.revisions.insert(subject.key().unwrap(), "u/1/".to_owned());
        view.peers.insert("r".to_owned(), peers::tests::peer(&changes));
        status(&subject, &view, &Status::default(), "")
    };
    let (up, down) = (reported(json!({})), reported(json!({"connected": false, "detail": "refused"})));
    assert_eq!([&up, &down].map(|status| &status.ready().unwrap().reason), ["Ready", "NotConnected"]);
    assert_eq!(Status::deserialize(json!(up)).unwrap(), up);
    assert!(reported(json!({"backlog": 7})).has_only_drifted_from(&up));
    assert!(reported(json!({"connected": false, "detail": "timed out"})).has_only_drifted_from(&down));
    assert!(!down.has_only_drifted_from(&up));
    assert!(!reported(json!({"transport": "noise"})).has_only_drifted_from(&up));
}

#[test]
fn an_invalid_edit_names_its_field_and_what_stays_in_force() {
    let message = |held| {
        status(&route(2, "api:#"), &holding(held, false), &Status::default(), "").ready().unwrap().message.clone()
    };
    assert!(message("u/1/").starts_with("spec.destinations[0]: "));
    assert!(message("u/1/").ends_with("Generation 1, the last good one, stays in force"));
    assert!(message("an-earlier-object/1/").ends_with("It is not in force"));
}
