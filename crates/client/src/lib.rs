//! Requests to the admin API, over one connection that is opened again when it breaks.

mod target;

use std::{error::Error, time::Duration};

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Method, StatusCode,
    body::Bytes,
    client::conn::http1::{self, SendRequest},
    header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue},
};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use switchyard_api::{MAX_WAIT_SECS, ProblemDetails};
use tokio::time::{Instant, sleep, timeout};

pub use crate::target::{Address, Target};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(MAX_WAIT_SECS as u64 + 60);
const MAX_ANSWER_BYTES: usize = 256 << 20;
/// Well short of the time after which the node closes an idle connection.
const MAX_IDLE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot reach the node at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("the node gave no answer, and may or may not have acted: {0}")]
    Unanswered(String),
    #[error("{} ({}){}", .0.detail, .0.code, .0.errors.iter().flat_map(|error| ["\n  ", error]).collect::<String>())]
    Refused(ProblemDetails),
    /// An error that is no problem document, as from a proxy.
    #[error("the server answered {0}")]
    Status(StatusCode),
    /// The last attempt did nothing, which does not settle what an earlier one did.
    #[error("an earlier attempt may have taken effect, and the last one failed: {0}")]
    Unresolved(Box<Failure>),
}

impl Failure {
    fn may_pass(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Unanswered(_) => true,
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
}

pub struct Request {
    method: Method,
    path: String,
    body: Bytes,
    idempotency_key: Option<HeaderValue>,
}

impl Request {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self { method, path: path.into(), body: Bytes::new(), idempotency_key: None }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn post(path: impl Into<String>, body: &impl Serialize) -> Result<Self> {
        Ok(Self { body: serde_json::to_vec(body)?.into(), ..Self::new(Method::POST, path) })
    }

    pub fn query(self, query: &impl Serialize) -> Result<Self> {
        Ok(Self { path: format!("{}?{}", self.path, serde_urlencoded::to_string(query)?), ..self })
    }

    pub fn idempotency_key(self, key: &str) -> Result<Self> {
        Ok(Self { idempotency_key: Some(key.try_into()?), ..self })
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
}

struct Connection {
    address: Address,
    sender: SendRequest<Full<Bytes>>,
    last_used: Instant,
}

impl Client {
    pub fn new(target: Target) -> Self {
        Self { target, connection: None, has_connected: false }
    }

    pub async fn call(&mut self, request: &Request) -> Result<Answer, Failure> {
        // Taken out, so that an exchange that fails or is dropped halfway closes its connection.
        let mut idle = self.connection.take().filter(|connection| connection.last_used.elapsed() < MAX_IDLE);
        if let Some(connection) = &mut idle
            && connection.sender.ready().await.is_err()
        {
            idle = None;
        }
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let exchange = timeout(ANSWER_TIMEOUT, connection.exchange(request, self.target.authorization.as_ref()));
        let outcome = match exchange.await {
            Ok(Ok((status, body))) if status.is_success() => {
                self.connection = Some(Connection { last_used: Instant::now(), ..connection });
                return Ok(Answer(body));
            }
            Ok(Ok((status, body))) => serde_json::from_slice(&body).map_or(Failure::Status(status), Failure::Refused),
            Ok(Err(error)) => Failure::Unanswered(error.to_string()),
            Err(_) => Failure::Unanswered(format!("{} seconds passed", ANSWER_TIMEOUT.as_secs())),
        };
        // Another router may do better.
        self.target.addresses.rotate_left(1);
        Err(outcome)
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
        let started = Instant::now();
        let (mut pause, mut is_in_doubt) = (FIRST_PAUSE, false);
        loop {
            let outcome = self.call(request).await;
            let left = patience.saturating_sub(started.elapsed());
            match outcome {
                Err(failure) if failure.may_pass() && self.has_connected && !left.is_zero() => {
                    if pause == FIRST_PAUSE {
                        on_first_failure(&failure);
                    }
                    is_in_doubt |= failure.may_have_acted();
                    sleep(pause.min(left)).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                Err(failure) if is_in_doubt && failure.may_pass() && !failure.may_have_acted() => {
                    return Err(Failure::Unresolved(Box::new(failure)));
                }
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
            self.target.addresses.rotate_left(1);
        }
    }
}

impl Connection {
    async fn open(address: Address) -> Result<Self, Failure> {
        let (sender, driver) = http1::handshake(TokioIo::new(address.connect().await?))
            .await
            .map_err(|error| Failure::Unreachable { address: address.to_string(), cause: error.to_string() })?;
        // It ends when `sender` is dropped, and reports its errors there.
        tokio::spawn(driver);
        Ok(Self { address, sender, last_used: Instant::now() })
    }

    async fn exchange(
        &mut self,
        request: &Request,
        authorization: Option<&HeaderValue>,
    ) -> Result<(StatusCode, Bytes), Box<dyn Error + Send + Sync>> {
        let (host, path) = self.address.locate(&request.path);
        let mut head = hyper::Request::builder().method(&request.method).uri(path).header(HOST, host);
        if !request.body.is_empty() {
            head = head.header(CONTENT_TYPE, "application/json");
        }
        if let Some(value) = authorization {
            head = head.header(AUTHORIZATION, value);
        }
        if let Some(key) = &request.idempotency_key {
            head = head.header("idempotency-key", key);
        }
        let answer = self.sender.send_request(head.body(Full::new(request.body.clone()))?).await?;
        let status = answer.status();
        Ok((status, Limited::new(answer.into_body(), MAX_ANSWER_BYTES).collect().await?.to_bytes()))
    }
}
