//! What one source network may have under way on this router, so that it cannot take all of the listener's memory.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex},
};

use switchyard_dead_drop::Source;
use switchyard_engine::lock;

use crate::limits::{REQUEST_BYTES, SOURCE_BYTES};

#[derive(Clone, Default)]
pub(crate) struct Crowd(Arc<Mutex<HashMap<Source, usize>>>);

/// One request's part of its source's share, given back when it is dropped.
pub(super) struct Place {
    crowd: Crowd,
    pub(super) source: Source,
    bytes: usize,
}

impl Crowd {
    /// `None` if the source has its share already. `bytes` is what the request will hold besides the usual.
    pub(super) fn enter(&self, source: Source, bytes: usize) -> Option<Place> {
        let mut crowd = lock(&self.0);
        let held = crowd.entry(source).or_default();
        (*held < SOURCE_BYTES).then(|| {
            *held += REQUEST_BYTES + bytes;
            Place { crowd: self.clone(), source, bytes: REQUEST_BYTES + bytes }
        })
    }
}

impl Place {
    /// Whether its source's other requests hold all of the share by now.
    pub(super) fn is_over_share(&self) -> bool {
        lock(&self.crowd.0).get(&self.source).is_some_and(|held| held - self.bytes >= SOURCE_BYTES)
    }

    pub(super) fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        *lock(&self.crowd.0).entry(self.source).or_default() += bytes;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Entry::Occupied(mut held) = lock(&self.crowd.0).entry(self.source) {
            *held.get_mut() -= self.bytes;
            if *held.get() == 0 {
                held.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use switchyard_model::DropTerms;

    use super::*;

    #[test]
    fn a_source_with_its_share_keeps_out_only_itself_and_leaves_no_trace() {
        let source = |address: &str| Source::of(address.parse().unwrap(), [].into_iter(), &DropTerms::default());
        let crowd = Crowd::default();
        let places: Vec<_> = std::iter::from_fn(|| crowd.enter(source("192.0.2.1"), 0)).collect();
        assert_eq!(places.len(), 256);
        assert!(crowd.enter(source("192.0.2.2"), 0).is_none() && crowd.enter(source("198.51.100.1"), 0).is_some());
        drop(places);
        assert!(lock(&crowd.0).is_empty());
    }
}
