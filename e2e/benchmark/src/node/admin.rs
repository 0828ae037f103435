//! Questions to a router's admin socket.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::{net::UnixStream, time::timeout};

const DEADLINE: Duration = Duration::from_secs(60);

pub(crate) struct Admin {
    socket: PathBuf,
}

impl Admin {
    pub(super) fn new(data_dir: &Path) -> Self {
        Self { socket: data_dir.join("admin.sock") }
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        serde_json::from_str(&self.get(path).await?).with_context(|| format!("cannot parse the answer of {path}"))
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, path: &str, body: &serde_json::Value) -> Result<T> {
        let answer = self.call(Method::POST, path, body.to_string()).await?;
        serde_json::from_str(&answer).with_context(|| format!("cannot parse the answer of {path}"))
    }

    /// `series` is as `/metrics` writes it, with its labels.
    pub(crate) async fn counter(&self, series: &str) -> Result<u64> {
        let metrics = self.get("/metrics").await?;
        let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok());
        value.with_context(|| format!("/metrics has no count for {series}"))
    }

    pub(super) async fn get(&self, path: &str) -> Result<String> {
        self.call(Method::GET, path, String::new()).await
    }

    async fn call(&self, method: Method, path: &str, body: String) -> Result<String> {
        let answer = async { timeout(DEADLINE, self.request(&method, path, body)).await? };
        answer.await.with_context(|| format!("{method} {path} on {}", self.socket.display()))
    }

    async fn request(&self, method: &Method, path: &str, body: String) -> Result<String> {
        let stream = UnixStream::connect(&self.socket).await?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let request = Request::builder().method(method).uri(path).header(header::HOST, "localhost").body(Full::<
            Bytes,
        >::from(
            body
        ))?;
        // The connection ends when this drops the sender.
        let exchange = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
            ensure!(head.status.is_success(), "{}: {body}", head.status);
            Ok(body)
        };
        tokio::join!(exchange, connection).0
    }
}
