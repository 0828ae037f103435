//! The operator's reviewer: a webhook that sees each open deposit first. Anything but its yes is a no.

use std::{
    error::Error,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    StatusCode,
    client::conn::http1,
    header::{CONTENT_TYPE, HOST},
};
use hyper_util::rt::TokioIo;
use switchyard_dial::Remote;
use switchyard_drop_protocol::{Payload, ReviewAnswer, ReviewRequest, Rule};
use switchyard_engine::{Chore, lock};
use switchyard_model::DropTerms;
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{Refusal, contents::Contents};

/// From each router. Others wait their turn, within the same timeout.
const CONCURRENT_REVIEWS: usize = 64;
const MAX_ANSWER_BYTES: usize = 64 << 10;

type Failure = Box<dyn Error + Send + Sync>;

pub(crate) struct Reviewer {
    /// Kept, since making one reads the system's certificates.
    remote: Mutex<Option<(Arc<DropTerms>, Remote)>>,
    turns: Semaphore,
    chore: Mutex<Chore>,
}

impl Default for Reviewer {
    fn default() -> Self {
        let chore = Mutex::new(Chore::new("have open deposits reviewed"));
        Self { remote: Mutex::default(), turns: Semaphore::new(CONCURRENT_REVIEWS), chore }
    }
}

impl Reviewer {
    pub(crate) async fn review(&self, contents: &Contents, terms: &Arc<DropTerms>) -> Result<(), Refusal> {
        let answer = timeout(terms.reviewer_timeout, self.ask(contents, terms)).await;
        let answer = answer.unwrap_or_else(|_| Err("the reviewer did not answer in time".into()));
        lock(&self.chore).report(&answer);
        match answer {
            Ok(ReviewAnswer::Accept) => Ok(()),
            Ok(ReviewAnswer::Refuse { rule }) => {
                let is_named =
                    |known: &Rule| rule.as_ref().is_some_and(|rule| rule.eq_ignore_ascii_case(known.as_str()));
                let rule = Rule::OF_CONTENT.into_iter().find(is_named).unwrap_or(Rule::Other);
                Err(Refusal::new(rule, format!("the reviewer refused this deposit, under the rule {rule}")))
            }
            Err(_) => {
                let detail = "the reviewer cannot be asked, so this open deposit was not stored; try again later";
                Err(Refusal::new(Rule::ReviewerUnavailable, detail))
            }
        }
    }

    async fn ask(&self, contents: &Contents, terms: &Arc<DropTerms>) -> Result<ReviewAnswer, Failure> {
        let _turn = self.turns.acquire().await?;
        let remote = self.remote(terms)?;
        let body = serde_json::to_vec(&ReviewRequest {
            namespace: contents.namespace.clone(),
            payload: Payload(contents.payload.clone()),
            description: contents.description.clone(),
            basis: contents.basis.parse()?,
            measured_by: contents.measured_by.clone(),
            scope: contents.scope.clone(),
        })?;
        // A webhook's path is called as it was written, with any slash at its end.
        let has_slash = terms.reviewer_url.as_ref().is_some_and(|url| url.trim().ends_with('/'));
        let request = hyper::Request::post(remote.path(if has_slash || remote.path("").is_empty() { "/" } else { "" }))
            .header(HOST, remote.authority())
            .header(CONTENT_TYPE, "application/json")
            .body(Full::new(Bytes::from(body)))?;

        let (mut sender, connection) = http1::handshake(TokioIo::new(remote.connect().await?)).await?;
        let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let answer = sender.send_request(request).await?;
        if answer.status() != StatusCode::OK {
            return Err(format!("the reviewer answered {}", answer.status()).into());
        }
        let body = Limited::new(answer.into_body(), MAX_ANSWER_BYTES).collect().await?.to_bytes();
        // The parser's own error could quote the payload, if the reviewer echoes it.
        serde_json::from_slice(&body).map_err(|_| "the reviewer's answer has no decision of accept or refuse".into())
    }

    fn remote(&self, terms: &Arc<DropTerms>) -> Result<Remote, Failure> {
        let mut cached = lock(&self.remote);
        if let Some((_, remote)) = cached.as_ref().filter(|(made_for, _)| Arc::ptr_eq(made_for, terms)) {
            return Ok(remote.clone());
        }
        let authority = terms.reviewer_ca.as_deref().map(str::as_bytes);
        let remote = Remote::with_authority(terms.reviewer_url.as_deref().unwrap_or_default(), authority)?;
        *cached = Some((terms.clone(), remote.clone()));
        Ok(remote)
    }
}
