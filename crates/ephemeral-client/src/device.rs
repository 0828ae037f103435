//! A device: setting it up, keeping up with its scopes, and sending.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ed25519_dalek::SigningKey;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use switchyard_ephemeral_protocol::{
    Accepted, AccountId, Card, Class, Code, CommitId, CoreId, Cut, DeviceId, DeviceState, Envelope, Fault, Heading,
    Leaf, Operation, PublicKey, SCOPES_PATH, ScopeRef, ScopeState, ScopeSummary, Scopes, Sha, SignedCut, Standing,
    Time, from_base64, to_base64,
};

use crate::{
    cipher::{self, SEQUENCE},
    folder::{Folder, PROPOSED, SCOPES, named},
    mls::{Identity, Package},
    scope::{Record, Scope},
    station::{Station, code_of},
};

const DEVICE_FILE: &str = "device.json";
const PACKAGES_FILE: &str = "cards.json";
/// A card is good for 90 days, so one that is handed out has 60 left.
const CARD_RENEWAL: SignedDuration = SignedDuration::from_hours(30 * 24);
const KEPT_PACKAGES: usize = 4;
/// How long what the station said of a scope is used without asking again.
const FRESH: Duration = Duration::from_secs(5);
/// Longer than any request takes.
const PROPOSAL_LIFE: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
pub struct Setup {
    /// The public listeners of one station. The first that answers is used.
    pub urls: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_file: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct DeviceFile {
    #[serde(flatten)]
    setup: Setup,
    account_id: AccountId,
    device_id: DeviceId,
    secret_key: String,
}

#[derive(Serialize)]
pub struct Sent {
    pub digest: Sha,
    pub payload_sequence: u64,
}

/// A scope's present cut, and each leaf with what its own station says of it.
pub struct Roster {
    pub cut: Cut,
    pub leaves: Vec<(Leaf, Option<DeviceState>)>,
}

pub struct Device {
    pub(crate) folder: Folder,
    pub(crate) me: Identity,
    pub(crate) station: Station,
    pub(crate) known: HashMap<ScopeRef, Scope>,
}

pub(crate) fn unusable(fault: Fault) -> anyhow::Error {
    match fault {
        Fault::Forked => anyhow!("the scope's authority has signed two histories; make a new realm"),
        _ => anyhow!(
            "this station does not know the scope's present state; its link with the realm's station may be down"
        ),
    }
}

const NO_LEAF: &str = "this device is not in the scope's group; its owner adds it, with its card";

impl Device {
    /// Makes a new device in `path`, of the account of `principal` or of a new one. It is not yet authorised.
    pub async fn create(path: &Path, setup: Setup, principal: Option<CoreId>) -> Result<Self> {
        let station_id = Station::new(&setup.urls, setup.ca_file.as_deref())?.id().await?;
        let (folder, key) = (Folder::create(path)?, SigningKey::from_bytes(&rand::random()));
        let principal_id = principal.unwrap_or_else(|| CoreId::of_key(&PublicKey::of(&key)));
        ensure!(
            principal_id.as_str().starts_with("ak:did_core:key:"),
            "an account's principal starts with ak:did_core:key:"
        );
        let _turn = folder.lock()?;
        ensure!(!path.join(DEVICE_FILE).exists(), "{} has a device already; choose another folder", path.display());
        let (account_id, secret_key) = (AccountId { principal_id, station_id }, to_base64(key.as_bytes()));
        folder.write(DEVICE_FILE, &DeviceFile { setup, account_id, device_id: DeviceId::random(), secret_key })?;
        Self::open(path)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let file = Folder(path.to_owned()).read::<DeviceFile>(DEVICE_FILE)?;
        let DeviceFile { setup, account_id, device_id, secret_key } = file
            .with_context(|| format!("{} has no device; `switchyardctl signals init URL` makes one", path.display()))?;
        let key = from_base64(&secret_key).and_then(|bytes| SigningKey::try_from(bytes.as_slice()).ok());
        let key = key.with_context(|| format!("the key in {DEVICE_FILE} is damaged"))?;
        Ok(Self {
            folder: Folder::create(path)?,
            me: Identity { leaf: Leaf::new(account_id, device_id, PublicKey::of(&key)), key },
            station: Station::new(&setup.urls, setup.ca_file.as_deref())?,
            known: HashMap::new(),
        })
    }

    pub const fn leaf(&self) -> &Leaf {
        &self.me.leaf
    }

    fn packages(&self) -> Result<Vec<Package>> {
        Ok(self.folder.read(PACKAGES_FILE)?.unwrap_or_default())
    }

    /// What its operator authorises it with, and owners add it with.
    pub fn card(&self) -> Result<String> {
        let (_turn, mut packages, now) = (self.folder.lock()?, self.packages()?, Timestamp::now());
        let key_package = match packages.last().filter(|last| now.duration_since(last.made_at).abs() < CARD_RENEWAL) {
            Some(last) => last.message.clone(),
            None => {
                let package = self.me.package(now)?;
                packages.drain(..packages.len().saturating_sub(KEPT_PACKAGES - 1));
                packages.push(package.clone());
                self.folder.write(PACKAGES_FILE, &packages).map(|()| package.message)?
            }
        };
        let Leaf { account_id, device_id, key, .. } = self.me.leaf.clone();
        Ok(Card { account_id, device_id, key, key_package }.into_text(&self.me.key))
    }

    /// Those that its account is in.
    pub async fn scopes(&mut self) -> Result<Vec<ScopeSummary>> {
        Ok(self.station.read::<Scopes>(&self.me, SCOPES_PATH).await?.scopes)
    }

    /// Erases the keys of proposals that no cut took up, and of scopes that it is out of and has not followed for 30 days.
    pub async fn tidy(&mut self) -> Result<()> {
        let (old_proposals, old_scopes) =
            (self.folder.older(PROPOSED, PROPOSAL_LIFE)?, self.folder.older(SCOPES, 30 * 24 * PROPOSAL_LIFE)?);
        let scopes = self.scopes().await?;
        if !old_proposals.is_empty() {
            for summary in &scopes {
                self.refresh_one(&summary.scope).await?;
            }
        }
        let left = old_scopes.iter().filter(|name| scopes.iter().all(|it| named(SCOPES, &it.scope) != **name));
        left.chain(&old_proposals).try_for_each(|name| self.folder.remove(name))
    }

    /// Takes a station's answer into the record on disk, which another process may have advanced.
    fn absorb(&self, id: &ScopeRef, state: ScopeState, before: Option<Scope>, asked_at: Instant) -> Result<Scope> {
        let (_turn, name) = (self.folder.lock()?, named(SCOPES, id));
        let (mut record, packages) = (self.folder.read::<Record>(&name)?.unwrap_or_default(), self.packages()?);
        let proposal = |signed: &SignedCut| named(PROPOSED, &signed.cut.content.basis.group_state_ref);
        for signed in &state.cuts {
            record.take((id, signed), &self.me, &packages, self.folder.read(&proposal(signed))?)?;
        }
        let (accounts, epoch) = before.map(|it| (it.accounts, it.epoch)).unwrap_or_default();
        let epoch = match (&record.group, epoch) {
            (Some(group), Some(epoch)) if epoch.state_ref == group.state_ref => Some(epoch),
            (group, _) => group.as_ref().map(|group| self.me.epoch(group, id)).transpose()?,
        };
        let is_level = record.last().is_some_and(|(last, _)| *last == state.cut);
        let mut scope = Scope {
            standing: if is_level { state.standing } else { state.standing.max(Standing::Stale) },
            accounts: state
                .accounts
                .map_or(accounts, |all| all.into_iter().map(|it| (it.account_id.clone(), it)).collect()),
            version: Some(state.version),
            stations: state.stations.into_iter().map(|it| (it.station_id, it.until)).collect(),
            record,
            epoch,
            asked_at,
        };
        let dead = scope.dead_leaves();
        if !state.cuts.is_empty() || dead != scope.record.revoked {
            scope.record.revoked = dead;
            self.folder.write(&name, &scope.record)?;
        }
        state.cuts.iter().try_for_each(|signed| self.folder.remove(&proposal(signed)))?;
        Ok(scope)
    }

    /// If it fails, nothing is known of the scope until it next succeeds.
    async fn refresh_one(&mut self, id: &ScopeRef) -> Result<()> {
        let mut scope = self.known.remove(id);
        for attempt in 0.. {
            let after = self.folder.read::<Record>(&named(SCOPES, id))?.map_or(0, |record| record.position());
            let version =
                scope.as_ref().and_then(|it| it.version).map(|it| format!("&version={it}")).unwrap_or_default();
            let (target, asked_at) = (format!("{SCOPES_PATH}/{id}?after={after}{version}"), Instant::now());
            let state: ScopeState = self.station.read(&self.me, &target).await?;
            let last = state.cut.clone();
            let absorbed = self.absorb(id, state, scope.take(), asked_at)?;
            let now = scope.insert(absorbed);
            // Either there is more, or another process has read further than this answer.
            if now.record.last().is_some_and(|(id, _)| *id == last) || now.record.position() == after && attempt > 0 {
                break;
            }
        }
        self.known.extend(scope.map(|scope| (id.clone(), scope)));
        Ok(())
    }

    /// A circle before its realm, whose cut is then at least as new.
    pub(crate) async fn refresh(&mut self, id: &ScopeRef) -> Result<()> {
        self.refresh_one(id).await?;
        if let Some(realm) = id.parent() {
            self.refresh_one(&realm).await?;
        }
        Ok(())
    }

    /// Whether it had to ask.
    pub(crate) async fn freshen(&mut self, id: &ScopeRef) -> Result<bool> {
        let is_fresh = |id: &ScopeRef| self.known.get(id).is_some_and(|scope| scope.asked_at.elapsed() < FRESH);
        if is_fresh(id) && id.parent().as_ref().is_none_or(is_fresh) {
            Ok(false)
        } else {
            self.refresh(id).await.map(|()| true)
        }
    }

    /// With its realm, if it is a circle.
    pub(crate) fn scope(&self, id: &ScopeRef) -> Result<(&Scope, Option<&Scope>), Fault> {
        let find = |id: &ScopeRef| self.known.get(id).ok_or(Fault::UnknownCut);
        Ok((find(id)?, id.parent().as_ref().map(find).transpose()?))
    }

    pub async fn roster(&mut self, id: &ScopeRef) -> Result<Roster> {
        self.refresh(id).await?;
        let (scope, _) = self.scope(id).map_err(unusable)?;
        let leaves = scope.epoch.iter().flat_map(|epoch| &epoch.leaves);
        let state = |leaf: &Leaf| {
            let is_believed = scope.believes(&self.me.leaf.account_id, &leaf.account_id.station_id, Timestamp::now());
            scope.state_of(leaf, Timestamp::now()).filter(|state| is_believed || *state != DeviceState::Active)
        };
        Ok(Roster {
            cut: scope.record.last().map(|(_, cut)| cut.clone()).ok_or(Fault::Stale).map_err(unusable)?,
            leaves: leaves.map(|leaf| (leaf.clone(), state(leaf))).collect(),
        })
    }

    fn seal(
        &self,
        id: &ScopeRef,
        (class, life): (Class, Duration),
        mut content: Map<String, Value>,
    ) -> Result<(Envelope, u64)> {
        let (scope, realm) = self.scope(id).map_err(unusable)?;
        let ((cut_id, cut), realm) =
            (scope.current().map_err(unusable)?, realm.map(Scope::current).transpose().map_err(unusable)?);
        let (epoch, leaf, now) = (scope.epoch.as_ref().context(NO_LEAF)?, &self.me.leaf, Timestamp::now());
        // No signal may be older than a cut that it names, and the authority's clock may be ahead of this one.
        let sent_at = Time::of(now).max(cut.at).max(realm.map_or(cut.at, |(_, realm)| realm.at));
        // Never below the time, so that a folder that is put back from a backup still uses no nonce twice.
        let next =
            |last: Option<u64>| last.map_or(0, |last| last.saturating_add(1)).max(now.as_microsecond().max(0) as u64);
        let sequence = self.folder.raise(&format!("sent {id}"), next)?.context("this device's counter is spent")?;
        content.insert(SEQUENCE.to_owned(), sequence.into());
        let heading = Heading {
            realm_id: id.realm_id().clone(),
            scope_ref: id.clone(),
            sender_actor_id: leaf.account_id.clone().into(),
            sender_device_id: Some(leaf.device_id.clone()),
            authority_commit_id: cut_id.clone(),
            parent_realm_authority_commit_id: realm.map(|(id, _)| id.clone()),
            signal_class: class,
            sent_at,
            expires_at: sent_at.plus(life),
        };
        let payload = cipher::seal(&epoch.root, leaf, &heading, &cut.basis, &content.into())?;
        let method = leaf.account_id.principal_id.url(leaf.device_id.as_str());
        Ok((Envelope::sign(heading, payload, method, &self.me.key), sequence))
    }

    fn last_cuts(&self, id: &ScopeRef) -> Vec<(CommitId, Standing)> {
        let scopes = id.parent().into_iter().chain([id.clone()]).filter_map(|id| self.known.get(&id));
        scopes.filter_map(|scope| Some((scope.record.last()?.0.clone(), scope.standing))).collect()
    }

    /// `content` has the signal's `kind`. Without `life`, it lives as long as its class may.
    ///
    /// It is sent once. Only if it is refused, and the scope turns out to have changed, is it sealed and sent anew.
    pub async fn send(
        &mut self,
        id: &ScopeRef,
        class: Class,
        life: Option<Duration>,
        content: Map<String, Value>,
    ) -> Result<Sent> {
        if content.contains_key(SEQUENCE) {
            bail!("a signal's {SEQUENCE} is the device's to set");
        }
        self.freshen(id).await?;
        let mut may_have_changed = true;
        loop {
            let outcome = match self.seal(id, (class, life.unwrap_or(class.longest_life())), content.clone()) {
                Ok((envelope, payload_sequence)) => {
                    let posted =
                        self.station.post(&self.me, (Operation::SEND.path, Some(Operation::SEND)), &envelope).await;
                    let outdated = [Code::ClassDenied, Code::ParamInvalid].map(|code| Some(code.as_str()));
                    may_have_changed &= posted.as_ref().is_err_and(|error| outdated.contains(&code_of(error)));
                    posted.map(|accepted: Accepted| Sent { digest: accepted.envelope_digest, payload_sequence })
                }
                Err(error) => Err(error),
            };
            let before = self.last_cuts(id);
            if !std::mem::take(&mut may_have_changed) || self.refresh(id).await.is_err() || self.last_cuts(id) == before
            {
                return outcome;
            }
        }
    }
}
