//! Each participant's vault: recorded messages for good, and the latest snapshots of their consent.
//!
//! What is owed to it is a job, so that a vault that cannot be written holds up nothing.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_engine::Error;
use switchyard_mail_protocol::{
    Contact, HeldPassport, Membership, ParticipantId, Restoration, Restored, Snapshot, VaultEntry, VaultItem,
    VaultPage, VaultState,
};
use switchyard_store::{MailFilter, MailTable};

use crate::{
    Mail, MailError, Result, Signer,
    books::{Books, Filing, Record},
    consent::{MAX_CONTACTS, Relation},
    error::{bad_request, ensure},
    mailbox::{Kept, Usage},
    outbox::Path,
    participants::Participant,
};

const KEPT_SNAPSHOTS: u64 = 5;
/// An entry may be two megabytes.
const PAGE: usize = 8;
const FAILED: i64 = 1;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
struct Stored {
    owner: ParticipantId,
    entry: VaultEntry,
}

impl Record for Stored {
    const TABLE: MailTable = MailTable::Vault;
    const KIND: &'static str = "vault entry";

    fn name(&self) -> String {
        format!("{} {}", self.owner, self.entry.id)
    }

    fn filing(&self) -> Filing {
        Filing::of(&self.owner)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    name: String,
    owner: ParticipantId,
    /// Sealed at once, since the message may be deleted meanwhile. Without one, a snapshot is owed.
    copy: Option<VaultEntry>,
    failures: u32,
    due: Timestamp,
}

impl Record for Job {
    const KIND: &'static str = "vault job";

    fn name(&self) -> String {
        self.name.clone()
    }

    fn filing(&self) -> Filing {
        // One participant's full vault is no fault of the service.
        Filing {
            marks: FAILED * i64::from(self.failures > 0 && self.copy.is_none()),
            ..Filing::of(&self.owner).until(self.due)
        }
    }
}

fn unsealable() -> MailError {
    Error::Internal("a participant's vault key is of no use".to_owned()).into()
}

fn snapshot_id(version: u64) -> String {
    format!("snapshot:{version}")
}

impl Books<'_> {
    pub(crate) async fn want_snapshot(&mut self, owner: &ParticipantId) -> Result<()> {
        let name = owner.to_string();
        if self.get::<Job>(&name).await?.is_none() {
            self.put(&Job { name, owner: owner.clone(), copy: None, failures: 0, due: self.now }).await?;
        }
        Ok(())
    }

    /// Until it is stored, the copy takes room in the mailbox.
    pub(crate) async fn want_copy(&mut self, kept: &Kept, keeper: &ParticipantId) -> Result<()> {
        let Some(participant) = self.get::<Participant>(keeper.as_str()).await? else { return Ok(()) };
        let item = VaultItem::Message { envelope: kept.envelope.clone(), body: kept.referenced.clone() };
        // A sender may use a message's id again once it is deleted, and must not replace its copy.
        let id = format!("{}:{}", kept.id, self.tx.next_place());
        let copy = participant.vault_key.seal(id, &item, self.now).ok_or_else(unsealable)?;
        self.charge(keeper.as_str(), copy.sealed.len() as i64).await?;
        let mut name = kept.name();
        while self.get::<Job>(&name).await?.is_some() {
            name.push('+');
        }
        self.put(&Job { name, owner: keeper.clone(), copy: Some(copy), failures: 0, due: self.now }).await.map(drop)
    }

    pub(crate) async fn vault_state(&mut self, kept: &Kept) -> Result<VaultState> {
        Ok(match self.get::<Job>(&kept.name()).await? {
            None => VaultState::Stored,
            Some(Job { failures: 0, .. }) => VaultState::Pending,
            Some(_) => VaultState::FailedRetryable,
        })
    }

    pub(crate) async fn is_vault_waiting(&mut self) -> Result<bool> {
        Ok(self
            .count::<Job>(MailFilter { marks: FAILED, due_by: Some(Timestamp::MAX), ..MailFilter::default() })
            .await?
            > 0)
    }

    async fn snapshot(&mut self, participant: &Participant, version: u64) -> Result<VaultEntry> {
        let own = self.owned_by(participant.id.as_str());
        let contacts = self.all::<Relation>(own.clone()).await?.into_iter().map(|relation| relation.contact).collect();
        let paths = self.all::<Path>(MailFilter { marks: 1, ..own }).await?;
        let held =
            paths.into_iter().filter_map(|path| Some(HeldPassport { to: path.to, passport: path.passport? })).collect();
        let snapshot = Snapshot::take(
            version,
            self.now,
            contacts,
            held,
            (&participant.delegation, &self.mail.nym_of(participant)),
        );
        participant
            .vault_key
            .seal(snapshot_id(version), &VaultItem::Snapshot(Box::new(snapshot)), self.now)
            .ok_or_else(unsealable)
    }

    async fn store(&mut self, name: &str) -> Result<()> {
        let Some(Job { owner, copy, .. }) = self.get(name).await? else { return Ok(()) };
        self.delete::<Job>(name).await?;
        let Some(participant) = self.get::<Participant>(owner.as_str()).await? else { return Ok(()) };
        let mut usage = self.usage(owner.as_str()).await?;
        let entry = match copy {
            Some(copy) => {
                let size = copy.sealed.len() as u64;
                (usage.vault_bytes, usage.bytes) = (usage.vault_bytes + size, usage.bytes.saturating_sub(size));
                ensure(usage.vault_bytes <= self.terms.max_vault_bytes, || {
                    MailError::Full("a participant's vault is at maxVaultBytes".to_owned())
                })?;
                copy
            }
            None => {
                usage.snapshot_version += 1;
                self.delete::<Stored>(&format!(
                    "{owner} {}",
                    snapshot_id(usage.snapshot_version.saturating_sub(KEPT_SNAPSHOTS))
                ))
                .await?;
                self.snapshot(&participant, usage.snapshot_version).await?
            }
        };
        self.put(&usage).await?;
        self.put(&Stored { owner, entry }).await.map(drop)
    }

    /// Nothing that the node knows to have ended is opened again. Returns the contact's status.
    async fn restore_contact(&mut self, owner: &Participant, restored: Contact) -> Result<Membership> {
        let known = self.contact(&owner.id, &restored.participant).await?;
        let before = known.as_ref().map(|contact| contact.status);
        let mut contact = known.unwrap_or_else(|| Contact { grants: Vec::new(), ..restored.clone() });
        for grant in
            restored.grants.into_iter().filter(|grant| self.now < grant.passport.expires_at).collect::<Vec<_>>()
        {
            let is_listed = contact.grants.iter().any(|own| own.passport.passport_id == grant.passport.passport_id);
            // A contact that is known here is at least as new as the snapshot, unless the store was itself put back.
            if before.is_none() && !is_listed {
                self.issue(owner, &contact.participant, &grant.passport).await?;
                contact.grants.push(switchyard_mail_protocol::Grant { revocation: None, ..grant.clone() });
            }
            if let Some(revocation) = grant.revocation.filter(|_| is_listed || before.is_none()) {
                self.revoke(&owner.id, &mut contact, &revocation).await?;
            }
        }
        if !contact.grants.iter().any(|grant| grant.is_live(self.now)) {
            contact.status = contact.status.max(restored.status).max(Membership::Revoked);
        } else if before.is_none() {
            contact.status = restored.status;
        }
        self.save_contact(&owner.id, &contact, before).await.map(|()| contact.status)
    }
}

impl Mail {
    /// A failure is noted in a transaction of its own, since it has ended the job's.
    pub(crate) async fn work_on(&self, Job { name, .. }: Job) -> Result<()> {
        let attempt = async {
            let mut books = self.change().await?;
            books.store(&name).await?;
            books.commit().await
        };
        let Err(error) = attempt.await else { return Ok(()) };
        let mut books = self.change().await?;
        if let Some(job) = books.get::<Job>(&name).await? {
            if job.failures == 0 {
                tracing::warn!(%error, "cannot write to a vault, and will try again");
            }
            let due = books.after(LONGEST_WAIT.min(Duration::from_secs(1 << job.failures.min(16))));
            books.put(&Job { failures: job.failures.saturating_add(1), due, ..job }).await?;
        }
        books.commit().await
    }

    pub async fn vault(&self, signer: &Signer, after: Option<i64>) -> Result<VaultPage> {
        let mut books = self.read().await?;
        let (found, last) =
            books.page::<Stored>(MailFilter { after, ..books.owned_by(signer.id.as_str()) }, PAGE).await?;
        Ok(VaultPage {
            entries: found.into_iter().map(|stored| stored.entry).collect(),
            cursor: last.or(after).unwrap_or(0),
        })
    }

    pub async fn restore(
        &self,
        signer: &Signer,
        Restoration { version, contacts, held }: Restoration,
    ) -> Result<Restored> {
        const AT_ONCE: usize = 100;
        ensure(contacts.len() + held.len() <= AT_ONCE, || {
            bad_request(format!("restore up to {AT_ONCE} contacts and passports at a time"))
        })?;
        ensure(version < 1 << 53, || bad_request("version is out of range"))?;
        let ((mut books, participant), mut restored) = (self.change_as(signer).await?, Restored::default());
        for contact in contacts {
            ensure(contact.grants.len() <= AT_ONCE, || bad_request("a contact has too many passports"))?;
            match books.restore_contact(&participant, contact).await? {
                Membership::Active => restored.active += 1,
                _ => restored.closed += 1,
            }
        }
        let has_room = books.count::<Path>(books.owned_by(signer.id.as_str())).await? < MAX_CONTACTS;
        for HeldPassport { to, passport } in held.into_iter().filter(|_| has_room) {
            let path = books.path(&signer.id, &to).await?;
            if path.passport.is_none() && books.holder_of(&passport).is_ok_and(|holder| holder == signer.id) {
                books.hold(path, Some(passport)).await?;
                restored.held += 1;
            }
        }
        let usage = books.usage(signer.id.as_str()).await?;
        books.put(&Usage { snapshot_version: usage.snapshot_version.max(version), ..usage }).await?;
        books.commit().await.map(|()| restored)
    }
}
