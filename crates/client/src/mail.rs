//! Calling a home node as one of its participants.

use anyhow::Result;
use ed25519_dalek::SigningKey;
use hyper::header::HeaderValue;
use jiff::Timestamp;
use switchyard_mail_protocol::{MailStatus, NodeDid, RequestProof};

use crate::{Client, Request, Target, body::Body};

pub(crate) struct Participant {
    key: SigningKey,
    home: NodeDid,
}

impl Participant {
    /// For one attempt, since the node takes each nonce once.
    pub(crate) fn authorization(&self, request: &Request) -> Option<HeaderValue> {
        let Body::Json(body) = &request.body else { return None };
        let signed = (request.method.as_str(), request.path.as_str(), body.as_ref());
        RequestProof::header(&self.key, &self.home, signed, Timestamp::now()).try_into().ok()
    }
}

impl Client {
    /// One that signs each request with `key`, and sends no token.
    pub async fn for_participant(target: Target, key: SigningKey) -> Result<(Self, MailStatus)> {
        let mut client = Self::new(Target { authorization: None, ..target });
        let status: MailStatus = client.call(&Request::get("/v1/messaging/status")).await?.parse()?;
        client.participant = Some(Box::new(Participant { key, home: status.node.clone() }));
        Ok((client, status))
    }
}
