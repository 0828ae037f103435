//! The backend on signal-cli's JSON-RPC daemon.

mod daemon;
mod envelope;
mod send;
mod subscription;

use std::{io::ErrorKind, path::PathBuf, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tokio::{fs, io::AsyncReadExt};

pub(crate) use self::daemon::Daemon;
use self::{daemon::CallError, subscription::Events};
use crate::backend::{Act, Backend, Conversation, SendError, Sent, Unusable};

const QUERY_TIMEOUT: Duration = Duration::from_secs(15);
/// With the wait for a receipt, within the node's time for a send.
const SEND_TIMEOUT: Duration = Duration::from_secs(45);

pub(crate) struct SignalCli {
    pub(crate) daemon: Daemon,
    pub(crate) account: String,
    pub(crate) downloads: Option<Downloads>,
    pub(crate) keep_alive: Duration,
}

/// The daemon's folder of attachments.
pub(crate) struct Downloads {
    pub(crate) folder: PathBuf,
    /// Whether nobody else needs them.
    pub(crate) is_ours: bool,
}

/// The daemon makes a path of an id too, and the sender chooses part of it.
fn is_plain_name(id: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.+=".contains(c);
    (1..=255).contains(&id.len()) && id.chars().all(is_plain) && !id.starts_with('.')
}

impl SignalCli {
    async fn call(&self, method: &str, mut params: Value, patience: Duration) -> Result<Value, CallError> {
        params["account"] = json!(self.account);
        self.daemon.call(method, params, patience).await
    }
}

impl Backend for SignalCli {
    type Subscription = Events;

    async fn subscribe(&self) -> Result<Events, Unusable> {
        Events::open(&self.daemon, &self.account, self.keep_alive).await
    }

    async fn groups(&self) -> Result<Vec<String>, Unusable> {
        let groups = self.call("listGroups", json!({}), QUERY_TIMEOUT).await?;
        let joined = groups.as_array().into_iter().flatten().filter(|group| group["isMember"] == true);
        Ok(joined.filter_map(|group| Some(group["id"].as_str()?.to_owned())).collect())
    }

    async fn file(&self, id: &str, max_bytes: u64) -> Result<Option<Vec<u8>>, Unusable> {
        if !is_plain_name(id) {
            return Ok(None);
        }
        let data = if let Some(Downloads { folder, .. }) = &self.downloads {
            let mut data = Vec::new();
            let read =
                async { fs::File::open(folder.join(id)).await?.take(max_bytes + 1).read_to_end(&mut data).await };
            match read.await {
                Ok(_) => Some(data),
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                Err(error) => return Err(Unusable(format!("cannot read {}: {error}", folder.display()))),
            }
        } else {
            match self.call("getAttachment", json!({"id": id}), QUERY_TIMEOUT).await {
                Ok(answer) => answer["data"].as_str().and_then(|data| STANDARD.decode(data).ok()),
                Err(CallError::Refused { .. } | CallError::TooLarge) => None,
                Err(error) => return Err(error.into()),
            }
        };
        Ok(data.filter(|data| data.len() as u64 <= max_bytes))
    }

    async fn discard_file(&self, id: &str) {
        if let Some(Downloads { folder, is_ours: true }) = self.downloads.as_ref().filter(|_| is_plain_name(id)) {
            fs::remove_file(folder.join(id)).await.ok();
        }
    }

    async fn send(&self, to: &Conversation, act: Act<'_>) -> Result<Sent, SendError> {
        let (method, params) = send::request(to, &act, &self.account);
        send::outcome(self.call(method, params, SEND_TIMEOUT).await)
    }
}
