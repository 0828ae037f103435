//! Spending an invite, as the node that was given it.

use std::time::Duration;

use switchyard_federation_protocol::{Extension, Frame, Invite, JoinAnswer, Joined, SigningKey, node_id};
use switchyard_link::{Class, Identity, IdentityError};

use crate::{connect::dial_any, link::printable};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error("this node made the invite, and cannot join itself")]
    OwnInvite,
    #[error("cannot reach the backbone: {0}")]
    Unreachable(String),
    #[error("the backbone did not answer: {0}")]
    Unanswered(String),
    #[error("the backbone refused: {0}")]
    Refused(String),
}

/// The backbone alone judges the invite's expiry, since this node's clock may not be set. The secret goes only to the
/// identity that the invite names. Repeating it with the same `key` succeeds until the invite expires.
pub async fn join(key: &SigningKey, invite: &Invite) -> Result<Joined, JoinError> {
    if node_id(key) == invite.backbone {
        return Err(JoinError::OwnInvite);
    }
    let shaken = dial_any(&Identity::new(key)?, &invite.addresses, invite.backbone).await;
    let (sender, mut receiver) = shaken.map_err(|failure| JoinError::Unreachable(failure.why))?.start(MAX_ANSWER_BYTES);
    let request = Frame::from(Extension::Join { peer: invite.peer.clone(), secret: invite.secret });
    sender.send(Class::Control, request.encode().into());
    let answer = async {
        loop {
            let frame =
                receiver.recv().await.map_err(|closed| JoinError::Unanswered(printable(&closed.to_string())))?;
            match Frame::decode(&frame) {
                Some(Frame::Extension(Extension::JoinAnswer(JoinAnswer::Joined(joined)))) => return Ok(joined),
                Some(Frame::Extension(Extension::JoinAnswer(JoinAnswer::Refused(why)))) => {
                    return Err(JoinError::Refused(printable(&why)));
                }
                _ => {}
            }
        }
    };
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, answer).await;
    sender.finish().await;
    answer.unwrap_or_else(|_| Err(JoinError::Unanswered(format!("nothing came in {} s", ANSWER_TIMEOUT.as_secs()))))
}
