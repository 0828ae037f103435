//! MLS groups as values: each step takes one snapshot, and returns the next.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use mls_rs::{
    CipherSuite, Client, Group, GroupStateStorage, KeyPackageStorage, MlsMessage,
    client_builder::MlsConfig,
    identity::{
        SigningIdentity,
        basic::{BasicCredential, BasicIdentityProvider},
    },
    mls_rs_codec::{MlsDecode, MlsEncode},
    mls_rules::{CommitOptions, DefaultMlsRules},
};
use mls_rs_core::{
    group::{EpochRecord, GroupState},
    key_package::KeyPackageData,
};
use mls_rs_crypto_rustcrypto::RustCryptoProvider;
use serde::{Deserialize, Serialize};
use switchyard_ephemeral_protocol::{Card, EventId, Handshake, Leaf, ScopeRef, from_base64, to_base64};
use zeroize::Zeroizing;

pub(crate) const SUITE: CipherSuite = CipherSuite::CURVE25519_AES128;
const DAY: Duration = Duration::from_secs(86_400);
const PACKAGE_LIFE: Duration = Duration::from_secs(91 * 86_400);

/// A group at one epoch, with its secrets.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// The digest of its GroupContext, which covers its id, its epoch, its tree and the commit that made it.
    pub(crate) state_ref: EventId,
    id: String,
    state: String,
}

/// A key package with its secrets. It may be used more than once, as RFC 9420 allows one of last resort.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Package {
    pub(crate) made_at: Timestamp,
    pub(crate) message: String,
    id: String,
    secrets: String,
}

/// All that signals need of a group.
pub(crate) struct Epoch {
    pub(crate) state_ref: EventId,
    pub(crate) number: u64,
    pub(crate) root: Zeroizing<Vec<u8>>,
    pub(crate) leaves: Vec<Leaf>,
}

/// The library's storage, as one place for a value to pass through.
#[derive(Clone, Default)]
struct Slot(Arc<Mutex<Vec<(String, String)>>>);

impl Slot {
    fn find(&self, id: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        held.iter().rfind(|(it, _)| *it == to_base64(id)).and_then(|(_, value)| from_base64(value)).map(Zeroizing::new)
    }

    fn put(&self, entry: (String, String)) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(entry);
    }

    fn last(&self) -> Result<(String, String)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop().context("MLS has stored nothing")
    }
}

impl GroupStateStorage for Slot {
    type Error = Infallible;

    fn state(&self, group_id: &[u8]) -> Result<Option<Zeroizing<Vec<u8>>>, Infallible> {
        Ok(self.find(group_id))
    }

    /// An old epoch gets no grace, so none is kept.
    fn epoch(&self, _: &[u8], _: u64) -> Result<Option<Zeroizing<Vec<u8>>>, Infallible> {
        Ok(None)
    }

    fn write(&mut self, state: GroupState, _: Vec<EpochRecord>, _: Vec<EpochRecord>) -> Result<(), Infallible> {
        self.put((to_base64(state.id), to_base64(&state.data)));
        Ok(())
    }

    fn max_epoch_id(&self, _: &[u8]) -> Result<Option<u64>, Infallible> {
        Ok(None)
    }
}

impl KeyPackageStorage for Slot {
    type Error = mls_rs::mls_rs_codec::Error;

    fn delete(&mut self, _: &[u8]) -> Result<(), Self::Error> {
        Ok(())
    }

    fn insert(&mut self, id: Vec<u8>, package: KeyPackageData) -> Result<(), Self::Error> {
        package.mls_encode_to_vec().map(|bytes| self.put((to_base64(id), to_base64(bytes))))
    }

    fn get(&self, id: &[u8]) -> Result<Option<KeyPackageData>, Self::Error> {
        self.find(id).map(|bytes| KeyPackageData::mls_decode(&mut bytes.as_slice())).transpose()
    }
}

fn message(text: &str) -> Result<MlsMessage> {
    Ok(MlsMessage::from_bytes(&from_base64(text).context("an MLS message is not in base64url")?)?)
}

/// `None` unless its credential is one of ours, and names the key that the leaf really has.
fn leaf_of(identity: &SigningIdentity) -> Option<Leaf> {
    let leaf = Leaf::of_identity(identity.credential.as_basic()?.identifier())?;
    (leaf.key.0 == identity.signature_key.as_bytes()).then_some(leaf)
}

fn leaves<C: MlsConfig>(group: &Group<C>) -> Vec<Leaf> {
    group.roster().member_identities_iter().filter_map(leaf_of).collect()
}

fn snapshot<C: MlsConfig>(mut group: Group<C>, slot: &Slot) -> Result<Snapshot> {
    group.write_to_storage()?;
    let (id, state) = slot.last()?;
    Ok(Snapshot { state_ref: EventId::of(group.context().mls_encode_to_vec()?), id, state })
}

/// One device, as a member of groups.
pub(crate) struct Identity {
    pub(crate) leaf: Leaf,
    pub(crate) key: SigningKey,
}

impl Identity {
    fn client(&self, slot: &Slot) -> Client<impl MlsConfig + use<>> {
        let credential = BasicCredential::new(self.leaf.identity().into_bytes()).into_credential();
        let identity = SigningIdentity::new(credential, self.leaf.key.0.to_vec().into());
        Client::builder()
            .identity_provider(BasicIdentityProvider)
            .crypto_provider(RustCryptoProvider::default())
            .group_state_storage(slot.clone())
            .key_package_repo(slot.clone())
            .key_package_lifetime(PACKAGE_LIFE)
            .mls_rules(DefaultMlsRules::new().with_commit_options(CommitOptions::new().with_path_required(true)))
            .signing_identity(identity, self.key.to_keypair_bytes().to_vec().into(), SUITE)
            .build()
    }

    fn load(&self, from: &Snapshot, slot: &Slot) -> Result<Group<impl MlsConfig + use<>>> {
        slot.put((from.id.clone(), from.state.clone()));
        Ok(self.client(slot).load_group(&from_base64(&from.id).unwrap_or_default())?)
    }

    pub(crate) fn package(&self, made_at: Timestamp) -> Result<Package> {
        // Valid from yesterday, for owners whose clocks are behind.
        let (slot, from) = (Slot::default(), made_at.checked_sub(DAY)?.as_second().unsigned_abs());
        let made = self.client(&slot).generate_key_package_message(
            Default::default(),
            Default::default(),
            Some(from.into()),
        )?;
        let (id, secrets) = slot.last()?;
        Ok(Package { made_at, message: to_base64(made.to_bytes()?), id, secrets })
    }

    pub(crate) fn found(&self) -> Result<Snapshot> {
        let slot = Slot::default();
        snapshot(self.client(&slot).group_builder()?.build()?, &slot)
    }

    /// The next epoch, without the leaves that `stays` refuses and with those of `cards`. It returns all its leaves.
    pub(crate) fn commit(
        &self,
        from: &Snapshot,
        stays: impl Fn(&Leaf) -> bool,
        cards: &[Card],
    ) -> Result<(Snapshot, Handshake, Vec<Leaf>)> {
        let slot = Slot::default();
        let mut group = self.load(from, &slot)?;
        let mut leaving = group.roster().members();
        leaving
            .retain(|member| !leaf_of(&member.signing_identity).is_some_and(|leaf| leaf == self.leaf || stays(&leaf)));
        let mut commit = group.commit_builder();
        for member in leaving {
            commit = commit.remove_member(member.index)?;
        }
        for card in cards {
            let (offer, id) = (message(&card.key_package)?, &card.device_id);
            let package = offer.as_key_package().filter(|it| leaf_of(it.signing_identity()) == Some(card.leaf()));
            let until =
                package.with_context(|| format!("the card of {id} has no key package of its own"))?.expiration()?;
            let is_live = Timestamp::now().as_second().unsigned_abs() < until.seconds_since_epoch();
            ensure!(is_live, "the card of {id} has expired; ask for a new one");
            commit = commit.add_member(offer)?;
        }
        let made = commit.build()?;
        group.apply_pending_commit()?;
        let welcome = made.welcome_messages.first().map(MlsMessage::to_bytes).transpose()?;
        let handshake =
            Handshake { commit: to_base64(made.commit_message.to_bytes()?), welcome: welcome.map(to_base64) };
        let leaves = leaves(&group);
        Ok((snapshot(group, &slot)?, handshake, leaves))
    }

    /// The group after another's commit. If that removes this device, it stays at its epoch.
    pub(crate) fn follow(&self, from: &Snapshot, commit: &str) -> Result<Snapshot> {
        let slot = Slot::default();
        let mut group = self.load(from, &slot)?;
        group.process_incoming_message(message(commit)?)?;
        snapshot(group, &slot)
    }

    pub(crate) fn join(&self, welcome: &str, packages: &[Package]) -> Result<Snapshot> {
        let slot = Slot::default();
        packages.iter().for_each(|package| slot.put((package.id.clone(), package.secrets.clone())));
        snapshot(self.client(&slot).join_group(None, &message(welcome)?, None)?.0, &slot)
    }

    pub(crate) fn epoch(&self, of: &Snapshot, scope: &ScopeRef) -> Result<Epoch> {
        let group = self.load(of, &Slot::default())?;
        let root = group.export_secret(b"ak.signal-root-v1", scope.own_id().as_bytes(), 32)?;
        Ok(Epoch {
            state_ref: of.state_ref.clone(),
            number: group.current_epoch(),
            root: root.as_bytes().to_vec().into(),
            leaves: leaves(&group),
        })
    }
}
