//! Finds the sources that match an endpoint, at a cost that does not grow with the number of routes.

use std::collections::HashMap;

use switchyard_model::{Endpoint, SourcePattern};

/// A trie over the adapter and then each level of the name. Nodes live in one vector, so that neither matching nor
/// dropping recurses on a deep pattern.
#[derive(Debug)]
pub(crate) struct Matcher<T> {
    nodes: Vec<Node<T>>,
}

#[derive(Debug)]
struct Node<T> {
    children: HashMap<String, usize>,
    any_level: Option<usize>,
    ends_here: Vec<T>,
    takes_the_rest: Vec<T>,
}

impl<T> Node<T> {
    fn new() -> Self {
        Self { children: HashMap::new(), any_level: None, ends_here: Vec::new(), takes_the_rest: Vec::new() }
    }
}

fn levels(endpoint: &Endpoint) -> impl Iterator<Item = &str> + Clone {
    std::iter::once(endpoint.adapter()).chain(endpoint.name().split('/'))
}

impl<T: Copy> Matcher<T> {
    pub(crate) fn new() -> Self {
        Self { nodes: vec![Node::new()] }
    }

    pub(crate) fn insert(&mut self, pattern: &SourcePattern, value: T) {
        let mut at = 0;
        for level in levels(pattern.as_endpoint()) {
            let fresh = self.nodes.len();
            let node = &mut self.nodes[at];
            at = match level {
                "#" => return node.takes_the_rest.push(value),
                "+" => *node.any_level.get_or_insert(fresh),
                _ => *node.children.entry(level.to_owned()).or_insert(fresh),
            };
            if at == fresh {
                self.nodes.push(Node::new());
            }
        }
        self.nodes[at].ends_here.push(value);
    }

    pub(crate) fn find(&self, endpoint: &Endpoint) -> Vec<T> {
        let mut found = Vec::new();
        let mut branches = Vec::new();
        let mut next = Some((0, levels(endpoint)));
        while let Some((at, mut rest)) = next.take().or_else(|| branches.pop()) {
            let node = &self.nodes[at];
            found.extend(&node.takes_the_rest);
            match rest.next() {
                None => found.extend(&node.ends_here),
                Some(level) => {
                    branches.extend(node.any_level.map(|child| (child, rest.clone())));
                    next = node.children.get(level).map(|&child| (child, rest));
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn matches(pattern: &str, endpoint: &str) -> bool {
        let mut matcher = Matcher::new();
        matcher.insert(&pattern.parse().unwrap(), ());
        !matcher.find(&endpoint.parse().unwrap()).is_empty()
    }

    #[test]
    fn wildcards_mean_what_they_do_in_mqtt() {
        for (pattern, endpoint, expected) in [
            ("m:a/+/c", "m:a/b/c", true),
            ("m:a/+/c", "m:a//c", true),
            ("m:a/+", "m:a/b/c", false),
            ("m:a/+", "m:a", false),
            ("m:a/#", "m:a", true),
            ("m:a/#", "m:a/b/c", true),
            ("m:a/#", "m:ab", false),
            ("m:#", "n:a", false),
            ("m:a", "m:A", false),
            ("m:+1555", "m:+1555", true),
            ("m:+1555", "m:x1555", false),
            ("m:a/b", "m:a/+", false),
        ] {
            assert_eq!(matches(pattern, endpoint), expected, "{pattern} against {endpoint}");
        }
    }

    fn by_definition(pattern: &[&str], name: &[&str]) -> bool {
        match (pattern, name) {
            (["#"], _) | ([], []) => true,
            ([p, pattern @ ..], [n, name @ ..]) => (*p == "+" || p == n) && by_definition(pattern, name),
            _ => false,
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn finds_exactly_the_patterns_that_match(
            patterns in prop::collection::vec("([ab+]/){0,3}[ab+#]", 1..20),
            name in "([ab]/){0,3}[ab]",
        ) {
            let mut matcher = Matcher::new();
            for (index, pattern) in patterns.iter().enumerate() {
                matcher.insert(&format!("m:{pattern}").parse().unwrap(), index);
            }
            let mut found = matcher.find(&format!("m:{name}").parse().unwrap());
            found.sort_unstable();
            let name: Vec<_> = name.split('/').collect();
            let matching = |&index: &usize| by_definition(&patterns[index].split('/').collect::<Vec<_>>(), &name);
            prop_assert_eq!(found, (0..patterns.len()).filter(matching).collect::<Vec<_>>());
        }
    }
}
