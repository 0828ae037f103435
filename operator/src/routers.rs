//! Hands the set of resources to the routers, and keeps their latest answer.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use anyhow::{Context as _, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use switchyard_api::{Desired, Hindered, PeerList, PeerStatus, PluginStatus, Sync, Synced, WriteOptions};
use switchyard_client::{Address, Client, Failure, Request, Target};
use switchyard_dial::Remote;
use switchyard_model::ResourceKey;
use tokio::time::timeout;

use crate::{
    Context,
    cache::Shelf,
    in_time,
    judge::{Subject, manifest},
    leader::Term,
    workload::{CA_KEY, TOKEN_KEY},
};

const ANSWER_DEADLINE: Duration = Duration::from_secs(20);
/// What one request carries of new manifests, well inside the routers' limits. The rest follow in the next.
const MANIFEST_BYTES_PER_SYNC: usize = 512 << 10;

/// A resource that should be in force, with its token if it is an Adapter.
pub(crate) struct Candidate<'a> {
    pub(crate) subject: &'a Subject,
    pub(crate) token: Option<String>,
}

impl Candidate<'_> {
    fn token_sha256(&self) -> Option<String> {
        self.token.as_ref().map(|token| hex::encode(Sha256::digest(token)))
    }

    /// `<uid>/<generation>/<start of the token's hash>`.
    pub(crate) fn revision(&self) -> String {
        let token = self.token_sha256().unwrap_or_default();
        format!("{}/{}/{:.8}", self.subject.uid(), self.subject.generation(), token)
    }
}

/// What the routers last said.
#[derive(Default)]
pub(crate) struct View {
    generation: u64,
    pub(crate) revisions: HashMap<ResourceKey, String>,
    pub(crate) refused: HashMap<ResourceKey, switchyard_api::Refused>,
    /// Of the versions that they have stored.
    pub(crate) hindered: HashMap<ResourceKey, Hindered>,
    pub(crate) is_lagging: bool,
    pub(crate) plugins: BTreeMap<String, PluginStatus>,
    pub(crate) peers: HashMap<String, PeerStatus>,
}

impl View {
    /// The generation in force of this very object, and not of an earlier one with its name.
    pub(crate) fn generation_of(&self, subject: &Subject) -> Option<&str> {
        let revision = self.revisions.get(&subject.key()?)?;
        revision.strip_prefix(subject.uid())?.split('/').nth(1)
    }

    fn take(&mut self, synced: Synced) {
        self.generation = synced.generation;
        self.revisions = synced.in_force.into_iter().map(|held| (held.resource, held.revision)).collect();
        self.refused = synced.refused.into_iter().map(|refused| (refused.resource.clone(), refused)).collect();
        self.hindered = synced.hindered.into_iter().map(|hindered| (hindered.resource.clone(), hindered)).collect();
        self.is_lagging = !synced.lagging_routers.is_empty();
    }

    /// The next request, and whether more must follow it.
    fn request(&self, candidates: &[Candidate<'_>]) -> (Sync, bool) {
        let (mut sync, mut bytes, mut has_more) = (Sync::default(), 0, false);
        // Those that were refused go last, so that they cannot use up every request.
        let is_refused =
            |candidate: &&Candidate<'_>| candidate.subject.key().is_some_and(|key| self.refused.contains_key(&key));
        let (refused, others): (Vec<_>, Vec<_>) = candidates.iter().partition(is_refused);
        for candidate in others.into_iter().chain(refused) {
            let Candidate { subject, .. } = candidate;
            let Some(resource) = subject.key() else { continue };
            let revision = candidate.revision();
            if subject.resource().is_some() && self.revisions.get(&resource) != Some(&revision) {
                if bytes < MANIFEST_BYTES_PER_SYNC {
                    let manifest = manifest(subject.shelf, &subject.object);
                    bytes += manifest.to_string().len();
                    sync.put.push(Desired { resource, manifest, revision, token_sha256: candidate.token_sha256() });
                    continue;
                }
                has_more |= !is_refused(&candidate);
            }
            // An invalid edit leaves the last good version in force.
            if self.generation_of(subject).is_some() {
                sync.keep.push(resource);
            }
        }
        (sync, has_more)
    }
}

#[derive(Default)]
pub(crate) struct Routers {
    /// Dropped after any failure, so that a changed token or authority is read again.
    client: Option<Client>,
    /// `None` until the Secret has been read.
    pub(crate) ca: Option<Option<Vec<u8>>>,
    pub(crate) view: View,
}

impl Routers {
    /// Makes the routers' set that of `candidates`. Returns whether part of it is left for another call.
    pub(crate) async fn sync(&mut self, context: &Context, term: &Term, candidates: &[Candidate<'_>]) -> Result<bool> {
        // A router that is being replaced is no outage, if a new connection finds another.
        if let Some(client) = self.client.take()
            && let Ok(has_more) = self.sync_with(client, term, candidates).await
        {
            return Ok(has_more);
        }
        let client = self.reconnect(context).await?;
        self.sync_with(client, term, candidates).await
    }

    async fn sync_with(&mut self, mut client: Client, term: &Term, candidates: &[Candidate<'_>]) -> Result<bool> {
        let (synced, has_more) = loop {
            let (sync, has_more) = self.view.request(candidates);
            // With the generation, a former leader's request that is still on its way can change nothing.
            let options = WriteOptions { dry_run: false, if_generation: Some(self.view.generation) };
            anyhow::ensure!(term.is_current(), "this replica no longer leads");
            match call(&mut client, &sync_request(&sync, options)?).await {
                Ok(synced) => break (synced, has_more),
                Err(error) if is_conflict(&error) => self.read(&mut client).await?,
                Err(error) => return Err(error),
            }
        };
        self.view.take(synced);
        if candidates.iter().any(|candidate| candidate.token.is_some()) {
            self.view.plugins = call(&mut client, &Request::get("/v1/plugins")).await?;
        }
        self.view.peers = match candidates.iter().any(|candidate| candidate.subject.shelf == Shelf::FederationPeer) {
            true => {
                let PeerList { peers, .. } = call(&mut client, &Request::get("/v1/federation")).await?;
                peers.into_iter().filter_map(|peer| Some((peer.name.clone()?, peer))).collect()
            }
            false => HashMap::new(),
        };
        self.client = Some(client);
        Ok(has_more)
    }

    async fn reconnect(&mut self, context: &Context) -> Result<Client> {
        let (args, secrets) = (&context.args, Api::<Secret>::namespaced(context.client.clone(), &context.namespace));
        let read = async |name: &str, key: &str| {
            let secret = in_time(secrets.get(name)).await.with_context(|| format!("cannot read the Secret {name}"))?;
            anyhow::Ok(
                secret
                    .data
                    .and_then(|mut data| data.remove(key))
                    .map(|bytes| bytes.0)
                    .filter(|bytes| !bytes.is_empty()),
            )
        };
        let ca = match &args.tls_secret {
            Some(name) => read(name, CA_KEY).await?,
            None => None,
        };
        let ca = self.ca.insert(ca);
        let token = read(&args.token_secret, TOKEN_KEY).await?;
        let token = token.with_context(|| format!("the Secret {} has no key {TOKEN_KEY}", args.token_secret))?;
        let address = |url| Ok(Address::Remote(Box::new(Remote::with_authority(url, ca.as_deref())?)));
        let addresses = args.router_url.split(',').map(address).collect::<Result<_>>()?;
        let mut client = Client::new(Target::new(addresses, Some(&String::from_utf8_lossy(&token)))?);
        self.read(&mut client).await?;
        Ok(client)
    }

    /// Learns what is in force, and changes nothing.
    async fn read(&mut self, client: &mut Client) -> Result<()> {
        let options = WriteOptions { dry_run: true, if_generation: None };
        self.view.take(call(client, &sync_request(&Sync::default(), options)?).await?);
        Ok(())
    }

    /// Has the Secrets read again before the next call.
    pub(crate) fn expire_credentials(&mut self) {
        self.client = None;
    }
}

fn sync_request(sync: &Sync, options: WriteOptions) -> Result<Request> {
    Request::post("/v1/resources/sync", sync)?.query(&options)
}

fn is_conflict(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Failure::Refused(problem)) if problem.status == 409)
}

async fn call<T: DeserializeOwned>(client: &mut Client, request: &Request) -> Result<T> {
    timeout(ANSWER_DEADLINE, client.call(request)).await.context("no router answered in time")??.parse()
}
