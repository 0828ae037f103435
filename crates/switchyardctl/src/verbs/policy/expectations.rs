//! The file of expectations.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use serde::Deserialize;
use switchyard_api::{Omission, TestAdapter, TestMessage};
use switchyard_config::{Fault, load_documents};
use switchyard_model::{Endpoint, Priority, Reason, Refusal, nearest};
use utoipa::ToSchema;

use crate::args::location;

/// In place of a reason: whichever it is.
const ANY_REASON: &str = "TRUE";
pub(super) const NO_LOCATION: &str = "none";

#[derive(Deserialize, ToSchema)]
struct Expectations {
    /// For every case.
    #[serde(default)]
    adapters: BTreeMap<String, TestAdapter>,
    cases: Vec<Case>,
}

#[derive(Deserialize, ToSchema)]
pub(super) struct Case {
    pub(super) name: String,
    pub(super) message: TestMessage,
    #[serde(default)]
    pub(super) adapters: BTreeMap<String, TestAdapter>,
    pub(super) refusal: Option<Refusal>,
    pub(super) expect: Option<Vec<Expected>>,
}

/// One copy that a destination must get or, with `nothing`, that it must get none. What is left out is not checked.
#[derive(Deserialize, ToSchema)]
pub(super) struct Expected {
    pub(super) to: Endpoint,
    pub(super) route: Option<String>,
    nothing: Option<String>,
    text: Option<String>,
    parts: Option<Vec<String>>,
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    pub(super) attachments: Option<Vec<String>>,
    pub(super) location: Option<String>,
    pub(super) native: Option<Vec<String>>,
    pub(super) priority: Option<Priority>,
    pub(super) policies: Option<Vec<String>>,
    pub(super) quotas: Option<Vec<String>>,
}

impl Expected {
    pub(super) fn is_nothing(&self) -> bool {
        self.nothing.is_some()
    }

    /// Why it must get nothing, if that is said.
    pub(super) fn reason(&self) -> Option<String> {
        self.nothing.as_ref().map(|reason| reason.trim().to_ascii_uppercase()).filter(|reason| reason != ANY_REASON)
    }

    pub(super) fn parts(&self) -> Option<&[String]> {
        self.parts.as_deref().or(self.text.as_ref().map(std::slice::from_ref))
    }

    fn faults(&self, mut report: impl FnMut(&str, &str, String)) {
        let content = [
            ("text", self.text.is_some()),
            ("parts", self.parts.is_some()),
            ("type", self.kind.is_some()),
            ("attachments", self.attachments.is_some()),
            ("location", self.location.is_some()),
            ("native", self.native.is_some()),
        ];
        if let Some((key, _)) = content.iter().find(|(_, is_set)| *is_set && self.is_nothing()) {
            report(key, "a destination that gets nothing has no content", "remove this, or `nothing`".to_owned());
        }
        if self.text.is_some() && self.parts.is_some() {
            report("parts", "`text` is set too", "keep `text` for one part, or `parts` for several".to_owned());
        }
        let omissions = Omission::ALL.iter().map(|omission| omission.as_str());
        let reasons = Reason::ALL.iter().map(|reason| reason.as_str()).chain(omissions);
        let reasons: Vec<_> = reasons.chain([Refusal::NoRoute.as_str()]).collect();
        if let Some(reason) = self.reason().filter(|reason| !reasons.contains(&reason.as_str())) {
            let remedy = match nearest(&reason, reasons.iter().copied()) {
                Some(near) => format!("did you mean {near}?"),
                None => format!("write true for any reason, or one of: {}", reasons.join(", ")),
            };
            report("nothing", "unknown reason", remedy);
        }
        if let Some(Err(remedy)) = self.location.as_deref().filter(|text| text.trim() != NO_LOCATION).map(location) {
            report("location", "this is no position", format!("{remedy}, or write {NO_LOCATION}"));
        }
    }
}

impl Expectations {
    fn faults(&self) -> Vec<Fault> {
        let (mut faults, mut names) = (Vec::new(), HashSet::new());
        let mut report = |field, message: &str, remedy: &str| {
            faults.push(Fault { field, message: message.to_owned(), remedy: remedy.to_owned() });
        };
        if self.cases.is_empty() {
            report("cases".to_owned(), "there is no case, so nothing would be tested", "add one");
        }
        for (index, case) in self.cases.iter().enumerate() {
            let at = |field: &str| format!("cases[{index}].{field}");
            if !names.insert(&case.name) {
                report(at("name"), "another case has this name", "rename one");
            }
            if case.expect.is_none() && case.refusal.is_none() {
                report(at("expect"), "the case expects nothing", "set `expect` or `refusal`; `expect: []` is silence");
            }
            for fault in switchyard_rehearsal::faults(&case.message) {
                report(at(&fault.field), &fault.message, fault.remedy);
            }
            for (index, expected) in case.expect.iter().flatten().enumerate() {
                expected.faults(|key, message, remedy| report(at(&format!("expect[{index}].{key}")), message, &remedy));
            }
        }
        faults
    }

    fn into_cases(self) -> impl Iterator<Item = Case> {
        self.cases.into_iter().map(move |mut case| {
            for (name, shared) in &self.adapters {
                let own = case.adapters.entry(name.clone()).or_default();
                *own = TestAdapter {
                    up: own.up.or(shared.up),
                    attachments: own.attachments.or(shared.attachments),
                    location: own.location.or(shared.location),
                    reactions: own.reactions.or(shared.reactions),
                    replies: own.replies.or(shared.replies),
                    max_payload: own.max_payload.or(shared.max_payload),
                };
            }
            case
        })
    }
}

pub(super) fn read(paths: &[PathBuf]) -> Result<Vec<Case>> {
    let (mut cases, mut faults) = (Vec::new(), Vec::new());
    for path in paths {
        match load_documents(path, Expectations::faults) {
            Ok(documents) => cases.extend(documents.into_iter().flat_map(Expectations::into_cases)),
            Err(diagnostics) => faults.push(diagnostics.to_string()),
        }
    }
    ensure!(faults.is_empty(), "the expectations have faults:\n{}", faults.join("\n"));
    Ok(cases)
}
