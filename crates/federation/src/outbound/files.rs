//! Attachments on their way out. Only the chunks that the peer lacks are sent, a few at a time.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use switchyard_engine::{Dispatch, Outcome};
use switchyard_federation_protocol::{FileDigest, FileKey, Request, Response, Want, sha256};
use switchyard_link::Class;
use switchyard_model::{Attachment, Priority, Reason};
use switchyard_store::Digest;

use super::{Shift, Stopped, target_of};

const CHUNKS_IN_FLIGHT: usize = 4;

/// Where a file's chunks are stored, and what seals them as they leave.
pub(super) struct Source {
    pub(super) chunks: Vec<Digest>,
    pub(super) key: Option<FileKey>,
}

impl Shift {
    async fn chunk(&self, source: &Source, index: usize) -> Result<Option<Vec<u8>>, Stopped> {
        let Some(address) = source.chunks.get(index) else { return Ok(None) };
        let stored = self.link.node.engine.read_chunk(*address).await?;
        Ok(stored.map(|chunk| if let Some(key) = &source.key { key.seal(index, &chunk) } else { chunk }))
    }

    /// `None` if the store had no room for it.
    pub(super) async fn digest(&self, file: &Attachment, source: &Source) -> Result<Option<FileDigest>, Stopped> {
        let mut chunks = Vec::new();
        for index in 0..source.chunks.len() {
            let Some(chunk) = self.chunk(source, index).await? else { return Ok(None) };
            chunks.push(sha256(&chunk));
        }
        Ok(Some(FileDigest { size: file.size, chunks }))
    }

    async fn ask(&self, class: Class, request: Request) -> Result<Response, Stopped> {
        self.link.call(class, request).await.map_err(|why| {
            tracing::debug!(peer = self.link.name, why, "an attachment did not cross");
            Stopped(Outcome::Unavailable)
        })
    }

    /// Whether the peer now has that chunk.
    async fn put(&self, class: Class, source: &Source, index: u32) -> Result<bool, Stopped> {
        let Some(chunk) = self.chunk(source, index as usize).await? else { return Ok(false) };
        let bytes = chunk.len() as u64;
        let is_stored = self.ask(class, Request::Put(chunk)).await? == Response::Stored;
        self.link.node.metrics.file_bytes_sent.inc_by(bytes);
        Ok(is_stored)
    }

    /// Returns the numbers of the files that did not cross: those with no source, and those that the peer has no room for.
    pub(super) async fn send_files(
        &self,
        dispatch: &Dispatch,
        files: &[FileDigest],
        sources: &[Option<Source>],
        is_sealed: bool,
    ) -> Result<Vec<u8>, Stopped> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let class = if dispatch.priority == Priority::Emergency { Class::Normal } else { Class::Bulk };
        let offer =
            Request::Offer { route: target_of(&dispatch.destination).to_owned(), is_sealed, files: files.to_vec() };
        let wants = match self.ask(class, offer).await? {
            Response::Wants(wants) if wants.len() == sources.len() => wants,
            _ => return Err(Stopped(Outcome::Retry { reason: Reason::SendFailed, after: Duration::ZERO })),
        };
        let mut left_out = Vec::new();
        for ((number, source), want) in (0..).zip(sources).zip(wants) {
            let has_crossed = match (source, want) {
                (Some(source), Want::Chunks(missing)) if missing.len() <= source.chunks.len() => {
                    let puts =
                        stream::iter(missing).map(|index| self.put(class, source, index)).buffered(CHUNKS_IN_FLIGHT);
                    puts.try_all(std::future::ready).await?
                }
                _ => false,
            };
            left_out.extend((!has_crossed).then_some(number));
        }
        Ok(left_out)
    }
}
