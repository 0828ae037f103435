//! A participant's way to their home node.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use switchyard_client::{Answer, Client, Request, Target, segment};
use switchyard_mail_protocol::{MailId, MailboxName, NodeDid};
use switchyard_model::Period;

use super::keys::Keys;
use crate::{
    output::{self, Format},
    target::misuse,
};

const PATIENCE: Duration = Duration::from_secs(30);
const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub(super) struct Home {
    pub(super) client: Client,
    pub(super) keys: Keys,
    pub(super) node: NodeDid,
    pub(super) format: Format,
}

pub(super) fn path(collection: &str, id: &impl ToString) -> String {
    format!("/v1/messaging/{collection}/{}", segment(&id.to_string()))
}

/// With or without its `message:`.
pub(super) fn mail_id(text: &str) -> Result<MailId, &'static str> {
    text.trim().parse().or_else(|_| format!("message:{}", text.trim()).parse())
}

/// When a delegation or a passport that is signed now ends.
pub(super) fn expiry(time: Period) -> Result<Timestamp> {
    if time.get().is_zero() || time.get() > YEAR {
        return Err(misuse("--for must be over 0 and at most 365d"));
    }
    Ok(Timestamp::now().checked_add(time.get())?)
}

#[derive(clap::Args, Clone, Copy)]
pub(super) struct WhichMailbox {
    /// Use the operator mailbox, if you were invited as an operator
    #[arg(long)]
    operator: bool,
}

impl WhichMailbox {
    pub(super) fn name(self) -> MailboxName {
        if self.operator { MailboxName::Operator } else { MailboxName::Own }
    }
}

impl Home {
    pub(super) async fn open(keys: Keys, target: Target, format: Format) -> Result<Self> {
        let (client, status) = Client::for_participant(target, keys.participant.clone()).await?;
        Ok(Self { client, keys, node: status.node, format })
    }

    /// For what is safe to repeat, which it does while the node restarts.
    pub(super) async fn persist(&mut self, request: &Request) -> Result<Answer> {
        Ok(self.client.persist(request, PATIENCE, output::trying_again).await?)
    }

    pub(super) async fn get(&mut self, path: &str, query: &impl Serialize) -> Result<Answer> {
        self.persist(&Request::get(path).query(query)?).await
    }

    pub(super) async fn read<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        self.persist(&Request::get(path)).await?.parse()
    }

    pub(super) async fn post(&mut self, path: &str, body: &impl Serialize) -> Result<Answer> {
        Ok(self.client.call(&Request::post(path, body)?).await?)
    }
}
