//! A collected deposit, opened, as people and programs are shown it.

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use switchyard_drop_protocol::{Deposit, SigningKey, Tier, open};

use crate::{
    output::escape,
    table::{Table, list, optional, time},
};

pub(super) struct Shown {
    /// Its payload is the plaintext, unless it is junk.
    pub(super) deposit: Deposit,
    /// It says that it is sealed, and is no sealed box for this key. Anyone can leave such a thing.
    pub(super) is_junk: bool,
    pub(super) saved_to: Option<PathBuf>,
}

impl Shown {
    pub(super) fn open(mut deposit: Deposit, key: &SigningKey) -> Self {
        let is_junk = deposit.tier == Tier::Sealed
            && open(key, &deposit.payload.0).map(|plaintext| deposit.payload.0 = plaintext).is_err();
        Self { deposit, is_junk, saved_to: None }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.deposit.payload.0
    }

    fn text(&self) -> Option<&str> {
        str::from_utf8(self.bytes()).ok().filter(|_| !self.is_junk)
    }

    /// Junk is kept out of `payload`, so that no script takes it for plaintext.
    pub(super) fn for_programs(&self) -> Result<Value> {
        let mut record = serde_json::to_value(&self.deposit)?;
        record["text"] = json!(self.text());
        if self.is_junk {
            record["unopened_payload"] = record["payload"].take();
        }
        if let Some(path) = &self.saved_to {
            record["saved_to"] = json!(path.to_string_lossy());
        }
        Ok(record)
    }

    /// With `is_last_sight`, the deposit is about to be erased, so even what is not text is printed.
    pub(super) fn for_people(&self, is_last_sight: bool) -> String {
        let Self { deposit, is_junk, saved_to } = self;
        let remark = match self.text() {
            Some(_) => "",
            None if *is_junk => "; it cannot be opened with this key",
            None if saved_to.is_some() => "; not text",
            None => "; not text, so use --save or --raw",
        };
        let once = if deposit.once { "; erased when marked read" } else { "" };
        let mut table = Table::headless();
        for (name, value) in [
            ("deposit", deposit.id.clone()),
            ("corrects", optional(deposit.supersedes.as_ref())),
            ("corrected by", list(&deposit.superseded_by)),
            ("state", format!("{}{once}", deposit.state)),
            ("kept", format!("{} to {}", time(deposit.accepted_at), time(deposit.expires_at))),
            ("basis", deposit.basis.to_string()),
            ("measured by", optional(deposit.measured_by.as_ref())),
            ("scope", optional(deposit.scope.as_ref())),
            ("description", optional(deposit.description.as_ref())),
            ("payload", format!("{}, {} bytes{remark}", deposit.tier, self.bytes().len())),
            ("saved to", optional(saved_to.as_ref().map(|path| path.display()))),
        ] {
            if !value.is_empty() {
                table.row([&name, &value]);
            }
        }
        // The bar keeps a payload from passing for another deposit's envelope.
        let body = match self.text() {
            _ if saved_to.is_some() => String::new(),
            Some(text) => text.lines().map(|line| format!("  | {}\n", escape(line))).collect(),
            None if is_last_sight => format!("  base64: {}\n", STANDARD.encode(self.bytes())),
            None => String::new(),
        };
        format!("{table}{body}\n")
    }
}

/// Moves each correction of a page, which is oldest first, up to follow what it corrects.
pub(super) fn in_threads(deposits: Vec<Deposit>) -> impl Iterator<Item = Deposit> {
    let mut thread_of = HashMap::new();
    let mut numbered = Vec::new();
    for (index, deposit) in deposits.into_iter().enumerate() {
        let thread = deposit.supersedes.as_ref().and_then(|id| thread_of.get(id).copied()).unwrap_or(index);
        thread_of.insert(deposit.id.clone(), thread);
        numbered.push((thread, deposit));
    }
    numbered.sort_by_key(|(thread, _)| *thread);
    numbered.into_iter().map(|(_, deposit)| deposit)
}
