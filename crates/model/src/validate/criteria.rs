//! The criteria of a Route, a Policy or a Quota.

use super::{Report, check_name};
use crate::{
    COMMAND_ADAPTER, Criteria, MetadataTest, SourcePattern, TimeOfDay, compile_pattern,
    limits::{
        MAX_CRITERIA_ENTRIES, MAX_CROSSING_KEY_BYTES, MAX_KIND_BYTES, MAX_METADATA_TESTS, MAX_NATIVE_REF_BYTES,
        MAX_OBJECT_NAME_BYTES, MAX_PATTERN_BYTES,
    },
};

impl Report<'_> {
    /// `at` is their path, such as `spec.match`.
    pub(super) fn criteria(&mut self, at: &str, criteria: &Criteria) {
        self.patterns(&format!("{at}.sources"), &criteria.sources);
        self.patterns(&format!("{at}.destinations"), &criteria.destinations);
        if let Some(index) = criteria.sources.iter().position(|source| source.as_endpoint().is_drop()) {
            self.error(&format!("{at}.sources[{index}]"), "no message comes from drop:", "remove it");
        }
        for (key, names) in [
            ("sourceProtocols", &criteria.source_protocols),
            ("destinationProtocols", &criteria.destination_protocols),
            ("adaptersUp", &criteria.adapters_up),
            ("adaptersDown", &criteria.adapters_down),
        ] {
            self.adapter_names(&format!("{at}.{key}"), names);
        }
        for (key, texts, max_bytes) in [
            ("routes", &criteria.routes, MAX_OBJECT_NAME_BYTES),
            ("routesUp", &criteria.routes_up, MAX_OBJECT_NAME_BYTES),
            ("routesDown", &criteria.routes_down, MAX_OBJECT_NAME_BYTES),
            ("senders", &criteria.senders, MAX_NATIVE_REF_BYTES),
            ("pseudonyms", &criteria.pseudonyms, MAX_OBJECT_NAME_BYTES),
            ("types", &criteria.types, MAX_KIND_BYTES),
        ] {
            self.texts(&format!("{at}.{key}"), texts, MAX_CRITERIA_ENTRIES, max_bytes);
        }
        self.choices(&format!("{at}.priorities"), &criteria.priorities);
        self.choices(&format!("{at}.securityModes"), &criteria.security_modes);
        self.choices(&format!("{at}.content"), &criteria.content);
        for (key, up, down) in [
            ("adaptersDown", &criteria.adapters_up, &criteria.adapters_down),
            ("routesDown", &criteria.routes_up, &criteria.routes_down),
        ] {
            if up.len() == 1 && up == down {
                self.error(&format!("{at}.{key}"), "nothing is up and down at once", "keep one of the two");
            }
        }
        for (field, test) in self.listed(&format!("{at}.metadata"), &criteria.metadata, MAX_METADATA_TESTS) {
            self.metadata_test(&field, test);
        }
        if criteria.min_bytes.zip(criteria.max_bytes).is_some_and(|(min, max)| min > max) {
            self.error(&format!("{at}.minBytes"), "the least size is over the greatest", "swap them");
        }
        if let Some(pattern) = &criteria.text {
            self.text_pattern(&format!("{at}.text"), pattern);
        }
        if let Some(hours) = &criteria.time_of_day {
            self.time_of_day(&format!("{at}.timeOfDay"), hours);
        }
    }

    fn patterns(&mut self, at: &str, patterns: &[SourcePattern]) {
        for (field, pattern) in self.listed(at, patterns, MAX_CRITERIA_ENTRIES) {
            self.routed_endpoint(&field, pattern.as_endpoint());
            if pattern.as_endpoint().is_fed() {
                self.fed_pattern(&field, pattern.as_endpoint());
            }
        }
    }

    pub(super) fn adapter_names(&mut self, at: &str, names: &[String]) {
        for (field, name) in self.listed(at, names, MAX_CRITERIA_ENTRIES) {
            match check_name(name) {
                Err(remedy) => self.error(&field, "this cannot name an adapter or a protocol", remedy),
                Ok(()) if name == COMMAND_ADAPTER => self.error(&field, "this name is the node's own", "remove it"),
                Ok(()) => {}
            }
        }
    }

    fn metadata_test(&mut self, at: &str, test: &MetadataTest) {
        self.text(&format!("{at}.key"), &test.key, MAX_CROSSING_KEY_BYTES);
        if let Some(text) = &test.equals {
            let field = format!("{at}.equals");
            if test.min.or(test.max).is_some() {
                self.error(&field, "a value is tested as text or as a number", "keep equals, or min and max");
            } else if text.len() > MAX_PATTERN_BYTES {
                self.error(&field, "the text is too long", format!("use up to {MAX_PATTERN_BYTES} bytes"));
            }
        }
        if test.min.zip(test.max).is_some_and(|(min, max)| min > max) {
            self.error(&format!("{at}.min"), "min is over max, so nothing matches", "swap them");
        }
    }

    fn text_pattern(&mut self, field: &str, pattern: &str) {
        if pattern.is_empty() {
            return self.error(field, "the pattern is empty, so it is found in every text", "write one, or remove it");
        }
        if pattern.len() > MAX_PATTERN_BYTES {
            return self.error(field, "the pattern is too long", format!("use up to {MAX_PATTERN_BYTES} bytes"));
        }
        match compile_pattern(pattern) {
            Ok(_) => {}
            Err(regex::Error::Syntax(explanation)) => {
                // The lines before the last quote the pattern, which may hold what it is meant to keep in.
                let cause = explanation.lines().last().unwrap_or_default().trim_start_matches("error: ");
                let remedy = "correct it; put \\ before a mark that stands for itself";
                self.error(field, format!("this is not a regular expression: {cause}"), remedy);
            }
            Err(_) => self.error(field, "the pattern takes over 1 MiB once compiled", "use fewer counted repetitions"),
        }
    }

    fn time_of_day(&mut self, at: &str, hours: &TimeOfDay) {
        match hours.parse() {
            Ok((from, until, _)) if from == until => self.error(
                &format!("{at}.until"),
                "it ends when it starts",
                "give another time, or remove both for the whole day",
            ),
            Ok(_) => {}
            Err(key @ "timeZone") => self.error(
                &format!("{at}.{key}"),
                "there is no such time zone",
                "write an IANA name, like America/Los_Angeles",
            ),
            Err(key) => self.error(&format!("{at}.{key}"), "this is not a time of day", "write it like 06:30 or 22:00"),
        }
    }
}
