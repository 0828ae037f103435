//! Where an outcome differs from what a case expects.

use std::fmt;

use serde::Serialize;
use switchyard_api::{Rehearsal, RehearsedContent, RehearsedCopy, RehearsedRoute, Verdict};
use switchyard_model::{Location, Reason, Refusal};

use super::{
    expectations::{Case, Expected, NO_LOCATION},
    report::{position, verdict},
};
use crate::{args::location, output::escape};

#[derive(Debug, Serialize)]
pub(super) struct Difference {
    /// The message, or a destination.
    of: String,
    what: &'static str,
    expected: Vec<String>,
    actual: Vec<String>,
}

impl Difference {
    fn new(of: impl ToString, what: &'static str, expected: impl ToString, actual: impl ToString) -> Self {
        Self { of: of.to_string(), what, expected: vec![expected.to_string()], actual: vec![actual.to_string()] }
    }
}

/// As a diff: what is expected has a minus, what would happen a plus, and what they share neither.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", escape(&self.of), self.what)?;
        for index in 0..self.expected.len().max(self.actual.len()) {
            let (expected, actual) = (self.expected.get(index), self.actual.get(index));
            let lines = if expected == actual {
                vec![("          ", expected)]
            } else {
                vec![("- expected", expected), ("+ actual  ", actual)]
            };
            for (label, line) in lines {
                line.map_or(Ok(()), |line| writeln!(f, "  {label}  {}", escape(line)))?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Found<'a> {
    route: &'a RehearsedRoute,
    copy: &'a RehearsedCopy,
}

impl Found<'_> {
    fn is_for(&self, expected: &Expected) -> bool {
        self.copy.destination == expected.to && expected.route.as_ref().is_none_or(|name| *name == self.route.name)
    }

    fn arrives(&self) -> bool {
        matches!(self.copy.verdict, Verdict::Deliver | Verdict::Answer)
    }

    /// A copy that is held goes out later, so a case must account for it.
    fn may_arrive(&self) -> bool {
        self.arrives() || self.copy.verdict == Verdict::Hold
    }

    fn label(&self) -> String {
        format!("{} by {}", self.copy.destination, self.route.name)
    }

    fn fate(&self) -> String {
        match &self.copy.content {
            Some(content) => quoted(&content.parts).join(", "),
            None => verdict(self.copy),
        }
    }
}

pub(super) fn differences(case: &Case, outcome: &Rehearsal) -> Vec<Difference> {
    let all = outcome.routes.iter().flat_map(|route| route.copies.iter().map(move |copy| Found { route, copy }));
    let all: Vec<_> = all.collect();
    let mut unclaimed: Vec<_> = all.iter().copied().filter(Found::may_arrive).collect();
    let mut expectations: Vec<_> = case.expect.iter().flatten().collect();
    // Of two copies for one destination, the stricter expectation chooses first.
    expectations.sort_by_key(|expected| (expected.route.is_none(), expected.parts().is_none()));

    let refused = outcome.refusal.as_ref().map(|refusal| refusal.reason);
    let mut differences: Vec<_> = refusal(case, refused).into_iter().collect();
    for expected in expectations {
        let candidates: Vec<_> = all.iter().copied().filter(|found| found.is_for(expected)).collect();
        differences.extend(if expected.is_nothing() {
            unclaimed.retain(|found| !found.is_for(expected));
            silence(expected, &candidates, refused)
        } else {
            arrival(expected, &candidates, &mut unclaimed)
        });
    }
    let unexpected = |found: &Found<'_>| Difference::new(found.label(), "not expected", "nothing", found.fate());
    differences.extend(unclaimed.iter().map(unexpected));
    differences
}

/// A refusal must be expected in so many words, or a misspelt source would pass every test of silence.
fn refusal(case: &Case, actual: Option<Refusal>) -> Option<Difference> {
    let reasons: Vec<_> = case.expect.iter().flatten().filter_map(Expected::reason).collect();
    let is_named = |refusal: Refusal| case.refusal.is_none() && reasons.iter().any(|named| named == refusal.as_str());
    let fate = |refusal: Option<Refusal>| refusal.map_or("accepted".to_owned(), |why| format!("refused: {why}"));
    (case.refusal != actual && !actual.is_some_and(is_named))
        .then(|| Difference::new("the message", "refusal", fate(case.refusal), fate(actual)))
}

fn silence(expected: &Expected, candidates: &[Found<'_>], refusal: Option<Refusal>) -> Vec<Difference> {
    let reason = expected.reason();
    let wanted = reason.as_ref().map_or("nothing".to_owned(), |reason| format!("nothing ({reason})"));
    let mismatch = |found: &Found<'_>| Difference::new(found.label(), "verdict", &wanted, found.fate());
    let may_be_held = reason.as_deref() == Some(Reason::Held.as_str());
    let arrives = |found: &&Found<'_>| found.may_arrive() && !(may_be_held && found.copy.verdict == Verdict::Hold);
    if candidates.iter().any(|found| arrives(&found)) {
        return candidates.iter().filter(arrives).map(mismatch).collect();
    }
    if candidates.is_empty() {
        let actual = refusal.filter(|&why| why == Refusal::PayloadTooLarge).unwrap_or(Refusal::NoRoute);
        let checks_a_copy = expected.priority.is_some() || expected.policies.is_some() || expected.quotas.is_some();
        let differs = checks_a_copy || reason.is_some_and(|reason| reason != actual.as_str());
        let difference = Difference::new(&expected.to, "verdict", &wanted, format!("no copy ({actual})"));
        return differs.then_some(difference).into_iter().collect();
    }
    let for_that_reason = candidates.iter().filter(|found| reason.is_none() || found.copy.reason == reason);
    let closest = for_that_reason.map(|found| details(expected, *found)).min_by_key(Vec::len);
    closest.unwrap_or_else(|| candidates.iter().map(mismatch).collect())
}

fn arrival(expected: &Expected, candidates: &[Found<'_>], unclaimed: &mut Vec<Found<'_>>) -> Vec<Difference> {
    let delivered = unclaimed.iter().enumerate().filter(|(_, found)| found.is_for(expected));
    let delivered = delivered.filter(|(_, found)| found.arrives());
    let compared = delivered.map(|(index, found)| (index, details(expected, *found)));
    if let Some((index, differences)) = compared.min_by_key(|(_, differences)| differences.len()) {
        unclaimed.remove(index);
        return differences;
    }
    unclaimed.retain(|found| !found.is_for(expected));
    let wanted = expected.parts().map_or("a copy".to_owned(), |parts| quoted(parts).join(", "));
    let undelivered = candidates.iter().filter(|found| !found.arrives());
    let mut differences: Vec<_> =
        undelivered.map(|found| Difference::new(found.label(), "verdict", &wanted, found.fate())).collect();
    if differences.is_empty() {
        let actual = if candidates.is_empty() { "no copy" } else { "no further copy" };
        differences.push(Difference::new(&expected.to, "verdict", wanted, actual));
    }
    differences
}

fn details(expected: &Expected, found: Found<'_>) -> Vec<Difference> {
    let (mut differences, copy) = (Vec::new(), found.copy);
    let mut compare = |what, expected: Option<Vec<String>>, actual: Vec<String>| {
        if let Some(expected) = expected.filter(|expected| *expected != actual) {
            differences.push(Difference { of: found.label(), what, expected, actual });
        }
    };
    let names = |expected: &Option<Vec<String>>| expected.as_ref().map(set);
    if let Some(content) = &copy.content {
        let filled = |parts: &[String]| parts.iter().map(|part| fill(part, found.route, content)).collect::<Vec<_>>();
        compare("text", expected.parts().map(|parts| quoted(&filled(parts))), quoted(&content.parts));
        compare("type", expected.kind.clone().map(|kind| vec![kind]), vec![content.kind.clone()]);
        compare(
            "attachments",
            names(&expected.attachments),
            set(content.attachments.iter().map(|file| &file.filename)),
        );
        compare("native", names(&expected.native), set(content.native.keys()));
        let place = |place: Option<Location>| vec![place.map_or(NO_LOCATION.to_owned(), position)];
        compare(
            "location",
            expected.location.as_deref().map(|text| place(location(text).ok())),
            place(content.location),
        );
    } else {
        compare("text", expected.parts().map(quoted), Vec::new());
    }
    let priority = copy.priority.map_or("none", |priority| priority.as_str());
    compare("priority", expected.priority.map(|priority| vec![priority.to_string()]), vec![priority.to_owned()]);
    compare("policies", names(&expected.policies), set(&copy.policies));
    let quotas = copy.quotas.iter().map(|draw| draw.name.split_once('/').map_or(&*draw.name, |(_, name)| name));
    compare("quotas", names(&expected.quotas), set(quotas));
    differences
}

/// Names whose order does not matter, as one line.
fn set(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let mut names: Vec<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    names.sort();
    vec![format!("{names:?}")]
}

/// In quotes and with escapes, so that a space or a line break at the end shows.
fn quoted(parts: &[String]) -> Vec<String> {
    parts.iter().map(|part| serde_json::json!(part).to_string()).collect()
}

/// Replaces `{alias}` and `{reply_alias}`. In double braces, each stands for itself in single ones.
fn fill(mut text: &str, route: &RehearsedRoute, content: &RehearsedContent) -> String {
    let replacements = [
        ("{{alias}}", "{alias}"),
        ("{{reply_alias}}", "{reply_alias}"),
        ("{alias}", &route.alias),
        ("{reply_alias}", content.reply_alias.as_deref().unwrap_or("{reply_alias}")),
    ];
    let mut filled = String::new();
    while let Some(first) = text.chars().next() {
        let (letter, after) = text.split_at(first.len_utf8());
        let found = replacements.iter().find_map(|(from, to)| Some((*to, text.strip_prefix(from)?)));
        let (piece, rest) = found.unwrap_or((letter, after));
        filled.push_str(piece);
        text = rest;
    }
    filled
}
