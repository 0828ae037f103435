//! Attachments on their way in. Their chunks are kept for some hours, so a transfer that is cut resumes on any router.

use switchyard_engine::Error;
use switchyard_federation_protocol::{
    Fault, FileDigest, FileKey, Form, Header, LetterFile, MAX_CHUNK_BYTES, Response, Want, sha256,
};
use switchyard_model::{
    Attachment, Envelope, NodeId,
    limits::{MAX_ATTACHMENTS, MAX_MESSAGE_BYTES},
};
use switchyard_routing::{Cost, Fit};
use switchyard_store::Digest;

use super::{
    LONGEST_WAIT,
    envelope::note_of_missing_file,
    judge::{Declined, Door},
};
use crate::{
    Node,
    link::Link,
    roster::{Peer, Roster},
};

impl Node {
    /// Each peer has its own addresses, so an offer cannot ask whether anybody else has sent a file.
    fn address(&self, from: NodeId, length: usize, hash: &[u8; 32]) -> Digest {
        self.engine.keys().digest([b"staged".as_slice(), &from.0, &(length as u64).to_be_bytes(), hash])
    }

    pub(crate) fn addresses(&self, from: NodeId, file: &FileDigest, is_sealed: bool) -> Vec<Digest> {
        file.pieces(is_sealed).map(|(length, hash)| self.address(from, length, hash)).collect()
    }

    async fn open_file(&self, chunks: &[Digest], key: &FileKey) -> Result<Vec<u8>, Declined> {
        let mut data = Vec::new();
        for (index, address) in chunks.iter().enumerate() {
            data.extend(key.open(index, &self.engine.read_chunk(*address).await?.ok_or(Declined::Incomplete)?)?);
        }
        Ok(data)
    }
}

impl Link {
    pub(crate) async fn weigh_offer(
        &self,
        roster: &Roster,
        peer: &Peer,
        route: &str,
        is_sealed: bool,
        files: &[FileDigest],
    ) -> Result<Response, String> {
        if files.len() > MAX_ATTACHMENTS {
            return Err(format!("a message may have at most {MAX_ATTACHMENTS} files"));
        }
        // A message for a closed route comes without its files, to be refused with the reason.
        let (is_open, mut room, mut wants) =
            (roster.entrance(peer, route).is_some(), MAX_MESSAGE_BYTES as u64, Vec::new());
        for file in files {
            if !is_open || !file.is_whole() || file.size > room.min(self.node.engine.max_upload_bytes()) {
                wants.push(Want::Nothing);
                continue;
            }
            room -= file.size;
            let addresses = self.node.addresses(self.peer, file, is_sealed);
            let here = self.node.engine.staged_chunks(&addresses).await.map_err(|_| "its store is not available")?;
            wants.push(Want::Chunks(
                (0..).zip(&addresses).filter(|(_, it)| !here.contains(*it)).map(|(index, _)| index).collect(),
            ));
        }
        Ok(Response::Wants(wants))
    }

    pub(crate) async fn stage(&self, peer: &Peer, chunk: &[u8]) -> Result<Response, String> {
        if chunk.len() > MAX_CHUNK_BYTES || peer.spec.ingress_routes.is_empty() {
            return Ok(Response::Declined);
        }
        loop {
            match self.spend_allowance(Cost { messages: 0, bytes: chunk.len() as u64 }, false) {
                Fit::Now => break,
                Fit::After(wait) if wait <= LONGEST_WAIT => tokio::time::sleep(wait).await,
                Fit::After(_) => return Err("its acceptRate is spent".to_owned()),
                Fit::Never => return Ok(Response::Declined),
            }
        }
        match self.node.engine.stage_chunk(self.node.address(self.peer, chunk.len(), &sha256(chunk)), chunk).await {
            Ok(()) => {
                self.node.metrics.file_bytes_received.inc_by(chunk.len() as u64);
                Ok(Response::Stored)
            }
            Err(Error::AttachmentsFull) => Ok(Response::Declined),
            Err(_) => Err("its store is not available".to_owned()),
        }
    }
}

impl Door<'_> {
    /// `described` is what the letter says of them, if this node can read it.
    pub(super) async fn attach_files(
        &self,
        envelope: &mut Envelope,
        header: &Header,
        described: Option<Vec<LetterFile>>,
        left_out: &[u8],
    ) -> Result<(), Declined> {
        let (is_read, is_sealed) = (described.is_some(), header.form == Form::Sealed);
        let unread = LetterFile { filename: String::new(), mime: "application/octet-stream".to_owned(), key: None };
        let described = described.unwrap_or_else(|| vec![unread; header.files.len()]);
        if described.len() != header.files.len()
            || described.iter().any(|file| file.key.is_some() != (is_read && is_sealed))
        {
            return Err(Fault::Malformed.into());
        }
        for ((number, file), LetterFile { filename, mime, key }) in (0..).zip(&header.files).zip(described) {
            if left_out.contains(&number) {
                envelope.notes.push(note_of_missing_file(&filename));
                continue;
            }
            let chunks = self.node.addresses(self.from, file, is_sealed);
            let here = self.node.engine.staged_chunks(&chunks).await?;
            if !chunks.iter().all(|chunk| here.contains(chunk)) {
                return Err(Declined::Incomplete);
            }
            envelope.attachments.push(match key {
                Some(key) => Attachment::new(filename, mime, self.node.open_file(&chunks, &key).await?),
                None => Attachment { filename, mime, size: file.size, chunks, data: Vec::new() },
            });
        }
        Ok(())
    }
}
