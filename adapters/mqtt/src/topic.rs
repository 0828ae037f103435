//! Topic names and filters.

/// The node's limit on an endpoint's name. MQTT's own is 65,535.
const MAX_FILTER_BYTES: usize = 1024;

/// Whether MQTT can carry this as a string. A broker may hang up on control characters and non-characters.
pub(crate) fn is_mqtt_string(text: &str) -> bool {
    let is_non_character = |code: u32| (0xFDD0..=0xFDEF).contains(&code) || code & 0xFFFE == 0xFFFE;
    text.len() <= usize::from(u16::MAX) && !text.chars().any(|each| each.is_control() || is_non_character(each.into()))
}

pub(crate) fn is_publishable(topic: &str) -> bool {
    !topic.is_empty() && is_mqtt_string(topic) && !topic.contains(['+', '#'])
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Filter(String);

impl Filter {
    /// The error completes a sentence about the filter.
    pub(crate) fn parse(text: String) -> Result<Self, &'static str> {
        let mut levels = text.split('/');
        let is_sound = |level: &str| level == "+" || !level.contains(['+', '#']);
        if text.is_empty() || text.len() > MAX_FILTER_BYTES {
            Err("must have 1 to 1024 bytes")
        } else if !is_mqtt_string(&text) {
            Err("holds a control character, which MQTT does not allow")
        } else if text.starts_with("$share/") || text.starts_with("$queue/") {
            Err("is a shared subscription; write the plain filter, since only one copy of the adapter is connected")
        } else if levels.next_back().is_some_and(|last| last == "#" || is_sound(last)) && levels.all(is_sound) {
            Ok(Self(text))
        } else {
            Err("misplaces a wildcard: `+` must be a whole level, and `#` the whole last level")
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it matches the topic `other`, or every topic that the filter `other` does.
    pub(crate) fn covers(&self, other: &str) -> bool {
        let mut theirs = other.split('/');
        for ours in self.0.split('/') {
            match (ours, theirs.next()) {
                ("#", _) => return !hides(&self.0, other),
                (_, None | Some("#")) => return false,
                (ours, Some(theirs)) if ours != "+" && ours != theirs => return false,
                _ => {}
            }
        }
        theirs.next().is_none() && !hides(&self.0, other)
    }

    /// Whether some topic matches both.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (mut ours, mut theirs) = (self.0.split('/'), other.0.split('/'));
        loop {
            match (ours.next(), theirs.next()) {
                (Some("#"), _) | (_, Some("#")) | (None, None) => break,
                (Some(ours), Some(theirs)) if ours == theirs || ours == "+" || theirs == "+" => {}
                _ => return false,
            }
        }
        !hides(&self.0, &other.0) && !hides(&other.0, &self.0)
    }
}

/// A leading wildcard does not match the broker's own topics.
fn hides(filter: &str, topic: &str) -> bool {
    filter.starts_with(['+', '#']) && topic.starts_with('$')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every path of one to `depth` of these levels.
    fn paths(levels: &[&str], depth: usize) -> Vec<String> {
        let shorter = if depth > 1 { paths(levels, depth - 1) } else { Vec::new() };
        let longer = shorter.iter().flat_map(|path| levels.iter().map(move |level| format!("{path}/{level}")));
        levels.iter().map(ToString::to_string).chain(longer).collect()
    }

    #[test]
    fn matches_as_the_standard_says() {
        for (filter, topic, expected) in [
            ("a/#", "a", true),
            ("a/#", "a/b/c", true),
            ("a/+", "a", false),
            ("a/+", "a/", true),
            ("+/+", "/é", true),
            ("a", "a/b", false),
            ("#", "$SYS/x", false),
            ("+/x", "$SYS/x", false),
            ("$SYS/#", "$SYS/x", true),
        ] {
            assert_eq!(Filter::parse(filter.into()).unwrap().covers(topic), expected, "{filter} {topic}");
        }
    }

    #[test]
    fn covering_and_overlapping_agree_with_matching() {
        let filters = paths(&["a", "$b", "+", "#"], 3).into_iter().filter_map(|text| Filter::parse(text).ok());
        let topics = paths(&["a", "$b", "c"], 4);
        let matched = |filter: Filter| (topics.iter().map(|topic| filter.covers(topic)).collect::<Vec<_>>(), filter);
        let filters: Vec<_> = filters.map(matched).collect();
        for (ours, one) in &filters {
            for (theirs, other) in &filters {
                let pairs = || ours.iter().zip(theirs);
                assert_eq!(one.overlaps(other), pairs().any(|(ours, theirs)| *ours && *theirs), "{one:?} {other:?}");
                if one.covers(other.as_str()) {
                    assert!(pairs().all(|(ours, theirs)| *ours || !theirs), "{one:?} {other:?}");
                }
            }
        }
    }

    #[test]
    fn refuses_what_a_broker_would_hang_up_on() {
        for text in ["", "a/#/b", "a#", "a/b+", "a\0", "a\u{85}", "a\u{ffff}"] {
            assert!(Filter::parse(text.into()).is_err() && !is_publishable(text), "{text:?}");
        }
        assert!(!is_publishable("a/+") && is_publishable("/é ü/"));
    }
}
