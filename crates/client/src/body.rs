//! What a request carries. A clone starts from the same place, so a request can be repeated.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use hyper::body::{Bytes, Frame, SizeHint};

const PIECE_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(crate) enum Body {
    Json(Bytes),
    Yaml(Bytes),
    File { file: Arc<File>, sent: u64, size: u64 },
}

impl Body {
    pub(crate) fn file(file: File) -> io::Result<Self> {
        Ok(Self::File { size: file.metadata()?.len(), file: Arc::new(file), sent: 0 })
    }

    /// What is left to send.
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Json(bytes) | Self::Yaml(bytes) => bytes.len() as u64,
            Self::File { sent, size, .. } => size - sent,
        }
    }

    pub(crate) fn media_type(&self) -> Option<&'static str> {
        match self {
            Self::Json(bytes) => (!bytes.is_empty()).then_some("application/json"),
            Self::Yaml(_) => Some("application/yaml"),
            Self::File { .. } => Some("application/octet-stream"),
        }
    }

    fn next_piece(&mut self) -> io::Result<Bytes> {
        match self {
            Self::Json(bytes) | Self::Yaml(bytes) => Ok(std::mem::take(bytes)),
            // One piece of a regular file is too short a wait to be worth another thread.
            Self::File { file, sent, size } => {
                let mut piece = vec![0; PIECE_BYTES.min(*size - *sent) as usize];
                file.read_exact_at(&mut piece, *sent)?;
                *sent += piece.len() as u64;
                Ok(piece.into())
            }
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready((!self.is_end_stream()).then(|| self.next_piece().map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.len() == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.len())
    }
}
