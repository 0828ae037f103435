//! Checks of lists, numbers and texts that several kinds share.

use std::{fmt::Display, ops::RangeInclusive, time::Duration};

use super::Report;
use crate::{
    Period, Rate, Template,
    limits::{MAX_ALLOWANCE_BYTES, MAX_OBJECT_NAME_BYTES, MIN_PAYLOAD_BYTES},
};

impl Report<'_> {
    /// Returns whether the setting is good.
    pub(super) fn number<T: PartialOrd + Display>(
        &mut self,
        field: &str,
        given: Option<T>,
        range: RangeInclusive<T>,
    ) -> bool {
        let is_good = given.is_none_or(|number| range.contains(&number));
        if !is_good {
            self.error(field, "the number is out of range", format!("use {} to {}", range.start(), range.end()));
        }
        is_good
    }

    pub(super) fn period(&mut self, field: &str, given: Option<Period>, range: RangeInclusive<Duration>) {
        if given.is_some_and(|period| !range.contains(&period.get())) {
            // humantime would write 31 days as a month and some hours.
            let spell = |time: Duration| match time.as_secs() / 86_400 {
                days @ 2.. => format!("{days}d"),
                _ => humantime::format_duration(time).to_string(),
            };
            let remedy = format!("use {} to {}", spell(*range.start()), spell(*range.end()));
            self.error(field, "the time is out of range", remedy);
        }
    }

    /// The entries of a list that are within its limit, each with its path.
    pub(super) fn listed<'a, T>(&mut self, at: &str, list: &'a [T], max: usize) -> Vec<(String, &'a T)> {
        if list.len() > max {
            self.error(at, "the list is too long", format!("list up to {max}"));
        }
        list.iter().take(max).enumerate().map(|(index, entry)| (format!("{at}[{index}]"), entry)).collect()
    }

    /// A list of an enum's values. With none repeated, it cannot be long.
    pub(super) fn choices<T: PartialEq + Display>(&mut self, at: &str, list: &[T]) {
        let is_repeat = |(index, entry): &(usize, &T)| list.iter().take(*index).any(|earlier| earlier == *entry);
        if let Some((index, entry)) = list.iter().enumerate().find(is_repeat) {
            self.error(&format!("{at}[{index}]"), format!("{entry} is listed twice"), "remove one");
        }
    }

    /// It is never quoted, since it may be a native identity.
    pub(super) fn text(&mut self, field: &str, text: &str, max_bytes: usize) {
        if text.trim().is_empty() {
            self.error(field, "the value is empty", "fill it in, or remove it");
        } else if text.len() > max_bytes {
            self.error(field, "the value is too long", format!("use up to {max_bytes} bytes"));
        } else if text.trim() != text {
            self.warn(field, "the value has a space before or after it", "remove the space, unless it belongs there");
        }
    }

    pub(super) fn texts(&mut self, at: &str, texts: &[String], max: usize, max_bytes: usize) {
        for (field, text) in self.listed(at, texts, max) {
            self.text(&field, text, max_bytes);
        }
    }

    /// A name that becomes no path, and that a `relayfabric.yaml` is free to choose.
    pub(super) fn free_name(&mut self) {
        let (kind, name) = (self.resource.kind, &self.resource.name);
        if name.trim().is_empty() || name.len() > MAX_OBJECT_NAME_BYTES || name.chars().any(char::is_control) {
            let remedy = format!("use 1 to {MAX_OBJECT_NAME_BYTES} bytes, with no control characters");
            self.error("metadata.name", format!("{name:?} cannot name a {kind}"), remedy);
        }
    }

    pub(super) fn payload_bytes(&mut self, field: &str, given: Option<u32>) {
        if given.is_some_and(|bytes| bytes < MIN_PAYLOAD_BYTES) {
            self.error(field, "the limit leaves no room for a message", format!("use at least {MIN_PAYLOAD_BYTES}"));
        }
    }

    pub(super) fn rate(&mut self, at: &str, rate: &Rate, periods: RangeInclusive<Duration>) {
        if rate.messages.is_none() && rate.bytes.is_none() {
            self.error(at, "the rate limits nothing", "set messages or bytes");
        }
        self.number(&format!("{at}.messages"), rate.messages, 1..=u32::MAX);
        self.number(&format!("{at}.bytes"), rate.bytes, 1..=MAX_ALLOWANCE_BYTES);
        self.period(&format!("{at}.period"), rate.period, periods);
    }

    pub(super) fn template(&mut self, field: &str, given: Option<&str>) {
        if let Some(Err(error)) = given.map(str::parse::<Template>) {
            let text = error.to_string();
            let (message, remedy) = text.rsplit_once("; ").unwrap_or((&text, "correct the template"));
            self.error(field, message, remedy);
        }
    }
}
