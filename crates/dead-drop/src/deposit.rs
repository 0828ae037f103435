//! From a request to a stored deposit: check, review, admit.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use switchyard_drop_protocol::{DepositReceipt, DepositState, Hex, NewDeposit, Rule, Tier, Work};
use switchyard_model::{DEFAULT_NAMESPACE, DropTerms};
use switchyard_routing::after;
use switchyard_store::{DepositHead, DepositId, Digest, StoredDeposit};
use uuid::Uuid;

use crate::{
    DeadDrop, DropError, Refusal, Result, Source,
    books::{NoEntry, Receipt, Toll},
    committer::{Admission, Job},
    contents::Contents,
    ids::NamespaceTag,
    in_time, now, patterns,
    tickets::{self, Ticket},
};

const MAX_IDEMPOTENCY_KEY_BYTES: usize = 255;
const WORK_TTL: Duration = Duration::from_secs(600);
/// Room comes back only as deposits go, and nobody can say when.
pub(crate) const RETRY_WHEN_FULL: Duration = Duration::from_secs(300);
/// How long a refusal waits to be counted. After that it is answered, and counted later.
const COUNT_DEADLINE: Duration = Duration::from_millis(500);
/// Larger payloads are searched off the threads that serve requests.
const INLINE_REVIEW_BYTES: usize = 16 << 10;

/// The request headers that bear on a deposit.
#[derive(Default)]
pub struct DepositHeaders {
    pub idempotency_key: Option<Vec<u8>>,
    pub work: Option<String>,
}

/// A deposit that is well formed.
pub(crate) struct Draft {
    pub(crate) contents: Contents,
    pub(crate) corrects: Option<DepositId>,
    /// As asked for. By default, the retention.
    pub(crate) ttl: Option<Duration>,
    pub(crate) once: bool,
}

fn invalid(detail: impl Into<String>) -> Refusal {
    Refusal::new(Rule::Invalid, detail)
}

pub(crate) fn unknown_namespace(terms: &DropTerms) -> String {
    let names: Vec<_> = terms.namespaces.iter().map(|namespace| namespace.name.as_str()).collect();
    format!("namespace: expected one of {}", names.join(", "))
}

impl Draft {
    fn check(deposit: NewDeposit, terms: &DropTerms) -> std::result::Result<Self, Refusal> {
        let contents = Contents {
            claim_key: deposit.claim_key.0,
            namespace: deposit.namespace.unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned()),
            tier: deposit.tier.as_str().to_owned(),
            basis: deposit.basis.unwrap_or_default().as_str().to_owned(),
            measured_by: deposit.measured_by,
            scope: deposit.scope,
            description: deposit.description,
            payload: deposit.payload.0,
        };
        let (size, limit, retention) = (contents.payload.len(), terms.max_deposit_bytes, terms.retention.as_secs());
        if size as u64 > limit {
            return Err(Refusal::new(Rule::TooLarge, format!("payload: it has {size} bytes; the limit is {limit}")));
        }
        contents.check_texts().map_err(invalid)?;
        if terms.namespace(&contents.namespace).is_none() {
            return Err(invalid(unknown_namespace(terms)));
        }
        if deposit.ttl_secs.is_some_and(|ttl| !(1..=retention).contains(&ttl)) {
            return Err(invalid(format!("ttl_secs: must be from 1 to {retention}, which is the retention")));
        }
        let (corrects, ttl) = (deposit.supersedes.map(|id| id.0), deposit.ttl_secs.map(Duration::from_secs));
        Ok(Self { contents, corrects, ttl, once: deposit.once.unwrap_or_default() })
    }

    pub(crate) fn is_open(&self) -> bool {
        self.contents.tier == Tier::Open.as_str()
    }

    /// Refuses what the patterns find.
    pub(crate) async fn searched(self) -> std::result::Result<Self, Refusal> {
        if !self.is_open() || self.contents.payload.len() <= INLINE_REVIEW_BYTES {
            return self.search();
        }
        let unreviewed = |_| Refusal::new(Rule::ReviewerUnavailable, "the payload could not be reviewed");
        tokio::task::spawn_blocking(|| self.search()).await.map_err(unreviewed)?
    }

    fn search(self) -> std::result::Result<Self, Refusal> {
        let payload = self.is_open().then_some(("payload", self.contents.payload.as_slice()));
        let parts = self.contents.texts().map(|(field, text)| (field, text.as_bytes())).chain(payload);
        let finding = parts.into_iter().find_map(|(field, bytes)| Some((field, patterns::find(bytes)?)));
        match finding {
            Some((field, (rule, found))) => Err(Refusal::new(rule, format!("{field}: it seems to hold {found}"))),
            None => Ok(self),
        }
    }
}

impl DeadDrop {
    pub async fn deposit(
        &self,
        source: Source,
        deposit: NewDeposit,
        headers: DepositHeaders,
    ) -> Result<DepositReceipt> {
        let terms = self.terms()?;
        let draft = match self.screen(deposit, &headers, &terms).await {
            Ok(draft) => draft,
            Err(refusal) => return Err(self.refuse(refusal).await),
        };
        let (keys, at) = (self.engine.keys(), now());
        let request = headers.idempotency_key.map(|key| self.request_account(&key, &draft));
        let meter = source.meter("deposits", at, keys);
        let work = headers.work.and_then(|solution| self.recognise_work(&solution, &meter, at));
        let mut toll =
            Some(Toll { meter, paid_meter: source.meter("paid", at, keys), bytes: draft.contents.size(), work });
        let shares = source.shares(keys);
        // The last of the disk is kept for emergency traffic.
        let barred = terms.refuse_deposits.then_some(Rule::Closed);
        let barred = barred.or((!self.engine.has_disk_room()).then_some(Rule::StoreFull));
        let admit = async |toll, deposit| {
            let admission = Admission { terms: terms.clone(), barred, request, toll, shares, deposit };
            let verdict = in_time(self.committer.run(Job::Deposit(Box::new(admission)))).await?;
            verdict.map_err(|no_entry| self.explain(no_entry, &meter))
        };

        if draft.is_open() && terms.reviewer_url.is_some() {
            // The toll is paid first, or a source could keep the reviewer busy for nothing.
            if let Some(repeated) = admit(toll.take(), None).await? {
                return Ok(receipt(repeated));
            }
            if let Err(refusal) = self.reviewer.review(&draft.contents, &terms).await {
                return Err(self.refuse(refusal).await);
            }
        }
        admit(toll, Some(self.seal(draft, &terms))).await?.map(receipt).ok_or(DropError::Unavailable)
    }

    /// All that can be judged without the store.
    async fn screen(
        &self,
        deposit: NewDeposit,
        headers: &DepositHeaders,
        terms: &Arc<DropTerms>,
    ) -> std::result::Result<Draft, Refusal> {
        if headers.idempotency_key.as_ref().is_some_and(|key| !(1..=MAX_IDEMPOTENCY_KEY_BYTES).contains(&key.len())) {
            return Err(invalid(format!("Idempotency-Key: must have 1 to {MAX_IDEMPOTENCY_KEY_BYTES} bytes")));
        }
        Draft::check(deposit, terms)?.searched().await
    }

    /// Gives a draft its id and its times.
    pub(crate) fn seal(&self, Draft { contents, corrects, ttl, once }: Draft, terms: &DropTerms) -> StoredDeposit {
        let (keys, accepted_at) = (self.engine.keys(), now());
        let (namespace, claim_key) = (NamespaceTag::named(&contents.namespace), Hex(contents.claim_key));
        let id = self.id_key.issue(Uuid::now_v7(), namespace, claim_key);
        let head = DepositHead {
            id,
            mailbox: namespace.mailbox(claim_key, keys),
            position: 0,
            corrects,
            outlived: None,
            size: contents.size(),
            share: None,
            once,
            accepted_at,
            delivered_at: None,
            read_at: None,
            expires_at: after(accepted_at, ttl.unwrap_or(terms.retention)),
        };
        StoredDeposit { head, sealed: contents.seal(&id, keys) }
    }

    /// Strangers share the space of keys, so the whole request is part of the name. The same key on another request is
    /// no conflict, and shows nobody that it was used.
    fn request_account(&self, key: &[u8], Draft { contents, corrects, ttl, once }: &Draft) -> Digest {
        let (ttl, corrects) =
            (ttl.unwrap_or_default().as_secs().to_be_bytes(), corrects.as_ref().map_or(&[][..], |id| id));
        self.engine.keys().digest([b"drop request", key, &contents.encode(), corrects, &ttl, &[u8::from(*once)]])
    }

    /// A challenge is `<bits>.<ticket>`, and is good only for the source that was given it.
    fn ask_for_work(&self, bits: u32, meter: &Digest) -> Work {
        let purpose: [&[u8]; 3] = [b"work", meter, &bits.to_be_bytes()];
        let ticket = tickets::issue(self.engine.keys(), &purpose, after(now(), WORK_TTL), rand::random());
        Work { challenge: format!("{bits}.{ticket}"), bits }
    }

    fn recognise_work(&self, solution: &str, meter: &Digest, now: Timestamp) -> Option<(Ticket, u32)> {
        let (bits, ticket) = solution.split_once(':')?.0.split_once('.')?;
        let bits = bits.parse().ok().filter(|&bits| Work::bits_of(solution) >= bits)?;
        let ticket = tickets::recognise(self.engine.keys(), &[b"work", meter, &u32::to_be_bytes(bits)], ticket)?;
        (now < ticket.expires_at).then_some((ticket, bits))
    }

    /// The committer has counted it.
    fn explain(&self, no_entry: NoEntry, meter: &Digest) -> DropError {
        self.metrics.count_refusal(no_entry.rule());
        DropError::Refused(match no_entry {
            NoEntry::OverRate { wait, work_bits } => {
                let or_work =
                    if work_bits.is_some() { ", or send the solution to `work` in Proof-Of-Work" } else { "" };
                let detail = format!("your network is over its rate; wait for Retry-After seconds{or_work}");
                let work = work_bits.map(|bits| self.ask_for_work(bits, meter));
                Refusal { retry_after: Some(wait), work, ..Refusal::new(Rule::SourceRate, detail) }
            }
            NoEntry::Full(Rule::Closed) => {
                Refusal::new(Rule::Closed, "this store takes no more deposits; what it holds can be collected")
            }
            other => full(other.rule()),
        })
    }

    /// Counts a deposit that was refused before it came here, without waiting for the store.
    pub fn note_refusal(&self, rule: Rule) {
        self.metrics.count_refusal(rule);
        self.committer.note_refusals(rule, 1);
    }

    /// The same, and then waits briefly until every router shows it.
    pub async fn count_refusal(&self, rule: Rule) {
        self.note_refusal(rule);
        let _counted_later = tokio::time::timeout(COUNT_DEADLINE, self.committer.run(Job::CountRefusals)).await;
    }

    async fn refuse(&self, refusal: Refusal) -> DropError {
        self.count_refusal(refusal.rule).await;
        DropError::Refused(refusal)
    }
}

fn full(rule: Rule) -> Refusal {
    let detail = match rule {
        Rule::SourceShare => "your network has its share of this claim key's allowance, or of the store's",
        Rule::ClaimKeyFull => "this claim key holds all that it may; there is room again as its deposits go",
        _ => "the store is full, and evicts nothing; there is room again as deposits go",
    };
    Refusal { retry_after: Some(RETRY_WHEN_FULL), ..Refusal::new(rule, detail) }
}

fn receipt(Receipt { id, expires_at }: Receipt) -> DepositReceipt {
    let expires_at = Timestamp::from_millisecond(expires_at).unwrap_or(Timestamp::MAX);
    DepositReceipt { id: Hex(id).to_string(), state: DepositState::Accepted, expires_at, as_of: now() }
}
