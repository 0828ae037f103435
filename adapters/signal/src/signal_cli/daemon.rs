//! JSON-RPC over the daemon's socket or HTTP. Each call has a connection of its own, so none waits behind another or
//! behind the subscription.

use std::{fmt, path::PathBuf, time::Duration};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    HeaderMap, Method,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::{Value, json};
use switchyard_sdk::{Answer, Server, ServerError, Stream};
use tokio::{net::UnixStream, time::timeout};
use tokio_util::codec::{Framed, LinesCodec, LinesCodecError};

use crate::backend::Unusable;

/// The largest attachment in base64.
pub(super) const MAX_LINE_BYTES: usize = 20 << 20;
const UNKNOWN_ACCOUNT: i64 = -32602;
const UNKNOWN_METHOD: i64 = -32601;

pub(super) type Lines = Framed<Box<dyn Stream>, LinesCodec>;

pub(crate) enum Daemon {
    Unix(PathBuf),
    Tcp(Server),
    Http(Server),
}

pub(super) enum CallError {
    /// Nothing was asked.
    Unreachable(Unusable),
    NoAnswer,
    TooLarge,
    /// Its `message` may name people.
    Refused {
        code: i64,
        message: String,
        data: Value,
    },
}

impl CallError {
    /// Whether every call would fail so.
    pub(super) fn is_general(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Refused { code: UNKNOWN_ACCOUNT | UNKNOWN_METHOD, .. })
    }
}

impl From<CallError> for Unusable {
    fn from(error: CallError) -> Self {
        Self(match error {
            CallError::Unreachable(Self(why)) => why,
            CallError::NoAnswer | CallError::TooLarge => "signal-cli does not answer".to_owned(),
            CallError::Refused { code: UNKNOWN_ACCOUNT, .. } => {
                "signal-cli does not have `account`; link it".to_owned()
            }
            CallError::Refused { code, .. } => format!("signal-cli answered with the error {code}; see its log"),
        })
    }
}

pub(super) fn request(id: u64, method: &str, params: &Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

pub(super) fn result_of(mut reply: Value) -> Result<Value, CallError> {
    match reply.get_mut("error").filter(|error| error.is_object()) {
        Some(error) => Err(CallError::Refused {
            code: error["code"].as_i64().unwrap_or_default(),
            message: error["message"].as_str().unwrap_or_default().to_owned(),
            data: error["data"].take(),
        }),
        None => reply.get_mut("result").map(Value::take).ok_or(CallError::NoAnswer),
    }
}

impl Daemon {
    pub(crate) fn parse(url: &str) -> Option<Self> {
        let url = url.trim();
        let path = url.strip_prefix("unix://").or_else(|| url.strip_prefix("unix:")).unwrap_or(url);
        if path.starts_with('/') {
            return Some(Self::Unix(path.into()));
        }
        match url.strip_prefix("tcp://") {
            Some(address) => Server::new(&format!("http://{address}"), "http", None).ok().map(Self::Tcp),
            None => Server::new(url.trim_end_matches("/api/v1/rpc"), "http", None).ok().map(Self::Http),
        }
    }

    fn unreachable(&self, cause: impl fmt::Display) -> CallError {
        let (place, flag) = match self {
            Self::Unix(path) => (path.display().to_string(), "socket"),
            Self::Tcp(server) => (server.to_string().replacen("http", "tcp", 1), "tcp"),
            Self::Http(server) => (server.to_string(), "http"),
        };
        let remedy = format!("run `signal-cli daemon --{flag} --receive-mode manual`, and check `rpc_url`");
        CallError::Unreachable(Unusable(format!("cannot use signal-cli at {place}: {cause}; {remedy}")))
    }

    pub(super) async fn lines(&self) -> Result<Lines, CallError> {
        let stream: Box<dyn Stream> = match self {
            Self::Unix(path) => Box::new(UnixStream::connect(path).await.map_err(|error| self.unreachable(error))?),
            Self::Tcp(server) | Self::Http(server) => {
                server.connect().await.map_err(|error| self.unreachable(error))?
            }
        };
        Ok(Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES)))
    }

    pub(super) async fn http(
        &self,
        server: &Server,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Answer, CallError> {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        match server.request(method, path, headers, body).await {
            Ok(answer) if answer.response.status().is_success() => Ok(answer),
            Ok(answer) => Err(self.unreachable(format!("it answered {}", answer.response.status()))),
            Err(ServerError::Http(_)) => Err(CallError::NoAnswer),
            Err(error) => Err(self.unreachable(error)),
        }
    }

    pub(super) async fn call(&self, method: &str, params: Value, patience: Duration) -> Result<Value, CallError> {
        let request = request(1, method, &params);
        let reply = async {
            match self {
                Self::Http(server) => self.over_http(server, request).await,
                _ => self.over_lines(request).await,
            }
        };
        result_of(timeout(patience, reply).await.map_err(|_| CallError::NoAnswer)??)
    }

    async fn over_http(&self, server: &Server, request: String) -> Result<Value, CallError> {
        let mut answer = self.http(server, Method::POST, "/api/v1/rpc", request.into()).await?;
        match Limited::new(answer.response.body_mut(), MAX_LINE_BYTES).collect().await {
            Ok(body) => serde_json::from_slice(&body.to_bytes()).map_err(|_| CallError::NoAnswer),
            Err(error) if error.is::<LengthLimitError>() => Err(CallError::TooLarge),
            Err(_) => Err(CallError::NoAnswer),
        }
    }

    async fn over_lines(&self, request: String) -> Result<Value, CallError> {
        let mut lines = self.lines().await?;
        lines.send(request).await.map_err(|_| CallError::NoAnswer)?;
        loop {
            let line = match lines.next().await {
                Some(Ok(line)) => line,
                Some(Err(LinesCodecError::MaxLineLengthExceeded)) => return Err(CallError::TooLarge),
                _ => return Err(CallError::NoAnswer),
            };
            // A daemon that is not in manual mode tells every connection what the subscription hears.
            if let Some(reply) = serde_json::from_str(&line).ok().filter(|it: &Value| it.get("method").is_none()) {
                return Ok(reply);
            }
        }
    }
}
