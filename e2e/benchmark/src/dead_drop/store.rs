//! A router that serves a dead drop, as its public sees it.

use std::{
    ffi::OsStr,
    ops::Range,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use switchyard_drop_protocol::{Action, Capabilities, Challenge, Collect, Collected, DropStats, Proof, Selection};
use url::Url;

use super::{
    CONNECTIONS,
    http::{Connection, get, post},
    workload::{Depositor, Holder, PAYLOAD_BYTES, Workload},
};
use crate::{
    node::{Router, eventually},
    options::Options,
    port::Port,
};

pub(super) struct Store {
    pub router: Router,
    port: Port,
    /// What its nonces call it.
    name: String,
}

/// Where a router of a cluster keeps and announces its deposits.
#[derive(Clone, Copy)]
pub(super) struct Backing<'a> {
    pub database: &'a Url,
    pub nats: &'a Url,
}

impl Store {
    /// With no `backing`, it is a lone node on SQLite.
    pub(super) async fn start(
        options: &Options,
        dir: &Path,
        name: &'static str,
        backing: Option<Backing<'_>>,
    ) -> Result<Self> {
        let port = Port::reserve()?;
        let (address, listen) = (port.address, port.address.to_string());
        let mut args = vec!["--public-listen", &listen];
        if let Some(Backing { database, nats }) = backing {
            args.extend(["--database-url", database.as_str(), "--nats-url", nats.as_str()]);
        }
        let keys = dir.join(format!("{name}-keys"));
        let args: Vec<_> = args.into_iter().chain(["--keys-dir"]).map(OsStr::new).chain([keys.as_os_str()]).collect();
        let router = Router::start(&options.switchyardd()?, dir, name, raised_limits(), &args).await?;
        if backing.is_some() {
            router.joined(1).await?;
        }
        let capabilities: Capabilities =
            eventually(async || Connection::open(address).await?.json(&get("/.well-known/swarm-store")).await)
                .await
                .with_context(|| format!("{name} serves no dead drop"))?;
        Ok(Self { router, port, name: capabilities.store })
    }

    pub(super) async fn posters(&self) -> Result<Vec<Poster>> {
        let mut posters = Vec::new();
        for _ in 0..CONNECTIONS {
            posters.push(Poster {
                connection: Connection::open(self.port.address).await?,
                request: DepositRequest::new()?,
            });
        }
        Ok(posters)
    }

    pub(super) async fn collector(&self) -> Result<Collector<'_>> {
        Ok(Collector { connection: Connection::open(self.port.address).await?, store: &self.name })
    }

    /// Checks the store's own account against ours.
    pub(super) async fn audit(&self, made: usize) -> Result<()> {
        let DropStats { deposits, held, refusals, .. } = Connection::open(self.port.address)
            .await?
            .json(&get("/v1/drop/stats"))
            .await
            .context("reading the stats")?;
        ensure!(
            [deposits, held] == [made as u64; 2],
            "{made} deposits were accepted, and the store counts {deposits} and holds {held}"
        );
        ensure!(refusals.values().all(|&count| count == 0), "the store counts refusals: {refusals:?}");
        Ok(())
    }
}

/// Every limit that holds by default still does, so each deposit pays for all of the accounting.
fn raised_limits() -> Value {
    const TEBIBYTE: u64 = 1 << 40;
    json!({"public_services": [{
        "name": "drop",
        "type": "dead-drop",
        "dead_drop": {
            "per_source": [{"messages": 60_000_000, "period": "1m"}, {"bytes": TEBIBYTE, "period": "1h"}],
            "max_total_bytes": TEBIBYTE,
            "proofs_per_minute": 6_000_000,
        },
    }]})
}

pub(super) struct Poster {
    connection: Connection,
    request: DepositRequest,
}

impl Depositor for Poster {
    async fn deposit(&mut self, workload: &Workload, number: usize) -> Result<()> {
        self.connection.exchange(self.request.of(workload, number)?, 201).await.context("depositing")?;
        Ok(())
    }
}

/// Built once. Each deposit overwrites the two fields that differ.
struct DepositRequest {
    bytes: Vec<u8>,
    claim_key: Range<usize>,
    payload: Range<usize>,
}

impl DepositRequest {
    fn new() -> Result<Self> {
        let (claim_key, payload) = ("k".repeat(64), STANDARD.encode([0; PAYLOAD_BYTES]));
        let body = json!({
            "claim_key": claim_key, "tier": "sealed", "payload": payload,
            "supersedes": null, "basis": "claim", "measured_by": null, "scope": null,
        });
        let text = post("/v1/drop/deposits", &body)?;
        let place = |field: &str| text.find(field).map(|at| at..at + field.len()).context("the request lacks a field");
        Ok(Self { claim_key: place(&claim_key)?, payload: place(&payload)?, bytes: text.into_bytes() })
    }

    fn of(&mut self, workload: &Workload, number: usize) -> Result<&[u8]> {
        hex::encode_to_slice(workload.claim_key(number).0, &mut self.bytes[self.claim_key.clone()])?;
        STANDARD.encode_slice(workload.payload(number), &mut self.bytes[self.payload.clone()])?;
        Ok(&self.bytes)
    }
}

pub(super) struct Collector<'a> {
    connection: Connection,
    store: &'a str,
}

impl Collector<'_> {
    /// Collects all that `holder` has, and checks it against the first `made` deposits of `workload`. Returns how long
    /// it waited for answers: signing and parsing take the same time with any store, and would dilute a difference.
    pub(super) async fn collect(&mut self, workload: &Workload, holder: &Holder, made: usize) -> Result<Duration> {
        let (mut waited, mut payloads, mut cursor) = (Duration::ZERO, Vec::new(), None);
        loop {
            let page = self.page(holder, cursor, &mut waited).await.context("collecting")?;
            payloads.extend(page.deposits.into_iter().map(|deposit| deposit.payload.0));
            cursor = page.next_cursor;
            if cursor.is_none() || payloads.len() > holder.deposits.len() {
                return workload.check(holder, made, payloads).map(|()| waited);
            }
        }
    }

    async fn page(&mut self, holder: &Holder, cursor: Option<String>, waited: &mut Duration) -> Result<Collected> {
        let challenge = get(&format!("/v1/drop/challenge?claim_key={}", holder.claim_key));
        let Challenge { nonce, .. } = serde_json::from_slice(timed(&mut self.connection, &challenge, waited).await?)?;
        let proof = Proof::sign(&holder.key, &nonce, self.store, Action::Collect)?;
        let collect = post("/v1/drop/collect", &Collect::new(proof, Selection { cursor, ..Selection::default() }))?;
        Ok(serde_json::from_slice(timed(&mut self.connection, collect.as_bytes(), waited).await?)?)
    }
}

async fn timed<'a>(connection: &'a mut Connection, request: &[u8], waited: &mut Duration) -> Result<&'a [u8]> {
    let start = Instant::now();
    let answer = connection.exchange(request, 200).await?;
    *waited += start.elapsed();
    Ok(answer)
}

#[cfg(test)]
mod tests {
    use switchyard_drop_protocol::{NewDeposit, Tier};

    use super::*;

    #[test]
    fn a_reused_request_carries_each_deposit() {
        let (workload, mut request) = (Workload::in_turns(2, 2, 1), DepositRequest::new().unwrap());
        for number in 0..workload.len() {
            let text = str::from_utf8(request.of(&workload, number).unwrap()).unwrap();
            let (head, body) = text.split_once("\r\n\r\n").unwrap();
            assert!(head.ends_with(&format!("content-length: {}", body.len())));
            let deposit: NewDeposit = serde_json::from_str(body).unwrap();
            assert_eq!((deposit.claim_key, deposit.tier), (workload.claim_key(number), Tier::Sealed));
            assert_eq!(deposit.payload.0, workload.payload(number));
        }
    }
}
