//! An outcome, for people.

use serde_json::Value;
use switchyard_api::{QuotaDraw, Rehearsal, RehearsedContent, RehearsedCopy, RehearsedRoute, Verdict};
use switchyard_model::{Location, PolicyRules, Rate};

use crate::{
    output::escape,
    table::{Table, optional, time},
};

pub(super) fn describe(outcome: &Rehearsal) -> String {
    let fate = match &outcome.refusal {
        Some(refusal) => escape(&format!("refused: {} ({})", refusal.detail, refusal.reason)),
        None => "accepted".to_owned(),
    };
    let mut text = format!("at {}, the message would be {fate}\n", time(outcome.time));
    for route in &outcome.routes {
        text += &format!("\n{}\n", escape(&heading(route)));
        text.extend(route.problems.iter().map(|problem| format!("  {}\n", escape(problem))));
        for copy in &route.copies {
            text += &format!("  to {}: {}\n", escape(copy.destination.as_str()), verdict(copy));
            text += &indented(&facts(copy, outcome), "    ");
            text.extend(copy.content.as_ref().map(|content| indented(&parts(content), "    ")));
        }
    }
    if outcome.assumptions.is_empty() { text } else { format!("{text}\n{}", assumptions(outcome)) }
}

pub(super) fn assumptions(outcome: &Rehearsal) -> String {
    outcome.assumptions.iter().map(|assumption| format!("note: {}\n", escape(assumption))).collect()
}

pub(super) fn indented(text: &str, margin: &str) -> String {
    text.lines().map(|line| if line.is_empty() { "\n".to_owned() } else { format!("{margin}{line}\n") }).collect()
}

pub(super) fn verdict(copy: &RehearsedCopy) -> String {
    let words = match copy.verdict {
        Verdict::Deliver => "delivered",
        Verdict::Hold => "held",
        Verdict::DeadLetter => "dead letter",
        Verdict::Discard => "discarded",
        Verdict::Answer => "answered by the node",
        Verdict::Skip => "no copy",
    };
    let reason = optional(copy.reason.as_ref().map(|reason| format!(" ({})", escape(reason))));
    format!("{words}{reason}{}", optional(copy.held_until.map(|until| format!(" until {}", time(until)))))
}

pub(crate) fn position(Location { latitude, longitude, altitude }: Location) -> String {
    format!("{latitude},{longitude}{}", optional(altitude.map(|altitude| format!(",{altitude}"))))
}

fn heading(route: &RehearsedRoute) -> String {
    let source = optional(route.source.as_ref().map(|source| format!(", from {source}")));
    let matched = optional(route.matched.map(|held| if held { ", match holds" } else { ", match does not hold" }));
    format!("route {}{source}, security mode {}{matched}", route.name, route.security_mode)
}

fn facts(copy: &RehearsedCopy, outcome: &Rehearsal) -> String {
    let mut rows = Vec::new();
    rows.extend(copy.redirected_by.clone().map(|policy| ("redirect", format!("by {policy}"))));
    rows.extend(copy.mirrored_by.clone().map(|policy| ("mirror", format!("by {policy}"))));
    rows.extend(copy.priority.map(|priority| ("priority", priority.to_string())));
    rows.extend(copy.expires_at.map(|at| ("expires", time(at))));
    for name in &copy.policies {
        rows.push(("policy", format!("{name}: {}", optional(outcome.policies.get(name).map(rules)))));
    }
    rows.extend(copy.quotas.iter().map(|draw| ("quota", quota(draw))));
    if let Some(content) = &copy.content {
        rows.extend((content.kind != "text").then(|| ("type", content.kind.clone())));
        rows.extend(content.answers_natively.then(|| ("reply", "native".to_owned())));
        rows.extend((content.created_at != outcome.time).then(|| ("time", time(content.created_at))));
        rows.extend(content.location.map(|location| ("location", position(location))));
        rows.extend(content.native.iter().map(|(key, value)| ("native", format!("{key}={value}"))));
        for file in &content.attachments {
            rows.push(("attachment", format!("{} ({}, {} bytes)", file.filename, file.mime, file.size)));
        }
    }
    let mut table = Table::headless();
    for (label, value) in &rows {
        table.row([label, value]);
    }
    table.to_string()
}

/// Each line of a text starts with a bar, so that none can pass for a line of the report.
fn parts(content: &RehearsedContent) -> String {
    let mut text = String::new();
    for (number, part) in (1..).zip(&content.parts) {
        let count = content.parts.len();
        let name = if count == 1 { "text".to_owned() } else { format!("part {number} of {count}") };
        text += &format!("{name}, {} bytes\n", part.len());
        text.extend(part.split('\n').map(|line| format!("  | {}\n", escape(line))));
    }
    text
}

pub(crate) fn rules(rules: &PolicyRules) -> String {
    let Value::Object(rules) = serde_json::json!(rules) else { return String::new() };
    let rule = |(name, value): (String, Value)| match value {
        Value::Bool(true) => name,
        Value::String(word) if name != "template" => format!("{name} {word}"),
        value => format!("{name} {value}"),
    };
    rules.into_iter().map(rule).collect::<Vec<_>>().join(", ")
}

fn quota(draw: &QuotaDraw) -> String {
    format!("{}: {}", draw.name, allowances(&draw.ingress, &draw.egress, draw.max_queued).join(", "))
}

pub(crate) fn allowances(ingress: &[Rate], egress: &[Rate], max_queued: Option<u64>) -> Vec<String> {
    let rate = |side: &str, rate: &Rate| {
        let messages = rate.messages.map(|messages| format!("{messages} messages"));
        let amounts: Vec<_> = messages.into_iter().chain(rate.bytes.map(|bytes| format!("{bytes} bytes"))).collect();
        format!("{side} {} per {}", amounts.join(" and "), rate.period.map_or("1m".to_owned(), |of| of.to_string()))
    };
    let rates = ingress.iter().map(|one| rate("ingress", one)).chain(egress.iter().map(|one| rate("egress", one)));
    rates.chain(max_queued.map(|max| format!("at most {max} queued"))).collect()
}
