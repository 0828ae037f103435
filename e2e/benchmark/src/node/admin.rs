//! Questions to a router's admin socket.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::{Request, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::{net::UnixStream, time::timeout};

const DEADLINE: Duration = Duration::from_secs(10);

pub(super) struct Admin {
    socket: PathBuf,
}

impl Admin {
    pub(super) fn new(data_dir: &Path) -> Self {
        Self { socket: data_dir.join("admin.sock") }
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        serde_json::from_str(&self.get(path).await?).with_context(|| format!("cannot parse the answer of {path}"))
    }

    /// `series` is as `/metrics` writes it, with its labels.
    pub(super) async fn counter(&self, series: &str) -> Result<u64> {
        let metrics = self.get("/metrics").await?;
        let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok());
        value.with_context(|| format!("/metrics has no count for {series}"))
    }

    pub(super) async fn get(&self, path: &str) -> Result<String> {
        let answer = async { timeout(DEADLINE, self.request(path)).await? };
        answer.await.with_context(|| format!("GET {path} on {}", self.socket.display()))
    }

    async fn request(&self, path: &str) -> Result<String> {
        let stream = UnixStream::connect(&self.socket).await?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let request = Request::get(path).header(header::HOST, "localhost").body(Empty::<Bytes>::new())?;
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
