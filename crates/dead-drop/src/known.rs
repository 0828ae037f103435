//! The accounts as this router last saw them. Every write changes the totals, so while those stand, all of these do.

use std::{collections::HashMap, time::Duration};

use switchyard_store::{Account, Digest, Result, Store, TOTALS};
use tokio::time::Instant;

/// About 3 MiB. One more starts the memory over.
const MAX_ACCOUNTS: usize = 28_000;
/// Accounts that are past their time are deleted without a change to the totals.
const MAX_AGE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct KnownAccounts {
    /// `None` for one that is known not to exist.
    states: HashMap<Digest, Option<Vec<u8>>>,
    since: Option<Instant>,
}

impl KnownAccounts {
    /// Those of `keys` that exist, as of one state of the totals. `None` if the totals have changed since the last time.
    pub(crate) async fn read(&mut self, keys: Vec<Digest>, store: &Store) -> Result<Option<HashMap<Digest, Vec<u8>>>> {
        if self.states.len() + keys.len() > MAX_ACCOUNTS || self.since.is_none_or(|since| since.elapsed() > MAX_AGE) {
            *self = Self { states: HashMap::new(), since: Some(Instant::now()) };
        }
        let unknown: Vec<_> = keys.iter().copied().filter(|key| !self.states.contains_key(key)).collect();
        if !unknown.is_empty() {
            let mut found = store.drop_accounts(unknown.iter().copied().chain([TOTALS]).collect()).await?;
            if self.states.get(&TOTALS).is_some_and(|totals| totals.as_ref() != found.get(&TOTALS)) {
                return Ok(None);
            }
            self.states.extend(unknown.into_iter().map(|key| (key, found.remove(&key))));
        }
        Ok(Some(keys.into_iter().filter_map(|key| Some((key, self.states.get(&key)?.clone()?))).collect()))
    }

    pub(crate) fn note(&mut self, written: Vec<Account>) {
        self.states.extend(written.into_iter().map(|account| (account.key, Some(account.state))));
    }
}
