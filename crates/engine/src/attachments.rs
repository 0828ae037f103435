//! Attachments' bytes, which live apart from their envelopes: in chunks, each under a keyed hash of its content.

use std::{collections::HashSet, time::Duration};

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use bytes::Bytes;
use jiff::Timestamp;
use switchyard_api::Uploaded;
use switchyard_keys::context;
use switchyard_model::{Attachment, limits::MAX_MESSAGE_BYTES};
use switchyard_routing::after;
use switchyard_store::{Digest, NewChunk};

use crate::{Engine, Error, Result};

/// Chunks start at fixed offsets, so the same file has the same chunks however it arrives.
pub const CHUNK_BYTES: usize = 256 << 10;
/// Chunks in one query.
const CHUNKS_PER_READ: usize = 16;
/// How long a message may name an upload.
const UPLOAD_LIFETIME: Duration = Duration::from_secs(3600);
/// It is kept somewhat longer, for a slow upload's first chunks and for a message that waits for the store.
const UPLOAD_KEPT: Duration = Duration::from_secs(3 * 3600);
const ID_CONTEXT: &[u8] = b"attachment id";

/// What an attachment's id stands for. The id is this, sealed, so nothing has to be stored for it.
pub(crate) struct Content {
    pub(crate) size: u64,
    pub(crate) chunks: Vec<Digest>,
    /// Until then a message may name it.
    pub(crate) usable_until: Timestamp,
}

/// An upload in progress. It holds less than two chunks in memory.
pub struct Upload {
    engine: Engine,
    pending: Vec<u8>,
    content: Content,
}

/// A download in progress.
pub struct Download {
    engine: Engine,
    chunks: std::vec::IntoIter<Digest>,
    pub size: u64,
}

impl Engine {
    pub(crate) fn max_stored_bytes(&self) -> u64 {
        self.served().routes.max_stored_bytes().unwrap_or(u64::MAX)
    }

    fn address(&self, chunk: &[u8]) -> Digest {
        self.keys.digest([b"chunk".as_slice(), chunk])
    }

    /// Gives each attachment that came with its bytes the addresses of its chunks.
    pub(crate) fn address_attachments(&self, attachments: &mut [Attachment]) {
        for file in attachments.iter_mut().filter(|file| !file.data.is_empty()) {
            file.chunks = file.data.chunks(CHUNK_BYTES).map(|chunk| self.address(chunk)).collect();
        }
    }

    pub(crate) fn seal_chunks(&self, file: &Attachment) -> Vec<NewChunk> {
        let pieces = file.data.chunks(CHUNK_BYTES).map(Some).chain(std::iter::repeat(None));
        file.chunks.iter().zip(pieces).map(|(key, piece)| self.seal_chunk(*key, piece)).collect()
    }

    fn seal_chunk(&self, key: Digest, piece: Option<&[u8]>) -> NewChunk {
        let sealed = piece.map(|piece| self.keys.seal(&context::chunk(&key), piece).into());
        NewChunk { key, size: piece.map_or(0, <[u8]>::len) as u64, sealed }
    }

    /// Reads an attachment's bytes into it. False if the store does not have them all.
    pub(crate) async fn load(&self, file: &mut Attachment) -> switchyard_store::Result<bool> {
        file.data = Vec::with_capacity(file.size as usize);
        for keys in file.chunks.chunks(CHUNKS_PER_READ) {
            let sealed = self.store.chunks(keys).await?;
            for key in keys {
                let Some(Ok(piece)) = sealed.get(key).map(|sealed| self.keys.open(&context::chunk(key), sealed)) else {
                    return Ok(false);
                };
                file.data.extend(piece);
            }
        }
        Ok(true)
    }

    pub async fn read_chunk(&self, key: Digest) -> Result<Option<Vec<u8>>> {
        let sealed = self.store.chunks(&[key]).await?.remove(&key);
        Ok(sealed.and_then(|sealed| self.keys.open(&context::chunk(&key), &sealed).ok()))
    }

    /// Keeps a piece for some hours, for a message that is to name it.
    pub async fn stage_chunk(&self, key: Digest, piece: &[u8]) -> Result<()> {
        let (chunk, until) = (self.seal_chunk(key, Some(piece)), after(Timestamp::now(), UPLOAD_KEPT));
        let is_kept = self.has_disk_room() && self.store.keep_chunk(&chunk, until, self.max_stored_bytes()).await?;
        is_kept.then_some(()).ok_or(Error::AttachmentsFull)
    }

    /// Those of `keys` that are here, each of which is kept for as long again.
    pub async fn staged_chunks(&self, keys: &[Digest]) -> Result<HashSet<Digest>> {
        Ok(self.store.renew_chunks(keys, after(Timestamp::now(), UPLOAD_KEPT)).await?)
    }

    pub(crate) fn attachment_id(&self, Content { size, chunks, usable_until }: &Content) -> String {
        let fields = [&size.to_be_bytes()[..], &usable_until.as_second().to_be_bytes(), chunks.as_flattened()];
        URL_SAFE_NO_PAD.encode(self.keys.seal(ID_CONTEXT, &fields.concat()))
    }

    pub(crate) fn content_of(&self, id: &str) -> Option<Content> {
        let fields = self.keys.open(ID_CONTEXT, &URL_SAFE_NO_PAD.decode(id).ok()?).ok()?;
        let (size, rest) = fields.split_first_chunk()?;
        let (until, chunks) = rest.split_first_chunk()?;
        let usable_until = Timestamp::from_second(i64::from_be_bytes(*until)).ok()?;
        Some(Content { size: u64::from_be_bytes(*size), chunks: chunks.as_chunks().0.to_vec(), usable_until })
    }

    /// The largest attachment that a message can carry.
    pub fn max_upload_bytes(&self) -> u64 {
        self.served().settings().max_attachment_bytes.min(MAX_MESSAGE_BYTES as u64)
    }

    pub fn begin_upload(&self) -> Upload {
        let content = Content { size: 0, chunks: Vec::new(), usable_until: Timestamp::UNIX_EPOCH };
        Upload { engine: self.clone(), pending: Vec::new(), content }
    }

    pub async fn begin_download(&self, id: &str) -> Result<Download> {
        let gone = || Error::NotFound("there is no such attachment; its message may be past its retention".to_owned());
        let Content { size, chunks, .. } = self.content_of(id).ok_or_else(gone)?;
        if !self.store.has_chunks(&chunks).await? {
            return Err(gone());
        }
        Ok(Download { engine: self.clone(), chunks: chunks.into_iter(), size })
    }
}

impl Upload {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.pending.extend_from_slice(bytes);
        while self.pending.len() >= CHUNK_BYTES {
            let rest = self.pending.split_off(CHUNK_BYTES);
            self.keep_pending().await?;
            self.pending = rest;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Uploaded> {
        if !self.pending.is_empty() {
            self.keep_pending().await?;
        }
        self.content.usable_until = after(Timestamp::now(), UPLOAD_LIFETIME);
        Ok(Uploaded { id: self.engine.attachment_id(&self.content), size: self.content.size })
    }

    async fn keep_pending(&mut self) -> Result<()> {
        let key = self.engine.address(&self.pending);
        self.engine.stage_chunk(key, &self.pending).await?;
        self.content.size += self.pending.len() as u64;
        self.content.chunks.push(key);
        Ok(())
    }
}

impl Download {
    pub async fn next(&mut self) -> Option<Result<Bytes>> {
        let key = self.chunks.next()?;
        let gone = || Error::NotFound("the attachment has just gone".to_owned());
        Some(self.engine.read_chunk(key).await.and_then(|piece| piece.map(Bytes::from).ok_or_else(gone)))
    }
}
