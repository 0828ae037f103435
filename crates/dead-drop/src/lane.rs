//! The destination `drop:<public key>`: the lane that seals routed messages into the drop.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use switchyard_drop_protocol::{Basis, ClaimKey, Hex, Payload, Rule, SEALED_BOX_OVERHEAD, Tier, VerifyingKey};
use switchyard_engine::{Answer, Dispatch, Outcome, Served};
use switchyard_model::{
    Attachment, DEFAULT_NAMESPACE, DROP_ADAPTER, DropTerms, Endpoint, Location, MessageId, NativeMetadata, Priority,
    Progress, Reason,
};
use switchyard_routing::Rendered;

use crate::{
    DeadDrop, Source,
    committer::{Admission, Job},
    contents::Contents,
    deposit::{Draft, RETRY_WHEN_FULL},
};

/// What the recipient finds in the sealed box.
#[derive(Serialize)]
struct Letter {
    message_id: MessageId,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender: Option<String>,
    kind: String,
    body: String,
    priority: Priority,
    created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to: Option<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Location>,
    attachments: Vec<Enclosure>,
    #[serde(skip_serializing_if = "NativeMetadata::is_empty")]
    native: NativeMetadata,
}

#[derive(Serialize)]
struct Enclosure {
    filename: String,
    mime: String,
    data: Payload,
}

impl Letter {
    fn of(Dispatch { message_id, content, priority, reply_to, .. }: Dispatch) -> Self {
        let Rendered { sender, kind, parts, attachments, native, location, created_at, .. } = content;
        let enclosure =
            |file: Attachment| Enclosure { filename: file.filename, mime: file.mime, data: Payload(file.data) };
        let (body, attachments) = (parts.join("\n"), attachments.into_iter().map(enclosure).collect());
        Self { message_id, sender, kind, body, priority, created_at, reply_to, location, attachments, native }
    }

    /// As JSON that fits a deposit, if need be with notes in place of its attachments.
    fn within(mut self, max_deposit_bytes: u64) -> Option<Vec<u8>> {
        let fitting = |letter: &Self| {
            serde_json::to_vec(letter)
                .ok()
                .filter(|json| (json.len() + SEALED_BOX_OVERHEAD) as u64 <= max_deposit_bytes)
        };
        fitting(&self).or_else(|| {
            self.body.extend(self.attachments.drain(..).map(|_| "\n[attachment omitted]"));
            fitting(&self)
        })
    }
}

pub(crate) async fn run(drop: DeadDrop) {
    let is_wanted = |served: &Served| {
        drop.terms_in(served).is_some_and(|terms| !terms.refuse_deposits)
            && served.routes().names_destination(Endpoint::is_drop)
    };
    drop.engine.serve_lane(DROP_ADAPTER, is_wanted, |sends| drop.carry(sends)).await;
}

impl DeadDrop {
    fn terms_if_accepting(&self) -> Option<Arc<DropTerms>> {
        self.terms().ok().filter(|terms| !terms.refuse_deposits)
    }

    /// All are queued before any is awaited, so they keep their order and share a commit.
    async fn carry(&self, sends: Vec<Dispatch>) -> Vec<Answer> {
        let mut queued = Vec::with_capacity(sends.len());
        for send in sends {
            let id = send.id;
            queued.push(match self.admission_for(send) {
                Ok(admission) => (id, Ok(self.committer.submit(Job::Deposit(Box::new(admission))).await)),
                Err(outcome) => (id, Err(outcome)),
            });
        }
        let mut answers = Vec::with_capacity(queued.len());
        for (id, verdict) in queued {
            let outcome = match verdict {
                Err(outcome) => outcome,
                Ok(verdict) => match verdict.await {
                    Ok(Ok(_)) => Outcome::Delivered(Progress::TransportAcknowledged),
                    Ok(Err(full)) => {
                        self.metrics.count_refusal(full.rule());
                        Outcome::Retry { reason: Reason::QueueFull, after: RETRY_WHEN_FULL }
                    }
                    Err(_) => Outcome::Unavailable,
                },
            };
            answers.push(Answer::of(id, outcome));
        }
        answers
    }

    fn admission_for(&self, send: Dispatch) -> Result<Admission, Outcome> {
        let terms = self.terms_if_accepting().ok_or(Outcome::Unavailable)?;
        let (keys, no_such_key) = (self.engine.keys(), Outcome::Rejected(Reason::DestinationUnknown));
        let Hex(public_key) = send.destination.name().parse().map_err(|_| no_such_key)?;
        let recipient = VerifyingKey::from_bytes(&public_key).map_err(|_| no_such_key)?;
        // A delivery that is sent again after a crash finds its receipt.
        let request =
            keys.digest([b"drop delivery".as_slice(), send.message_id.0.as_bytes(), &send.id.0.to_be_bytes()]);
        let letter =
            Letter::of(send).within(terms.max_deposit_bytes).ok_or(Outcome::Rejected(Reason::PayloadTooLarge))?;
        let contents = Contents {
            claim_key: ClaimKey::of(&public_key).0,
            namespace: DEFAULT_NAMESPACE.to_owned(),
            tier: Tier::Sealed.as_str().to_owned(),
            basis: Basis::Relaying.as_str().to_owned(),
            measured_by: None,
            scope: None,
            description: Some("a routed message, as JSON".to_owned()),
            payload: switchyard_drop_protocol::seal(&recipient, &letter).map_err(|_| no_such_key)?,
        };
        let barred = (!self.engine.has_disk_room()).then_some(Rule::StoreFull);
        let deposit = Some(self.seal(Draft { contents, corrects: None, ttl: None, once: false }, &terms));
        Ok(Admission {
            terms,
            barred,
            request: Some(request),
            toll: None,
            shares: Source::routes().shares(keys),
            deposit,
        })
    }
}
