//! Carries errands over a link, and answers those that come over one.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_engine::{Answer, Answered, Caller, Dispatch, Exchange, Outcome};
use switchyard_mail_protocol::{
    Address, ContactRequest, Fault, MAX_BODY_BYTES, ParticipantId, Passport, Revocation, Signed, Subject,
};
use switchyard_model::{NodeId, Progress, Reason};

use crate::{
    Mail, MailError, Result,
    errands::queue_of,
    terms::{self, HERE, Origin},
};

const MAX_CALL_BYTES: usize = 2 * MAX_BODY_BYTES;
const RETRY: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// Less than the lane's own patience, after which it would count an attempt for each that is left.
const ROUND: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Call {
    #[serde(rename = "lookup")]
    LookUp(Address),
    Request(Box<Signed<ContactRequest>>),
    Present {
        to: Address,
        passport: Box<Signed<Passport>>,
    },
    Revoke {
        to: Address,
        holder: ParticipantId,
        revocation: Box<Signed<Revocation>>,
    },
    /// The envelope is text, so that it arrives byte for byte.
    Deliver {
        envelope: String,
        body: Option<String>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    Route(Option<Subject>),
    Taken,
    /// The envelope is committed.
    Accepted,
    /// For whatever reason.
    #[serde(rename = "contacts-policy-denied")]
    Refused,
    Busy {
        retry_after_secs: u64,
    },
}

impl Reply {
    pub(crate) fn busy(wait: Duration) -> Self {
        Self::Busy { retry_after_secs: wait.as_secs() + 1 }
    }
}

impl Mail {
    async fn respond(&self, origin: &Origin, request: &[u8]) -> Result<Reply> {
        self.terms()?;
        let json =
            Some(request).filter(|it| it.len() <= MAX_CALL_BYTES).and_then(|it| switchyard_canonical::parse(it).ok());
        let refuse = |fault, what, reply| {
            self.note_refusal(origin, fault, what);
            Ok(reply)
        };
        let Some(call) = json.and_then(|json| serde_json::from_value(json).ok()) else {
            return refuse(Fault::Malformed, "a call", Reply::Refused);
        };
        let (books, reply) = match call {
            Call::Deliver { envelope, body } => return self.take_envelope(origin, envelope, body).await,
            Call::LookUp(address) => {
                let mut books = self.change().await?;
                books.look_up(origin, &address).await.map(|reply| (books, reply))?
            }
            Call::Request(request) => {
                let sender = match request.verify(Timestamp::now()) {
                    Ok(sender) => sender,
                    Err(fault) => return refuse(fault, "a contact request", Reply::Taken),
                };
                let mut books = self.change().await?;
                books.take_request(origin, &request, sender).await.map(|reply| (books, reply))?
            }
            Call::Present { to, passport } => {
                let mut books = self.change().await?;
                if let Some(fault) = books.take_passport(origin, &to, *passport).await? {
                    return refuse(fault, "a passport", Reply::Taken);
                }
                (books, Reply::Taken)
            }
            Call::Revoke { to, holder, revocation } => {
                let mut books = self.change().await?;
                books.take_revocation(&holder, &to, &revocation).await.map(|()| (books, Reply::Taken))?
            }
        };
        books.commit().await.map(|()| reply)
    }

    /// A failure's cause stays here.
    async fn answer_call(&self, origin: &Origin, request: &[u8]) -> Answered {
        let reply = match self.respond(origin, request).await {
            Ok(reply) => reply,
            Err(MailError::Off) => return Err(MailError::Off.to_string()),
            Err(error) => {
                tracing::warn!(peer = origin.peer, %error, "cannot take a peer's mail");
                Reply::busy(RETRY)
            }
        };
        serde_json::to_vec(&reply).map_err(|error| error.to_string())
    }

    /// The error is how long to wait.
    async fn run_errand(&self, note: &str, call: &Caller) -> std::result::Result<(), Duration> {
        let Some((errand, said)) = self.errand(note).await.map_err(|_| RETRY)? else { return Ok(()) };
        let answer = call(serde_json::to_vec(&said).unwrap_or_default()).await.map_err(|why| {
            tracing::warn!(peer = errand.peer, why, "cannot hand mail to a peer");
            5 * RETRY
        })?;
        match serde_json::from_slice(&answer).map_err(|_| LONGEST_WAIT)? {
            Reply::Busy { retry_after_secs } => Err(Duration::from_secs(retry_after_secs).clamp(RETRY, LONGEST_WAIT)),
            reply => self.finish(&errand, reply).await.map_err(|_| RETRY)?.then_some(()).ok_or(LONGEST_WAIT),
        }
    }

    /// One at a time, so that they keep their order.
    async fn carry(&self, sends: Vec<Dispatch>, call: &Caller) -> Vec<Answer> {
        let (started, mut answers) = (tokio::time::Instant::now(), Vec::new());
        for send in sends {
            let note = send.whole.map(|whole| whole.envelope.body).unwrap_or_default();
            let outcome = match started.elapsed() < ROUND {
                true => self.run_errand(&note, call).await,
                false => Err(Duration::ZERO),
            };
            let outcome = outcome.map_or_else(
                |wait| Outcome::Limited(wait, Reason::RateLimited),
                |()| Outcome::Delivered(Progress::DestinationAcknowledged),
            );
            answers.push(Answer::of(send.id, outcome));
        }
        answers
    }
}

/// Mail between two participants here takes the same way as any other.
pub(crate) async fn serve_local(mail: Mail) {
    let (answering, node) = (mail.clone(), NodeId(mail.engine.keys().identity().verifying_key().to_bytes()));
    let call: Caller = Arc::new(move |request| answering.answer(HERE.to_owned(), node, request));
    mail.engine.serve_lane(queue_of(HERE).lane(), terms::is_on, |sends| mail.carry(sends, &call)).await;
}

impl Exchange for Mail {
    fn name(&self) -> &'static str {
        "mail"
    }

    fn answer(&self, peer: String, node: NodeId, request: Vec<u8>) -> BoxFuture<'static, Answered> {
        let mail = self.clone();
        async move { mail.answer_call(&Origin { peer, node: node.into() }, &request).await }.boxed()
    }

    fn converse(&self, peer: String, _: NodeId, call: Caller) -> BoxFuture<'static, ()> {
        let mail = self.clone();
        async move {
            let has_domains = |served: &switchyard_engine::Served| {
                let mut peers =
                    served.owned().map(|(_, it)| it).filter(|it| it.kind() == switchyard_model::Kind::FederationPeer);
                terms::is_on(served) && peers.any(|it| it.name() == peer && !it.mail_domains().is_empty())
            };
            // A lane costs a lease, and most peers carry no mail.
            mail.engine.serve_lane(queue_of(&peer).lane(), has_domains, |sends| mail.carry(sends, &call)).await;
        }
        .boxed()
    }
}
