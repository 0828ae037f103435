//! Calls a public dead drop. Nothing here can be given a token, so none can reach a stranger's store.

mod failure;

use std::time::Duration;

use hyper::StatusCode;
use serde::{Serialize, de::DeserializeOwned};
use switchyard_dial::Remote;
use switchyard_drop_protocol::{
    Action, Capabilities, Challenge, ClaimKey, Collect, Collected, DepositReceipt, MAX_WAIT_SECS, NewDeposit,
    NonceError, Outcomes, Proof, ProvenIds, Selection, SigningKey, WORK_HEADER, Work,
};
use tokio::time::{Instant, sleep, timeout};

pub use self::failure::{DropFailure, meaning};
use crate::{Address, Client, Request, Target, retries::Retries};

pub const CAPABILITIES_PATH: &str = "/.well-known/swarm-store";
pub const STATS_PATH: &str = "/v1/drop/stats";
/// How often one deposit may cost work. The price can rise while it is being paid.
const MAX_SOLUTIONS: u32 = 3;
/// A longer challenge would make each hash dearer than its bits say.
const MAX_CHALLENGE_BYTES: usize = 512;
/// Keeps a store that answers a long poll at once from being called in a tight loop.
const LEAST_POLL_TIME: Duration = Duration::from_secs(1);
/// How late the answer to a long poll may be. A store has five seconds to say UNKNOWN.
const POLL_GRACE: Duration = Duration::from_secs(15);

type Outcome<T> = Result<T, DropFailure>;

pub struct DropClient {
    client: Client,
    /// What a nonce must call the store.
    name: String,
    /// A remote store that could choose its name could relay another store's nonce, and use the signature there.
    may_name_itself: bool,
    patience: Duration,
    on_first_failure: fn(&DropFailure),
}

impl DropClient {
    /// Signs only nonces that name `name`; or without one, the authority of the URL or, on loopback, what the store
    /// calls itself. A call that may succeed later is repeated for `patience`.
    pub fn new(remote: Remote, name: Option<String>, patience: Duration, on_first_failure: fn(&DropFailure)) -> Self {
        Self {
            may_name_itself: name.is_none() && remote.is_loopback(),
            name: name.unwrap_or_else(|| remote.authority().to_owned()),
            client: Client::new(Target { addresses: vec![Address::Remote(Box::new(remote))], authorization: None }),
            patience,
            on_first_failure,
        }
    }

    /// A document that needs no proof.
    pub async fn fetch<T: DeserializeOwned>(&mut self, path: &str) -> Outcome<T> {
        let mut retries = Retries::new(self.patience, self.on_first_failure);
        loop {
            match self.call(&Request::get(path)).await {
                Err(failure) => retries.pause_after(failure, self.client.has_connected).await?,
                answer => return answer,
            }
        }
    }

    /// Does the work that the store asks for, up to `max_work_bits`, and otherwise waits as long as it says.
    pub async fn deposit(
        &mut self,
        deposit: &NewDeposit,
        idempotency_key: &str,
        max_work_bits: u32,
    ) -> Outcome<DepositReceipt> {
        let unpaid = Request::post("/v1/drop/deposits", deposit)?.idempotency_key(idempotency_key)?;
        let (mut retries, mut paid, mut solutions) =
            (Retries::of_a_write(self.patience, self.on_first_failure), None, 0);
        loop {
            let failure = match self.call(paid.take().as_ref().unwrap_or(&unpaid)).await {
                Err(failure) => failure,
                receipt => return receipt,
            };
            if solutions < MAX_SOLUTIONS
                && let Some(solution) = solve(&failure, max_work_bits).await
            {
                solutions += 1;
                paid = Some(unpaid.clone().header(WORK_HEADER, &solution)?);
            } else {
                retries.pause_after(failure, self.client.has_connected).await?;
            }
        }
    }

    /// One page.
    pub async fn collect(&mut self, key: &SigningKey, selection: &Selection) -> Outcome<Collected> {
        let mut retries = Retries::new(self.patience, self.on_first_failure);
        loop {
            match self.call_proven(key, Action::Collect, |proof| Collect::new(proof, selection.clone())).await {
                Err(failure) => retries.pause_after(failure, self.client.has_connected).await?,
                page => return page,
            }
        }
    }

    /// The first page that is not empty, or `None` after `limit`. Until then it outlasts any outage.
    pub async fn wait(
        &mut self,
        key: &SigningKey,
        selection: &Selection,
        limit: Duration,
    ) -> Outcome<Option<Collected>> {
        let started = Instant::now();
        let left = || limit.saturating_sub(started.elapsed());
        let mut retries = Retries::new(limit, self.on_first_failure);
        loop {
            let asked = Instant::now();
            let wait_secs = left().as_secs_f64().ceil().min(MAX_WAIT_SECS.into()) as u32;
            let body = |proof| Collect::new(proof, Selection { wait_secs, ..selection.clone() });
            let due = Duration::from_secs(wait_secs.into()) + POLL_GRACE;
            let poll = timeout(due, self.call_proven::<Collected, _>(key, Action::Collect, body)).await;
            match poll.unwrap_or_else(|_| Err(DropFailure::Unanswered(format!("{} seconds passed", due.as_secs())))) {
                Ok(page) if !page.deposits.is_empty() => return Ok(Some(page)),
                Err(failure) if !failure.means_empty() => {
                    retries.pause_after(failure, self.client.has_connected).await?
                }
                _ if left().is_zero() => return Ok(None),
                _ => {
                    retries = Retries::new(left(), self.on_first_failure);
                    sleep(LEAST_POLL_TIME.saturating_sub(asked.elapsed()).min(left())).await;
                }
            }
        }
    }

    pub async fn mark_read(&mut self, key: &SigningKey, ids: &[String]) -> Outcome<Outcomes> {
        self.change(key, Action::Read, ids).await
    }

    pub async fn delete(&mut self, key: &SigningKey, ids: &[String]) -> Outcome<Outcomes> {
        self.change(key, Action::Delete, ids).await
    }

    async fn change(&mut self, key: &SigningKey, action: Action, ids: &[String]) -> Outcome<Outcomes> {
        let mut retries = Retries::of_a_write(self.patience, self.on_first_failure);
        loop {
            match self.call_proven(key, action, |proof| ProvenIds::new(proof, ids.to_vec())).await {
                Err(failure) => retries.pause_after(failure, self.client.has_connected).await?,
                outcomes => return outcomes,
            }
        }
    }

    /// A nonce can go stale on its way, as when this machine sleeps, so a refused one is replaced once.
    async fn call_proven<T: DeserializeOwned, B: Serialize>(
        &mut self,
        key: &SigningKey,
        action: Action,
        body: impl Fn(Proof) -> B,
    ) -> Outcome<T> {
        let mut is_first = true;
        loop {
            let request = Request::post(format!("/v1/drop/{action}"), &body(self.prove(key, action).await?))?;
            match self.call(&request).await {
                Err(DropFailure::Refused { problem, .. }) if is_first && problem.status == StatusCode::UNAUTHORIZED => {
                    is_first = false;
                }
                outcome => return outcome,
            }
        }
    }

    async fn prove(&mut self, key: &SigningKey, action: Action) -> Outcome<Proof> {
        let claim_key = ClaimKey::of(key.verifying_key().as_bytes());
        let request = Request::get(format!("/v1/drop/challenge?claim_key={claim_key}&action={action}"));
        let Challenge { nonce, .. } = self.call(&request).await?;
        let mut proof = Proof::sign(key, &nonce, &self.name, action);
        if self.may_name_itself && matches!(proof, Err(NonceError::OtherStore(_))) {
            self.name = self.call::<Capabilities>(&Request::get(CAPABILITIES_PATH)).await?.store;
            proof = Proof::sign(key, &nonce, &self.name, action);
        }
        proof.map_err(|error| match error {
            NonceError::OtherStore(named) => DropFailure::OtherStore { named, expected: self.name.replace('\n', " ") },
            other => DropFailure::OtherNonce(other),
        })
    }

    async fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Outcome<T> {
        let reply = self.client.exchange(request).await?;
        if reply.status.is_success() { Ok(serde_json::from_slice(&reply.body)?) } else { Err(DropFailure::of(reply)) }
    }
}

async fn solve(failure: &DropFailure, max_bits: u32) -> Option<String> {
    let DropFailure::Refused { problem, .. } = failure else { return None };
    let work = problem
        .work
        .clone()
        .filter(|Work { challenge, bits }| (1..=max_bits).contains(bits) && challenge.len() <= MAX_CHALLENGE_BYTES)?;
    tokio::task::spawn_blocking(move || work.solve()).await.ok()?
}
