//! The vault's export, a line of JSON for each sealed entry, and getting contacts back from one.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    fs::{self, File, OpenOptions},
    io::{self, BufRead, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::json;
use switchyard_client::Request;
use switchyard_durable::Draft;
use switchyard_mail_protocol::{
    Address, Contact, Envelope, Membership, NewerQuery, Restoration, Restored, Revocation, Signed, Snapshot,
    VaultEntry, VaultItem, VaultPage, from_base64,
};
use switchyard_text::as_utf8;

use super::{home::Home, keys::Keys};
use crate::{
    output::{self, Format},
    prompt,
    table::{list, time},
};

const RESTORED_AT_ONCE: usize = 100;

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// Write your sealed vault to a new file, which only your mnemonic opens
    Export { file: PathBuf },
    /// Print what is in an export; it needs no node
    Read { file: PathBuf },
    /// Bring back your contacts and passports, after you have enrolled again
    Restore(RestoreArgs),
}

#[derive(clap::Args)]
pub(super) struct RestoreArgs {
    /// Exports; the newest snapshot counts, and the revocations in all
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Restore this contact as revoked; may be repeated
    #[arg(long, value_name = "HANDLE")]
    except: Vec<Address>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

fn log_of(keys: &Keys) -> PathBuf {
    keys.path.with_added_extension("revoked")
}

/// So that no older export undoes them. A device that cannot keep them can still revoke.
pub(super) fn remember(keys: &Keys, revocations: &[Signed<Revocation>]) {
    let lines: String = revocations.iter().map(|revocation| format!("\n{}", revocation.canonical())).collect();
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(log_of(keys));
    if let Err(error) = file.and_then(|mut file| file.write_all(lines.as_bytes()).and_then(|()| file.sync_all())) {
        output::warn(format_args!("cannot write {}: {error}; export your vault again", log_of(keys).display()));
    }
}

fn remembered(keys: &Keys) -> Result<Vec<Signed<Revocation>>> {
    let text = match fs::read_to_string(log_of(keys)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.with_context(|| format!("cannot read {}", log_of(keys).display()))?,
    };
    // One that was cut short was never sent.
    Ok(text.lines().filter_map(|line| Signed::parse(line.as_bytes()).ok()).collect())
}

pub(super) async fn export(mut home: Home, file: &Path) -> Result<()> {
    let unwritable = || format!("cannot write {}", file.display());
    ensure!(!file.exists(), "{} exists, and may hold what the node has lost; choose another name", file.display());
    let (mut draft, mut after, mut count) = (Draft::new(file).with_context(unwritable)?, None, 0);
    loop {
        let VaultPage { entries, cursor } = home.get("/v1/messaging/vault", &NewerQuery { after }).await?.parse()?;
        if entries.is_empty() {
            break;
        }
        for entry in &entries {
            draft.append((serde_json::to_string(entry)? + "\n").as_bytes()).with_context(unwritable)?;
        }
        (after, count) = (Some(cursor), count + entries.len());
    }
    draft.create().with_context(unwritable)?;
    output::print(&home.format.document(&json!({"entries": count}), |_| format!("exported {count} entries\n"))?)
}

fn for_each_item(keys: &Keys, file: &Path, mut visit: impl FnMut(VaultEntry, VaultItem) -> Result<()>) -> Result<()> {
    let lines = File::open(file).and_then(as_utf8).with_context(|| format!("cannot read {}", file.display()))?.lines();
    for (index, line) in lines.enumerate() {
        let place = || format!("{}, line {}", file.display(), index + 1);
        let line = line.with_context(place)?;
        let Some(json) = Some(line.trim_start_matches('\u{feff}').trim()).filter(|it| !it.is_empty()) else { continue };
        let entry: VaultEntry =
            serde_json::from_str(json).ok().context("it is no entry of a vault").with_context(place)?;
        let item = entry.open(&keys.vault).context("it is damaged, or another mnemonic's").with_context(place)?;
        if matches!(&item, VaultItem::Snapshot(snapshot) if snapshot.verify() != Ok(keys.id())) {
            bail!("{}: this snapshot was not signed under a delegation of yours", place());
        }
        visit(entry, item)?;
    }
    Ok(())
}

pub(super) fn read(keys: &Keys, format: Format, file: &Path) -> Result<()> {
    for_each_item(keys, file, |VaultEntry { id, stored_at, .. }, item| {
        let (json, text) = match item {
            VaultItem::Snapshot(snapshot) => {
                let contacts = snapshot.contacts.iter().map(|it| format!("{} {}\n", it.handle, it.status)).collect();
                (json!({"id": id, "stored_at": stored_at, "snapshot": snapshot}), contacts)
            }
            VaultItem::Message { envelope, body } => {
                let referenced = body.as_deref().and_then(from_base64);
                let opened = Envelope::read(&envelope)
                    .and_then(|it| Ok((it.verify(None)?, it.body.bytes(referenced.as_deref())?)));
                let (author, bytes) = opened.map_err(|fault| anyhow::anyhow!("the entry {id} is refused: {fault}"))?;
                let body = String::from_utf8_lossy(&bytes);
                let json =
                    json!({"id": id, "stored_at": stored_at, "author": author, "envelope": envelope, "body": body});
                (json, format!("by {author}\n{body}\n"))
            }
        };
        output::print(&format.record(&json, |_| format!("== {id} {}\n{text}\n", time(stored_at)))?)
    })
}

/// The newest snapshot's contacts, with every revocation that is known anywhere.
fn contacts_of(newest: &Snapshot, revocations: &[Signed<Revocation>], except: &[Address], keys: &Keys) -> Vec<Contact> {
    let by_passport: HashMap<_, _> = revocations.iter().map(|it| (it.passport_id.as_ref(), it)).collect();
    let mut contacts = newest.contacts.clone();
    for contact in &mut contacts {
        for grant in contact.grants.iter_mut().filter(|grant| grant.revocation.is_none()) {
            let fresh = || Revocation::of_passport(&grant.passport, &keys.participant, Timestamp::now());
            let known = by_passport.get(&Some(&grant.passport.passport_id)).map(|it| (*it).clone());
            grant.revocation = known.or_else(|| except.contains(&contact.handle).then(fresh));
        }
        if !contact.grants.iter().any(|grant| grant.is_live(Timestamp::now())) {
            contact.status = contact.status.max(Membership::Revoked);
        }
    }
    contacts
}

pub(super) async fn restore(mut home: Home, RestoreArgs { files, except, yes }: RestoreArgs) -> Result<()> {
    let (mut snapshots, mut revocations) = (Vec::new(), remembered(&home.keys)?);
    for file in &files {
        for_each_item(&home.keys, file, |_, item| {
            if let VaultItem::Snapshot(snapshot) = item {
                let grants = snapshot.contacts.iter().flat_map(|contact| &contact.grants);
                revocations.extend(grants.filter_map(|grant| grant.revocation.clone()));
                snapshots.push(snapshot);
            }
            Ok(())
        })?;
    }
    // Versions start again at a node that has lost its store.
    let newest =
        snapshots.iter().max_by_key(|it| (it.taken_at, it.version)).context("there is no snapshot to restore")?;
    if let Some(stranger) = except.iter().find(|handle| !newest.contacts.iter().any(|it| it.handle == **handle)) {
        bail!("--except names {stranger}, who is not in the snapshot");
    }
    let mut contacts = contacts_of(newest, &revocations, &except, &home.keys);
    let mut listed: HashSet<_> = contacts.iter().map(|contact| contact.participant.clone()).collect();
    let mut older: Vec<_> = snapshots.iter().collect();
    older.sort_by_key(|snapshot| Reverse(snapshot.taken_at));
    let forgotten = older.iter().flat_map(|it| &it.contacts).filter(|it| listed.insert(it.participant.clone()));
    contacts.extend(forgotten.filter(|contact| contact.status == Membership::Blocked).cloned());
    let active = list(contacts.iter().filter(|it| it.status == Membership::Active).map(|it| &it.handle));
    if !yes && !active.is_empty() {
        output::note(format_args!("As of {}, these may write to you: {active}", time(newest.taken_at)));
        let is_meant = prompt::confirms("Restore them, unless the node knows that you have revoked them?")?;
        ensure!(is_meant, "nothing was restored; add --except for any that you revoked on another device, and --yes");
    }

    let excepted = contacts.iter().filter(|contact| except.contains(&contact.handle)).flat_map(|it| &it.grants);
    remember(&home.keys, &Vec::from_iter(excepted.filter_map(|grant| grant.revocation.clone())));
    let (version, mut total) = (newest.version, Restored::default());
    let with_contacts = contacts.chunks(RESTORED_AT_ONCE).map(|some| (some.to_vec(), Vec::new()));
    for (contacts, held) in
        with_contacts.chain(newest.held.chunks(RESTORED_AT_ONCE).map(|some| (Vec::new(), some.to_vec())))
    {
        let request = Request::post("/v1/messaging/vault/restore", &Restoration { version, contacts, held })?;
        let Restored { active, closed, held } = home.persist(&request).await?.parse()?;
        total = Restored { active: total.active + active, closed: total.closed + closed, held: total.held + held };
    }
    output::print(&home.format.document(&total, |Restored { active, closed, held }| {
        format!("{active} may write to you, {closed} stay revoked or blocked, and you may write to {held} again\n")
    })?)
}
