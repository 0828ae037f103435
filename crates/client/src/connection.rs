//! One HTTP/1.1 connection.

use std::{error::Error, time::Duration};

use http_body_util::{BodyExt, Limited};
use hyper::{
    Response, StatusCode,
    body::{Bytes, Incoming},
    client::conn::http1::{self, SendRequest},
    header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue, RETRY_AFTER},
};
use hyper_util::rt::TokioIo;
use switchyard_api::MAX_WAIT_SECS;
use tokio::time::{Instant, timeout};

use crate::{Address, Failure, Request, body::Body};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(MAX_WAIT_SECS as u64 + 60);
const SLOWEST_BYTES_PER_SEC: u64 = 8 << 10;
const MAX_ANSWER_BYTES: usize = 256 << 20;
/// Well short of the time after which the node closes an idle connection.
const MAX_IDLE: Duration = Duration::from_secs(10);

pub(crate) struct Connection {
    address: Address,
    sender: SendRequest<Body>,
    last_used: Instant,
}

/// An answer of any status.
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) body: Bytes,
}

impl Connection {
    pub(crate) async fn open(address: Address) -> Result<Self, Failure> {
        let (sender, driver) = http1::handshake(TokioIo::new(address.connect().await?))
            .await
            .map_err(|error| Failure::Unreachable { address: address.to_string(), cause: error.to_string() })?;
        // It ends when `sender` is dropped, and reports its errors there.
        tokio::spawn(driver);
        Ok(Self { address, sender, last_used: Instant::now() })
    }

    pub(crate) async fn is_usable(&mut self) -> bool {
        self.last_used.elapsed() < MAX_IDLE && self.sender.ready().await.is_ok()
    }

    pub(crate) async fn exchange(&mut self, request: &Request, token: Option<&HeaderValue>) -> Result<Reply, Failure> {
        let patience = ANSWER_TIMEOUT + Duration::from_secs(request.body.len() / SLOWEST_BYTES_PER_SEC);
        let outcome = timeout(patience, self.send(request, token)).await;
        self.last_used = Instant::now();
        match outcome {
            Ok(reply) => reply.map_err(|error| Failure::Unanswered(error.to_string())),
            Err(_) => Err(Failure::Unanswered(format!("{} seconds passed", patience.as_secs()))),
        }
    }

    /// Returns once the head of the answer has come.
    pub(crate) async fn begin(
        &mut self,
        request: &Request,
        authorization: Option<&HeaderValue>,
    ) -> Result<Response<Incoming>, Box<dyn Error + Send + Sync>> {
        let (host, path) = self.address.locate(&request.path);
        let mut head = hyper::Request::builder().method(&request.method).uri(path).header(HOST, host);
        if let Some(media_type) = request.body.media_type() {
            head = head.header(CONTENT_TYPE, media_type);
        }
        if let Some(value) = authorization {
            head = head.header(AUTHORIZATION, value);
        }
        for (name, value) in &request.headers {
            head = head.header(name, value);
        }
        Ok(self.sender.send_request(head.body(request.body.clone())?).await?)
    }

    async fn send(
        &mut self,
        request: &Request,
        token: Option<&HeaderValue>,
    ) -> Result<Reply, Box<dyn Error + Send + Sync>> {
        let (head, body) = self.begin(request, token).await?.into_parts();
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Ok(Reply {
            status: head.status,
            retry_after: retry_after.map(Duration::from_secs),
            body: Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes(),
        })
    }
}
