//! What is owed to another backbone. An errand is written with its cause, and a note of it then goes on the engine's queue.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_mail_protocol::{Address, MailId, ParticipantId};
use switchyard_model::Endpoint;

use crate::{
    Mail, Result,
    books::{Books, Filing, Record},
    courier::{Call, Reply},
    mailbox::message_name,
    outbox::Draft,
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Task {
    LookUp {
        to: Address,
    },
    Deliver(MailId),
    /// It takes the place of an earlier one that is `about` the same.
    Tell {
        about: String,
        call: Call,
    },
}

impl Task {
    pub(crate) fn name(&self, owner: &ParticipantId) -> String {
        match self {
            Self::LookUp { to } => format!("{owner} look-up {to}"),
            Self::Deliver(id) => format!("{owner} deliver {id}"),
            Self::Tell { about, .. } => Self::name_of_telling(owner, about),
        }
    }

    pub(crate) fn name_of_telling(owner: &ParticipantId, about: &impl std::fmt::Display) -> String {
        format!("{owner} tell {about}")
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Errand {
    pub(crate) owner: ParticipantId,
    pub(crate) peer: String,
    task: Task,
    /// Tells it from others that have had its name.
    stamp: u64,
    is_queued: bool,
    expires_at: Timestamp,
}

impl Record for Errand {
    const KIND: &'static str = "errand";

    fn name(&self) -> String {
        self.task.name(&self.owner)
    }

    fn filing(&self) -> Filing {
        Filing::of(&self.owner).until(if self.is_queued { self.expires_at } else { Timestamp::UNIX_EPOCH })
    }
}

pub(crate) fn queue_of(peer: &str) -> Endpoint {
    Endpoint::errands(&format!("mail/{peer}"))
}

impl Books<'_> {
    pub(crate) async fn send_off(
        &mut self,
        owner: &ParticipantId,
        peer: &str,
        task: Task,
        expires_at: Timestamp,
    ) -> Result<()> {
        let (owner, peer) = (owner.clone(), peer.to_owned());
        self.put(&Errand { owner, peer, task, stamp: rand::random(), is_queued: false, expires_at }).await.map(drop)
    }

    async fn is_owed(&mut self, errand: &Errand) -> Result<bool> {
        Ok(self.get::<Errand>(&errand.name()).await?.is_some_and(|now| now.stamp == errand.stamp))
    }
}

impl Mail {
    /// Queues those that are new, in order, and forgets those that have expired. Two routers may do so at once.
    pub(crate) async fn queue_errands(&self, errands: Vec<Errand>) -> Result<()> {
        let is_live = |errand: &Errand| !errand.is_queued && Timestamp::now() < errand.expires_at;
        for errand in errands.iter().filter(|errand| is_live(errand)) {
            let note = format!("{} {}", errand.stamp, errand.name());
            let once = self.hash("errand", &note);
            self.engine.queue_errand(queue_of(&errand.peer), note, errand.expires_at, once).await?;
        }
        let mut books = self.change().await?;
        for errand in errands {
            if !books.is_owed(&errand).await? {
                continue;
            }
            if !is_live(&errand) {
                books.delete::<Errand>(&errand.name()).await?;
                continue;
            }
            if let Task::Deliver(id) = &errand.task {
                books.take_off(&errand.owner, id).await?;
            }
            books.put(&Errand { is_queued: true, ..errand }).await?;
        }
        books.commit().await
    }

    /// The errand that a note is of, and what to say for it. `None` if it is done, or has been called off.
    pub(crate) async fn errand(&self, note: &str) -> Result<Option<(Errand, Call)>> {
        let ((stamp, name), mut books) = (note.split_once(' ').unwrap_or_default(), self.read().await?);
        let Some(errand) = books.get::<Errand>(name).await?.filter(|errand| errand.stamp.to_string() == stamp) else {
            return Ok(None);
        };
        let call = match errand.task.clone() {
            Task::LookUp { to } => Some(Call::LookUp(to)),
            Task::Tell { call, .. } => Some(call),
            Task::Deliver(id) => {
                let cargo = books.get::<Draft>(&message_name(errand.owner.as_str(), &id)).await?.and_then(Draft::cargo);
                cargo.map(|(envelope, body)| Call::Deliver { envelope, body })
            }
        };
        Ok(call.map(|call| (errand, call)))
    }

    /// Returns false if the reply is no answer to it.
    pub(crate) async fn finish(&self, errand: &Errand, reply: Reply) -> Result<bool> {
        let mut books = self.change().await?;
        let is_owed = books.is_owed(errand).await?;
        match (&errand.task, reply) {
            // A refusal may be of an earlier attempt, but an acceptance is true however late it comes.
            (Task::Deliver(id), Reply::Accepted) => books.take_receipt(&errand.owner, id, true).await?,
            _ if !is_owed => return Ok(true),
            (Task::Deliver(id), Reply::Refused) => books.take_receipt(&errand.owner, id, false).await?,
            (Task::LookUp { to }, Reply::Route(route)) => books.take_route(errand, to, route).await?,
            (Task::Tell { .. }, Reply::Taken) => {}
            _ => return Ok(false),
        }
        books.delete::<Errand>(&errand.name()).await?;
        books.commit().await.map(|()| true)
    }
}
