//! Requests to the admin API or to a dead drop, over one connection that is opened again when it breaks.

mod body;
mod connection;
pub mod dead_drop;
mod events;
mod federation;
mod mail;
mod retries;
mod target;

use std::{fs::File, time::Duration};

use anyhow::{Context, Result};
use hyper::{
    Method, StatusCode,
    body::Bytes,
    header::{HeaderName, HeaderValue},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use switchyard_api::ProblemDetails;

use crate::{
    body::Body,
    connection::{Connection, Reply},
    retries::{Retries, Setback},
};
pub use crate::{
    events::Events,
    target::{Address, Target},
};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot reach the node at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("the node gave no answer, and may or may not have acted: {0}")]
    Unanswered(String),
    #[error("{}", describe(.0))]
    Refused(ProblemDetails),
    /// An error that is no problem document, as from a proxy.
    #[error("the server answered {0}")]
    Status(StatusCode),
    /// The last attempt did nothing, which does not settle what an earlier one did.
    #[error("an earlier attempt may have taken effect, and the last one failed: {0}")]
    Unresolved(Box<Failure>),
}

fn describe(problem: &ProblemDetails) -> String {
    let id = problem.message_id.map(|id| format!("message {id}"));
    let lines: String = problem.errors.iter().chain(&id).flat_map(|line| ["\n  ", line]).collect();
    format!("{} ({}){lines}", problem.detail, problem.code)
}

impl Setback for Failure {
    fn may_pass(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Unanswered(_) => true,
            // A message's refusal is final, and each repeat would be recorded as another.
            Self::Refused(problem) if problem.message_id.is_some() => false,
            Self::Refused(problem) => matches!(problem.status, 408 | 429 | 503),
            Self::Status(status) => matches!(status.as_u16(), 429 | 502..=504),
            Self::Unresolved(_) => false,
        }
    }

    fn may_have_acted(&self) -> bool {
        match self {
            Self::Unreachable { .. } => false,
            Self::Refused(problem) => problem.code == "UNKNOWN",
            Self::Unanswered(_) | Self::Status(_) | Self::Unresolved(_) => true,
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        None
    }

    fn unresolved(self) -> Self {
        Self::Unresolved(Box::new(self))
    }
}

#[derive(Clone)]
pub struct Request {
    method: Method,
    path: String,
    body: Body,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Request {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self { method, path: path.into(), body: Body::Json(Bytes::new()), headers: Vec::new() }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn post(path: impl Into<String>, body: &impl Serialize) -> Result<Self> {
        Ok(Self { body: Body::Json(serde_json::to_vec(body)?.into()), ..Self::new(Method::POST, path) })
    }

    /// JSON that is to arrive byte for byte.
    pub fn json(method: Method, path: impl Into<String>, text: String) -> Self {
        Self { body: Body::Json(text.into()), ..Self::new(method, path) }
    }

    pub fn yaml(method: Method, path: impl Into<String>, text: Vec<u8>) -> Self {
        Self { body: Body::Yaml(text.into()), ..Self::new(method, path) }
    }

    /// Posts a file from its start, without holding it in memory.
    pub fn upload(path: impl Into<String>, file: File) -> Result<Self> {
        Ok(Self { body: Body::file(file)?, ..Self::new(Method::POST, path) })
    }

    pub fn query(self, query: &impl Serialize) -> Result<Self> {
        Ok(Self { path: format!("{}?{}", self.path, serde_urlencoded::to_string(query)?), ..self })
    }

    pub fn idempotency_key(self, key: &str) -> Result<Self> {
        self.header("idempotency-key", key)
    }

    pub fn header(mut self, name: &str, value: &str) -> Result<Self> {
        self.headers.push((name.try_into()?, value.try_into()?));
        Ok(self)
    }
}

/// A name as one segment of a path.
pub fn segment(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

/// The body of a successful answer.
pub struct Answer(pub Bytes);

impl Answer {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.0).context("the answer is not what this version of the admin API gives")
    }
}

pub struct Client {
    target: Target,
    connection: Option<Connection>,
    has_connected: bool,
    participant: Option<Box<mail::Participant>>,
}

impl Client {
    pub fn new(target: Target) -> Self {
        Self { target, connection: None, has_connected: false, participant: None }
    }

    pub fn is_local(&self) -> bool {
        self.target.addresses.iter().all(|address| matches!(address, Address::Socket(_)))
    }

    pub async fn call(&mut self, request: &Request) -> Result<Answer, Failure> {
        let Reply { status, body, .. } = self.exchange(request).await?;
        if status.is_success() {
            return Ok(Answer(body));
        }
        Err(serde_json::from_slice(&body).map_or(Failure::Status(status), Failure::Refused))
    }

    async fn exchange(&mut self, request: &Request) -> Result<Reply, Failure> {
        // Taken out, so that an exchange that fails or is dropped halfway closes its connection.
        let mut idle = self.connection.take();
        if let Some(connection) = &mut idle
            && !connection.is_usable().await
        {
            idle = None;
        }
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let signature = self.participant.as_ref().and_then(|participant| participant.authorization(request));
        let outcome = connection.exchange(request, signature.as_ref().or(self.target.authorization.as_ref())).await;
        if outcome.as_ref().is_ok_and(|reply| reply.status.is_success()) {
            self.connection = Some(connection);
        } else {
            self.target.rotate();
        }
        outcome
    }

    /// Repeats a request that is safe to repeat while the node is full, restarting or without its store.
    ///
    /// A node that was never reached is more likely a wrong address than a restart, so that fails at once.
    pub async fn persist(
        &mut self,
        request: &Request,
        patience: Duration,
        on_first_failure: fn(&Failure),
    ) -> Result<Answer, Failure> {
        let mut retries = match request.method {
            Method::GET => Retries::new(patience, on_first_failure),
            _ => Retries::of_a_write(patience, on_first_failure),
        };
        loop {
            match self.call(request).await {
                Err(failure) => retries.pause_after(failure, self.has_connected).await?,
                outcome => return outcome,
            }
        }
    }

    async fn connect(&mut self) -> Result<Connection, Failure> {
        let mut untried = self.target.addresses.len();
        loop {
            let opened = Connection::open(self.target.addresses[0].clone()).await;
            untried -= 1;
            if opened.is_ok() || untried == 0 {
                self.has_connected |= opened.is_ok();
                return opened;
            }
            self.target.rotate();
        }
    }
}
