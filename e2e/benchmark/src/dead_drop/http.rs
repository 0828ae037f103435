//! As little of an HTTP/1.1 client as the load needs, because it shares its cores with what it measures.

use std::{net::SocketAddr, ops::Range, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

const PATIENCE: Duration = Duration::from_secs(30);
const READ_BYTES: usize = 4096;

pub(super) struct Connection {
    stream: TcpStream,
    input: Vec<u8>,
}

impl Connection {
    pub(super) async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, input: Vec::new() })
    }

    pub(super) async fn json<T: DeserializeOwned>(&mut self, request: &[u8]) -> Result<T> {
        serde_json::from_slice(self.exchange(request, 200).await?).context("cannot parse the answer")
    }

    /// Returns the answer's body, and fails on any status but `expected`.
    pub(super) async fn exchange(&mut self, request: &[u8], expected: u16) -> Result<&[u8]> {
        let Head { status, body } = timeout(PATIENCE, self.round_trip(request)).await.context("no answer came")??;
        let body = &self.input[body];
        ensure!(status == expected, "the answer was {status}: {}", String::from_utf8_lossy(body));
        Ok(body)
    }

    async fn round_trip(&mut self, request: &[u8]) -> Result<Head> {
        self.stream.write_all(request).await?;
        self.input.clear();
        loop {
            self.input.reserve(READ_BYTES);
            ensure!(self.stream.read_buf(&mut self.input).await? > 0, "the router closed the connection");
            if let Some(head) = Head::of_whole_answer(&self.input)? {
                return Ok(head);
            }
        }
    }
}

pub(super) fn get(path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").into_bytes()
}

pub(super) fn post(path: &str, body: &impl Serialize) -> Result<String> {
    let body = serde_json::to_string(body)?;
    let headers = format!("host: localhost\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    Ok(format!("POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}"))
}

#[derive(Debug, PartialEq)]
struct Head {
    status: u16,
    body: Range<usize>,
}

impl Head {
    /// None until all of the answer has come.
    fn of_whole_answer(input: &[u8]) -> Result<Option<Self>> {
        let Some(end) = input.windows(4).position(|four| four == b"\r\n\r\n") else { return Ok(None) };
        let head = str::from_utf8(&input[..end])?;
        let status = head.strip_prefix("HTTP/1.1 ").and_then(|rest| rest.get(..3)?.parse().ok());
        let status = status.context("the answer is not HTTP/1.1")?;
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse::<u32>().ok());
        let body = end + 4..end + 4 + length.context("the answer has no content-length")? as usize;
        ensure!(input.len() <= body.end, "more came than one answer");
        Ok((input.len() == body.end).then_some(Self { status, body }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_counts_only_once_it_is_whole() {
        let answer = b"HTTP/1.1 429 Too Many Requests\r\ncontent-length: 2\r\nretry-after: 1\r\n\r\n{}";
        for cut in 0..answer.len() {
            assert_eq!(Head::of_whole_answer(&answer[..cut]).unwrap(), None);
        }
        let body = answer.len() - 2..answer.len();
        assert_eq!(Head::of_whole_answer(answer).unwrap(), Some(Head { status: 429, body }));
        assert!(Head::of_whole_answer(&answer.repeat(2)).is_err());
        assert!(Head::of_whole_answer(b"HTTP/1.1 200 OK\r\n\r\n").is_err());
    }
}
